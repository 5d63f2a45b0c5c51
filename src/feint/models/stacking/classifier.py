"""A classifier for the case in which exactly one action is right, and earns the highest reward.

If that holds, a success labels the round in full, and a failure passes the action's share to its
rivals. Least squares on these labels gives a start, and a few steps along the softmax's gradient
then sharpen the boundaries. Labels and gradients come from leave-one-out scores, so that no round
confirms itself. All actions share one covariance.
"""

import math

import numpy as np

from feint.compiled import Floats, Floats2, Ints, Part, Scratch, Singles, Singles2, grown, kernel
from feint.compiled.bounds import clamp
from feint.compiled.simd import add_scaled, dot, padded
from feint.models._cholesky import absorb, inverse_cholesky, packed, whiten
from feint.models.bayes.basis import KernelBasis
from feint.models.bayes.hyperprior import GROUPS, OWN, Evidence, infer
from feint.models.bayes.settings import Settings

MOST_RIVALS = 128
_USUAL_SHARPNESS = 7.0
_GRADIENT_STEPS = 5


@kernel
def softmax(scores: Singles, known: Singles, sharpness: float, shares: Singles) -> None:
    best, total = -1e30, 1e-30
    for row in range(len(known)):
        best = scores[row] if known[row] > 0.0 and scores[row] > best else best
    for row in range(len(known)):
        lag = sharpness * (scores[row] - best)
        shares[row] = known[row] * (1e-4 + (math.exp(lag) if -12.0 < lag <= 0.0 else 0.0))
        total += shares[row]
    for row in range(len(known)):
        shares[row] /= total


@kernel
def label(shares: Singles, played: int, reward: float, labels: Singles) -> None:
    """Each action's chance of having been right, once the played one's reward is known."""
    others = 1e-30
    for row in range(len(labels)):
        others += shares[row] if row != played else 0.0
    for row in range(len(labels)):
        labels[row] = (1.0 - reward) * shares[row] / others
    labels[played] = reward


@kernel
def _relabel(
    scores: Singles2,
    known: Singles,
    sharpness: float,
    rows: Ints,
    rewards: Floats,
    shares: Singles2,
    labels: Singles2,
) -> float:
    """Label each round from its scores. Returns the sharpness after a step of Fisher scoring."""
    slope, information = -math.log(sharpness / _USUAL_SHARPNESS), 1.0
    for i in range(len(rows)):
        played, mean = rows[i], 0.0
        softmax(scores[i], known, sharpness, shares[i])
        for row in range(len(known)):
            mean += shares[i, row] * scores[i, row]
        lead, share = sharpness * (scores[i, played] - mean), float(shares[i, played])
        slope += lead * (rewards[i] - share) / (1.01 - share)
        information += lead * lead * share / (1.01 - share)
        label(shares[i], played, rewards[i], labels[i])
    return sharpness * math.exp(clamp(slope / information, 0.5))


class SoftmaxClassifier(Part):
    """After `predict`, `shares` has each row's chance of being right."""

    size: int  # 0 while it is off.
    folded: bool  # Whether `weights` apply to what the features are made from.
    sharpness: float
    failure_weight: float
    step: float
    priors: Floats  # By group, in units of the noise.
    known: Singles  # By row: 1 for those that it holds.
    weights: Singles2
    factor: Singles
    scores: Scratch[Singles]
    shares: Scratch[Singles]
    labels: Scratch[Singles]
    whitened: Scratch[Singles]
    gain: Scratch[Singles]

    def __init__(self) -> None:
        self.sharpness, self.priors = _USUAL_SHARPNESS, np.zeros(0)
        self.likelihoods = np.zeros((len(GROUPS), 0))  # The evidence for the priors.
        self.known, self.factor, self.scores, self.shares, self.labels = np.zeros((5, 0))
        self.weights = np.zeros((0, 0))
        self.whitened, self.gain = np.zeros((2, 256))

    @kernel
    def holds(self, row: int) -> bool:
        return self.size > 0 and row < len(self.known) and self.known[row] > 0.0

    @kernel
    def predict(self, basis: KernelBasis) -> None:
        if self.size == 0:
            return
        features, size = basis.joined if self.folded else basis.features, self.weights.shape[1]
        for row in range(len(self.known)):
            self.scores[row] = dot(self.weights[row], features, size) if self.known[row] else 0.0
        softmax(self.scores, self.known, self.sharpness, self.shares)

    @kernel
    def learn(self, features: Singles, reward: float) -> None:
        """Fit the round whose `labels` have been filled."""
        whiten(self.factor, features, self.size, self.whitened)
        noise = 1.0 / (reward + (1.0 - reward) * self.failure_weight)
        total = absorb(self.factor, self.whitened, self.size, noise, self.gain)
        for row in range(len(self.known)):
            error = self.step * (self.labels[row] - self.shares[row]) * noise
            add_scaled(self.weights[row], self.gain, error / total, self.size)

    def fold(self, basis: KernelBasis) -> None:
        """Give up `learn` until the next refit, so that a round need not work out every feature."""
        self.weights, self.folded = grown(self.weights @ basis.projection), True

    def forget(self, rows: Ints) -> None:
        self.known[rows[rows < len(self.known)]] = 0.0

    def labels_of(self, features: Singles2, rows: Ints, rewards: Floats) -> Singles2:
        scores = features[:, : self.size] @ self.weights[:, : self.size].T
        shares, labels = np.empty_like(scores), np.empty_like(scores)
        _relabel(scores, self.known, self.sharpness, rows, rewards, shares, labels)
        return labels

    def refit(
        self,
        settings: Settings,
        groups: Ints,
        known: Ints,
        features: Singles2,
        rows: Ints,
        rewards: Floats,
    ) -> None:
        width, size = padded(int(known[-1]) + 1), len(groups)
        self.size, self.known = size, np.isin(np.arange(width), known)
        self.scores, self.shares, self.labels = np.zeros((3, width))
        if not len(self.priors):
            self.priors = settings.hyperprior("classifier").usual()[OWN : OWN + 3]
        # The more rivals, the more of a failure's label is a guess.
        self.failure_weight = (len(known) - 1.0) ** -settings.values["failure_discount"]
        roots = np.sqrt(rewards + (1 - rewards) * self.failure_weight).astype(np.float32)[:, None]
        features, even = features[:, :size] * roots, self.known / np.float32(len(known))
        precision, priors = (features.T @ features).astype(float), self.priors[groups]
        # The small ridge covers the rounding of single precision.
        precision[np.diag_indices(size)] += 1e-5 * precision.diagonal() + 1 / priors
        root = inverse_cholesky(precision)
        whitened = features @ root.T.astype(np.float32)
        leverage = np.einsum("ij,ij->i", whitened, whitened).clip(0, 0.99)[:, None]
        shares, labels, left_out, fitted = np.zeros((4, len(rows), width), np.float32)
        _relabel(left_out, self.known, self.sharpness, rows, rewards, shares, labels)
        self.step, plain_steps = settings.values["classifier_step"], 2 if len(known) > 2 else 1
        for done in range(plain_steps + _GRADIENT_STEPS):
            if done < plain_steps:
                targets = (labels - even) * roots
            else:
                targets = fitted + np.float32(self.step) * (labels - shares) / roots
            moments = whitened.T @ targets
            fitted = whitened @ moments
            if done == plain_steps - 1:
                self._weigh_evidence(settings, groups, root, moments, targets - fitted)
            left_out = (fitted - leverage * targets) / ((1 - leverage) * roots)
            if done >= plain_steps - 1:
                self.sharpness = _relabel(
                    left_out, self.known, self.sharpness, rows, rewards, shares, labels
                )
            else:
                _relabel(left_out, self.known, _USUAL_SHARPNESS, rows, rewards, shares, labels)
        self.weights = grown((moments.T @ root).astype(np.float32), width, padded(size))
        self.factor, self.folded = packed(root), False

    def _weigh_evidence(
        self, settings: Settings, groups: Ints, root: Floats2, moments: Singles2, errors: Singles2
    ) -> None:
        """Move the priors, on the evidence of the least-squares fit."""
        priors, copies = self.priors[groups], int(self.known.sum()) - 1
        variances = (root**2).sum(axis=0)
        freedom = copies * max(len(errors) - (1 - variances / priors).clip(0).sum(), 0.0)
        noise = (float((errors**2).sum()) + 1.0) / (freedom + 2 * (copies + 1))
        sizes = np.sqrt(((root.T @ moments) ** 2).sum(axis=1) / (noise * copies))
        evidence = Evidence.of(groups, priors, sizes, variances)
        evidence = evidence._replace(copies=copies * evidence.copies)
        # Its linear features share one variance, so they do not stray.
        inference = infer(settings.hyperprior("classifier"), OWN + np.arange(3), [evidence], 0.1)
        self.priors = inference.by_feature.clip(self.priors / 3, self.priors * 3)
        self.likelihoods = inference.likelihoods
