"""Each action's weights and their covariance. Between refits, each action learns by itself."""

import numpy as np

from feint.compiled import (
    Floats,
    Floats2,
    Floats3,
    Ints,
    Part,
    Scratch,
    Singles,
    Singles2,
    grown,
    kernel,
)
from feint.compiled.simd import (
    LANES,
    add_scaled,
    broadcast,
    dot,
    load,
    multiply_add,
    padded,
    store,
    total,
)
from feint.models._cholesky import absorb, packed, whiten
from feint.models.bayes.basis import MOST_FEATURES


class Coefficients(Part):
    """Row 0 has what an untried action starts from."""

    size: int
    weights: Singles2  # By row, as are the next two.
    factors: Singles2
    diagonals: Singles2  # Of the covariances.
    common: Singles  # The variances of the shared weights that the covariances take as known.
    whitened: Scratch[Singles]
    gain: Scratch[Singles]

    def __init__(self) -> None:
        self.weights = np.zeros((1, LANES))
        self.whitened, self.gain = np.zeros((2, MOST_FEATURES), np.float32)
        self.adopt(np.zeros((1, 1)), np.zeros(0, int), np.ones((1, 1, 1)), np.zeros(1))

    def resize(self, actions: int) -> None:
        known = len(self.weights)
        for name in ("weights", "factors", "diagonals"):
            setattr(self, name, grown(getattr(self, name), actions))
        self.forget(np.arange(known, actions))

    def forget(self, rows: Ints) -> None:
        for by_row in (self.weights, self.factors, self.diagonals):
            by_row[rows] = by_row[0]

    def adopt(self, weights: Floats2, rows: Ints, covariances: Floats3, common: Floats) -> None:
        """`covariances` has that of an untried action, and then those of `rows`."""
        count, self.size = weights.shape
        diagonals = np.einsum("aii->ai", covariances)
        diagonals += 1e-6 * np.abs(diagonals) + 1e-9
        try:
            lower = np.linalg.cholesky(covariances[:, ::-1, ::-1])
        except np.linalg.LinAlgError:  # Rounding has spoiled a nearly singular one.
            lower = np.sqrt(np.abs(diagonals[:, ::-1, None])) * np.eye(self.size)
        factors = packed(lower[:, ::-1, ::-1].swapaxes(1, 2))
        which = np.zeros(count, int)
        which[rows] = 1 + np.arange(len(rows))
        self.weights = grown(weights.astype(np.float32), count, padded(self.size))
        self.diagonals = grown(diagonals.astype(np.float32)[which], count, padded(self.size))
        self.factors, self.common = grown(factors[which]), grown(common, padded(self.size))

    @kernel
    def mean(self, row: int, features: Singles) -> float:
        return float(dot(self.weights[row], features, self.size))

    @kernel
    def variance(self, row: int, features: Singles) -> float:
        return whiten(self.factors[row], features, self.size, self.whitened)

    @kernel
    def rough_variance(self, row: int, features: Singles) -> float:
        return self.independent_variance(self.diagonals[row], features)

    @kernel
    def independent_variance(self, diagonal: Singles, features: Singles) -> float:
        """As if the weights were independent, which costs no more than a mean."""
        sums = broadcast(0.0, features)
        for i in range(0, self.size, LANES):
            sums = multiply_add(load(features, i) * load(features, i), load(diagonal, i), sums)
        return abs(float(total(sums)))

    @kernel
    def learn(self, row: int, error: float, noise: float) -> None:
        """Take in the round whose `variance` was asked for last."""
        gain, diagonal = self.gain, self.diagonals[row]
        variance = absorb(self.factors[row], self.whitened, self.size, noise, gain)
        add_scaled(self.weights[row], gain, error / variance, self.size)
        share = broadcast(-1.0 / variance, gain)
        for i in range(0, self.size, LANES):
            gains = load(gain, i)
            store(diagonal, i, multiply_add(gains * gains, share, load(diagonal, i)))
