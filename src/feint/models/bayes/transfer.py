"""How far a refit trusts a prior: a robust mixture, after Schmidli and others (2014).

Either the task is related to the past ones, or it is not. If it is, the prior's score has a weight
near 1, and the effects that remain are as small as they were in those tasks. If not, the weight is
near 0, and the usual hyperprior holds. The evidence about the weight moves the odds.
"""

import numpy as np

from feint.compiled import Floats
from feint.models._turn import Turn
from feint.models.bayes.fitting import Design, Priors
from feint.models.bayes.hyperprior import GROUPS, Hyperprior
from feint.models.bayes.offset import LEAST_SIZE
from feint.models.bayes.posterior import Posterior, Sums
from feint.models.bayes.predictor import Predictor
from feint.models.bayes.sample import Sample
from feint.models.bayes.settings import hyperprior_of
from feint.models.prior.contents import Contents

RELATED = 0.55  # The chance before any evidence: about even, so that a wrong prior costs little.
_MEANS, _VARIANCES = (
    np.array([1.0, 0.0]),
    np.array([0.25, 0.1]) ** 2,
)  # Of the weight, if so and not.
_ALIKE = {"rare": "common", "common": "rare"}  # A task may lie near the line between these cases.
_WIDEST_GUESSES = 0.5  # As a deviation of scores. Bolder guesses would take too long to refute.


class Transfer:
    """One refit's use of the prior. The weight that it finds applies from the next refit."""

    def __init__(self, predictor: Predictor, turn: Turn, sample: Sample) -> None:
        self.predictor, self.sample, self.prior = predictor, sample, turn.prior.contents
        offset, scores = predictor.offset, turn.history.offsets[sample.places]
        # Where the prior does not know the actions, their effects are not the small remainder.
        unknown = np.average(scores == 0, weights=sample.weights)
        related = RELATED * (1 - self.prior.explained * unknown)
        self.shares = np.array([related, 1 - related]).clip(1e-6)
        if not offset.weighed:
            offset.related = offset.next_weight = self.shares[0]
        offset.unit, offset.weight = _unit(self.prior, predictor, turn), offset.next_weight
        sizes = 1 + predictor.sized * predictor.size_weights[sample.rows, 0].astype(float)
        self.column = offset.unit * scores - np.log(sizes.clip(LEAST_SIZE))
        self.offsets = offset.weight * self.column

    def priors(self, usual: Priors, case: str) -> Priors:
        variances, related = self.prior.variances, self.predictor.offset.related
        found = variances.get(case) or variances.get(_ALIKE.get(case, case))
        if found is None:
            return usual
        known = np.isin(GROUPS, list(found.centres))
        centres, deviations = (
            np.transpose([part.get(group, np.ones(len(found.shares))) for group in GROUPS])
            for part in (found.centres, found.deviations)
        )
        shares, chances = hyperprior_of(found.shares, centres, deviations)
        # A prior from another version of feint may lack a group.
        chances[:, ~known] = np.tensordot(*usual.hyperprior, 1)[~known]
        shares = np.r_[related * shares / shares.sum(), (1 - related) * usual.hyperprior.shares]
        both = Hyperprior(shares.clip(1e-9), np.r_[chances, usual.hyperprior.chances])
        return usual._replace(hyperprior=both)

    def _linearised(self, scores: Floats) -> tuple[Floats, Floats]:
        """Each round's error and precision, on the scale of the scores."""
        likelihood, sample = self.predictor.likelihood, self.sample
        if not likelihood.events:
            errors = likelihood.standards(sample.rewards) - scores
            return errors, sample.weights / sample.inflations / likelihood.noises[sample.rows]
        chances = 1 / (1 + np.exp(-scores.clip(-9, 9)))
        information, events = chances * (1 - chances), sample.rewards >= likelihood.threshold
        return (events - chances) / information, sample.weights * information

    def weigh(self, design: Design, fitted: Posterior, offsets: Floats) -> None:
        """Free the weight in the regression just `fitted`, and see what the rewards say of it."""
        offset, scores = self.predictor.offset, sum(design.scores(fitted))
        errors, precisions = self._linearised(scores + offsets)
        offset.centre = np.average(self.column, weights=precisions)
        column = self.column - offset.centre
        columns = np.c_[design.columns, column.astype(np.float32)]
        targets = scores + offset.weight * column + errors
        sums = Sums.of(columns, design.starts, len(design.own_features), precisions, targets)
        freed = Posterior(sums, np.r_[fitted.shared_prior, 1.0], fitted.own_prior)
        variance = np.clip(freed.shared_variances[-1], 1e-9, 1.0)
        precision, pull = 1 / variance - 1, freed.shared[-1] / variance

        wider = 1 + precision * _VARIANCES
        logs = (2 * pull * _MEANS + pull**2 * _VARIANCES - precision * _MEANS**2) / wider
        logs = np.log(self.shares) + (logs - np.log(wider)) / 2
        chances, means = np.exp(logs - np.logaddexp(*logs)), (_MEANS + pull * _VARIANCES) / wider
        offset.weighed, offset.related, offset.next_weight = True, chances[0], chances @ means
        # Given the other weights, so that this doubt ends once the disfavoured have been tried.
        doubt = chances @ (_VARIANCES / wider + (means - offset.weight) ** 2)
        offset.variance = 1 / (1 / doubt + precisions @ column**2)


def _unit(prior: Contents, predictor: Predictor, turn: Turn) -> float:
    likelihood = predictor.likelihood
    if prior.units == "reward":
        per_score = (turn.high - turn.low) * likelihood.scale * likelihood.slope
        return min(prior.deviation / max(per_score, 1e-300), _WIDEST_GUESSES)
    if (prior.units == "log-odds") == likelihood.events:
        return prior.deviation
    return prior.deviation * prior.slope / likelihood.slope
