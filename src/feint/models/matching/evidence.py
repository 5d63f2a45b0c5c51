"""Find the noise, and how much each group of weights matters, from the marginal likelihood.

The updates are those of MacKay (1992), "Bayesian Interpolation", each with a weak prior so that a
few rounds cannot switch a group off. Variances are shares of the rewards' own, so have no units.
"""

from typing import NamedTuple

import numpy as np

from feint.compiled import Floats, Floats2, Ints, Part
from feint.models._turn import PRIOR_MEAN
from feint.models.matching.basis import Basis
from feint.models.matching.comparisons import COSINE, EQUAL, EXTRAS, SIZE

_CONVICTION = 0.25  # A group's first guess counts as this many well-determined weights.
_NOISE_CONVICTION = 2.0
_LEAST_NOISE = 1e-4
_DISCOUNTS = (1.0, 0.2, 0.03, 0.002)
_DOUBT_OF_CHANGE = 5.0  # In nats.


class Prior(NamedTuple):
    """By weight: its mean, and its group. By group: a name, and the first guess at its variance."""

    means: Floats
    groups: Ints
    names: list[tuple[int, int]]
    guesses: Floats


class Posterior(NamedTuple):
    weights: Floats
    covariance: Floats2  # Were the noise's variance 1.
    noise: float


def prior_for(context: Basis, action: Basis) -> Prior:
    """Main effects on each side, and crosses, each start with a share that their fields split."""
    ours, our_first, our_groups = np.unique(context.field_keys, True, True)
    theirs, their_first, their_groups = np.unique(action.field_keys, True, True)
    our_shares = 0.5 / max(len(ours) - 1, 1) / context.field_energies[our_first].clip(1)
    their_shares = 0.5 / max(len(theirs) - 1, 1) / action.field_energies[their_first].clip(1)
    crosses = np.outer(np.where(ours, our_shares, 1), np.where(theirs, their_shares, 1))
    crosses[ours == 0, theirs == 0] = 10.0
    extras = np.repeat([0.0, 0.1, 0.02, 0.2], np.diff([0, COSINE, SIZE, EQUAL, EXTRAS]))
    groups = EXTRAS + our_groups[:, None] * len(theirs) + their_groups
    means = np.zeros(EXTRAS + groups.size)
    means[:COSINE], means[EXTRAS] = 0.5, PRIOR_MEAN
    return Prior(
        means,
        np.r_[np.arange(EXTRAS), groups.ravel()],
        [(-1, term) for term in range(EXTRAS)]
        + [(one, other) for one in ours.tolist() for other in theirs.tolist()],
        np.r_[extras, crosses.ravel()],
    )


def reward_variance(gram: Floats2) -> float:
    rounds = gram[EXTRAS, EXTRAS]
    squares = gram[-1, -1] - gram[EXTRAS, -1] ** 2 / rounds if rounds else 0.0
    return float((max(squares, 0.0) + 0.1) / (rounds + 1.0))


class Evidence(Part):
    noise_share: float

    def __init__(self) -> None:
        self.noise_share = 0.7
        self.relevance: dict[tuple[int, int], float] = {}  # A group's variance over its guess.

    def _penalties(self, prior: Prior, variance: float) -> Floats:
        """By weight: the noise's variance over the prior's."""
        shares = prior.guesses * [self.relevance.get(name, 1.0) for name in prior.names]
        shares[:COSINE] = 0.25 / variance  # These weigh predictions, which have the rewards' units.
        return self.noise_share / shares[prior.groups]

    def fit(self, gram: Floats2, prior: Prior, steps: int) -> Posterior:
        variance, rounds = reward_variance(gram), gram[EXTRAS, EXTRAS]
        for _ in range(steps):
            penalties = self._penalties(prior, variance)
            root = _inverse_root(gram[:-1, :-1], penalties)
            weights = root @ (gram[:-1, -1] + penalties * prior.means) @ root
            determined = (1.0 - penalties * np.einsum("ij,ij->j", root, root)).clip(0)
            squares = np.bincount(prior.groups, (weights - prior.means) ** 2)[COSINE:] / variance
            counts = np.bincount(prior.groups, determined)[COSINE:]
            relevance = (squares / prior.guesses[COSINE:] + _CONVICTION) / (counts + _CONVICTION)
            self.relevance = dict(zip(prior.names[COSINE:], relevance.tolist(), strict=True))
            line = np.r_[weights, -1.0]
            errors = max(line @ gram @ line, 0.0) / variance + 0.7 * _NOISE_CONVICTION
            freedom = max(rounds - determined.sum(), 0.0) + _NOISE_CONVICTION
            self.noise_share = max(errors / freedom, _LEAST_NOISE)
        return Posterior(weights, root.T @ root, self.noise_share * variance)

    def best_discount(self, old: Floats2, recent: Floats2, prior: Prior) -> float:
        """The weight of the old rounds under which the recent ones are likeliest."""
        variance = reward_variance(old + recent)
        penalties = self._penalties(prior, variance)
        start = np.diag(np.r_[penalties, penalties @ prior.means**2 + 1.0])
        start[-1, :-1] = start[:-1, -1] = penalties * prior.means

        def surprise(gram: Floats2) -> float:
            pivots = np.linalg.cholesky(gram + start).diagonal()
            misfit = 0.5 * pivots[-1] ** 2 / (self.noise_share * variance)
            return float(np.log(pivots[:-1]).sum() + misfit)

        surprises = [
            surprise(factor * old + recent) - surprise(factor * old) for factor in _DISCOUNTS
        ]
        surprises[0] -= _DOUBT_OF_CHANGE
        return _DISCOUNTS[int(np.argmin(surprises))]


def _inverse_root(gram: Floats2, penalties: Floats) -> Floats2:
    """`root.T @ root` is the covariance, of which all but the last step need only the diagonal."""
    from scipy.linalg import cholesky, lapack

    precision = gram.copy().T  # In LAPACK's order, so that it works in place.
    np.einsum("ii->i", precision)[:] += penalties
    lower = cholesky(precision, lower=True, overwrite_a=True, check_finite=False)
    return lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]  # type: ignore[no-any-return]
