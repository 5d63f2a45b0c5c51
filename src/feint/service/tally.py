"""Running totals for the dashboard and the metrics, in bounded memory."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

from msgspec import Struct, field

from feint.offline.running import RunningLift
from feint.service.events import Event
from feint.service.settings import DAY, SECOND, Rules

# For each scale: the length of a period, and how many of the latest are kept.
SCALES = {"minute": (60 * SECOND, 180), "hour": (3600 * SECOND, 168), "day": (DAY, 366)}
MOST_ACTIONS = 500

T = TypeVar("T")


class Period(Struct, array_like=True, gc=False):
    """Counts of the events that were decided in one stretch of time."""

    decisions: int = 0
    settled: int = 0
    never_activated: int = 0
    reward: float = 0.0  # the sum over the settled ones

    @property
    def waiting(self) -> int:
        return self.decisions - self.settled - self.never_activated

    def mean_reward(self, default: float) -> float | None:
        """A waiting event counts at the default: leaving it out would favour the rewarded."""
        shown = self.decisions - self.never_activated
        return (self.reward + default * self.waiting) / shown if shown else None


class Tally(Struct):
    total: Period = field(default_factory=Period)
    periods: dict[str, dict[int, Period]] = field(default_factory=lambda: {s: {} for s in SCALES})
    shown: dict[str, int] = field(default_factory=dict)
    rewards: int = 0
    late_rewards: int = 0
    unmatched_rewards: int = 0
    learned: int = 0
    unlearnable: int = 0
    lift_sums: str = field(default_factory=lambda: RunningLift().to_json())

    def count_decisions(self, events: list[Event]) -> None:
        for minute, group in _by_minute((event.time, event.shown) for event in events).items():
            for scale, (length, kept) in SCALES.items():
                periods = self.periods[scale]
                if minute // length not in periods:
                    for old in [n for n in periods if n <= minute // length - kept]:
                        del periods[old]
                    periods[minute // length] = Period()
            for period in self._periods_at(minute):
                period.decisions += len(group)
            for action in group:
                self.shown[action] = self.shown.get(action, 0) + 1
        if len(self.shown) > MOST_ACTIONS:
            kept_actions = heapq.nlargest(MOST_ACTIONS // 2, self.shown, self.shown.__getitem__)
            self.shown = {action: self.shown[action] for action in kept_actions}

    def count_outcomes(self, outcomes: Iterable[tuple[int, float | None]]) -> None:
        """Take each settled event's time of decision and its reward."""
        for minute, group in _by_minute(outcomes).items():
            rewards = [reward for reward in group if reward is not None]
            for period in self._periods_at(minute):
                period.settled += len(rewards)
                period.never_activated += len(group) - len(rewards)
                period.reward += sum(rewards)

    def lift_with(self, events: Iterable[tuple[Event, Rules]]) -> RunningLift:
        """The lift over the baseline, with more events. Only those shown at random can tell it."""
        rows = [
            (reward, event.probabilities[event.drawn], event.drawn == 0)
            for event, rules in events
            if event.mode == "Online" and (reward := event.outcome(rules).reward) is not None
        ]
        lift = RunningLift.from_json(self.lift_sums)
        if rows:
            lift.add(*zip(*rows, strict=True))
        return lift

    def _periods_at(self, time: int) -> list[Period]:
        found = (self.periods[scale].get(time // length) for scale, (length, _) in SCALES.items())
        return [self.total, *(period for period in found if period is not None)]


def _by_minute(pairs: Iterable[tuple[int, T]]) -> dict[int, list[T]]:
    length, groups = SCALES["minute"][0], defaultdict(list)
    for time, value in pairs:
        groups[time - time % length].append(value)
    return groups
