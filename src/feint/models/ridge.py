"""Bayesian ridge regression for each action, updated exactly every round."""

import math

import numpy as np

from feint.compiled import Floats, Floats2, Ints, Scratch, grown, kernel
from feint.compiled.lanes import LANES, add_scaled, dot
from feint.models._base import Model
from feint.models._checks import positive
from feint.models._cholesky import absorb, diagonal_factor, packing, whiten
from feint.models._turn import PRIOR_MEAN, Turn

MOST_FEATURES = 256
_MOST_CELLS = 1 << 22


class Ridge(Model):
    """`penalty` is the prior precision of each weight; the intercept's is 1.

    Past 256 features, or fewer with hundreds of actions, further ones are hashed onto the first.
    """

    penalty: float
    weights: Floats2
    factors: Floats2
    size: Scratch[int]
    dense: Scratch[Floats]
    whitened: Scratch[Floats]
    gain: Scratch[Floats]

    def __init__(self, penalty: float = 1.0) -> None:
        self.penalty = positive("penalty", penalty)
        self.weights, self.factors = np.zeros((2, 0, 0))
        self.dense, self.whitened, self.gain = grown(np.zeros((3, MOST_FEATURES)))

    def _prior(self, width: int) -> Floats:
        deviations = np.r_[1.0, np.full(width - 1, self.penalty**-0.5)]
        return diagonal_factor(deviations)  # type: ignore[no-any-return]

    def resize(self, features: int, actions: int) -> None:
        affordable = math.isqrt(2 * _MOST_CELLS // actions) // LANES * LANES
        width = min(features, MOST_FEATURES, affordable)
        factors = grown(np.tile(self._prior(width), (actions, 1)))
        rows, cells = len(self.factors), min(self.factors.shape[1], factors.shape[1])
        factors[:rows, :cells] = self.factors[:, :cells]
        self.factors, self.weights = factors, grown(self.weights, actions, width)

    def forget(self, slots: Ints, rows: Ints) -> None:
        width = self.weights.shape[1]
        prior, own = self._prior(width), slots[slots < width]
        self.weights[rows], self.factors[rows] = 0.0, prior
        freed = np.isin(np.arange(width), own)
        cells = (freed[:, None] | freed)[packing(width)]
        self.weights[:, own], self.factors[:, cells] = 0.0, prior[cells]

    def rescale(self, turn: Turn, factor: float, shift: float) -> None:
        self.weights *= factor
        self.weights[:, 0] += turn.intercept_shifts(factor, shift)

    @kernel
    def read(self, turn: Turn) -> None:
        end, width = turn.features.vocabulary.end, self.weights.shape[1]
        self.size = end if end < width else width
        turn.features.fold(self.dense, self.size)

    @kernel
    def predict(self, turn: Turn) -> None:
        self.read(turn)
        for position in range(turn.offered):
            weights = self.weights[turn.rows[position]]
            turn.means[position] = PRIOR_MEAN + dot(weights, self.dense, self.size)
        turn.blend(turn.means)

    @kernel
    def doubt(self, turn: Turn) -> None:
        for position in range(turn.offered):
            factor = self.factors[turn.rows[position]]
            turn.variances[position] = whiten(factor, self.dense, self.size, self.whitened)
        turn.blend_variances()

    @kernel
    def learn(self, turn: Turn) -> None:
        if not turn.unchanged:
            self.read(turn)
        row, size = turn.rows[turn.chosen], self.size
        error = turn.own_error(PRIOR_MEAN + dot(self.weights[row], self.dense, size))
        whiten(self.factors[row], self.dense, size, self.whitened)
        variance = absorb(self.factors[row], self.whitened, size, 1.0, self.gain)
        add_scaled(self.weights[row], self.gain, error / variance, size)
