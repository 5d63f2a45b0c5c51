"""The mean reward less a hold-out group's, with an interval that holds at every look.

Decisions of one unit are correlated, so units are hashed into buckets and the variance is taken
between buckets. The interval is the normal-mixture confidence sequence of Waudby-Smith, Arbour,
Sinha, Kennedy and Ramdas (2024), "Time-uniform central limit theory and asymptotic confidence
sequences". Rare rewards are far from normal, so each group gets a score interval that follows the
rewards' skewness, and the two are combined by adding their squared margins.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

NO_UNIT = 0
ERROR_RATE = 0.05
BUCKETS = 1021  # A prime, so that a bucket does not follow the bits that chose a unit's group.
# An event is a reward other than the commonest, such as a click. Each normal of the mixture is
# tightest when the smaller group has about eight times its number of them. The second keeps the
# interval from widening, beside a one-look interval, over a long campaign.
_MIXTURE_EVENTS, _MIXTURE_WEIGHTS = np.array([[10.0, 500.0], [0.8, 0.2]])
_NEWTON_STEPS = 6
# A group that has not yet met a heavy tail takes this share of its variance from both groups.
_POOLED_SHARE = 0.125
_PENDING = 512
_SHAPES = {"buckets": (2, 2, BUCKETS), "powers": (4, 2, 2), "marks": (2, 4)}

_Floats = NDArray[np.float64]


class Lift(NamedTuple):
    """Mean reward per decision less the hold-out's, and its 95% interval.

    `value` is NaN while a group is empty. The ends are infinite until each group has a few units
    and some rewards differ.
    """

    value: float
    low: float
    high: float
    decisions: int = 0
    held_out: int = 0


class _Group(NamedTuple):
    decisions: float
    squares: float  # of its independent clusters' residuals
    freedom: float

    def margin(self, z: float, slope: float, pooled_variance: float) -> float:
        """How far the true mean may lie on the side where the variance rises at `slope`.

        The variance is taken at the interval's end, as in Wilson's interval for a proportion.
        """
        squares = self.squares
        if slope >= 0:
            squares += _POOLED_SHARE * max(pooled_variance * self.decisions - squares, 0.0)
        # Wallace's approximation to Student's quantile.
        t_squared = self.freedom * math.expm1(z * z / (self.freedom - 0.5))
        shift = z * z * slope / 2
        return (shift + math.sqrt(t_squared * squares + shift**2)) / self.decisions


class LiftAccumulator:
    """Takes each decision's reward once, in any order, in 33 kB. It keeps no identifier.

    >>> sums = LiftAccumulator()
    >>> sums.add_many(None, [False] * 900 + [True] * 300, [1, 1, 0] * 300 + [1, 0, 0] * 100)
    >>> [round(end, 2) for end in sums.lift()[:3]]
    [0.33, 0.24, 0.43]
    """

    def __init__(self) -> None:
        # Decisions and summed rewards, by group and bucket. Rewards are taken from the first.
        self._buckets = np.zeros(_SHAPES["buckets"])
        # Sums of the rewards' powers 0 to 3, by group and by whether there was a unit.
        self._powers = np.zeros(_SHAPES["powers"])
        # The first reward, the least, the most and 0, and how many rewards equal each.
        self._marks = np.zeros(_SHAPES["marks"])
        self._pending: list[tuple[int, bool, float]] = []

    def add(self, unit: int | None, held_out: bool, reward: float) -> None:
        """`unit` is a 64-bit hash, signed or not. Without one the decision is a unit of its own."""
        self._pending.append((unit % 2**64 % BUCKETS if unit else -1, held_out, reward))
        if len(self._pending) >= _PENDING:
            self._flush()

    def add_many(
        self,
        units: NDArray[np.integer[Any]] | None,
        held_out: ArrayLike,
        rewards: ArrayLike,
        counts: _Floats | None = None,
    ) -> None:
        """The same as `add` for each row. `NO_UNIT` marks a row without a unit.

        With `counts`, a row stands for that many decisions of one unit, and has their mean reward.
        """
        self._flush()
        earned = np.asarray(rewards, float)
        buckets = np.full(len(earned), -1)
        if units is not None:
            buckets = np.where(units == NO_UNIT, -1, (units.astype(np.uint64) % BUCKETS).view(int))
        if counts is not None:
            in_turn = (int(self._powers[0].sum()) + np.arange(len(earned))) % BUCKETS
            buckets = np.where((buckets < 0) & (counts != 1), in_turn, buckets)
        self._count(buckets, np.asarray(held_out, bool), earned, counts)

    def _flush(self) -> None:
        if self._pending:
            buckets, held_out, rewards = np.array(self._pending, float).T
            self._pending = []
            self._count(buckets.astype(int), held_out != 0, rewards, None)

    def _count(
        self,
        buckets: NDArray[np.int64],
        held_out: NDArray[np.bool_],
        rewards: _Floats,
        counts: _Floats | None,
    ) -> None:
        """`np.add.at` adds in order, so the sums do not depend on how the rows were batched."""
        if not len(rewards):
            return
        terms, (marks, ties) = np.ones(len(rewards)) if counts is None else counts, self._marks
        if not self._powers[0].any():
            marks[:3] = rewards[0]
        moved = [marks[0], rewards.min(initial=marks[1]), rewards.max(initial=marks[2]), 0.0]
        ties[:] = ties * (marks == moved) + [terms @ (rewards == mark) for mark in moved]
        marks[:] = moved
        known = buckets >= 0
        cells, places = 2 * held_out + known, (BUCKETS * held_out + buckets)[known]
        with np.errstate(over="ignore", invalid="ignore"):
            for power, sums in enumerate(self._powers):
                np.add.at(sums.reshape(-1), cells, terms)
                if power < len(self._buckets):
                    np.add.at(self._buckets[power].reshape(-1), places, terms[known])
                terms = terms * (rewards - marks[0])

    def merge(self, other: "LiftAccumulator") -> Self:
        """Take in the decisions that `other` has counted."""
        self._flush()
        buckets, powers, (marks, ties) = other.state().values()
        if not powers[0].any():
            return self
        own, own_ties = self._marks
        if not self._powers[0].any():
            own[:] = marks
        moved = np.array([own[0], min(own[1], marks[1]), max(own[2], marks[2]), 0.0])
        own_ties[:] = own_ties * (own == moved) + ties * (marks == moved)
        own[:], shift = moved, marks[0] - own[0]
        with np.errstate(over="ignore", invalid="ignore"):
            self._buckets += [buckets[0], buckets[1] + shift * buckets[0]]
            for power, sums in enumerate(self._powers):
                for lower in range(power + 1):
                    sums += math.comb(power, lower) * shift ** (power - lower) * powers[lower]
        return self

    def lift(self) -> Lift:
        self._flush()
        decisions, totals = self._powers[:2].sum(axis=2).tolist()
        sizes = round(sum(decisions)), round(decisions[1])
        if not all(decisions):
            return Lift(math.nan, -math.inf, math.inf, *sizes)
        value = totals[0] / decisions[0] - totals[1] / decisions[1]
        with np.errstate(all="ignore"):
            below, above = self._margins()
        if not math.isfinite(below + above):
            below = above = math.inf
        return Lift(value, value - below, value + above, *sizes)

    def _margins(self) -> tuple[float, float]:
        count, total, squares, cubes = self._powers.sum(axis=(1, 2))
        mean = total / count
        variance = squares / count - mean**2
        treated, control = (
            _group(self._buckets[:, group], self._powers[:3, group, 0], variance)
            for group in range(2)
        )
        if not (treated.freedom >= 1 and control.freedom >= 1 and 0 < variance < math.inf):
            return math.inf, math.inf
        # Not the first reward, so that the order of the decisions does not matter.
        event_share = max(1 - self._marks[1, 1:].max() / count, 1 / count)
        z = _boundary(event_share * treated.decisions * control.decisions / count)
        # A heavy tail's third moment is all one outlier, so the slope stops at an event's size.
        event_size = math.sqrt(variance / event_share)
        skew = cubes / count - mean * (3 * variance + mean**2)
        slope = np.clip(skew / variance, -event_size, event_size)
        pooled = (treated.squares + control.squares) / count

        def margin(up: _Group, down: _Group) -> float:
            return math.hypot(up.margin(z, slope, pooled), down.margin(z, -slope, pooled))

        return margin(control, treated), margin(treated, control)

    def state(self) -> dict[str, _Floats]:
        self._flush()
        parts = self._buckets, self._powers, self._marks
        return {name: part.copy() for name, part in zip(_SHAPES, parts, strict=True)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        for name, shape in _SHAPES.items():
            if (found := np.shape(state[name]) if name in state else "missing") != shape:
                raise ValueError(
                    f"The hold-out's sums are damaged: {name!r} is {found}, but must have the "
                    f"shape {shape}. Restore the file from a copy."
                )
        sums = cls()
        parts = (np.array(state[name], float, order="C") for name in _SHAPES)
        sums._buckets, sums._powers, sums._marks = parts
        return sums


def _group(buckets: _Floats, lone: _Floats, variance: float) -> _Group:
    """From the buckets' sizes and total rewards, and the power sums of decisions without a unit.

    One more decision is imagined, with the rewards' `variance`, so that no group's is 0.
    """
    (sizes, totals), (count, total, squares) = buckets, lone
    decisions = sizes.sum() + count
    mean = (totals.sum() + total) / decisions
    # A large cluster pulls the mean toward itself, which hides a part of its residual.
    between = np.sum((totals - sizes * mean) ** 2 / (1 - sizes / decisions))
    alone = max(squares - mean * (2 * total - mean * count), 0.0) / (1 - 1 / decisions)
    return _Group(decisions, between + alone + variance, decisions**2 / (sizes @ sizes + count) - 1)


def _boundary(events: float) -> float:
    """The standard errors that a mean exceeds at any time with chance `ERROR_RATE`."""
    times = max(events, _MIXTURE_EVENTS[0]) / _MIXTURE_EVENTS
    heights, slopes = ERROR_RATE * _MIXTURE_WEIGHTS / np.sqrt(1 + times), times / (2 + 2 * times)
    square = 0.0
    for _ in range(_NEWTON_STEPS):  # Until the mixture's likelihood ratio is 1 / ERROR_RATE.
        terms = heights * np.exp(slopes * square)
        square -= math.log(terms.sum()) * terms.sum() / (terms @ slopes)
    return math.sqrt(square)
