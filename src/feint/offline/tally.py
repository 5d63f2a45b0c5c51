"""Running sums of reweighted rows: all that an estimate and its interval need."""

from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from feint.formats.table import Floats

# Every estimator is the mean of a linear combination of these, so their moments are enough.
ONE, TERM, SLACK, BLIND, REWARD = np.eye(5)
_ORDERS_OF_TWO = 2 - np.eye(5)
_ORDERS_OF_THREE = np.reshape([(1, 3, 6)[len({*at}) - 1] for at in np.ndindex(5, 5, 5)], (5, 5, 5))
_HEAVIEST_KEPT = 256
_EXTREMES_KEPT = 5
_CHUNK = 16_384  # keeps the products in the processor's cache


class Sample(NamedTuple):
    """Logged rows as one policy sees them. A number stands for the same value in every row."""

    weights: Floats  # the policy's chance of the logged action over the logger's
    rewards: Floats
    predicted: Floats | float = 0.0  # a model's reward for the logged action, or 0 for no model
    expected: Floats | float = 0.0  # the same, summed over the policy's supported choices
    blind: Floats | float = 0.0  # the policy's chance of actions that the logger could not take
    counts: Floats | float = 1.0  # how many decisions a row stands for

    def take(self, rows: slice) -> "Sample":
        return Sample._make(part[rows] if isinstance(part, np.ndarray) else part for part in self)


def _largest(kept: Floats, more: Floats, count: int) -> Floats:
    """The `count` largest of both arrays, falling. `kept` is an earlier answer."""
    if len(kept) == count:
        more = more[more > kept[-1]]
    return np.sort(np.concatenate([kept, more]))[: -count - 1 : -1] if len(more) else kept


def _widened(ends: Floats, more: Floats) -> Floats:
    return np.array([more.min(initial=ends[0]), more.max(initial=ends[1])])


@dataclass
class Tally:
    """Moments up to the third, in fixed memory. Rewards should come centred and scaled."""

    rows: int = 0
    sums: Floats = field(default_factory=lambda: np.zeros(5))
    # A product is summed once, at its indices in rising order, times the orders that they have.
    squares: Floats = field(default_factory=lambda: np.zeros((5, 5)))
    cubes: Floats = field(default_factory=lambda: np.zeros((5, 5, 5)))
    # Sums of the weight times: one, the weight, the residual, the reward, the squared reward.
    weighted: Floats = field(default_factory=lambda: np.zeros(5))
    heaviest: Floats = field(default_factory=lambda: np.empty(0))
    best_rewards: Floats = field(default_factory=lambda: np.empty(0))
    negated_worst_rewards: Floats = field(default_factory=lambda: np.empty(0))
    predicted_range: Floats = field(default_factory=lambda: np.array([np.inf, -np.inf]))
    residual_range: Floats = field(default_factory=lambda: np.array([np.inf, -np.inf]))

    def add(self, sample: Sample) -> "Tally":
        for start in range(0, len(sample.rewards), _CHUNK):
            self._add_chunk(sample.take(slice(start, start + _CHUNK)))
        return self

    def _add_chunk(self, sample: Sample) -> None:
        weights, rewards, predicted, expected, blind, counts = sample
        modelled = isinstance(predicted, np.ndarray)
        residuals = rewards - predicted if modelled else rewards
        gains = weights * residuals
        columns = {1: gains + expected if modelled else gains, 2: 1.0 - blind - weights, 4: rewards}
        if isinstance(blind, np.ndarray) or blind:
            columns[3] = np.full(len(rewards), blind)
        if isinstance(counts, np.ndarray):
            columns = {0: counts} | {index: counts * column for index, column in columns.items()}
            weights, gains = weights * counts, gains * counts
        self.rows += len(rewards)
        self._add_products(columns, len(rewards))
        earned = weights * rewards
        self.weighted += (
            weights.sum(),
            weights @ weights,
            gains.sum(),
            earned.sum(),
            earned @ rewards,
        )
        self.heaviest = _largest(self.heaviest, weights, _HEAVIEST_KEPT)
        self.best_rewards = _largest(self.best_rewards, rewards, _EXTREMES_KEPT)
        self.negated_worst_rewards = _largest(self.negated_worst_rewards, -rewards, _EXTREMES_KEPT)
        if modelled:
            self.predicted_range = _widened(self.predicted_range, np.asarray(predicted))
            self.residual_range = _widened(self.residual_range, residuals)
        else:
            self.predicted_range = np.zeros(2)
            self.residual_range = np.array([-self.negated_worst_rewards[0], self.best_rewards[0]])

    def _add_products(self, columns: dict[int, Floats], rows: int) -> None:
        """A column that is left out is 0 throughout, but the first is then 1."""
        sums, squares, cubes = np.zeros(5), np.zeros((5, 5)), np.zeros((5, 5, 5))
        for first, second in combinations_with_replacement(sorted(columns), 2):
            pair = columns[first] * columns[second]
            squares[first, second] = columns[first] @ columns[second]
            for third in columns:
                if third >= second:
                    cubes[first, second, third] = pair @ columns[third]
        for index, column in columns.items():
            sums[index] = column.sum()
        if 0 not in columns:
            sums[0] = rows
            squares[0] = sums
            cubes[0] = squares
        self.sums += sums
        self.squares += squares * _ORDERS_OF_TWO
        self.cubes += cubes * _ORDERS_OF_THREE

    @property
    def decisions(self) -> float:
        return float(self.sums[0])

    @property
    def effective_rows(self) -> float:
        total, squared = self.weighted[:2]
        return float(total**2 / squared) if squared else 0.0

    def mean(self, mix: Floats) -> float:
        return float(self.sums @ mix) / self.decisions

    def central_sums(self, mix: Floats) -> tuple[float, float]:
        """The sums of squared and of cubed deviations of a combination from its mean."""
        mix = mix - self.mean(mix) * ONE
        return max(float(self.squares @ mix @ mix), 0.0), float(self.cubes @ mix @ mix @ mix)
