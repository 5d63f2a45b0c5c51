"""The threads that follow the ledger, off the request path: learning and maintenance."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from feint.service import changes, versions
from feint.service.follower import Follower
from feint.service.publisher import Publisher
from feint.service.replicas import HEARTBEAT_SECONDS, Replicas
from feint.store.database import PATIENCE_SECONDS, Unavailable
from feint.store.ledger import Head, Ledger
from feint.store.snapshots import Superseded

NICENESS = 5  # requests come first, since events can wait in the ledger
POLL_SECONDS = 0.02
POLL_SECONDS_PER_LOOP = 0.005  # with many busy loops, each is read in fewer and larger steps
WATCH_SECONDS = 0.1
RETRY_SECONDS = 0.5
SYNC_SECONDS = 3
RETENTION_SECONDS = 3600
# Handing models to the workers, and storing them, each take at most this share of the time.
PUBLISHING_SHARE, STORING_SHARE = 0.03, 0.2
PUBLISHING_BURST_SECONDS = 5  # of that allowance may be saved up

log = logging.getLogger(__name__)


class Trainer:
    def __init__(self, store: str, replica: str) -> None:
        self.publisher, self.replicas = Publisher(), Replicas(replica)
        self.followers: dict[int, Follower] = {}  # replaced whole, so that any thread may iterate
        self._store, self._refreshing, self._revision = store, threading.Lock(), 0
        self._stopping, self._maintenance_due = threading.Event(), threading.Event()
        self._publish_at, self._busy_at, self._checkpointed = 0.0, 0.0, 0
        with Ledger(store) as ledger:
            self._scanned = self.refresh(ledger).clock
            self.replicas.beat(ledger.database)
        for follower in self.followers.values():
            follower.last_entry = self._scanned
        jobs = self._learn, self._watch, self._beat, self._keep, self._checkpoint, self._maintain
        self._threads = [
            threading.Thread(target=self._repeat, args=[job], daemon=True) for job in jobs
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Store the models, so that the next start has nothing to read again."""
        self._stopping.set()
        self._maintenance_due.set()
        deadline = time.monotonic() + PATIENCE_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        with Ledger(self._store) as ledger, suppress(Unavailable):
            self.replicas.leave(ledger.database)
            for follower in self.followers.values():
                if follower.checkpoint_urgency(shared=False) and time.monotonic() < deadline:
                    # In one transaction, since no request is left to make room for.
                    with suppress(Superseded), ledger.database.transaction():
                        follower.checkpoint(ledger)

    def refresh(self, ledger: Ledger) -> Head:
        """Take up the loops that were made, changed or deleted."""
        head = ledger.head()
        if head.revision <= self._revision:
            return head
        changed = ledger.loops.changed_after(self._revision)
        with self._refreshing:
            followers = dict(self.followers)
            for loop in sorted(changed, key=lambda loop: loop.revision):
                if loop.revision <= self._revision:
                    continue
                self._revision = loop.revision
                self.publisher.publish_loop(loop)
                if loop.name is None:
                    followers.pop(loop.id, None)
                    self.publisher.publish_model(loop.id, None)
                    continue
                follower = followers.setdefault(loop.id, Follower(loop, self.publisher))
                if loop.settings != follower.loop.settings:
                    self._maintenance_due.set()
                follower.loop, follower.last_entry = loop, max(head.clock, loop.generation)
            self.followers = followers
        return head

    def sync(
        self, ledger: Ledger, loop: int, *, learn: bool = False, seconds: float = SYNC_SECONDS
    ) -> Follower:
        """Give the workers a loop's settings and its model as they now stand.

        With `learn`, do not wait for the replica that learns it. A backlog gets only `seconds`.
        """
        deadline = time.monotonic() + seconds
        while True:
            head = self.refresh(ledger)
            if (follower := self.followers.get(loop)) is None:
                raise changes.NoSuchLoop(loop)
            learns = learn or self.replicas.learns(loop)
            with follower.lock, suppress(Superseded):
                while follower.step(ledger, head.clock, learns) and time.monotonic() < deadline:
                    self.refresh(ledger)
                follower.active_at = time.monotonic()
                follower.publish(ledger)
                break
        self.publisher.wait_for_workers()
        return follower

    def _repeat(self, job: Callable[[Ledger], float]) -> None:
        """Do a job again and again, resting as long as it says. Report a failure once."""
        # Linux lowers the one thread. Those that hold the store's locks must not be kept waiting.
        if sys.platform == "linux" and job in (self._learn, self._maintain):
            os.nice(NICENESS)
        last_failure = None
        with Ledger(self._store) as ledger:
            while not self._stopping.is_set():
                try:
                    rest, last_failure = job(ledger), None
                except Superseded:
                    rest = POLL_SECONDS
                except Exception as error:
                    if str(error) != last_failure:
                        expected = isinstance(error, Unavailable)
                        log.error("Trying again, because %s", error, exc_info=not expected)
                    rest, last_failure = RETRY_SECONDS, str(error)
                self._stopping.wait(rest)

    def _learn(self, ledger: Ledger) -> float:
        """Take one step in each loop that has work. One that fails does not hold up the rest."""
        head = self.refresh(ledger)
        followers, limit = self.followers, head.clock
        if limit > self._scanned:
            for id in ledger.active_loops(self._scanned, limit) & followers.keys():
                followers[id].last_entry = max(followers[id].last_entry, limit)
            self._scanned = limit
        busy = [
            follower
            for id, follower in followers.items()
            if follower.has_work(head.now, self.replicas.learns(id))
        ]
        if any(limit < follower.due <= head.now for follower in busy):
            limit = ledger.tick()  # no request has moved the clock
        more, failure = False, None
        for follower in busy:
            try:
                with follower.lock:
                    more |= follower.step(ledger, limit, self.replicas.learns(follower.loop.id))
            except Unavailable:
                raise
            except Exception as error:
                failure = error
            if self._stopping.is_set():
                return 0
            self._publish(ledger)
        self._publish(ledger)
        for follower in followers.values():
            if follower.is_idle:
                with follower.lock:
                    follower.release()
        if failure and not more:
            raise failure
        if not busy:  # ever more slowly, so that an idle server costs little
            return min(max(time.monotonic() - self._busy_at, POLL_SECONDS), WATCH_SECONDS)
        self._busy_at = time.monotonic()
        return 0 if more else POLL_SECONDS + POLL_SECONDS_PER_LOOP * len(busy)

    def _publish(self, ledger: Ledger) -> None:
        """Renew the workers' models, the oldest first, as far as the allowance goes."""
        now = time.monotonic()
        if now < self._publish_at:
            return
        stale = [one for one in self.followers.values() if one.is_served and one.may_be_stale]
        for follower in sorted(stale, key=lambda follower: follower.published_at):
            started = time.thread_time()
            with follower.lock, suppress(Superseded):
                sent = follower.publish(ledger)
                cost = time.thread_time() - started + sent * self.publisher.load_seconds
                earliest = max(self._publish_at, now - PUBLISHING_BURST_SECONDS)
                self._publish_at = earliest + min(cost / PUBLISHING_SHARE, PUBLISHING_BURST_SECONDS)
            if now < self._publish_at:
                return

    def _watch(self, ledger: Ledger) -> float:
        """A new key or setting must not wait for a long round of learning."""
        self.refresh(ledger)
        return WATCH_SECONDS

    def _beat(self, ledger: Ledger) -> float:
        self.replicas.beat(ledger.database)
        return HEARTBEAT_SECONDS

    def _keep(self, ledger: Ledger) -> float:
        shared, started = self.replicas.are_several, time.monotonic()
        urgencies = {one: one.checkpoint_urgency(shared) for one in self.followers.values()}
        follower = max(urgencies, key=urgencies.__getitem__)
        if urgencies[follower] >= 1:
            follower.checkpoint(ledger)
        return max((time.monotonic() - started) * (1 / STORING_SHARE - 1), WATCH_SECONDS)

    def _checkpoint(self, ledger: Ledger) -> float:
        if (clock := ledger.head().clock) != self._checkpointed:
            ledger.database.checkpoint()
            self._checkpointed = clock
        return WATCH_SECONDS

    def _maintain(self, ledger: Ledger) -> float:
        self._maintenance_due.clear()
        for loop in ledger.loops.changed_after(0):
            if self._stopping.is_set():
                return 0
            if loop.name is None:
                changes.purge(ledger, loop)  # what a crash, or a request in flight, left behind
            elif self.replicas.learns(loop.id):
                with suppress(changes.NoSuchLoop):
                    versions.keep_daily(ledger, loop)
                    changes.apply_retention(ledger, loop)
        self._maintenance_due.wait(RETENTION_SECONDS)
        return 0
