"""The default's reward model: `hierarchical`, with a classifier and a forest stacked on it.

Both are for strong signals. Each is fitted only while the evidence supports it, and is weighted by
the errors that it made before it saw a reward.
"""

import math

import numpy as np

from feint.compiled import Floats, Floats2, Ints, Scratch, kernel
from feint.compiled.bounds import at_most
from feint.compiled.fields import scratch_zeros
from feint.compiled.simd import dot, padded
from feint.models._base import Model
from feint.models._catalogue import unknown
from feint.models._history import RECENT
from feint.models._turn import MAX_ACTIONS, Turn
from feint.models.bayes.refit import Refitted
from feint.models.bayes.settings import Settings
from feint.models.hierarchical import MATURE, Hierarchical, one_thread
from feint.models.stacking.classifier import MOST_RIVALS, SoftmaxClassifier, label
from feint.models.stacking.forest import Forest
from feint.models.stacking.shiryaev import ShiryaevTest
from feint.models.stacking.stack import Stack

MEMBERS = ["hierarchical", "classifier", "forest"]
BASE, CLASSIFIER, FOREST = range(3)
_FEWEST_PAYING, _MOST_PAYING = 0.5, 3.0  # Actions a round, for "one right action" to be plausible.
_NEGLIGIBLE_WEIGHT = 0.1
_PRIOR_ROUNDS = 1000
_MOST_PARTIAL = 0.01  # The share of the rewards paid that may be less than the highest.


class Ensemble(Model):
    """`without` leaves out `classifier`, `forest` or `classifier+forest`."""

    reads_action_features = True

    base: Hierarchical
    classifier: SoftmaxClassifier
    forest: Forest
    stack: Stack
    test: ShiryaevTest
    on_labels: bool  # Whether the forest was grown on the classifier's labels.
    lead: float  # Of the classifier over the base, in nats.
    success_rate: float
    refuted: int  # The row of an action that the test has proved the ensemble wrong about.
    predictions: Scratch[Floats2]  # By position and member, in standard units.
    errors: Scratch[Floats]

    def __init__(self, without: str = "", settings: Settings | None = None) -> None:
        self.without = list(filter(None, without.split("+")))
        for member in self.without:
            if member not in MEMBERS[1:]:
                raise unknown("member to leave out", member, MEMBERS[1:])
        self.base, self.classifier, self.forest = (
            Hierarchical(settings),
            SoftmaxClassifier(),
            Forest(),
        )
        values = self.base.settings.values
        self.stack, self.test = Stack(np.ones(3), values["pull"], values["fade"]), ShiryaevTest()
        self.predictions, self.errors = scratch_zeros((MAX_ACTIONS, 3), float), np.zeros(3)
        self.success_rate = np.inf

    def resize(self, features: int, actions: int) -> None:
        super().resize(features, actions)
        self.test.resize(actions)

    def forget(self, slots: Ints, rows: Ints) -> None:
        super().forget(slots, rows)
        for part in (self.classifier, self.forest, self.test):
            part.forget(rows)

    @kernel
    def predict(self, turn: Turn) -> None:
        if self.base.fitted:
            self._blend(turn)
        self.base.publish(turn)

    @kernel
    def _blend(self, turn: Turn) -> None:
        """Replace the predictor's means by the blend. A member with no view repeats the base's."""
        predictor, classifier, forest = self.base.predictor, self.classifier, self.forest
        likelihood, weights = predictor.likelihood, self.stack.weights
        predictor.predict(turn)
        classifier.predict(predictor.context)
        forest.predict(predictor.context.inputs)
        for position in range(turn.offered):
            row, predictions, mean = (
                turn.rows[position],
                self.predictions[position],
                predictor.means[position],
            )
            predictions[BASE] = predictions[CLASSIFIER] = predictions[FOREST] = mean
            if classifier.holds(row):
                share = float(classifier.shares[row])
                predictions[CLASSIFIER] = likelihood.standard(share)
                if self.on_labels and forest.holds(row):
                    share = forest.means[row] + (1.0 - forest.support[row]) * share
                    predictions[FOREST] = likelihood.standard(share)
            if forest.holds(row) and not self.on_labels:
                own = mean - predictor.baseline(turn, position)
                predictions[FOREST] += forest.means[row] - forest.support[row] * own
            predictor.means[position] = (
                weights[BASE] * mean
                + weights[CLASSIFIER] * predictions[CLASSIFIER]
                + weights[FOREST] * predictions[FOREST]
            )

    @kernel
    def doubt(self, turn: Turn) -> None:
        base, diagnostics, weights = self.base, turn.diagnostics, self.stack.weights
        base.doubt(turn)
        unit = base.predictor.likelihood.scale**2 if base.fitted else 0.0
        diagnostics.classifier_weight = 1.0 - weights[BASE] if self.classifier.size else 0.0
        for position in range(turn.offered):
            disagreement = 0.0
            for member in range(len(weights) if base.fitted else 0):
                apart = self.predictions[position, member] - base.predictor.means[position]
                disagreement += weights[member] * apart * apart
            diagnostics.disagreements[position] = unit * disagreement
            row = turn.rows[position]
            diagnostics.least_chances[position] = self.test.least_chance(
                turn, row, self.success_rate
            )

    @kernel
    def learn(self, turn: Turn) -> None:
        base, classifier, forest = self.base, self.classifier, self.forest
        if base.fitted:
            if not turn.unchanged:
                self._blend(turn)
            row, predictions, target = (
                turn.rows[turn.chosen],
                self.predictions[turn.chosen],
                base.target(turn),
            )
            for member in range(len(predictions)):
                self.errors[member] = target - predictions[member]
            self.stack.record(self.errors)
            predicted = at_most(predictions[CLASSIFIER], base.predictor.means[turn.chosen])
            deviation = math.sqrt(base.noise_of_chosen(turn))
            if self.test.refutes(turn, base.age, predicted / deviation, target / deviation):
                self.refuted, base.latest = row, 0
            if forest.holds(row) and not self.on_labels:
                residual = target - base.predictor.baseline(turn, turn.chosen)
                forest.learn(classifier.labels, row, residual, 0.0, turn.weight)
            if classifier.holds(row):
                label(classifier.shares, row, turn.reward, classifier.labels)
                if not classifier.folded:
                    classifier.learn(base.predictor.context.features, turn.reward)
                if forest.holds(row) and self.on_labels:
                    confidence = float(
                        dot(classifier.labels, classifier.labels, len(classifier.labels))
                    )
                    forest.learn(classifier.labels, row, turn.reward, confidence, 1.0)
        base.learn_predicted(turn)

    def upkeep(self, turn: Turn) -> None:
        base, values = self.base, self.base.settings.values
        if not base.is_due(turn):
            return
        if self.refuted and self.classifier.size:  # The classifier is the likelier culprit.
            self.lead = -values["classifier_patience"]
            self.stack.set_active(CLASSIFIER, False)
        elif self.refuted:
            base.regimes.add(turn.order, turn.rounds - 1, self.refuted)
        if self.refuted:
            self.test.reopen(self.refuted)
        if base.has_changed:
            self.test.forget(slice(None))
            self.stack.restart()
        self.refuted, one_right = 0, self._may_have_one_right(turn)
        with one_thread():
            if refitted := base.refit(turn, one_right):
                self._refit_members(turn, refitted, one_right)

    def _allowance(self, turn: Turn, rate: float) -> float:
        """The squared error a round, in standard units, that does not count against the classifier.

        It starts slowly among many rivals, even where its premise holds. So it is given time while
        about one action a round seems to pay, or while the context tells much.
        """
        values, base, paying = self.base.settings.values, self.base, rate * turn.offered
        young = rate * base.age < values["classifier_trial"] * (turn.offered + 4)
        if paying > _FEWEST_PAYING and (base.rich or (young and paying < _MOST_PAYING)):
            rate = values["rich_allowance" if base.rich else "plausible_allowance"] / max(
                rate * (1 - rate), 0.01
            )
        fading = math.sqrt(1 + self.stack.mass / values["allowance_rounds"])
        return float(values["classifier_allowance"] * rate * (turn.offered - 1) ** 0.4 / fading)

    def _follows_past_tasks(self, turn: Turn) -> bool:
        """The classifier starts from nothing, so at first it would only dilute a related prior."""
        offset = self.base.predictor.offset
        learned = turn.has_prior and turn.prior.contents.variances
        return bool(learned) and self.base.age < _PRIOR_ROUNDS and offset.is_related()

    def _may_have_one_right(self, turn: Turn) -> bool:
        """The classifier is off once it has predicted worse than the base, or cannot apply."""
        values, history = self.base.settings.values, turn.history
        latest = slice(max(history.size - 256, 0), history.size)
        every = turn.all_to_unit(history.rewards[max(history.size - RECENT, 0) : history.size])
        if self.stack.active[CLASSIFIER] or not self.stack.rounds:
            allowance = self._allowance(turn, float(every[-256:].mean()))
            self.lead = self.stack.lead(CLASSIFIER, BASE, allowance)
        known = np.flatnonzero(turn.known_actions.last_used)
        return bool(
            "classifier" not in self.without
            and not turn.action_features.present
            and not self._follows_past_tasks(turn)
            and self.lead > -values["classifier_patience"]
            and 1 < len(known) < 2 * turn.offered
            and known[-1] < MOST_RIVALS
            and np.count_nonzero(every % 1) <= 1 + _MOST_PARTIAL * np.count_nonzero(every)
            and np.all(history.weights[latest] == 1)
        )

    def _refit_members(self, turn: Turn, refitted: Refitted, one_right: bool) -> None:
        settings, values = self.base.settings, self.base.settings.values
        predictor, classifier, forest = self.base.predictor, self.classifier, self.forest
        sample, known = refitted.sample, np.flatnonzero(turn.known_actions.last_used)
        recent = (
            (sample.ages < RECENT) & (sample.weights > 0.5)
            if one_right
            else np.ones(len(sample.rows), bool)
        )
        used = np.flatnonzero(recent)[:: 1 + (recent.sum() - 1) // RECENT]
        rows, rewards, features = sample.rows[used], sample.rewards[used], refitted.features[used]
        classifier.size = forest.trees = 0
        if one_right:
            classifier.refit(settings, predictor.context.groups, known, features, rows, rewards)
        self.on_labels = one_right and self.lead > -values["label_patience"]
        explained = refitted.personal * predictor.likelihood.slope**2
        signal = explained / (explained + values["forest_signal"])
        weight = values["forest_weight"] * (1.0 if self.on_labels else signal)
        if weight > _NEGLIGIBLE_WEIGHT and known[-1] < MOST_RIVALS and "forest" not in self.without:
            labels = classifier.labels_of(features, rows, rewards) if self.on_labels else None
            targets = rewards if self.on_labels else (refitted.targets - refitted.baselines)[used]
            rounds = refitted.inputs[used], rows, targets, sample.weights[used]
            importances = forest.refit(
                values, turn.random, *rounds, labels, padded(int(known[-1]) + 1)
            )
            wins = np.count_nonzero(refitted.targets > 0)
            patience = values["label_relevance" if self.on_labels else "reward_relevance"]
            predictor.context.note_relevance(importances, 0.6 * wins / (wins + patience))
        if one_right and self.base.age >= MATURE:
            classifier.fold(predictor.context)
        elif one_right:
            predictor.context_size = predictor.context.size
        successes = np.average(refitted.targets > 0, weights=sample.weights)
        self.success_rate = np.inf if one_right else max(successes, 1e-6)
        self.stack.usual[1:] = values["classifier_weight"], weight
        self.stack.pull = values["pull"] * max(turn.offered - 1, 1) ** min(values["pull_growth"], 2)
        self.stack.set_active(CLASSIFIER, one_right)
        self.stack.set_active(FOREST, forest.trees > 0)
