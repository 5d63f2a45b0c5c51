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
    separate: bool = False  # whether those are independent, or else one draw that counts for many

    def take(self, rows: slice) -> "Sample":
        return Sample._make(part[rows] if isinstance(part, np.ndarray) else part for part in self)


def _largest(kept: Floats, more: Floats, count: int) -> Floats:
    """The `count` largest of both arrays, falling. `kept` is an earlier answer."""
    if len(kept) == count:
        more = more[more > kept[-1]]
    return np.sort(np.concatenate([kept, more]))[: -count - 1 : -1] if len(more) else kept


def _widened(ends: Floats, more: Floats) -> Floats:
    return np.array([more.min(initial=ends[0]), more.max(initial=ends[1])])


def _spanning(one: Floats, other: Floats) -> Floats:
    return np.array([min(one[0], other[0]), max(one[1], other[1])])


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

    @classmethod
    def of(cls, sample: Sample) -> "Tally":
        return cls().add(sample)

    def merged(self, other: "Tally") -> "Tally":
        return Tally(
            self.rows + other.rows,
            self.sums + other.sums,
            self.squares + other.squares,
            self.cubes + other.cubes,
            self.weighted + other.weighted,
            _largest(self.heaviest, other.heaviest, _HEAVIEST_KEPT),
            _largest(self.best_rewards, other.best_rewards, _EXTREMES_KEPT),
            _largest(self.negated_worst_rewards, other.negated_worst_rewards, _EXTREMES_KEPT),
            _spanning(self.predicted_range, other.predicted_range),
            _spanning(self.residual_range, other.residual_range),
        )

    def add(self, sample: Sample) -> "Tally":
        for start in range(0, len(sample.rewards), _CHUNK):
            self._add_chunk(sample.take(slice(start, start + _CHUNK)))
        return self

    def _add_chunk(self, sample: Sample) -> None:
        weights, rewards, predicted, expected, blind, counts, separate = sample
        modelled = isinstance(predicted, np.ndarray)
        residuals = rewards - predicted if modelled else rewards
        gains = weights * residuals
        columns = {1: gains + expected if modelled else gains, 2: 1.0 - blind - weights, 4: rewards}
        if isinstance(blind, np.ndarray) or blind:
            columns[3] = np.full(len(rewards), blind)
        each = weights  # of one draw
        repeats = counts if separate and isinstance(counts, np.ndarray) else None
        if isinstance(counts, np.ndarray):
            weights, gains = weights * counts, gains * counts
            if repeats is None:
                columns, each = (
                    {0: counts} | {at: counts * one for at, one in columns.items()},
                    weights,
                )
        draws = len(rewards) if repeats is None else round(repeats.sum())
        self.rows += draws
        self._add_products(columns, draws, repeats)
        earned = weights * rewards
        self.weighted += (
            weights.sum(),
            weights @ each,
            gains.sum(),
            earned.sum(),
            earned @ rewards,
        )
        if repeats is not None:
            top = np.argsort(each)[-_HEAVIEST_KEPT:]
            each = np.repeat(each[top], np.minimum(repeats[top], _HEAVIEST_KEPT).astype(int))
        self.heaviest = _largest(self.heaviest, each, _HEAVIEST_KEPT)
        self.best_rewards = _largest(self.best_rewards, rewards, _EXTREMES_KEPT)
        self.negated_worst_rewards = _largest(self.negated_worst_rewards, -rewards, _EXTREMES_KEPT)
        if modelled:
            self.predicted_range = _widened(self.predicted_range, np.asarray(predicted))
            self.residual_range = _widened(self.residual_range, residuals)
        else:
            self.predicted_range = np.zeros(2)
            self.residual_range = np.array([-self.negated_worst_rewards[0], self.best_rewards[0]])

    def _add_products(self, columns: dict[int, Floats], rows: int, repeats: Floats | None) -> None:
        """A column that is left out is 0 throughout, but the first is then 1."""
        sums, squares, cubes = np.zeros(5), np.zeros((5, 5)), np.zeros((5, 5, 5))
        counted = columns if repeats is None else {at: repeats * one for at, one in columns.items()}
        for first, second in combinations_with_replacement(sorted(columns), 2):
            pair = counted[first] * columns[second]
            squares[first, second] = counted[first] @ columns[second]
            for third in columns:
                if third >= second:
                    cubes[first, second, third] = pair @ columns[third]
        for index, column in counted.items():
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
