"""Bayesian regression of all actions at once, on the basis.

Each action's weights are the actions' average plus a contrast, and the evidence sets the prior
variance of both. A small average says that the actions compete, so one's loss is the others' gain;
a large one, that they move together. A refit is exact; between refits each action learns alone.
"""

import math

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
from feint.compiled.lanes import (
    LANES,
    add_scaled,
    dot,
    load,
    multiply_add,
    padded,
    spread,
    store,
    total,
)
from feint.models._cholesky import absorb, inverse_cholesky, packed, whiten
from feint.models.bank.basis import MOST_FEATURES
from feint.models.bank.evidence import by_group, evidence_step
from feint.models.bank.settings import Settings

_PENDING = 512
_HALF_LIFE = 200_000


def _factors(covariances: Floats3) -> Singles2:
    flipped = np.linalg.cholesky(covariances[..., ::-1, ::-1])
    return packed(flipped[..., ::-1, ::-1].swapaxes(-1, -2))  # type: ignore[no-any-return]


def joint_posterior(
    precisions: Floats3, moments: Floats2, average: Floats
) -> tuple[Floats2, Floats3, Floats]:
    """Each action's mean and covariance, and the variances of the actions' average.

    The units are those in which contrasts have a standard prior and the noise is 1. The prior of
    the average, with variances `average`, is then one more observation, of the actions' sum, whose
    precision may be negative.
    """
    count, identity = len(moments), np.eye(len(average))
    roots = inverse_cholesky(precisions + identity)
    alone = roots.swapaxes(1, 2) @ roots
    means = (alone @ moments[..., None])[..., 0]
    summed, precision = alone.sum(axis=0), (1 / (count * average) - 1) / count
    coupling = np.linalg.solve(identity + precision[:, None] * summed, np.diag(precision))
    means -= alone @ (coupling @ means.sum(axis=0))
    of_average = np.diag(summed - summed @ coupling @ summed) / count**2
    return means, alone - alone @ coupling @ alone, of_average


class JointRegression(Part):
    """Row 0 has the actions' average, which is also what a new action starts from."""

    size: int
    noise: float
    contrast: Floats  # Prior variances by group, as is the next.
    average: Floats
    weights: Singles2  # By row, as are the next five.
    factors: Singles2
    diagonals: Singles2  # Of the covariances.
    grams: Floats3
    moments: Floats2
    squares: Floats
    pending: int  # Rounds that the three sums above do not hold yet.
    pending_features: Singles2
    pending_rows: Ints
    pending_targets: Floats
    whitened: Scratch[Singles]
    gain: Scratch[Singles]

    def __init__(self, settings: Settings) -> None:
        self.noise = 1.0
        self.contrast, self.average = by_group(settings, "contrast"), by_group(settings, "average")
        self.weights, self.factors = np.zeros((1, 8)), _factors(np.ones((1, 1, 1)))
        self.diagonals = np.eye(1, 8)
        self.whitened, self.gain = np.zeros((2, MOST_FEATURES), np.float32)
        self.restart(1)

    def resize(self, actions: int) -> None:
        known = len(self.weights)
        for name in ("weights", "factors", "diagonals", "grams", "moments", "squares"):
            setattr(self, name, grown(getattr(self, name), actions))
        self.forget(np.arange(known, actions))

    def forget(self, rows: Ints) -> None:
        for by_row in (self.weights, self.factors, self.diagonals):
            by_row[rows] = by_row[0]
        self.grams[rows] = self.moments[rows] = self.squares[rows] = 0.0
        self.pending_rows[np.isin(self.pending_rows, rows)] = 0

    @kernel
    def mean(self, row: int, features: Singles) -> float:
        return float(dot(self.weights[row], features, self.size))

    @kernel
    def variance(self, row: int, features: Singles) -> float:
        return whiten(self.factors[row], features, self.size, self.whitened)

    @kernel
    def rough_variance(self, row: int, features: Singles) -> float:
        """As if the weights were independent, which costs no more than a mean."""
        diagonal, sums = self.diagonals[row], spread(0.0, features)
        for i in range(0, self.size, LANES):
            sums = multiply_add(load(features, i) * load(features, i), load(diagonal, i), sums)
        return abs(float(total(sums)))

    @kernel
    def learn(self, row: int, features: Singles, target: float) -> None:
        """Update the posterior at once. `keep` must follow, for the next refit."""
        gain, diagonal, error = self.gain, self.diagonals[row], target - self.mean(row, features)
        self.variance(row, features)
        spread_out = absorb(self.factors[row], self.whitened, self.size, self.noise, gain)
        add_scaled(self.weights[row], gain, error / spread_out, self.size)
        share = spread(-1.0 / spread_out, gain)
        for i in range(0, self.size, LANES):
            gains = load(gain, i)
            store(diagonal, i, multiply_add(gains * gains, share, load(diagonal, i)))

    @kernel
    def keep(self, row: int, features: Singles, target: float) -> None:
        if self.is_full():  # An interrupt came before the flush.
            return
        kept = self.pending_features[self.pending]
        for i in range(self.size):
            kept[i] = features[i]
        self.pending_rows[self.pending], self.pending_targets[self.pending] = row, target
        self.pending += 1

    @kernel
    def is_full(self) -> bool:
        """Whether `flush` must come before the next `keep`."""
        return self.pending == _PENDING

    def shared(self, features: Singles2) -> Singles:
        """What the contexts say about all actions."""
        return features[:, : self.size] @ self.weights[0, : self.size]

    def restart(self, size: int) -> None:
        """Empty the sums, for a new basis. `refit` must follow."""
        actions, self.size, self.pending = len(self.weights), size, 0
        self.grams, self.moments = np.zeros((actions, size, size)), np.zeros((actions, size))
        self.squares, self.pending_features = np.zeros(actions), np.zeros((_PENDING, size), "f4")
        self.pending_rows, self.pending_targets = np.zeros(_PENDING, int), np.zeros(_PENDING)

    def add(self, features: Singles2, rows: Ints, targets: Floats) -> None:
        order = np.argsort(rows, kind="stable")
        played, starts = np.unique(rows[order], return_index=True)
        for row, own in zip(played, np.split(order, starts[1:]), strict=False):
            block = features[own, : self.size].astype(float)
            self.grams[row] += block.T @ block
            self.moments[row] += targets[own] @ block
            self.squares[row] += targets[own] @ targets[own]

    def flush(self) -> None:
        """Move the pending rounds into the sums, which slowly fade."""
        count, self.pending = self.pending, 0
        for sums in (self.grams, self.moments, self.squares):
            sums *= 0.5 ** (count / _HALF_LIFE)
        self.add(self.pending_features, self.pending_rows[:count], self.pending_targets)

    def refit(self, settings: Settings, known: Ints, groups: Ints, case: str) -> None:
        """Solve for the posterior of the rows `known`, then move the priors toward the evidence.

        The priors that are usual depend on the `case`: `contested`, `plain` or `matched`.
        """
        groups, count = groups[: self.size], len(known)
        grams, moments = self.grams[known], self.moments[known]
        deviations = np.sqrt(self.contrast[groups])
        outer, average = np.outer(deviations, deviations), (self.average / self.contrast)[groups]
        means, covariances, of_average = joint_posterior(
            grams * (outer / self.noise), moments * deviations / self.noise, average
        )
        centre, weights, rounds = means.mean(axis=0), means * deviations, grams[:, 0, 0].sum()

        learned = (count - 1 - np.einsum("aii->i", covariances) + count * of_average).clip(0)
        learned_centre = (1 - of_average / average).clip(0)
        fitted = np.einsum("ai,ai", weights, (grams @ weights[..., None])[..., 0] - 2 * moments)
        errors, prior = max(self.squares[known].sum() + fitted, 0.0), settings["noise_rounds"]
        freedom = max(rounds - learned.sum() - learned_centre.sum(), 0.0)
        self.noise = max((errors + 0.8 * prior) / (freedom + prior), 1e-3)
        earned = (rounds + 1) / (rounds + settings["latitude_rounds"] * min(count, 16))
        latitude = settings["latitude"] * math.sqrt(earned)
        usual = by_group(settings, "contrast") * settings.get(f"{case}_contrast", 1)
        squares, copies = ((means - centre) ** 2).sum(axis=0), max(count - 1, 1)
        self.contrast = evidence_step(
            self.contrast, usual, latitude, groups, squares, learned, copies
        )
        usual = by_group(settings, "average") * settings.get(f"{case}_average", 1)
        self.average = evidence_step(
            self.average, usual, latitude, groups, centre**2 / average, learned_centre, 1
        )

        covariances = (covariances + 1e-9 * np.eye(self.size)) * outer
        blank = np.diag(deviations**2)
        actions, factors = len(self.weights), _factors(covariances)
        self.weights = grown(np.zeros((0, 0), np.float32), actions, padded(self.size))
        self.factors = grown(factors[:0], actions)
        self.weights[:, : self.size], self.factors[:] = centre * deviations, _factors(blank)
        self.weights[known, : self.size], self.factors[known] = weights, factors
        self.diagonals = grown(self.weights)
        self.diagonals[:, : self.size] = deviations**2
        self.diagonals[known, : self.size] = np.einsum("aii->ai", covariances)
