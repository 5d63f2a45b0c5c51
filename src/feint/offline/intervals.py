"""An estimate, its lift and their intervals, from a tally.

Each end of an interval is a quantile of the mean under Dirichlet weights, over the rows and one
imagined row that is as unfavourable as a row could be (Learned-Miller and Thomas, 2019,
arXiv:1905.06208). Three moments approximate the quantile. For rewards of 0 or 1 with equal
weights, that is the Clopper-Pearson interval.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from feint.formats.table import Floats
from feint.offline.tally import BLIND, REWARD, SLACK, TERM, Tally

CONFIDENCE = 0.95
_EVENTS_THAT_SHOW = -math.log((1 - CONFIDENCE) / 2)  # with this many expected, zero is unlikely
_ROUNDING = 1e-3


class Estimate(NamedTuple):
    """A number and the ends of its interval."""

    value: float
    low: float
    high: float

    def scaled(self, unit: float, origin: float = 0.0) -> "Estimate":
        return Estimate._make(float(origin + unit * end) for end in self)


class Support(IntEnum):
    """What is known of the logger's reach, apart from the rows' `blind` share. Best first."""

    FULL = 1
    THIN = 2  # It has no gaps, but may go somewhere too rarely for the log to show.
    UNKNOWN = 3  # It may have gaps as large as the noise in the weights.
    GAPS = 4


def shortfall(tally: Tally, support: Support) -> float:
    """The share of the policy's choices missing from the log, if chance cannot explain it.

    Weights average 1 where the logger can take every action that the policy does.
    """
    missing = tally.mean(SLACK)
    error = math.sqrt(tally.central_sums(SLACK)[0]) / tally.decisions
    errors = 5 if support is Support.FULL else 3
    return missing if missing > max(errors * error, _ROUNDING) else 0.0


def reward_range(tally: Tally, to_scale: Callable[[float], float]) -> tuple[float, float]:
    """How far rewards may reach, on the scale that `to_scale` maps them to.

    A sample misses a tail by about the spread of its most extreme values. That matters less where
    the policy's effective rows are a small part of those that showed the tail.
    """
    best, *_, near_best = tally.best_rewards
    worst, *_, near_worst = -tally.negated_worst_rewards
    minus_one, zero, one = map(to_scale, (-1.0, 0.0, 1.0))
    for clicks in ((zero, one), (minus_one, zero)):  # as rewards, or as negated costs
        if worst in clicks and best in clicks:
            return clicks
    if best == worst:
        return best - abs(best - zero), best + abs(best - zero)
    stretch = 2 * tally.effective_rows / tally.rows + 10 / tally.rows
    low, high = worst - stretch * (near_worst - worst), best + stretch * (best - near_best)
    return max(low, zero) if worst >= zero else low, min(high, zero) if best <= zero else high


class Intervals:
    """Estimates for one policy. `level` is the reward, above the model's, put on missing weight.

    It defaults to the weighted mean residual, which makes the estimate self-normalised. A gap may
    hold `hidden_share` more of the policy's choices than the weights show to be missing.
    """

    def __init__(
        self,
        tally: Tally,
        limits: tuple[float, float],
        support: Support = Support.THIN,
        level: float | None = None,
        hidden_share: float = 1.0,
    ) -> None:
        self._tally, self.limits = tally, limits
        total, _, residual, reward, squared_reward = tally.weighted / (tally.weighted[0] or 1)
        self._level = residual if level is None else level
        self._self_normalised = level is None
        self.shortfall = shortfall(tally, support)

        # Traffic too thin to be measured is allowed to differ from the rest by this much.
        span = limits[1] - limits[0]
        logged_variance = (tally.central_sums(REWARD)[0] + span**2) / tally.squares[0, 0]
        deviation = math.sqrt(max(logged_variance, squared_reward - reward**2))
        self._heavy = _heavy_weight(tally, math.ceil(_EVENTS_THAT_SHOW * span / deviation))
        self._extremes = _extreme_rows(tally, limits, deviation)

        least, most = limits - tally.predicted_range[::-1]
        self._any_level = {-1: least, 1: most}
        self._near_level = {
            -1: max(residual - deviation, least),
            1: min(residual + deviation, most),
        }
        if support is Support.FULL:
            self._near_level = {-1: self._level, 1: self._level}
        # The share of the choices that may be missing from the log and earn anything.
        seen = max(tally.mean(SLACK), 0.0)
        self._gap = min(seen + hidden_share, 1.0) if support is Support.UNKNOWN else 0.0
        if self.shortfall or support is Support.GAPS or not total:
            self._gap = 1.0

    def value(self, confidence: float = CONFIDENCE) -> Estimate:
        """The policy's mean reward."""
        return self._estimate(0, confidence)

    def lift(self, confidence: float = CONFIDENCE) -> Estimate:
        """The policy's mean reward less the logger's, paired row by row."""
        return self._estimate(1, confidence)

    def _estimate(self, logged: int, confidence: float) -> Estimate:
        tally = self._tally
        value, supported = tally.mean(TERM + self._level * SLACK), 1 - tally.mean(BLIND)
        if self._self_normalised:
            value = value / supported if supported > _ROUNDING else tally.mean(REWARD)
            value = min(max(value, self.limits[0]), self.limits[1])
        else:
            value += self._level * (1 - supported)
        value -= logged * tally.mean(REWARD)
        z = NormalDist().inv_cdf((1 + confidence) / 2)
        low, high = (side * self._end(side, logged, z) for side in (-1, 1))
        return Estimate(value, min(low, value), max(high, value))

    def _end(self, side: int, logged: int, z: float) -> float:
        """The upper end for `side` times the mean."""
        end = self._reach(side, self._level, logged, z)
        if self._gap < 1 and self._near_level[side] != self._level:
            end = max(end, self._reach(side, self._near_level[side], logged, z))
        if self._gap:
            anything = max(end, self._reach(side, self._any_level[side], logged, z))
            in_gap = self._gap * abs(self._any_level[side] - self._level)
            end = min(anything, end + in_gap) if self._gap < 1 else anything
        limit, worst = side * self.limits[side > 0], -side * self.limits[side < 0]
        if logged:  # No policy gains more than the best reward less the logger's own.
            limit += min(_upper_end(self._tally, -side * REWARD, worst, z), worst)
        return min(end, limit)

    def _reach(self, side: int, level: float, logged: int, z: float) -> float:
        """The upper end for `side` times the mean, with unsupported choices at their extreme."""
        tally = self._tally
        mix: Floats = side * (
            TERM + level * SLACK + self.limits[side > 0] * BLIND - logged * REWARD
        )
        imagined = max(
            side * (predicted + level + weight * (reward - predicted - level) - logged * reward)
            for weight in (0.0, self._heavy)
            for predicted, reward in self._extremes
        )
        return _upper_end(tally, mix, imagined, z)


def _upper_end(tally: Tally, mix: Floats, imagined: float, z: float) -> float:
    """For the mean of a combination, which is `imagined` in one more row."""
    mean = tally.mean(mix)
    excess = max(imagined - mean, 0.0)
    squares, cubes = tally.central_sums(mix)
    size = tally.decisions + tally.squares[0, 0] / tally.decisions
    spread = math.sqrt(squares + excess**2)
    skew = 2 * (cubes + excess**3) / spread**3 if spread**3 else 0.0
    return float(mean + (excess + spread * _gamma_quantile(z, skew)) / size)


def _extreme_rows(
    tally: Tally, limits: tuple[float, float], deviation: float
) -> list[tuple[float, float]]:
    """Pairs of a prediction and a reward that lie as far apart as they plausibly could."""
    unseen_tails = np.subtract(limits, [-tally.negated_worst_rewards[0], tally.best_rewards[0]])
    down, up = (tally.residual_range + unseen_tails).tolist()
    return [
        (predicted, min(max(predicted + miss, limits[0]), limits[1]))
        for predicted in tally.predicted_range.tolist()
        for miss in (min(down, -2 * deviation), max(up, 2 * deviation))
    ]


def _heavy_weight(tally: Tally, rows: int) -> float:
    """The imagined row's weight: one typical of the heaviest few, whose rewards may not have shown.

    A weight above the number of rows is a fluke, which stands for no traffic that could recur.
    """
    heaviest = tally.heaviest[tally.heaviest <= tally.decisions][:rows]
    typical = float(heaviest @ heaviest / heaviest.sum()) if heaviest.any() else tally.decisions
    return max(typical, tally.squares[0, 0] / tally.decisions)


def _gamma_quantile(z: float, skew: float) -> float:
    """Wilson and Hilferty's quantile of a standardised gamma variable, at normal quantile `z`."""
    skew = min(max(skew, -2.0), 2.0)
    step = z / 6 - skew / 36
    return 2 * step * (3 + 3 * skew * step + (skew * step) ** 2)
