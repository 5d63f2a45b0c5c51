"""Running totals for the dashboard and the metrics, in bounded memory."""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from feint.bandit.lift import LiftAccumulator
from feint.store.clock import DAY, SECOND
from feint.store.events import Event, Group

if TYPE_CHECKING:
    from feint.offline.running import RunningLift

# For each scale: the length of a period, and how many of the latest are kept.
SCALES = {
    "seconds": (5 * SECOND, 180),
    "minute": (60 * SECOND, 180),
    "hour": (3600 * SECOND, 168),
    "day": (DAY, 366),
}
FINEST = SCALES["seconds"][0]
ACTIONS_OF_A_PAST_PERIOD, ACTIONS_OF_THE_LAST = 12, 500
LIFT_ROWS_AT_ONCE = 1000  # adding one row costs about as much

Settled = tuple[Event, list[float], int]  # with its rewards, and the model's rounds after it


class Period(Struct, array_like=True, gc=False):
    """Counts of the events that were decided in one stretch of time."""

    decisions: int = 0
    settled: int = 0
    never_activated: int = 0
    reward: float = 0.0  # the sum over the settled ones
    slots: int = 0
    shown: dict[str, int] = field(default_factory=dict)  # the commonest actions
    rounds: int = 0  # the model's, once it had learned these events

    @property
    def waiting(self) -> int:
        return self.decisions - self.settled - self.never_activated

    @property
    def mean_reward(self) -> float | None:
        return self.reward / self.settled if self.settled else None

    def count_shown(self, shown: Counter[str]) -> None:
        self.slots += shown.total()
        for action, count in shown.items():
            self.shown[action] = self.shown.get(action, 0) + count

    def keep_commonest(self, count: int) -> None:
        self.shown = dict(Counter(self.shown).most_common(count))


class Experiment(Struct):
    """The sums of the latest hold-out."""

    id: int
    sums: dict[str, list[Any]] | None = None
    rows: list[tuple[int, bool, float]] = field(default_factory=list)  # not yet in the sums

    def add(self, group: Group, reward: float) -> None:
        self.rows.append((group.cluster, group.held_out, reward))
        if len(self.rows) >= LIFT_ROWS_AT_ONCE:
            state = self.accumulated().state()
            self.sums, self.rows = {name: part.tolist() for name, part in state.items()}, []

    def accumulated(self) -> LiftAccumulator:
        sums = LiftAccumulator.from_state(self.sums) if self.sums else LiftAccumulator()
        for row in self.rows:
            sums.add(*row)
        return sums


class Tally(Struct):
    total: Period = field(default_factory=Period)
    periods: dict[str, dict[int, Period]] = field(default_factory=dict)
    rewards: int = 0
    late_rewards: int = 0
    last_late_decision: int = 0
    unmatched_rewards: int = 0
    learned: int = 0
    unlearnable: int = 0
    experiment: Experiment | None = None
    baseline_shown: int | None = None
    lift_sums: str = ""
    lift_rows: list[tuple[float, float, bool]] = field(default_factory=list)  # not yet in the sums

    def count_decisions(self, events: list[Event]) -> None:
        self.total.decisions += len(events)
        for number, run in groupby(events, lambda event: event.date // FINEST):
            group = list(run)
            shown = Counter(draw.shown for event in group for draw in event.draws)
            for scale in SCALES:
                period = self._opened(scale, number * FINEST)
                period.decisions += len(group)
                period.count_shown(shown)
                if len(period.shown) > ACTIONS_OF_THE_LAST:
                    period.keep_commonest(ACTIONS_OF_THE_LAST // 2)

    def count_outcomes(self, settled: list[Settled]) -> None:
        for number, run in groupby(settled, lambda one: one[0].date // FINEST):
            _, group, rounds = zip(*run, strict=True)
            earned = [sum(rewards) for rewards in group if rewards]
            for period in self._periods_at(number * FINEST):
                period.settled += len(earned)
                period.never_activated += len(group) - len(earned)
                period.reward += sum(earned)
                period.rounds = rounds[-1]
        self.count_lift(settled)
        for event, rewards, _ in settled:
            if rewards and (member := event.draws[0].group):
                if self.experiment is None or self.experiment.id != member.experiment:
                    self.experiment = Experiment(member.experiment)
                self.experiment.add(member, sum(rewards))

    def count_lift(self, settled: Iterable[Settled]) -> None:
        """Only an action that was drawn at random can tell the lift over the baseline."""
        self.lift_rows += [
            (rewards[0], draw.probabilities[draw.drawn], draw.drawn == 0)
            for event, rewards, _ in settled
            if rewards and event.mode == "Online" and not (draw := event.draws[0]).slot
            if not (draw.group and draw.group.held_out)
        ]
        if len(self.lift_rows) >= LIFT_ROWS_AT_ONCE:
            self.baseline_shown = self.times_baseline_shown
            self.lift_sums, self.lift_rows = self.lift().to_json(), []

    @property
    def times_baseline_shown(self) -> int | None:
        """None for a store whose format did not count them."""
        if self.baseline_shown is None and self.lift_sums:
            return None
        return (self.baseline_shown or 0) + sum(baseline for *_, baseline in self.lift_rows)

    def lift(self) -> "RunningLift":
        from feint.offline.running import RunningLift  # a start need not wait for this import

        lift = RunningLift.from_json(self.lift_sums) if self.lift_sums else RunningLift()
        if self.lift_rows:
            lift.add(*zip(*self.lift_rows, strict=True))
        return lift

    def date_of_round(self, round: int, since: int) -> int | None:
        """About when the model that began at the date `since` went past a round, if here."""
        for scale, (length, _) in SCALES.items():
            periods = sorted(self.periods.get(scale, {}).items())
            reached = [(n, p) for n, p in periods if (n + 1) * length > since and p.rounds]
            if reached and reached[0][1].rounds - reached[0][1].slots <= round:
                dates = (n * length + length // 2 for n, p in reached if p.rounds > round)
                return next(dates, None)
        return None

    def _opened(self, scale: str, date: int) -> Period:
        """Periods go by their order of opening, so that a wrong date cannot age them all."""
        (length, kept), periods = SCALES[scale], self.periods.setdefault(scale, {})
        if date // length not in periods:
            if periods:
                next(reversed(periods.values())).keep_commonest(ACTIONS_OF_A_PAST_PERIOD)
            if len(periods) >= kept:
                del periods[next(iter(periods))]
            periods[date // length] = Period()
        return periods[date // length]

    def _periods_at(self, date: int) -> list[Period]:
        found = (some.get(date // SCALES[scale][0]) for scale, some in self.periods.items())
        return [self.total, *(period for period in found if period is not None)]
