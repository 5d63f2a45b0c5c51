"""A loop's model as a function of the ledger.

Events are learned in the order of their decisions, so that clicks, which come at once, are not
learned long before silence, which takes the whole wait. Only a few events that still wait may be
overtaken. The ledger alone determines this order, and a snapshot holds the model together with
its place in it. So no crash can lose or repeat an event, and any replica reaches the same model.
"""

import logging
from heapq import heappop, heappush
from typing import NamedTuple, Self

import msgspec

from feint.bandit import Learner
from feint.service.progress import read_progress
from feint.service.ranking import learn_event
from feint.service.tally import Settled
from feint.store.events import PORTION_BYTES, Event
from feint.store.ledger import FOREVER, Ledger
from feint.store.loops import Loop
from feint.store.settings import Rules
from feint.store.snapshots import Snapshot, Superseded, Written

ENTRIES_PER_STEP = 256
# A lost reward should not hold up all learning for a wait. The clicks that overtake n zeros make a
# run that chance also gives, about once in e ** n rounds. A young model is easier to sway.
FEWEST_OVERTAKEN, MOST_OVERTAKEN = 2, 8

log = logging.getLogger(__name__)


class _Selection(NamedTuple):
    settled: list[Settled]  # in the order of learning
    skipped: list[Settled]  # learned under format 1, but not yet counted in the lift
    open: list[int]
    cursor: int
    due: int


class Replay:
    """A model and its position in the ledger. Unless it `learns`, it only counts."""

    def __init__(self, loop: Loop, snapshot: Snapshot, *, learns: bool = True) -> None:
        self.loop, self.learns = loop, learns
        self.position, self.progress = snapshot.position, read_progress(snapshot)
        self.due = 0  # when another event will be final, even with no new entry
        self._model, self._page = snapshot.model, ENTRIES_PER_STEP
        self._bandit: Learner | None = None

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

    def bandit(self, ledger: Ledger) -> Learner:
        """The model, which is loaded only when it is first needed."""
        if self._bandit is None:
            self._bandit = Learner.from_bytes(ledger.snapshots(self.loop).model(self._model))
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
        chosen = self._select(ledger, end, decided)
        lessons = [
            (event, earned) for event, earned, _ in chosen.settled if self._teaches(event, earned)
        ]
        bandit = self.bandit(ledger) if lessons and self.learns else None
        if bandit is not None:
            ledger.load_requests([event for event, _ in lessons])
        if ledger.loops.again(loop).generation != loop.generation:
            raise Superseded

        for event, earned in lessons:
            self._learn(bandit, event, earned)
        if lessons:
            last = lessons[-1][0]
            final = last.outcome(loop.settings.rules).time - last.time + last.date
            progress.modified = max(progress.modified, final)
        progress.tally.count_decisions(decided)
        progress.tally.count_outcomes(chosen.settled)
        progress.tally.count_lift(chosen.skipped)
        self._count_rewards(rewards)
        progress.open, progress.cursor = chosen.open, chosen.cursor
        self.position, self.due = end, chosen.due
        return end < limit or self.is_behind

    def _select(self, ledger: Ledger, now: int, decided: list[Event]) -> _Selection:
        """Again and again, take the event that was final first among the few oldest."""
        progress, rules = self.progress, self.loop.settings.rules
        cursor, rounds, size = progress.cursor, progress.rounds, 0
        held = ledger.decisions_at(progress.open)
        page, is_all = self._next_page(ledger, decided)
        ledger.load_signals(held + page, now)
        oldest = sorted(_queued(event, rules) for event in held)
        coming, settled, skipped = page[::-1], [], []
        due = now  # unless every event that is final gets its turn
        while size < PORTION_BYTES:
            if len(oldest) <= min(FEWEST_OVERTAKEN + rounds // MOST_OVERTAKEN, MOST_OVERTAKEN):
                if coming:
                    event = coming.pop()
                    cursor = event.time
                    if progress.early and (old := progress.early.rules_if_learned(event)):
                        if event.time + old.wait > progress.early.position:
                            skipped.append((event, event.outcome(old).rewards, rounds))
                    else:
                        heappush(oldest, _queued(event, rules))
                    continue
                if not is_all:
                    break
            if not oldest or oldest[0][0] > now:
                due = oldest[0][0] if oldest else FOREVER
                break
            _, _, event, rewards = heappop(oldest)
            rounds += len(rewards) * self._teaches(event, rewards)
            settled.append((event, rewards, rounds))
            size += event.request_size
        # While the oldest wait, little of a page is used.
        self._page = min(2 * (len(page) - len(coming)) + MOST_OVERTAKEN, ENTRIES_PER_STEP)
        return _Selection(settled, skipped, sorted(one[1] for one in oldest), cursor, due)

    def _next_page(self, ledger: Ledger, decided: list[Event]) -> tuple[list[Event], bool]:
        """The events after the cursor, and whether they are all that there are."""
        page = ledger.decisions(self.loop, self.progress.cursor, self.position, self._page)
        return (page + decided, True) if len(page) < self._page else (page, False)

    def _teaches(self, event: Event, rewards: list[float]) -> bool:
        return bool(rewards) and event.mode != "LoggingOnly" and not self.loop.settings.frozen

    def _learn(self, bandit: Learner | None, event: Event, rewards: list[float]) -> None:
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


def _queued(event: Event, rules: Rules) -> tuple[int, int, Event, list[float]]:
    final, rewards = event.outcome(rules)
    return final, event.time, event, rewards
