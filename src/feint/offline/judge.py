"""From a policy's choices on a log to its evaluation."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from feint.formats.table import Floats
from feint.offline.choices import Choices
from feint.offline.evaluation import Evaluation
from feint.offline.intervals import Estimate, Intervals, Support, reward_range, shortfall
from feint.offline.logger import Logger
from feint.offline.predictions import knows_the_outcome, narrows, with_predictions
from feint.offline.reward_model import RewardModel
from feint.offline.rows import IMPLAUSIBLE, Rows
from feint.offline.tally import BLIND, REWARD, SLACK, Sample, Tally

ESTIMATORS = ("auto", "ips", "snips", "dm", "dr")
_USEFUL_MODEL = 0.02  # the share of the rewards' variance that it explains
_NOTABLE_SHARE = 0.001
_NOTABLY_WIDER = 1.5
_FEW_ROWS = 30
_ROWS_FOR_A_MODEL = 100
_LEAK = (
    "The context seems to hold something that was known only after the decision, which biases a "
    "reward model and misleads a bandit. Name the columns that were known before it as the context."
)
_HIDDEN_GAPS = (
    "The interval is wide because the log cannot show that the logger gave every action a chance "
    "in every context. If it did, say so with full_support=True (--full-support)."
)


class Judgement(NamedTuple):
    """An evaluation, and the means to ask for its lift at a higher confidence."""

    evaluation: Evaluation
    intervals: Intervals | None  # None if the log's probabilities cannot be believed
    weights: Floats
    reward_range: tuple[float, float]


class _Reweighted(NamedTuple):
    estimator: str
    sample: Sample
    tally: Tally
    support: Support
    leaks: bool = False


class Judge:
    """Evaluates any number of policies on the same rows."""

    def __init__(
        self,
        rows: Rows,
        estimator: str = "auto",
        limits: tuple[float, float] | None = None,
        full_support: bool = False,
    ) -> None:
        if estimator not in ESTIMATORS:
            raise ValueError(f"The estimator is {estimator!r}. Use one of {', '.join(ESTIMATORS)}.")
        self.rows, self.logger, self._estimator = rows, Logger(rows, full_support), estimator
        self._limits = limits and _checked_limits(rows, *limits)

    def logged(self) -> Estimate:
        """What the log itself earned per decision."""
        rows = self.rows
        tally = Tally().add(Sample(np.ones(len(rows)), rows.rewards, counts=rows.counts))
        intervals = Intervals(tally, self._limits_for(tally), Support.FULL)
        return intervals.value().scaled(rows.unit, rows.origin)

    def __call__(self, choices: Choices) -> Judgement:
        rows = self.rows
        estimator, sample, tally, support, leaks = self._reweighted(choices)
        limits = self._limits_for(tally)
        level = rows.to_own_scale(0.0) if estimator == "ips" else None
        intervals = Intervals(tally, limits, support, level)
        value, lift, logged = intervals.value(), intervals.lift(), tally.mean(REWARD)
        effective_rows = tally.effective_rows
        unsupported = min(tally.mean(BLIND) + intervals.shortfall, 1.0)
        notes = [*rows.notes, *_notes(estimator, effective_rows, unsupported, intervals.shortfall)]
        if leaks:
            notes.append(_LEAK)
        if support is Support.UNKNOWN:
            trusting = Intervals(tally, limits, Support.THIN, level).value()
            if value.high - value.low > _NOTABLY_WIDER * (trusting.high - trusting.low):
                notes.append(_HIDDEN_GAPS)

        contradiction = self.logger.contradiction or _excess(tally)
        if contradiction:
            value = _including(Estimate(value.value, *limits), value.value)
            lift = value.scaled(1.0, -logged)
            notes.append(
                f"The probabilities disagree with the logged actions: {contradiction}. No estimate "
                "from them can be trusted, so the interval spans every possible reward. Log the "
                "probability that each action was drawn with, keep every row, or have the "
                "probabilities estimated."
            )
        if estimator == "dm":
            direct = float(np.average(sample.expected, weights=rows.batch.weights))
            direct += tally.mean(BLIND) * logged
            value, lift = _including(value, direct), _including(lift, direct - logged)
        evaluation = Evaluation(
            *_in_log_units(value, rows),
            *lift.scaled(rows.unit),
            logged=rows.origin + rows.unit * logged,
            rows=len(rows),
            effective_rows=effective_rows,
            unsupported=unsupported,
            mean_weight=float(tally.weighted[0]) / tally.decisions,
            largest_weight=float(tally.heaviest[0]),
            estimator=estimator,
            estimated_probabilities=rows.estimated_probabilities,
            notes=tuple(notes),
        )
        least, most = (rows.origin + rows.unit * limit for limit in limits)
        return Judgement(
            evaluation, None if contradiction else intervals, sample.weights, (least, most)
        )

    @cached_property
    def _model(self) -> RewardModel:
        return RewardModel(self.rows, cross_fit=self.logger.is_fixed)

    def _model_helps(self, constant: Choices) -> bool:
        """Without a context, a model knows no more of one action than its mean."""
        if constant.table.nnz == 1 and not self.rows.design.width:
            return False
        return self._model.explained > _USEFUL_MODEL

    def _limits_for(self, tally: Tally) -> tuple[float, float]:
        return self._limits or reward_range(tally, self.rows.to_own_scale)

    def _reweighted(self, choices: Choices) -> _Reweighted:
        """`auto` is doubly robust where a model helps and can be believed, and otherwise SNIPS."""
        rows, estimator = self.rows, self._estimator
        chances = choices.of_actions(rows.batch.chosen)
        reach = self.logger.reach(choices, chances)
        weights = np.divide(chances, rows.probabilities, out=chances)
        plain = Sample(weights, rows.rewards, blind=reach.blind, counts=rows.counts)
        promising = (
            estimator == "auto"
            and len(rows) >= _ROWS_FOR_A_MODEL
            and reach.support is not Support.GAPS
            and (choices.which is not None or self._model_helps(choices))
        )
        leaks = False
        if promising or estimator in ("dm", "dr"):
            chosen, certain = rows.batch.chosen, self.logger.certain
            modelled = with_predictions(plain, self._model, reach.supported, chosen, certain)
            if not promising or narrows(modelled):
                tally = Tally().add(modelled)
                # Where the logger never went, the model is a guess, and cannot be checked.
                guesses = shortfall(tally, reach.support) > 0
                leaks = self._model.copies_reward or (not guesses and knows_the_outcome(modelled))
                if not (promising and (guesses or leaks)):
                    name = "dr" if promising else estimator
                    return _Reweighted(name, modelled, tally, reach.support, leaks)
        name = "snips" if estimator == "auto" else estimator
        return _Reweighted(name, plain, Tally().add(plain), reach.support, leaks)


def _checked_limits(rows: Rows, low: float, high: float) -> tuple[float, float]:
    worst, best = rows.batch.rewards.min(), rows.batch.rewards.max()
    if not (-np.inf < low <= worst and best <= high < np.inf and low < high):
        raise ValueError(
            f"The reward range is {low} to {high}, but must be finite, rising, and hold the "
            f"logged rewards, which run from {worst:g} to {best:g}."
        )
    return rows.to_own_scale(low), rows.to_own_scale(high)


def _including(estimate: Estimate, value: float) -> Estimate:
    return Estimate(value, min(estimate.low, value), max(estimate.high, value))


def _in_log_units(estimate: Estimate, rows: Rows) -> Estimate:
    """Undo the centring, and the rounding that would turn an end at 0 into -1e-17."""
    ends = estimate.scaled(rows.unit, rows.origin)
    return Estimate._make(0.0 if abs(end) < 1e-13 * rows.unit else end for end in ends)


def _excess(tally: Tally) -> str | None:
    excess = -tally.mean(SLACK) - tally.mean(BLIND)
    error = np.sqrt(tally.central_sums(SLACK + BLIND)[0] + 1) / tally.decisions
    if excess <= max(IMPLAUSIBLE * error, 0.05):
        return None
    return (
        f"the policy's choices were logged {1 + excess:.2f} times as often as they allow, which "
        "also happens when a policy was fitted on these rows"
    )


def _notes(estimator: str, effective_rows: float, unsupported: float, missing: float) -> list[str]:
    notes = []
    if unsupported >= _NOTABLE_SHARE:
        cause = ", or else its probabilities are logged too large" if missing else ""
        notes.append(
            f"{unsupported:.1%} of the policy's choices are ones that the logger never or hardly "
            f"ever made{cause}. The interval allows them any reward."
        )
    if effective_rows < _FEW_ROWS:
        notes.append(f"The estimate rests on few effective rows: {effective_rows:.0f}.")
    if estimator == "dm":
        notes.append(
            "The direct method is as biased as its model, so the interval is the doubly robust "
            "one, stretched to hold the estimate."
        )
    return notes
