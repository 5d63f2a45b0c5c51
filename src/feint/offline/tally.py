"""Running sums of reweighted rows: all that an estimate and its interval need."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Every estimator is the mean of a linear combination of these, so their moments are enough.
ONE, TERM, SLACK, BLIND, REWARD = np.eye(5)
_FIRST, _SECOND = np.triu_indices(5)
_HEAVIEST_KEPT = 256
_CHUNK = 8192  # keeps the products in the processor's cache


class Sample(NamedTuple):
    """Logged rows as one policy sees them. A number stands for the same value in every row."""

    weights: Floats  # the policy's chance of the logged action over the logger's
    rewards: Floats
    predicted: Floats | float = 0.0  # a model's reward for the logged action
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


@dataclass
class Tally:
    """Moments up to the third, in fixed memory. Rewards should come centred and scaled."""

    rows: int = 0
    sums: Floats = field(default_factory=lambda: np.zeros(5))
    squares: Floats = field(default_factory=lambda: np.zeros((5, 5)))
    cubes: Floats = field(default_factory=lambda: np.zeros((len(_FIRST), 5)))
    # Sums of the weight times: one, the weight, the residual, the reward, the squared reward.
    weighted: Floats = field(default_factory=lambda: np.zeros(5))
    heaviest: Floats = field(default_factory=lambda: np.empty(0))
    best_rewards: Floats = field(default_factory=lambda: np.empty(0))
    negated_worst_rewards: Floats = field(default_factory=lambda: np.empty(0))
    predicted_range: Floats = field(default_factory=lambda: np.array([np.inf, -np.inf]))

    def add(self, sample: Sample) -> "Tally":
        for start in range(0, len(sample.rewards), _CHUNK):
            self._add_chunk(sample.take(slice(start, start + _CHUNK)))
        return self

    def _add_chunk(self, sample: Sample) -> None:
        weights, rewards, predicted, expected, blind, counts = sample
        residuals = rewards - predicted
        columns = np.empty((5, len(rewards)))
        columns[0], columns[3], columns[4] = 1.0, blind, rewards
        np.add(expected, weights * residuals, out=columns[1])
        np.subtract(1.0 - blind, weights, out=columns[2])
        if isinstance(counts, np.ndarray):
            columns *= counts
            weights = weights * counts
        self.rows += len(rewards)
        self.sums += columns.sum(axis=1)
        self._add_products(columns)
        self.weighted += (
            weights.sum(),
            weights @ weights,
            weights @ residuals,
            weights @ rewards,
            (weights * rewards) @ rewards,
        )
        self.heaviest = _largest(self.heaviest, weights, _HEAVIEST_KEPT)
        self.best_rewards = _largest(self.best_rewards, rewards, 2)
        self.negated_worst_rewards = _largest(self.negated_worst_rewards, -rewards, 2)
        low, high = self.predicted_range
        self.predicted_range = np.array(
            [np.min(predicted, initial=low), np.max(predicted, initial=high)]
        )

    def _add_products(self, columns: Floats) -> None:
        pairs = np.empty((len(_FIRST), columns.shape[1]))
        for pair, first, second in zip(pairs, _FIRST, _SECOND, strict=True):
            np.multiply(columns[first], columns[second], out=pair)
        self.squares += columns @ columns.T
        self.cubes += pairs @ columns.T

    @property
    def decisions(self) -> float:
        return float(self.sums[0])

    def mean(self, mix: Floats) -> float:
        return float(self.sums @ mix) / self.decisions

    def central_sums(self, mix: Floats) -> tuple[float, float]:
        """The sums of squared and of cubed deviations of a combination from its mean."""
        mix = mix - self.mean(mix) * ONE
        pairs = mix[_FIRST] * mix[_SECOND] * np.where(_FIRST == _SECOND, 1, 2)
        return max(float(mix @ self.squares @ mix), 0.0), float(pairs @ self.cubes @ mix)
