"""The threads that follow the ledger, off the request path: learning and housekeeping."""

import logging
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from feint.service.bulletin import Bulletin, Parcel
from feint.service.changes import apply_retention
from feint.service.database import PATIENCE_SECONDS, Unavailable
from feint.service.ledger import Head, Ledger
from feint.service.replay import Progress, Replay, Superseded
from feint.service.settings import SECOND
from feint.service.snapshots import Snapshot

NICENESS = 5  # requests come first, since lessons can wait in the ledger
IDLE_SECONDS = 0.02
RETRY_SECONDS = 0.5
SYNC_SECONDS = 30
TIDY_SECONDS = 0.1
RETENTION_SECONDS = 3600
# Handing a model to the workers, and storing one, each take at most this share of the time.
PUBLISHING_SHARE = 0.03
CHECKPOINT_SHARE = 0.01
CHECKPOINT_SECONDS = (1.0, 20.0)  # the least and the most learning between stored snapshots

log = logging.getLogger(__name__)


class Status(NamedTuple):
    """Where learning stands, in a form that other threads may read."""

    head: Head
    position: int
    encoded_progress: bytes

    @property
    def progress(self) -> Progress:
        return msgspec.json.decode(self.encoded_progress, type=Progress)

    @property
    def backlog(self) -> int:
        return max(self.head.entries - self.progress.entries, 0)

    @property
    def lag_seconds(self) -> float:
        return max(self.head.clock - self.position, 0) / SECOND

    @property
    def relearning(self) -> bool:
        return self.position < self.head.generation


class Trainer:
    def __init__(self, store: str) -> None:
        self._store = store
        with Ledger(store) as ledger:
            head = ledger.head()
            self._replay = Replay.resume(ledger, head)
            # While new rules are being applied from the origin, the model of the old ones serves.
            serving = Replay(ledger.snapshots.read("latest")).bandit
        self.bulletin = Bulletin(head.settings, Parcel.of(serving))
        self.status = self._status(head)
        self._published: tuple[int, int] | None = None
        self._publish_at = 0.0
        self._unsaved_seconds, self._checkpoint_after = 0.0, CHECKPOINT_SECONDS[0]
        self._to_keep: deque[Snapshot] = deque(maxlen=1)
        self._stopping = threading.Event()
        self._retention_due = threading.Event()
        self._stepped = threading.Condition()
        self._syncs_asked = self._syncs_done = 0
        self._threads = [
            threading.Thread(target=self._repeat, args=[work], daemon=True)
            for work in (self._learn, self._keep, self._tidy, self._retain)
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Store the model, so that the next start has nothing to read again."""
        self._stopping.set()
        self._retention_due.set()
        for thread in self._threads:
            thread.join(PATIENCE_SECONDS)
        if not self._threads[0].is_alive():
            self._checkpoint()
            # In one transaction, since no request is left to make room for.
            with (
                Ledger(self._store) as ledger,
                suppress(Unavailable),
                ledger.database.transaction(),
            ):
                self._keep(ledger)

    def sync(self) -> None:
        """Wait until the workers have the present settings and the model as it now stands."""
        with self._stepped:
            self._syncs_asked += 1
            ticket = self._syncs_asked
            if not self._stepped.wait_for(lambda: self._syncs_done >= ticket, SYNC_SECONDS):
                raise Unavailable("the learner is not following the store.")
        self.bulletin.wait_for_workers()

    def _repeat(self, work: Callable[[Ledger], float]) -> None:
        """Do some work again and again, resting as long as it says. Report a failure once."""
        # Linux lowers the one thread. Those that hold the store's locks must not be kept waiting.
        if sys.platform == "linux" and work in (self._learn, self._retain):
            os.nice(NICENESS)
        last_failure = None
        with Ledger(self._store) as ledger:
            while not self._stopping.is_set():
                try:
                    rest, last_failure = work(ledger), None
                except Exception as error:
                    if str(error) != last_failure:
                        expected = isinstance(error, Unavailable)
                        log.error("Trying again, because %s", error, exc_info=not expected)
                    rest, last_failure = RETRY_SECONDS, str(error)
                self._stopping.wait(rest)

    def _learn(self, ledger: Ledger) -> float:
        syncs = self._syncs_asked
        head = ledger.head()
        if not self._replay.holds(head):
            self._replay = Replay.resume(ledger, head)
        replay, limit = self._replay, head.clock
        if replay.position >= limit and replay.next_deadline(ledger) <= head.now:
            limit = ledger.tick()  # no request has moved the clock
        if replay.position < limit:
            try:
                self._step(ledger, limit)
            except Superseded:
                return 0
        if replay.position != self.status.position or head[1:] != self.status.head[1:]:
            self.status = self._status(head)
        self._publish(head, at_once=syncs > self._syncs_done)
        with self._stepped:
            self._syncs_done = syncs
            self._stepped.notify_all()
        if self._unsaved_seconds > self._checkpoint_after:
            self._checkpoint()
        return 0 if replay.position < limit else IDLE_SECONDS

    def _step(self, ledger: Ledger, limit: int) -> None:
        started = time.thread_time()
        try:
            self._replay.step(ledger, limit)
        except (Unavailable, Superseded):
            raise
        except BaseException:
            self._replay.generation = -1  # it may be half done, so a snapshot must replace it
            raise
        self._unsaved_seconds += time.thread_time() - started

    def _status(self, head: Head) -> Status:
        return Status(head, self._replay.position, msgspec.json.encode(self._replay.progress))

    def _publish(self, head: Head, *, at_once: bool) -> None:
        bulletin, replay, started = self.bulletin, self._replay, time.thread_time()
        version = (replay.generation, replay.progress.tally.learned)
        due = at_once or time.monotonic() >= self._publish_at
        model = None
        if due and version != self._published and not self.status.relearning:
            model, self._published = Parcel.of(replay.bandit), version
            cost = time.thread_time() - started + bulletin.load_seconds
            self._publish_at = time.monotonic() + cost / PUBLISHING_SHARE
        if head.settings != bulletin.settings:
            self._retention_due.set()
        elif model is None:
            return
        bulletin.publish(head.settings, model)

    def _checkpoint(self) -> None:
        self._unsaved_seconds = 0.0
        if self._replay.position >= self._replay.generation >= 0:
            self._to_keep.append(self._replay.snapshot())

    def _keep(self, ledger: Ledger) -> float:
        if self._to_keep:
            started, (least, most) = time.monotonic(), CHECKPOINT_SECONDS
            ledger.snapshots.keep("latest", self._to_keep.pop())
            affordable = (time.monotonic() - started) / CHECKPOINT_SHARE
            self._checkpoint_after = min(max(affordable, least), most)
        return TIDY_SECONDS

    def _tidy(self, ledger: Ledger) -> float:
        ledger.database.tidy()
        return TIDY_SECONDS

    def _retain(self, ledger: Ledger) -> float:
        self._retention_due.clear()
        apply_retention(ledger)
        self._retention_due.wait(RETENTION_SECONDS)
        return 0
