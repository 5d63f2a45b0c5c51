"""Fit scores to a sample of rounds, by Newton's steps that each also move the prior variances."""

from typing import NamedTuple

import numpy as np

from feint.compiled import Floats, Ints, Singles2
from feint.models.bayes.hyperprior import Evidence, Hyperprior, Inference, group_means, infer
from feint.models.bayes.posterior import Posterior, Sums

_VAGUE = {True: 9.0, False: 1.0}  # The intercept's prior variance, for events and for numbers.
_MOST_STEPS, _SMALL_STEP, _LONGEST_STEP = 6, 0.2, 2.0
_DAMPING = 0.6
_FARTHEST_MOVE = 20.0  # Of a prior variance, as a factor, in one step.


class Design(NamedTuple):
    """Rounds sorted by action: the action `a` has those from `starts[a]` to `starts[a + 1]`.

    Each column belongs to a feature, whose weights share a prior variance, and each feature to a
    group. The first columns have a second feature, for the actions' own weights.
    """

    columns: Singles2
    starts: Ints
    shared_features: Ints
    own_features: Ints
    groups: Ints

    @property
    def actions(self) -> Ints:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def sums(self, precisions: Floats, targets: Floats) -> Sums:
        return Sums.of(self.columns, self.starts, len(self.own_features), precisions, targets)

    def posterior(self, sums: Sums, variances: Floats) -> Posterior:
        return Posterior(sums, variances[self.shared_features], variances[self.own_features])

    def scores(self, posterior: Posterior) -> tuple[Floats, Floats]:
        """Each round's shared score, and its action's own."""
        own = posterior.own.astype(np.float32)[self.actions]
        own = np.einsum("ij,ij->i", self.columns[:, : own.shape[1]], own)
        return (self.columns @ posterior.shared.astype(np.float32)).astype(float), own.astype(float)

    def evidence(self, posterior: Posterior) -> list[Evidence]:
        shared = posterior.shared_prior, posterior.shared, posterior.shared_variances
        own, count = (
            (posterior.own_prior, posterior.own, posterior.own_variances),
            len(posterior.own),
        )
        parts = [Evidence.of(self.shared_features, *shared)]
        return [*parts, Evidence.of(self.own_features, *own, 1 - 1 / count)] if count > 1 else parts


class Priors(NamedTuple):
    hyperprior: Hyperprior
    by_group: Floats  # Where the search starts.
    settings: dict[str, float]
    further: list[Evidence]  # About features that have no column.


class Fit(NamedTuple):
    posterior: Posterior
    inference: Inference
    noises: Floats  # By action, after that of an untried one.


def _start(design: Design, priors: Priors, events: bool) -> Floats:
    return np.r_[priors.by_group, 1e-8, _VAGUE[events]][design.groups]  # type: ignore[no-any-return]


def _moved(
    design: Design, priors: Priors, posterior: Posterior, variances: Floats
) -> tuple[Floats, Inference]:
    evidence = design.evidence(posterior) + priors.further
    inference = infer(
        priors.hyperprior,
        design.groups,
        evidence,
        priors.settings["straying"],
        priors.settings["optimism"],
    )
    # Each weight's evidence takes the others' priors as given, so a whole step would overshoot.
    moves = (inference.by_feature / variances).clip(1 / _FARTHEST_MOVE, _FARTHEST_MOVE)
    near = variances * moves**_DAMPING
    inference = inference._replace(by_group=group_means(design.groups, near, inference.by_group))
    return np.where(design.groups < 0, variances, near), inference


def _effective(actions: Ints, weights: Floats, inflations: Floats, errors: Floats) -> Floats:
    """A thinned sample knows less than its weights claim, by each action's design effect."""
    if inflations.max() <= 1:
        return weights
    # One surprise more keeps an action whose rewards were all alike from seeming much thinned.
    squares, surprise = weights * errors**2, np.quantile(errors**2, 0.999) + 1e-12
    claimed, found = (
        np.bincount(actions, one) + surprise for one in (squares, squares * inflations)
    )
    return weights * (claimed / found)[actions]


def fit_events(
    design: Design,
    priors: Priors,
    events: Floats,
    weights: Floats,
    inflations: Floats,
    offsets: Floats,
) -> Fit:
    """Logistic regression, in Laplace's approximation."""
    actions, variances = design.actions, _start(design, priors, True)
    rate = (weights @ events + 0.5) / (weights.sum() + 1)
    prior_rounds = 2 / (rate * (1 - rate))
    rates = (np.bincount(actions, weights * events) + prior_rounds * rate) / (
        np.bincount(actions, weights) + prior_rounds
    )
    scores = np.log(rates / (1 - rates))[actions] + offsets
    weights = _effective(actions, weights, inflations, events - rates[actions])
    for step in range(_MOST_STEPS):
        chances = 1 / (1 + np.exp(-scores.clip(-9, 9)))
        information = chances * (1 - chances)
        sums = design.sums(
            weights * information, scores - offsets + (events - chances) / information
        )
        posterior = design.posterior(sums, variances)
        variances, inference = _moved(design, priors, posterior, variances)
        moves = sum(design.scores(posterior)) + offsets - scores
        if step and np.average(moves**2, weights=weights * information) < _SMALL_STEP**2:
            break
        scores = scores + moves.clip(-_LONGEST_STEP, _LONGEST_STEP)
    return Fit(posterior, inference, np.ones(len(design.starts)))


def fit_numbers(
    design: Design,
    priors: Priors,
    targets: Floats,
    weights: Floats,
    inflations: Floats,
    noises: Floats,
) -> Fit:
    """Least squares, with a noise for each action that starts at `noises`."""
    actions, variances, count = design.actions, _start(design, priors, False), len(noises)
    means = np.bincount(actions, weights * targets) / np.bincount(actions, weights).clip(1e-300)
    weights = _effective(actions, weights, inflations, targets - means[actions])
    sums = design.sums(weights / noises[actions], targets)
    variances, inference = _moved(design, priors, design.posterior(sums, variances), variances)
    posterior = design.posterior(sums, variances)

    parts = design.evidence(posterior)
    fitted = sum(p.copies @ (1 - 1 / (1 + p.precisions * variances[p.features])) for p in parts)
    squares = weights * (targets - sum(design.scores(posterior))) ** 2
    rounds, prior = weights.sum(), priors.settings["noise_rounds"]
    freedom = max(rounds - fitted, 0.0)
    noise = max((squares.sum() + 0.8 * prior * noises.mean()) / (freedom + prior), 1e-3)
    # The heavier the tails, the more rounds it takes to show that an action is calmer than
    # the rest. A wilder one shows itself at once.
    kurtosis = (squares**2 / weights.clip(1e-300)).sum() * rounds / (squares.sum() ** 2 + 1e-300)
    prior = priors.settings["own_noise_rounds"] * np.array([[1.0], [max(kurtosis, 3.0)]])
    shares = np.bincount(actions, squares, count) * rounds / (squares.sum() + 1e-300)
    own = ((shares + prior) / (np.bincount(actions, weights, count) + prior)).max(axis=0)
    return Fit(posterior, inference, noise * np.r_[max(own.mean(), 1.0), own.clip(0.05)])
