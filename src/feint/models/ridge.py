"""Bayesian ridge regression for each action, updated exactly every round."""

import math
from inspect import unwrap
from typing import Any

import numpy as np

from feint.compiled import Floats, Floats2, Ints, Scratch, Singles, Singles2, grown, kernel
from feint.compiled.fields import aligned_zeros
from feint.compiled.simd import LANES, add_scaled, dot, padded
from feint.models._base import Model
from feint.models._checks import positive
from feint.models._cholesky import absorb, diagonal_factor, packing, whiten
from feint.models._turn import PRIOR_MEAN, Turn

MOST_FEATURES = 256
_MOST_CELLS = 1 << 22
_LEAST_PENALTY = 1e-30


class Ridge(Model):
    """`penalty` is the prior precision of each weight; the intercept's is 1.

    Variances are read in single precision. Past 256 features, or fewer with hundreds of
    actions, further ones are hashed onto the first.
    """

    penalty: float
    weights: Floats2
    factors: Floats2
    reach: int  # The most features learned at once. Past them, each factor is still the prior.
    rounded: Scratch[Singles2]  # The factors, for `doubt`, whose time goes on reading them.
    size: Scratch[int]
    backwards: Scratch[bool]
    dense: Scratch[Floats]
    whitened: Scratch[Floats]
    gain: Scratch[Floats]
    singles: Scratch[Singles2]  # `dense` and `whitened`, for `doubt`.

    def __init__(self, penalty: float = 1.0) -> None:
        self.penalty = positive("penalty", penalty)
        if penalty < _LEAST_PENALTY:
            raise ValueError(
                f"penalty is {penalty!r}, so variances overflow. Use {_LEAST_PENALTY} or more."
            )
        self.weights, self.factors = np.zeros((2, 0, 0))
        self.dense, self.whitened, self.gain = grown(np.zeros((3, MOST_FEATURES)))
        self.singles = grown(np.zeros((2, MOST_FEATURES), np.float32))

    def __getstate__(self) -> dict[str, Any]:
        learned = self.factors[:, : unwrap(_cells)(self.reach)].copy()
        return super().__getstate__() | {"factors": learned, "rounded": [0, 0]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.weights.size:
            self._complete(*self.weights.shape)

    def _prior(self, width: int) -> Floats:
        deviations = np.r_[1.0, np.full(width - 1, self.penalty**-0.5)]
        return diagonal_factor(deviations)  # type: ignore[no-any-return]

    def resize(self, features: int, actions: int) -> None:
        affordable = math.isqrt(2 * _MOST_CELLS // actions) // LANES * LANES
        width = min(features, MOST_FEATURES, affordable)
        self.weights = grown(self.weights, actions, width)
        self._complete(actions, width)

    def _complete(self, actions: int, width: int) -> None:
        """Bring the factors to this size, with the prior where nothing has been learned."""
        prior, learned = (
            self._prior(width),
            self.factors[:, : unwrap(_cells)(min(self.reach, width))],
        )
        rows, cells = learned.shape
        diagonal = np.flatnonzero(prior)
        self.factors = aligned_zeros((actions, len(prior)), "float64")
        self.rounded = aligned_zeros((actions, len(prior)), "float32")
        for factors in (self.factors, self.rounded):
            factors[:, diagonal] = prior[diagonal]
            factors[:rows, :cells] = learned

    def forget(self, slots: Ints, rows: Ints) -> None:
        width = self.weights.shape[1]
        prior, own = self._prior(width), slots[slots < width]
        self.weights[rows], self.factors[rows] = 0.0, prior
        freed = np.isin(np.arange(width), own)
        cells = (freed[:, None] | freed)[packing(width)]
        self.weights[:, own], self.factors[:, cells] = 0.0, prior[cells]
        self.rounded[rows], self.rounded[:, cells] = prior, prior[cells]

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

    @kernel
    def doubt(self, turn: Turn) -> None:
        features, whitened, size = self.singles[0], self.singles[1], self.size
        _round(self.dense[: padded(size)], features)
        # Back and forth, to start with the factors that are still in the processor's cache.
        self.backwards = not self.backwards
        for i in range(turn.offered):
            position = turn.offered - 1 - i if self.backwards else i
            factor = self.rounded[turn.rows[position]]
            turn.variances[position] = whiten(factor, features, size, whitened)

    @kernel
    def learn(self, turn: Turn) -> None:
        if not turn.unchanged:
            self.read(turn)
        row, size = turn.rows[turn.chosen], self.size
        error = turn.reward - (PRIOR_MEAN + dot(self.weights[row], self.dense, size))
        whiten(self.factors[row], self.dense, size, self.whitened)
        variance = absorb(self.factors[row], self.whitened, size, 1.0 / turn.weight, self.gain)
        add_scaled(self.weights[row], self.gain, error / variance, size)
        _round(self.factors[row][: _cells(size)], self.rounded[row])
        self.reach = size if size > self.reach else self.reach


@kernel
def _cells(size: int) -> int:
    """How many cells of a factor belong to its first `size` features."""
    return padded(size) * (padded(size) + LANES) // 2


@kernel
def _round(doubles: Floats, singles: Singles) -> None:
    for i in range(len(doubles)):
        singles[i] = doubles[i]
