"""A linear model for each action, fitted by one adaptive gradient step a round.

Each feature's step shrinks with the root of its summed squares (AdaGrad on the inputs, so rewards
have no say in it), and the step is implicit, so no importance weight can make it overshoot.
Targets follow Dudík, Langford and Li (2011), "Doubly Robust Policy Evaluation and Learning".
"""

import math

import numpy as np

from feint.compiled import Floats, Floats2, Ints, Scratch, grown, kernel
from feint.compiled.fields import scratch_zeros
from feint.compiled.simd import LANES, broadcast, dot, load, multiply_add, root, store, total
from feint.features import MAX_FEATURES
from feint.models._base import Model
from feint.models._catalogue import unknown
from feint.models._checks import positive
from feint.models._turn import PRIOR_MEAN, Turn

TARGETS = ["direct", "ips", "dr"]
DIRECT, IPS, DOUBLY_ROBUST = range(3)
_MOST_WEIGHTS = 1 << 20


class SGD(Model):
    """`target` is `direct` (the played action's reward), `ips` or `dr` (every offered action's
    importance-weighted or doubly robust estimate). `rate` scales the steps."""

    target: int
    rate: float
    weights: Floats2  # By row and slot. Slots wrap around once the memory budget is reached.
    squares: Floats2
    width: Scratch[int]  # Of `dense`, or 0 if the context is too sparse for it to pay.
    dense: Scratch[Floats]
    steps: Scratch[Floats]

    def __init__(self, target: str = "direct", rate: float = 0.1) -> None:
        if target not in TARGETS:
            raise unknown("target", target, TARGETS)
        self.target, self.rate = TARGETS.index(target), positive("rate", rate)
        self.weights, self.squares = np.zeros((2, 0, 0))
        self.steps = scratch_zeros([MAX_FEATURES + LANES], float)

    @property
    def needs_probabilities(self) -> bool:
        return self.target != DIRECT

    def resize(self, features: int, actions: int) -> None:
        width = min(features, max(_MOST_WEIGHTS // actions, LANES))
        self.weights = grown(self.weights, actions, width)
        self.squares = grown(self.squares, actions, width, fill=1.0)
        self.dense = grown(np.zeros(0), features)

    def forget(self, slots: Ints, rows: Ints) -> None:
        own = slots[slots < self.weights.shape[1]]
        self.weights[rows], self.squares[rows] = 0.0, 1.0
        self.weights[:, own], self.squares[:, own] = 0.0, 1.0

    def rescale(self, turn: Turn, factor: float, shift: float) -> None:
        self.weights *= factor
        self.weights[:, 0] += turn.intercept_shifts(factor, shift)

    @kernel
    def read(self, turn: Turn) -> None:
        """Take in the context. `mean_of`, `variance_of` and `teach` work on it."""
        features = turn.features
        width = features.vocabulary.end
        self.width = width if width <= self.weights.shape[1] and width < 6 * features.count else 0
        if self.width:
            features.fold(self.dense, width)

    @kernel
    def mean_of(self, turn: Turn, row: int) -> float:
        weights, features = self.weights[row], turn.features
        if self.width:
            return PRIOR_MEAN + dot(weights, self.dense, self.width)  # type: ignore[no-any-return]
        mean = PRIOR_MEAN
        for i in range(features.count):
            mean += weights[features.slots[i] & (len(weights) - 1)] * features.values[i]
        return mean

    @kernel
    def variance_of(self, turn: Turn, row: int) -> float:
        """As if the features were independent."""
        squares, features, variance = self.squares[row], turn.features, 0.0
        for i in range(features.count):
            value = features.values[i]
            variance += value * value / squares[features.slots[i] & (len(squares) - 1)]
        return variance

    @kernel
    def teach(self, turn: Turn, row: int, error: float, weight: float) -> None:
        """Step a row's prediction by part of `error`, its target less its mean."""
        weights, squares, steps, features = (
            self.weights[row],
            self.squares[row],
            self.steps,
            turn.features,
        )
        if self.width:
            dense, reaches, times = self.dense, broadcast(0.0, steps), broadcast(weight, steps)
            for i in range(0, self.width, LANES):
                values = load(dense, i)
                sums = multiply_add(times * values, values, load(squares, i))
                store(squares, i, sums)
                store(steps, i, values / root(sums))
                reaches = multiply_add(load(steps, i), values, reaches)
            size = broadcast(self._step_size(error, weight, total(reaches)), steps)
            for i in range(0, self.width, LANES):
                store(weights, i, multiply_add(size, load(steps, i), load(weights, i)))
            return
        reach = 0.0
        for i in range(features.count):
            slot, value = features.slots[i] & (len(weights) - 1), features.values[i]
            squares[slot] += weight * value * value
            steps[i] = value / math.sqrt(squares[slot])
            reach += steps[i] * value
        step = self._step_size(error, weight, reach)
        for i in range(features.count):
            weights[features.slots[i] & (len(weights) - 1)] += step * steps[i]

    @kernel
    def _step_size(self, error: float, weight: float, reach: float) -> float:
        return self.rate * weight * error / (1.0 + self.rate * weight * reach)

    @kernel
    def predict(self, turn: Turn) -> None:
        self.read(turn)
        for position in range(turn.offered):
            turn.means[position] = self.mean_of(turn, turn.rows[position])

    @kernel
    def doubt(self, turn: Turn) -> None:
        for position in range(turn.offered):
            turn.variances[position] = self.variance_of(turn, turn.rows[position])

    @kernel
    def learn(self, turn: Turn) -> None:
        if not turn.unchanged:
            self.read(turn)
        row = turn.rows[turn.chosen]
        error = turn.reward - self.mean_of(turn, row)
        if self.target == DOUBLY_ROBUST:
            error /= turn.probability
        elif self.target == IPS:
            error += turn.reward / turn.probability - turn.reward
        self.teach(turn, row, error, turn.weight)
        for position in range(turn.offered if self.target != DIRECT else 0):
            other = turn.rows[position]
            if other != 0 and other != row:
                error = 0.0
                if self.target == IPS:
                    error = -self.mean_of(turn, other)
                self.teach(turn, other, error, turn.weight)
