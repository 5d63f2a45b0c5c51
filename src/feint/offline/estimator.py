"""From a policy's choices on a log's rows to the sums that its estimate needs.

In a ranking, a slot's weight is the product of the weights up to it, so a slot's reward may depend
on the earlier slots (McInerney and others, 2020, "Counterfactual Evaluation of Slate
Recommendations with Sequential Reward Interactions"). A slate has one reward for all its slots, and
each slot is reweighted alone.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from feint.formats.table import Floats
from feint.offline.choices import Choices
from feint.offline.continuous import Densities, RangeLogger
from feint.offline.intervals import Support, shortfall
from feint.offline.logger import Logger, Reach
from feint.offline.predictions import Predictor, knows_the_outcome, narrows
from feint.offline.reward_model import RewardModel
from feint.offline.rows import LARGEST_WEIGHT, Rows
from feint.offline.tally import Sample, Tally

ESTIMATORS = ("auto", "ips", "snips", "dm", "dr")
_USEFUL_MODEL = 0.02  # the share of the rewards' variance that it explains
_ROWS_FOR_A_MODEL = 100

BySlot: TypeAlias = Sequence[Choices | Densities]
"""A policy's choices in each slot. The logger fills those after the last."""


class Plan(NamedTuple):
    """How one policy is estimated. It is settled on a whole log, or on a sample of a large one."""

    estimator: str
    supports: list[Support]  # by slot
    hidden_share: float = 1.0  # the largest share of its choices that goes to one action
    predictor: Predictor | None = None  # for the first slot
    leaks: bool = False


class PolicyEstimator:
    """Reweights the same rows for any number of policies."""

    def __init__(self, rows: Rows, estimator: str = "auto", full_support: bool = False) -> None:
        if estimator not in ESTIMATORS:
            raise ValueError(f"The estimator is {estimator!r}. Use one of {', '.join(ESTIMATORS)}.")
        if rows.batch.interval and estimator in ("dm", "dr"):
            raise ValueError(
                f"The estimator {estimator} needs a model of each action, and {rows.batch.source} "
                "has continuous ones. Use auto, snips or ips."
            )
        kind = RangeLogger if rows.batch.interval else Logger
        self._loggers: list[Any] = [kind(slot, full_support) for slot in rows.by_slot]
        self._rows, self._first, self._estimator = rows, rows.by_slot[0], estimator
        self._carried: RewardModel | None = None  # The one model that all the plans share.

    @cached_property
    def contradiction(self) -> str | None:
        return next(filter(None, (logger.contradiction for logger in self._loggers)), None)

    def planned(self, policy: BySlot) -> tuple[Plan, list[Tally]]:
        reaches = self._reaches(policy)
        first, *later = self._samples(reaches)
        supports: list[Support] = []
        for slot, reach in enumerate(reaches):
            # A product of weights can be too rare to show even where each of them is light.
            before = max(supports[-1], Support.THIN) if slot else Support.FULL
            supports.append(max(before, reach.support or self._loggers[slot].support))
        supports += (supports or [Support.FULL])[-1:] * (len(self._loggers) - len(supports))
        if not policy:
            return Plan("snips", supports), list(map(Tally.of, [first, *later]))
        plan = Plan(self._estimator, supports)
        if supports[0] is Support.UNKNOWN and len(policy) == 1 and isinstance(policy[0], Choices):
            plan = plan._replace(hidden_share=policy[0].largest_share())
        plan, tally = self._with_estimator(plan, first, reaches[0])
        return plan, [tally, *map(Tally.of, later)]

    def tallies(self, policy: BySlot, predictor: Predictor | None) -> list[Tally]:
        """By a plan that was made on other rows."""
        reaches = self._reaches(policy)
        samples = list(self._samples(reaches))
        if predictor and (supported := reaches[0].supported):
            batch = self._first.batch
            self._carried = self._carried or predictor.model.on(batch.contexts, batch.chosen)
            samples[0] = predictor.applied(samples[0], supported, self._first, self._carried)
        return list(map(Tally.of, samples))

    def _reaches(self, policy: BySlot) -> list[Reach]:
        return [logger.reach(own) for logger, own in zip(self._loggers, policy, strict=False)]

    def _samples(self, reaches: list[Reach]) -> Iterator[Sample]:
        weights: Floats = np.ones(len(self._first)) if not reaches else reaches[0].weights
        blind: Floats | float = reaches[0].blind if reaches else 0.0
        for slot, rows in enumerate(self._rows.by_slot):
            if slot and rows.batch.slate:
                weights, blind, *_ = reaches[slot] if reaches[slot:] else (np.ones(len(rows)), 0.0)
            elif slot:
                blind = np.broadcast_to(blind, weights.shape)[rows.earlier]
                weights = weights[rows.earlier]
                if slot < len(reaches):
                    blind = blind + weights * reaches[slot].blind
                    weights = np.minimum(weights * reaches[slot].weights, LARGEST_WEIGHT)
            yield Sample(weights, rows.rewards, 0.0, 0.0, blind, rows.counts, rows.separate)

    @cached_property
    def _model(self) -> RewardModel:
        return RewardModel(self._first, cross_fit=self._loggers[0].is_fixed)

    def _may_help(self, choices: Choices) -> bool:
        if choices.which is not None:
            return True
        # Without a context, a model knows no more of one action than its mean.
        if choices.table.nnz == 1 and not self._first.design.width:
            return False
        return self._model.explained > _USEFUL_MODEL

    def _with_estimator(self, plan: Plan, plain: Sample, reach: Reach) -> tuple[Plan, Tally]:
        """`auto` is doubly robust where a model helps and can be believed, and otherwise SNIPS."""
        supported, support = reach.supported, plan.supports[0]
        promising = (
            plan.estimator == "auto"
            and supported is not None
            and len(self._first) >= _ROWS_FOR_A_MODEL
            and support is not Support.GAPS
            and self._may_help(supported)
        )
        if supported and (promising or plan.estimator in ("dm", "dr")):
            modelled, predictor = Predictor.fitted(plain, self._model, supported, self._first)
            if not promising or narrows(modelled):
                tally = Tally.of(modelled)
                # Where the logger never went, the model is a guess, and cannot be checked.
                guesses = shortfall(tally, support) > 0
                leaks = self._model.copies_reward or (not guesses and knows_the_outcome(modelled))
                plan = plan._replace(leaks=leaks)
                if not (promising and (guesses or leaks)):
                    name = "dr" if promising else plan.estimator
                    return plan._replace(estimator=name, predictor=predictor), tally
        name = "snips" if plan.estimator == "auto" else plan.estimator
        return plan._replace(estimator=name), Tally.of(plain)
