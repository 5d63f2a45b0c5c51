"""The order in which a loop learns its events, which the ledger alone determines.

It is the order of their decisions, so that clicks, which come at once, are not learned long before
silence, which takes the whole wait. But a lost reward should not hold up all learning for a wait.
So the next event is the one that was final first, among the few oldest.
"""

from bisect import insort
from collections import deque
from itertools import islice
from typing import NamedTuple

from feint.service.progress import Progress
from feint.store.events import Event
from feint.store.settings import Rules

# The clicks that overtake n zeros make a run that chance also gives, about once in e ** n rounds.
# A young model is easier to sway, so fewer may be overtaken at first.
FEWEST_OVERTAKEN, MOST_OVERTAKEN = 2, 8
# Consecutive events that are all final, with unlike rewards, show that every reward is being
# reported. Waiting events shortly before such a run are excused: they hold nothing up.
COMPLETE_RUN, LOOKAHEAD, MOST_OPEN = 20, 128, 128
SHORTEST_PAGE = LOOKAHEAD + MOST_OVERTAKEN + 2


class Pending(NamedTuple):
    final: int
    time: int
    event: Event
    rewards: list[float]
    is_known: bool = False  # to the model already, which is from a store of format 1

    @classmethod
    def of(cls, event: Event, rules: Rules, progress: Progress) -> "Pending":
        if progress.early and (rewards := progress.early.rewards_of(event)) is not None:
            return cls(event.time, event.time, event, rewards, True)
        final, rewards = event.outcome(rules)
        return cls(final, event.time, event, rewards)


class Queue:
    """The open events and a page of those after them, as of the time `now`."""

    def __init__(self, progress: Progress, events: list[Pending], is_all: bool, now: int) -> None:
        self.cursor, self.excused = progress.cursor, progress.excused
        self.open = sorted(one for one in events if one.time <= self.cursor)
        self.coming = deque(events[len(self.open) :])
        self.is_cut_short = False  # by the end of the page
        self._is_all, self._now = is_all, now  # whether no event follows the page
        self._counted = sum(one.time > self.excused for one in self.open)

    def pop(self, rounds: int) -> Pending | None:
        """The next event for a model that has learned so many rounds, if its turn has come."""
        allowed = min(FEWEST_OVERTAKEN + rounds // MOST_OVERTAKEN, MOST_OVERTAKEN)
        while True:
            while self._counted <= allowed and self.coming:
                insort(self.open, entrant := self.coming.popleft())
                self.cursor, self._counted = entrant.time, self._counted + 1
            if not (self.open and self._sees_enough()):
                self.is_cut_short = not self._is_all
                return None
            first = self.open[0]
            if len(self.open) < MOST_OPEN and self._has_complete_run(
                min(first.final - 1, self._now)
            ):
                self.excused, self._counted = self.cursor, 0
            elif first.final <= self._now:
                self._counted -= first.time > self.excused
                return self.open.pop(0)
            else:
                return None

    def _sees_enough(self) -> bool:
        """Whether no event beyond the page could change what comes next."""
        coming = self.coming
        return (
            self._is_all
            or len(coming) >= LOOKAHEAD
            or (bool(coming) and self.open[0].final <= coming[-1].time)
        )

    def _has_complete_run(self, through: int) -> bool:
        run: list[list[float]] = []
        for one in islice(self.coming, LOOKAHEAD):
            if one.time > through:
                break
            if one.final > through:
                run.clear()
            elif one.rewards:
                run.append(one.rewards)
                if len(run) >= COMPLETE_RUN and run.count(run[0]) < len(run):
                    return True
        return False
