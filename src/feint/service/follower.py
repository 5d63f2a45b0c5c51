"""One loop on one replica: its place in the ledger, its published model and its checkpoints."""

import copy
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from feint.api import Bandit
from feint.service.progress import Progress, read_progress
from feint.service.publisher import Publisher, SerialisedModel
from feint.service.replay import Replay
from feint.service.tally import Tally
from feint.store.clock import DAY
from feint.store.ledger import Ledger
from feint.store.loops import Loop
from feint.store.snapshots import Superseded

IDLE_SECONDS = 300  # without an entry, after which a loop's model leaves memory
CHECKPOINT_SHARE = 0.01  # of the time spent on learning
CHECKPOINT_SECONDS = (1.0, 20.0)  # the least and the most learning between stored snapshots
# Other replicas get the model from its snapshot, when it has this much more to tell or this late.
SHARED_GROWTH, SHARED_SECONDS = 0.01, 30
PUBLISHED_GROWTH, PUBLISHED_SECONDS = 0.1, 0.25  # the same, for this replica's workers


class Status(NamedTuple):
    """Where learning stands, in a form that other threads may read."""

    generation: int
    position: int
    unlearned_after: int | None  # if events up to the position are final and not yet learned
    created: int
    modified: int
    tally: Tally  # without its periods and lift


class Follower:
    """Hold `lock` for every method."""

    def __init__(self, loop: Loop, publisher: Publisher) -> None:
        self.loop, self.lock, self._publisher = loop, threading.RLock(), publisher
        self.replay: Replay | None = None
        self.status: Status | None = None
        self.last_entry = 0  # no entry of this loop is known to be later
        self.due = 0  # when an event's wait ends
        self.active_at = self.published_at = self._saved_at = time.monotonic()
        self._published = (-1, -1)  # a generation, and rounds in it
        self._published_snapshot: int | None = None
        self._unsaved_seconds, self._checkpoint_after = 0.0, CHECKPOINT_SECONDS[0]
        self._saved_rounds = 0

    def has_work(self, now: int, learns: bool) -> bool:
        status, replay = self.status, self.replay
        return (
            status is None
            or status.generation != self.loop.generation
            or (replay or status).position < self.last_entry
            or self.due <= now
            or (replay is not None and replay.learns != learns)
        )

    def step(self, ledger: Ledger, limit: int, learns: bool) -> bool:
        """Follow the ledger a little way, and say whether there is more to do."""
        started = time.thread_time()
        try:
            replay = self._resumed(ledger, learns)
            before = _extent(replay)
            more = replay.step(ledger, limit)
        except Superseded:
            self.replay, self.due = None, 0
            return True
        except OSError:
            raise  # which comes before any change
        except BaseException:
            self.replay, self.due = None, 0  # it may be half done
            raise
        self.due = replay.due
        if _extent(replay) != before:
            self.active_at = time.monotonic()
            self._unsaved_seconds += (time.thread_time() - started) * learns
        self._report(replay)
        return more

    def _resumed(self, ledger: Ledger, learns: bool) -> Replay:
        replay = self.replay
        if replay and replay.loop.generation == self.loop.generation and replay.learns >= learns:
            replay.learns = learns
            self._unsaved_seconds *= learns
            return replay
        self.replay = Replay.resume(ledger, self.loop, learns=learns)
        self._unsaved_seconds, self._saved_rounds = 0.0, self.replay.progress.rounds
        self.active_at = time.monotonic()
        return self.replay

    @property
    def is_served(self) -> bool:
        return self._publisher.model(self.loop.id) is not None

    @property
    def may_be_stale(self) -> bool:
        """Whether there may be a newer model that is worth the workers' time."""
        is_due = time.monotonic() > self.published_at + PUBLISHED_SECONDS
        if (replay := self._learning()) is None:
            return is_due
        generation, rounds = self._published
        enough = rounds if is_due else rounds * (1 + PUBLISHED_GROWTH)
        return (replay.loop.generation, replay.progress.rounds) > (generation, enough)

    def publish(self, ledger: Ledger) -> bool:
        """Hand the workers the newest model, if they lack it."""
        self.published_at = time.monotonic()
        if replay := self._learning():
            return self._offer(
                replay.loop.generation, replay.progress, partial(replay.bandit, ledger)
            )
        snapshots = ledger.snapshots(self.loop)
        if snapshots.latest_model() == self._published_snapshot:
            return False
        latest = snapshots.read("latest")
        sent = self._offer(
            latest.generation,
            read_progress(latest),
            lambda: Bandit.from_bytes(snapshots.model(latest.model)),
        )
        self._published_snapshot = latest.model
        return sent

    def checkpoint_urgency(self, shared: bool) -> float:
        """A checkpoint is due from 1 on."""
        replay, now = self._learning(), time.monotonic()
        if not (replay and self._unsaved_seconds):
            return 0.0
        urgency = max(
            self._unsaved_seconds / self._checkpoint_after, (now - self.active_at) / IDLE_SECONDS
        )
        if shared and (news := replay.progress.rounds - self._saved_rounds):
            growth = news / max(SHARED_GROWTH * self._saved_rounds, 1)
            urgency = max(urgency, growth, (now - self._saved_at) / SHARED_SECONDS)
        return urgency

    def checkpoint(self, ledger: Ledger) -> None:
        """Store the model. This takes the lock itself, and lets learning go on while it writes."""
        with self.lock:
            if (replay := self._learning()) is None:
                return
            contents, snapshot = replay.bandit(ledger).to_bytes(), replay.snapshot(0)
            seconds, rounds = self._unsaved_seconds, replay.progress.rounds
        loop, started = replay.loop, time.monotonic()
        snapshots, written = ledger.snapshots(loop), ledger.write_model(loop, contents)
        with ledger.exclusively():
            previous = snapshots.latest_model() or 0
            if ledger.loops.again(loop).generation == loop.generation:
                snapshots.place("latest", snapshot._replace(model=snapshots.whole(written)))
        # Another model that nothing refers to may still be about to be placed, unless it is old.
        ledger.delete_unused_models(loop, written.model - DAY, previous, written.model)
        (least, most), self._saved_at = CHECKPOINT_SECONDS, time.monotonic()
        self._checkpoint_after = min(
            max((self._saved_at - started) / CHECKPOINT_SHARE, least), most
        )
        self._unsaved_seconds, self._saved_rounds = max(self._unsaved_seconds - seconds, 0), rounds

    @property
    def is_idle(self) -> bool:
        """Whether it holds memory that it can give up."""
        quiet = time.monotonic() - self.active_at > IDLE_SECONDS
        return quiet and not self._unsaved_seconds and (self.replay is not None or self.is_served)

    def release(self) -> None:
        if self.is_idle:
            self.replay, self._published, self._published_snapshot = None, (-1, -1), None
            self._publisher.publish_model(self.loop.id, None)

    def _offer(self, generation: int, progress: Progress, load: Callable[[], Bandit]) -> bool:
        if (generation, progress.rounds) <= self._published:
            return False
        self._publisher.publish_model(self.loop.id, SerialisedModel.of(load(), progress.integers))
        self._published = generation, progress.rounds
        return True

    def _learning(self) -> Replay | None:
        """While new rules are being applied from the origin, the model of the old ones serves."""
        replay = self.replay
        return replay if replay and replay.learns and not is_relearning(replay) else None

    def _report(self, replay: Replay) -> None:
        progress, generation = replay.progress, replay.loop.generation
        # A replay from the last snapshot must not set the counters back.
        if self.status and self.status[:2] > (generation, replay.position):
            return
        tally = copy.copy(progress.tally)
        tally.total, tally.periods, tally.lift_rows = copy.copy(tally.total), {}, []
        tally.experiment = None
        behind = progress.cursor if replay.is_behind else None
        dates = progress.created, progress.modified
        self.status = Status(generation, replay.position, behind, *dates, tally)


def is_relearning(replay: Replay) -> bool:
    return replay.position < replay.loop.generation


def _extent(replay: Replay) -> tuple[int, int, int]:
    tally = replay.progress.tally
    return tally.total.decisions, tally.total.waiting, tally.rewards
