"""Bayesian linear regression in which every action has the shared weights plus its own.

An action's own weights apply to the design's first columns, and sum to zero over the actions. So
the evidence can say that the actions compete, when the shared weights' prior is tight, or that they
move together. The own weights are eliminated first, which leaves one system in the shared ones.
"""

from typing import NamedTuple

import numpy as np

from feint.compiled import Floats, Floats2, Floats3, Ints, Singles2
from feint.models._cholesky import inverse_cholesky


class Sums(NamedTuple):
    """All that the posterior needs of some rounds, each weighted by its precision."""

    gram: Floats2
    moments: Floats
    own_grams: Floats3  # By action: its own columns against all columns.
    own_moments: Floats2

    @classmethod
    def of(
        cls, design: Singles2, starts: Ints, own: int, precisions: Floats, targets: Floats
    ) -> "Sums":
        """Action `a` has the rounds from `starts[a]` to `starts[a + 1]`."""
        roots = np.sqrt(precisions)
        design, targets = design * roots.astype("f4")[:, None], (roots * targets).astype("f4")
        width = design.shape[1]
        own_grams, own_moments = (
            np.zeros((len(starts) - 1, own, width)),
            np.zeros((len(starts) - 1, width)),
        )
        for action in np.flatnonzero(np.diff(starts)).tolist():
            rounds = slice(starts[action], starts[action + 1])
            # Rounds that repeat would pile up enough rounding to make this Gram indefinite.
            block = design[rounds].astype(float)
            own_grams[action] = block[:, :own].T @ block
            own_moments[action] = targets[rounds] @ block
        # The totals must agree with the parts to the last digit, since one is taken from the other.
        gram = np.empty((width, width))
        gram[:own] = own_grams.sum(axis=0)
        gram[own:, :own], gram[own:, own:] = gram[:own, own:].T, design[:, own:].T @ design[:, own:]
        return cls(gram, own_moments.sum(axis=0), own_grams, own_moments[:, :own])

    def plus(self, other: "Sums", share: float) -> "Sums":
        return Sums(*(ours + share * theirs for ours, theirs in zip(self, other, strict=True)))


class Posterior:
    """`shared` and `own` are the mean weights. The arguments are their prior variances."""

    def __init__(self, sums: Sums, shared: Floats, own: Floats) -> None:
        count, size = len(sums.own_grams), len(own)
        precisions = sums.own_grams[:, :, :size].copy()
        diagonal = np.einsum("aii->ai", precisions)
        # A small share of the diagonal covers the rounding of single precision. It goes into the
        # priors, alike for all actions, or the two could cancel to a negative variance below.
        self.own_prior = own = 1 / (1 / own + 1e-6 * diagonal.max(axis=0))
        self.shared_prior = shared = 1 / (1 / shared + 1e-6 * sums.gram.diagonal())
        diagonal += 1 / own
        self._information = sums.gram.diagonal()
        self._roots = roots = inverse_cholesky(precisions)
        whitened = roots @ sums.own_grams
        moments = (roots @ sums.own_moments[..., None])[..., 0]
        flat = whitened.reshape(count * size, -1)
        self._precision = sums.gram - flat.T @ flat
        pull = sums.moments - moments.ravel() @ flat

        self._system, covariance = self._solve(shared)
        common = covariance @ pull
        self._fit = moments.ravel() @ moments.ravel() + pull @ common
        self._couplings = roots.swapaxes(1, 2) @ whitened
        weights = (moments[:, None] @ roots)[:, 0] - self._couplings @ common
        self.own, self.shared = weights - weights.mean(axis=0), common
        self.shared[:size] += weights.mean(axis=0)

        alone = np.einsum("aij,aij->aj", roots, roots)
        mean_coupling, spread = self._couplings.mean(axis=0), self._spread(covariance)
        mean_spread, of_mean = spread.mean(axis=0), alone.sum(axis=0) / count**2
        self.shared_variances = covariance.diagonal().copy()
        self.shared_variances[:size] += (
            of_mean + np.einsum("ij,ij->i", mean_spread, mean_coupling) - 2 * mean_spread.diagonal()
        )
        apart = np.einsum("aij,aij->ai", spread - mean_spread, self._couplings - mean_coupling)
        self.own_variances = apart + alone * (1 - 2 / count) + of_mean

    def _solve(self, shared: Floats) -> tuple[Floats2, Floats2]:
        """The system in the shared weights, and their covariance, under these prior variances."""
        # Independent own weights would add own / count to the variance of the actions' average.
        # Taking that off leaves a prior variance that may be negative, which this form allows.
        rest = shared.copy()
        rest[: len(self.own_prior)] -= self.own_prior / len(self._roots)
        system = np.eye(len(shared)) + rest[:, None] * self._precision
        covariance = np.linalg.solve(system, np.diag(rest))
        return system, (covariance + covariance.T) / 2

    def _spread(self, covariance: Floats2) -> Floats3:
        flat: Floats2 = self._couplings.reshape(-1, len(covariance)) @ covariance
        return flat.reshape(self._couplings.shape)

    def independent_variances(self, which: Ints) -> Floats:
        """Of these shared weights, scaled so that if they are taken as independent, the average
        round's variance is still right: the number of weights learned, over the information."""
        variances = self.shared_variances[which].clip(0, self.shared_prior[which])
        learned = (1 - variances / self.shared_prior[which]).sum()
        return variances * min(learned / (variances @ self._information[which] + 1e-300), 1.0)  # type: ignore[no-any-return]

    def log_evidence(self) -> float:
        """Up to a term that depends on the targets and their precisions alone."""
        own = len(self._roots) * np.log(self.own_prior).sum()
        own -= 2 * np.log(np.einsum("aii->ai", self._roots)).sum()
        return float(self._fit - own - np.linalg.slogdet(self._system)[1]) / 2

    def covariances(self, actions: Ints, first: int, last: int, given: Ints) -> Floats3:
        """Of a range of the weights, shared plus own: for an untried action, and then for these.

        The shared weights in `given` are taken as known, and the own ones as independent there.
        If they still summed to zero, playing one of two actions would seem to reveal the other.
        """
        shared = self.shared_prior.copy()
        shared[given] = np.minimum(shared[given], self.own_prior[given] / len(self._roots))
        covariance = self._solve(shared)[1]
        size, span = len(self.own_prior), slice(first, last)
        own, width = slice(first, size), size - first
        count = len(self._roots)
        spread, couplings, roots = (
            self._spread(covariance)[:, own],
            self._couplings[:, own],
            self._roots[:, :, own],
        )
        flat = roots.reshape(-1, width)
        untried = flat.T @ flat / count**2 + np.diag(self.own_prior[own])
        spread = np.concatenate([spread.mean(axis=0)[None], spread[actions]])
        couplings = np.concatenate([couplings.mean(axis=0)[None], couplings[actions]])
        result = np.repeat(covariance[None, span, span], len(spread), axis=0)
        result[:, :width] -= spread[:, :, span]
        result[:, :, :width] -= spread[:, :, span].swapaxes(1, 2)
        result[:, :width, :width] += spread @ couplings.swapaxes(1, 2)
        result[0, :width, :width] += untried
        result[1:, :width, :width] += roots[actions].swapaxes(1, 2) @ roots[actions]
        return result
