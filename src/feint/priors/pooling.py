"""One regression over all past tasks, in which each task has a level of its own.

Its score for an action leaves out what the context does to all actions alike. Tasks differ by more
than their noise, so an action's rounds in one task count for less the more of them there are, as in
a random-effects meta-analysis (DerSimonian and Laird, 1986).
"""

import math
from typing import Any

import numpy as np

from feint.compiled import Floats, Floats2, Singles2
from feint.models._history import ACTION, CONTEXT
from feint.models.bayes import hyperprior as groups
from feint.models.bayes.basis import CURVED, INTERCEPT, LINEAR
from feint.models.bayes.posterior import Posterior
from feint.models.bayes.sample import Layout
from feint.models.bayes.settings import starting_settings
from feint.models.prior.contents import Contents, Features
from feint.priors.tasks import PastTask, common_features

# Budgets, which bound the time and the memory of the fit.
_MOST_CONTEXT, _MOST_FEATURES, _MOST_CROSSES, _MOST_ACTIONS = 96, 192, 512, 1024
_MOST_CELLS, _MOST_OWN_CELLS = 30_000_000, 2_000_000
_STEPS, _EVIDENCE_STEPS, _FOLDS = 4, 2, 12
_LEAST_DEVIATION = 0.03  # Of the actions' effects. A score that is far smaller is taken for noise.
_MOST_CALIBRATION, _UNCHECKED = 1.5, 0.7  # Factors on the score. One task alone cannot check it.


class Standardised:
    """Columns with a mean of 0 and a total variance of 1, after the intercept."""

    def __init__(self, features: Features, columns: Singles2, weights: Floats) -> None:
        self.kinds = np.repeat([INTERCEPT, LINEAR, CURVED], [1, len(features.keys), features.bent])
        self.means = weights @ columns / weights.sum()
        self.means[0] = 0.0
        self.columns = columns - self.means.astype("f4")
        variance = (weights @ self.columns[:, 1:] ** 2).sum() / weights.sum()
        self.scales = np.r_[1.0, np.full(features.width - 1, 1 / math.sqrt(variance or 1))]
        self.columns *= self.scales.astype("f4")

    def on_raw(self, weights: Floats2) -> Floats2:
        """Rows of weights on the first of these columns, as weights on the raw ones."""
        raw: Floats2 = weights * self.scales[: weights.shape[1]]
        raw[:, 0] -= raw @ self.means[: weights.shape[1]]
        return raw


class Pool:
    """The rounds of all `tasks`, sorted by action. `order` gives their places among the tasks'."""

    def __init__(self, tasks: list[PastTask]) -> None:
        self.tasks, self.events = tasks, all(task.likelihood.events for task in tasks)
        self.context_features = common_features(tasks, CONTEXT, _MOST_CONTEXT)
        self.action_features = common_features(tasks, ACTION, _MOST_FEATURES)
        ours, theirs = self.context_features.width - 1, self.action_features.width - 1
        crossed = min(theirs, max(_MOST_CROSSES // max(ours, 1), math.isqrt(_MOST_CROSSES)))
        self.crossed = crossed, min(ours, _MOST_CROSSES // max(crossed, 1))
        width = 3 + ours + theirs + math.prod(self.crossed)
        for task in tasks:
            task.thin(max(_MOST_CELLS // width // len(tasks), 100))

        keys = np.concatenate([task.action_keys for task in tasks])
        keys, which, plays = np.unique(keys, return_inverse=True, return_counts=True)
        ranked = np.argsort(-plays, kind="stable")
        # The rarest actions are taken for one, which the prior does not keep.
        self.keys, actions = keys[ranked[:_MOST_ACTIONS]], ranked.argsort()[which]
        self.order = np.argsort(actions.clip(max=_MOST_ACTIONS), kind="stable")
        self.actions = actions.clip(max=_MOST_ACTIONS)[self.order]
        self.own = int(np.clip(_MOST_OWN_CELLS // (len(self.keys) * width), 1, 1 + ours))
        self.task = self._joined([np.full(len(t.sample.rows), i) for i, t in enumerate(tasks)])
        self.outcomes = self._joined([task.outcomes(self.events) for task in tasks])
        self.weights = self._joined([self._weights(task) for task in tasks])
        self._lay_out()

    def _joined(self, by_task: list[Any]) -> Any:
        return np.concatenate(by_task)[self.order]

    def by_task(self, values: Floats) -> list[Floats]:
        """In the order of each task's sample."""
        ends = np.cumsum([len(task.sample.rows) for task in self.tasks])
        return np.split(values[np.argsort(self.order)], ends[:-1])

    def _weights(self, task: PastTask) -> Floats:
        """Over the dispersion, which thinning and events of varied size both raise."""
        outcomes, sample = task.outcomes(self.events), task.sample
        mean = np.average(outcomes, weights=sample.weights)
        squares = np.average(sample.inflations * (outcomes - mean) ** 2, weights=sample.weights)
        return sample.weights * (max(mean * (1 - mean), 1e-6) if self.events else 1.0) / squares

    def _lay_out(self) -> None:
        self.context, self.action = context, action = [
            Standardised(
                features,
                self._joined([t.columns(part, features) for t in self.tasks]),
                self.weights,
            )
            for part, features in ((CONTEXT, self.context_features), (ACTION, self.action_features))
        ]
        self.layout = layout = Layout()
        layout.add_context(context.columns, context.kinds[: self.own], groups.OWN)
        kinds = context.kinds[self.own :]
        layout.add("more", context.columns[:, self.own :], layout.features(groups.SHARED + kinds))
        kinds = action.kinds[1:]
        layout.add("action", action.columns[:, 1:], layout.features(groups.ACTION + kinds))
        theirs, ours = self.crossed
        crosses = action.columns[:, 1 : 1 + theirs, None] * context.columns[:, None, 1 : 1 + ours]
        features = np.tile(layout.features(np.full(ours, groups.CROSSES)), theirs)
        layout.add("crosses", crosses.reshape(len(crosses), theirs * ours), features)
        terms = self._joined([task.comparisons() for task in self.tasks])
        layout.add_group("terms", terms, groups.COMPARISONS)
        self.design = layout.design(np.searchsorted(self.actions, np.arange(self.actions[-1] + 2)))

    def task_means(self, values: Floats, weights: Floats) -> Floats:
        """By round."""
        totals = np.bincount(self.task, weights * values)
        return (totals / np.bincount(self.task, weights))[self.task]  # type: ignore[no-any-return]


class PooledFit:
    """`held_out` has each round's score by the other tasks alone, in the prior's units."""

    def __init__(self, pool: Pool) -> None:
        self.pool, self.heterogeneity = pool, 0.0
        self._fit()
        scores, self.calibration = self._scores(self.posterior), _UNCHECKED
        held_out = np.zeros(len(scores))
        if len(pool.tasks) > 1:
            held_out = self._cross_validated()
            centred = held_out - pool.task_means(held_out, self.precisions)
            rest = self.targets - sum(pool.design.scores(self.posterior)) + scores
            weighted = self.precisions * centred
            slope = (weighted @ rest + _UNCHECKED) / (weighted @ centred + 1)
            self.calibration = float(np.clip(slope, 0, _MOST_CALIBRATION))
        scores = self.calibration * (scores - pool.task_means(scores, self.precisions))
        variance = float(np.average(scores**2, weights=self.precisions))
        self.deviation = math.sqrt(variance + self.heterogeneity + _LEAST_DEVIATION**2)
        if len(pool.tasks) > 1:  # Actions that never recur explain their own task alone.
            variance = min(
                variance, np.average((self.calibration * centred) ** 2, weights=self.precisions)
            )
        self.explained = float(variance) / self.deviation**2
        self.held_out = held_out * self.calibration / self.deviation

    def _linearise(self, levels: Floats, scores: Floats) -> None:
        """Set the `targets` and `precisions` of a step of iteratively reweighted least squares."""
        pool, means, information = self.pool, levels + scores, 1.0
        if pool.events:
            means = 1 / (1 + np.exp(-means.clip(-9, 9)))
            information = means * (1 - means)
        self.targets = scores + (pool.outcomes - means) / information
        self.precisions = pool.weights * information

    def _discount_cells(self, scores: Floats, estimate: bool) -> None:
        pool = self.pool
        cells = np.unique(pool.actions * len(pool.tasks) + pool.task, return_inverse=True)[1]
        information = np.bincount(cells, self.precisions)
        if estimate:
            errors = np.bincount(cells, self.precisions * (self.targets - scores))
            excess = (errors**2 / information - 1).sum() / information.sum()
            self.heterogeneity = max(float(excess), 0.0)
        self.precisions /= 1 + self.heterogeneity * information[cells]

    def _fit(self) -> None:
        pool, design, settings = self.pool, self.pool.design, starting_settings()
        hyperprior, straying = settings.hyperprior("numbers"), settings.values["straying"]
        levels, scores = pool.task_means(pool.outcomes, pool.weights), np.zeros(len(pool.task))
        if pool.events:
            levels = -np.log(1 / levels.clip(1e-4, 1 - 1e-4) - 1)
        self.variances = np.where(design.groups < 0, 1.0, 0.1)
        for step in range(_STEPS):
            self._linearise(levels, scores)
            self._discount_cells(scores, estimate=step > 0)
            moves = pool.task_means(self.targets - scores, self.precisions)
            levels, self.targets = levels + moves, self.targets - moves
            self.sums = design.sums(self.precisions, self.targets)
            for _ in range(_EVIDENCE_STEPS):
                evidence = design.evidence(design.posterior(self.sums, self.variances))
                found = groups.infer(hyperprior, design.groups, evidence, straying).by_feature
                self.variances = np.where(design.groups < 0, 1.0, found)
            self.posterior = design.posterior(self.sums, self.variances)
            moves = sum(design.scores(self.posterior)) - scores
            scores = scores + (moves.clip(-1.5, 1.5) if pool.events else moves)

    def _scores(self, posterior: Posterior) -> Floats:
        design, first = self.pool.design, self.pool.layout.spans["action"].start
        shared = design.columns[:, first:] @ posterior.shared[first:].astype("f4")
        return shared + design.scores(posterior)[1]  # type: ignore[no-any-return]

    def _cross_validated(self) -> Floats:
        pool, design, scores = self.pool, self.pool.design, np.zeros(len(self.targets))
        for fold in range(min(_FOLDS, len(pool.tasks))):
            rounds = np.flatnonzero(pool.task % _FOLDS == fold)
            starts = np.searchsorted(rounds, design.starts)
            part = design._replace(columns=design.columns[rounds], starts=starts)
            others = self.sums.plus(part.sums(self.precisions[rounds], self.targets[rounds]), -1)
            scores[rounds] = self._scores(design.posterior(others, self.variances))[rounds]
        return scores

    def contents(self) -> Contents:
        pool, factor = self.pool, self.calibration / self.deviation
        shared, spans, (theirs, ours) = (
            factor * self.posterior.shared,
            pool.layout.spans,
            pool.crossed,
        )
        by_feature = np.zeros((pool.action_features.width, 1 + ours))
        by_feature[1:, 0] = shared[spans["action"]]
        by_feature[1 : 1 + theirs, 1:] = shared[spans["crosses"]].reshape(theirs, ours)
        by_feature = pool.action.on_raw(pool.context.on_raw(by_feature).T).T
        by_action = pool.context.on_raw(factor * self.posterior.own[: len(pool.keys)])
        cosines, equals = _rounded(shared[spans["terms"]])
        slope = np.median([task.likelihood.slope for task in pool.tasks]) if pool.events else 1.0
        return Contents(
            tasks=len(pool.tasks),
            units="log-odds" if pool.events else "standard",
            deviation=self.deviation,
            slope=float(slope),
            explained=self.explained,
            context=pool.context_features,
            action=pool.action_features,
            action_keys=pool.keys.tolist(),
            by_action=_rounded(by_action),
            by_feature=_rounded(by_feature),
            comparisons=(cosines, equals),
        )


def _rounded(values: Any) -> Any:
    return np.round(values, 5).tolist()
