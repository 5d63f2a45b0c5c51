"""A loop's model as a function of the ledger.

A snapshot holds the model together with its place in the order of learning. So no crash can lose
or repeat an event, and any replica reaches the same model.
"""

import logging
from typing import Self

import msgspec

from feint.api import Bandit
from feint.service.order import SHORTEST_PAGE, Pending, Queue
from feint.service.progress import read_progress
from feint.service.ranking import learn_event
from feint.store.events import PORTION_BYTES, Event
from feint.store.ledger import FOREVER, Ledger
from feint.store.loops import Loop
from feint.store.snapshots import Snapshot, Superseded, Written

ENTRIES_PER_STEP = 256

log = logging.getLogger(__name__)


class Replay:
    """A model and its position in the ledger. Unless it `learns`, it only counts."""

    def __init__(self, loop: Loop, snapshot: Snapshot, *, learns: bool = True) -> None:
        self.loop, self.learns = loop, learns
        self.position, self.progress = snapshot.position, read_progress(snapshot)
        self.due = 0  # when another event will be final, even with no new entry
        self._model, self._used = snapshot.model, ENTRIES_PER_STEP
        self._bandit: Bandit | None = None

    @classmethod
    def from_origin(cls, ledger: Ledger, loop: Loop, *, learns: bool = True) -> Self:
        return cls(loop, ledger.snapshots(loop).read("origin"), learns=learns)

    @classmethod
    def resume(cls, ledger: Ledger, loop: Loop, *, learns: bool = True) -> Self:
        """Start from the latest snapshot that still holds."""
        latest = ledger.snapshots(loop).read("latest")
        if latest.generation == loop.generation and latest.position >= loop.origin:
            return cls(loop, latest, learns=learns)
        return cls.from_origin(ledger, loop, learns=learns)

    @property
    def is_behind(self) -> bool:
        """Whether some events up to the position are final, but have not had their turn."""
        return self.due <= self.position

    def bandit(self, ledger: Ledger) -> Bandit:
        """The model, which is loaded only when it is first needed."""
        if self._bandit is None:
            self._bandit = Bandit.from_bytes(ledger.snapshots(self.loop).model(self._model))
        return self._bandit

    def snapshot(self, model: int) -> Snapshot:
        progress = msgspec.json.encode(self.progress)
        return Snapshot(self.loop.generation, self.position, model, progress)

    def write_model(self, ledger: Ledger) -> Written:
        return ledger.write_model(self.loop, self.bandit(ledger).to_bytes())

    def advance(self, ledger: Ledger, time: int) -> None:
        """Read up to a time that the ledger's clock has reached."""
        while self.step(ledger, time):
            pass

    def step(self, ledger: Ledger, limit: int) -> bool:
        """Read a bounded number of entries, not past `limit`, and say whether more are left.

        A failure to read changes nothing.
        """
        loop, start, progress = self.loop, self.position, self.progress
        end, decided, rewards = start, [], []
        if start < limit and not self.is_behind:
            end = min(limit, ledger.nth_time("signals", loop, start, ENTRIES_PER_STEP))
            decided = ledger.decisions(loop, start, end, ENTRIES_PER_STEP)
            end = decided[-1].time if len(decided) == ENTRIES_PER_STEP else end
            rewards = ledger.rewards(loop, start, end)
        queue = self._queue(ledger, end, decided)
        taken, is_behind = self._take(queue)
        to_learn = [one for one, _ in taken if self._teaches(one)]
        bandit = self.bandit(ledger) if to_learn and self.learns else None
        if bandit is not None:
            ledger.load_requests([one.event for one in to_learn])
        if ledger.loops.again(loop).generation != loop.generation:
            raise Superseded

        for final, _, event, earned, _ in to_learn:
            self._learn(bandit, event, earned)
            progress.modified = max(progress.modified, final - event.time + event.date)
        progress.tally.count_decisions(decided)
        self._count_outcomes(taken)
        self._count_rewards(rewards)
        progress.open = sorted(one.time for one in queue.open)
        progress.cursor, progress.excused = queue.cursor, queue.excused
        self.position, self._used = end, len(taken)
        self.due = end if is_behind else queue.open[0].final if queue.open else FOREVER
        return end < limit or is_behind

    def _queue(self, ledger: Ledger, now: int, decided: list[Event]) -> Queue:
        progress, rules = self.progress, self.loop.settings.rules
        # While the oldest events wait, little of a page is used.
        most = SHORTEST_PAGE + min(2 * self._used, ENTRIES_PER_STEP)
        page = ledger.decisions(self.loop, progress.cursor, self.position, most)
        if is_all := len(page) < most:
            page += decided
        events = ledger.load_signals(ledger.decisions_at(progress.open) + page, now)
        return Queue(progress, [Pending.of(one, rules, progress) for one in events], is_all, now)

    def _take(self, queue: Queue) -> tuple[list[tuple[Pending, int]], bool]:
        """The events whose turn has come, each with the rounds after it, and whether more have."""
        taken, rounds, size = [], self.progress.rounds, 0
        while size < PORTION_BYTES and (one := queue.pop(rounds)):
            rounds += len(one.rewards) * self._teaches(one)
            size += one.event.request_size
            taken.append((one, rounds))
        return taken, size >= PORTION_BYTES or queue.is_cut_short

    def _count_outcomes(self, taken: list[tuple[Pending, int]]) -> None:
        tally, early = self.progress.tally, self.progress.early
        tally.count_outcomes([(one.event, one.rewards, n) for one, n in taken if not one.is_known])
        if early:
            known = [(one.event, one.rewards, n) for one, n in taken if one.is_known]
            tally.count_lift(one for one in known if not early.is_in_lift(one[0]))

    def _teaches(self, one: Pending) -> bool:
        is_ignored = one.is_known or one.event.mode == "LoggingOnly" or self.loop.settings.frozen
        return bool(one.rewards) and not is_ignored

    def _learn(self, bandit: Bandit | None, event: Event, rewards: list[float]) -> None:
        progress = self.progress
        progress.rounds += len(rewards)
        try:
            if bandit is not None:
                learn_event(bandit, event, rewards, progress.integers)
        except (ValueError, TypeError) as error:
            # Such as a context that an imported model cannot read. It must not stop the rest.
            log.warning("The event %r was not learned: %s", event.id, error)
            progress.tally.unlearnable += 1
        else:
            progress.tally.learned += 1

    def _count_rewards(self, rewards: list[tuple[int, int | None]]) -> None:
        tally, wait = self.progress.tally, self.loop.settings.rules.wait
        tally.rewards += len(rewards)
        for time, decision in rewards:
            if decision is None:
                tally.unmatched_rewards += 1
            elif time > decision + wait:
                tally.late_rewards += 1
                tally.last_late_decision = max(tally.last_late_decision, decision)
