"""A hierarchical Bayesian model of the reward, which suits weak signals and reads action features.

It learns online, and is refitted from the history whenever that has grown enough.
When a CUSUM test finds that rewards have changed, the evidence says how far to discount the past.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from feint.compiled import Floats, Floats2, Ints, kernel
from feint.compiled.bounds import at_least
from feint.models._base import Model
from feint.models._history import RECENT
from feint.models._turn import PRIOR_MEAN, Turn
from feint.models.bayes.cusum import CusumDetector
from feint.models.bayes.predictor import Predictor
from feint.models.bayes.refit import RICH, Refit, Refitted, affordable_rounds, refit_bases
from feint.models.bayes.regimes import ORDER, Regimes, best_discount
from feint.models.bayes.sample import Sample
from feint.models.bayes.settings import Settings, shipped_settings

MATURE = 3000  # Rounds, after which one that was not in doubt matters less than it costs to learn.
_CLEAR_LEAD = 0.7  # In deviations of the rewards.
_LONGEST_WAIT = 32_768
# Of the history, between refits. A classifier and its forest gain more from them than a regression.
_GROWTH, _GROWTH_ON_LABELS = 0.3, 0.2
_LONGEST_PER_INFORMATION = 25
_WELL_INFORMED = 5000  # Rounds at even odds, by which the history may double between refits.
_RARE = 0.25  # A rate of events.
_SELDOM = 0.05  # Of an even share of the rounds.
_NO_ONSET = -(2**62)


@cache
def _blas() -> Any:
    return ThreadpoolController()


def one_thread() -> Any:
    """More threads would not be faster at these sizes, and would change the rounding."""
    return _blas().limit(limits=1)


class Hierarchical(Model):
    """It has no parameters: its priors were learned by `feint meta-train`."""

    reads_action_features = True

    predictor: Predictor
    detector: CusumDetector
    size_detector: CusumDetector  # The other sees rewards without the chance in their sizes.
    regimes: Regimes
    fitted: bool  # Not until two rewards differ.
    rich: bool  # Whether personalisation is strong enough to be worth a large basis.
    constant: float  # Until then, the only reward seen, or -1.
    age: float  # What the history is worth, in rounds.
    soonest: int  # The next refit comes at this round if a reward was unforeseen,
    next_refit: int  # at this one if enough rewards were above average,
    latest: int  # and at this one in any case.
    successes_wanted: float
    next_basis: float  # As an age.
    onset: int  # The order of the round at which the detector has found a change to begin.

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or shipped_settings()
        self.predictor, self.detector, self.regimes = Predictor(), CusumDetector(), Regimes()
        self.size_detector = CusumDetector()
        self.variances: dict[str, Floats] = {}  # By case and group, as last found,
        self.likelihoods: dict[str, Floats2] = {}  # the evidence for them,
        self.earlier: dict[str, Floats2] = {}  # and that from before the latest change.
        self.case, self.constant, self.onset = "numbers", -1.0, _NO_ONSET

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"settings": Settings(*state["settings"])})

    @property
    def refits(self) -> bool:
        return True

    @property
    def has_changed(self) -> bool:
        """Whether the next refit will act on a change of regime."""
        return self.onset != _NO_ONSET

    def regime_changes(self) -> list[tuple[int, int, float]]:
        return self.regimes.acted_on()

    def resize(self, features: int, actions: int) -> None:
        self.predictor.resize(features, actions)

    def forget(self, slots: Ints, rows: Ints) -> None:
        self.predictor.forget(slots, rows)
        self.regimes.forget(rows)

    def use_action_features(self) -> None:
        self.predictor.effects.use_action_features()
        self.hurry(basis=True)

    def forget_action_features(self, slots: Ints) -> None:
        self.predictor.action.forget(slots)
        self.predictor.effects.forget(slots[:0], slots)

    def rescale(self, turn: Turn, factor: float, shift: float) -> None:
        self.predictor.likelihood.rescale(factor, shift)
        self.constant = factor * self.constant + shift if self.constant >= 0 else -1.0
        if factor < 0.5:
            self.hurry(basis=False)

    def hurry(self, basis: bool) -> None:
        """Refit after this round, with a new `basis` if asked."""
        self.soonest = self.next_refit = self.latest = 0
        self.next_basis = 0.0 if basis else self.next_basis

    @kernel
    def predict(self, turn: Turn) -> None:
        if self.fitted:
            self.predictor.predict(turn)
        self.publish(turn)

    @kernel
    def publish(self, turn: Turn) -> None:
        """Write the predictor's means to the turn."""
        likelihood, means = self.predictor.likelihood, self.predictor.means
        for position in range(turn.offered):
            mean = likelihood.centre + likelihood.scale * means[position]
            turn.means[position] = mean if self.fitted else PRIOR_MEAN + turn.offsets[position] / 8

    @kernel
    def doubt(self, turn: Turn) -> None:
        predictor, diagnostics, leader = self.predictor, turn.diagnostics, 0
        likelihood, coefficients = predictor.likelihood, predictor.coefficients
        diagnostics.rounds = self.age + 1.0
        if not self.fitted:
            diagnostics.noise = diagnostics.prior_variance = 0.25
            diagnostics.personal_share = diagnostics.common_variance = 0.0
            for position in range(turn.offered):
                turn.variances[position] = 0.25 / (1.0 + turn.plays[turn.rows[position]])
            return
        predictor.doubt(turn)
        unit = likelihood.scale * likelihood.scale
        for position in range(turn.offered):
            turn.variances[position] = unit * predictor.variances[position]
            leader = position if predictor.means[position] > predictor.means[leader] else leader
        score, size = predictor.scores[leader], predictor.sizes[leader]
        prior = coefficients.rough_variance(0, predictor.inputs[predictor.live(leader)])
        diagnostics.noise = unit * at_least(likelihood.noise(turn.rows[leader], score, size), 1e-3)
        diagnostics.prior_variance = unit * predictor.variance_of(0, leader, prior)
        prior += predictor.fixed_variances[leader]
        diagnostics.personal_share = at_least(1.0 - coefficients.diagonals[0, 0] / prior, 0.0)
        common = predictor.common_variance()
        diagnostics.common_variance = unit * likelihood.variance(score, common, size)

    @kernel
    def learn(self, turn: Turn) -> None:
        if self.fitted and not turn.unchanged:
            self.predictor.predict(turn)
        self.learn_predicted(turn)

    @kernel
    def target(self, turn: Turn) -> float:
        """The round's reward, denoised and in standard units."""
        size = self.predictor.sizes[turn.chosen]
        return self.predictor.likelihood.denoised(turn.rows[turn.chosen], turn.reward, size)

    @kernel
    def noise_of_chosen(self, turn: Turn) -> float:
        """In standard units, and at least 1: tests must not be surprised by a rare reward."""
        row, scale = turn.rows[turn.chosen], self.predictor.likelihood.scale
        own = 0.0 if self.predictor.likelihood.events else turn.reward_squares[row]
        return at_least(own / (turn.plays[row] + 1.0) / (scale * scale), 1.0)

    @kernel
    def _watch(self, turn: Turn, error: float, lead: float) -> None:
        predictor, chosen, own = self.predictor, turn.chosen, self.noise_of_chosen(turn)
        row, score, size = turn.rows[chosen], predictor.scores[chosen], predictor.sizes[chosen]
        noise = at_least(predictor.likelihood.noise(row, score, size), own if own > 2.0 else 0.0)
        self._test(self.detector, turn.order, error, lead, noise)
        likelihood = predictor.likelihood
        if likelihood.events and turn.reward >= likelihood.threshold:
            excess = likelihood.standard(turn.reward) - likelihood.bases[row] - size
            self._test(self.size_detector, turn.order, excess / likelihood.size, 0.0, 0.0)

    @kernel
    def _test(
        self, detector: CusumDetector, order: int, error: float, lead: float, noise: float
    ) -> None:
        if detector.observe(order, error, lead, noise):
            self.latest = 0
            # A rise needs only a refit. It is also what a model that is still learning sees.
            if not detector.rose:
                self.onset = detector.onset

    @kernel
    def learn_predicted(self, turn: Turn) -> None:
        predictor, chosen, row = self.predictor, turn.chosen, turn.rows[turn.chosen]
        self.age += turn.weight
        if not self.fitted:
            self.constant = (
                turn.reward if self.constant < 0.0 and turn.rounds == 0 else self.constant
            )
            turn.upkeep_due |= abs(turn.reward - self.constant) > 1e-12
            return
        means, average, rival, target = predictor.means, 0.0, -math.inf, self.target(turn)
        for position in range(turn.offered):
            average += means[position] / turn.offered
            rival = at_least(means[position], rival) if position != chosen else rival
        unforeseen = predictor.likelihood.is_unforeseen(row, turn.reward)
        if not unforeseen:
            self._watch(turn, target - means[chosen], means[chosen] - average)
        clear = self.age >= MATURE and -math.inf < rival < means[chosen] - _CLEAR_LEAD
        predictor.learn(turn, not clear)
        self.successes_wanted -= turn.weight if target > 0.0 else 0.0
        self.latest = self.soonest if unforeseen and self.soonest < self.latest else self.latest
        if turn.count > 1.0 and self.latest > turn.rounds:
            # The wait between refits bounds their cost, so a counted row takes up one round of it.
            extra = round(turn.count) - 1
            self.next_refit, self.latest = self.next_refit + extra, self.latest + extra
        due = self.next_refit if self.successes_wanted <= 0.0 else self.latest
        turn.upkeep_due |= turn.rounds + 1 >= due or turn.rounds + 1 >= self.latest

    def is_due(self, turn: Turn) -> bool:
        due = self.next_refit if self.successes_wanted <= 0 else self.latest
        return turn.rounds >= min(due, self.latest)

    def upkeep(self, turn: Turn) -> None:
        if self.is_due(turn):
            with one_thread():
                self.refit(turn)

    def _note_change(self, turn: Turn, places: Ints) -> None:
        history = turn.history
        onset = min(self.onset, history.orders[places[-1]])
        later, row = places[history.orders[places] >= onset], int(turn.rows[turn.chosen])
        before = turn.rounds - round(history.counts[later].sum())
        since = history.counts[later[history.rows[later] == row]].sum()
        # A fall in one action that was seldom played says nothing about the others.
        alone = (turn.plays[row] - since) * np.count_nonzero(turn.plays) < _SELDOM * before
        alone &= 2 * since > turn.rounds - before
        self.regimes.add(onset, max(before, 0), row if alone else 0)
        self.detector.restart()
        self.size_detector.restart()
        if not alone:  # What mattered before is likely to matter again, though in another way.
            self.earlier = {case: np.sqrt(found) for case, found in self.likelihoods.items()}
        self.onset, self.next_basis = _NO_ONSET, 0.0

    def _weigh_change(self, turn: Turn, places: Ints, refit: Refit) -> None:
        """While the new regime is short, ask again how much the old one still tells."""
        history, regimes, likelihood = turn.history, self.regimes, self.predictor.likelihood
        if (at := regimes.latest()) is None:
            return
        orders = history.orders[places]
        sample = Sample.of(turn, places, regimes.shares(orders, history.rows[places], without=at))
        recent = history.orders[sample.places] >= regimes.changes[at, ORDER]
        if (
            not 0 < sample.weights[recent].sum() < sample.weights[~recent].sum() * 4
            or recent.sum() > RECENT
        ):
            return
        old = sample.take(np.flatnonzero(~recent)).thinned(RECENT // 4)
        sample = sample.take(np.flatnonzero(recent)).joined(old)
        recent = (history.orders[sample.places] >= regimes.changes[at, ORDER]).astype(float)
        targets = likelihood.standards(sample.rewards)
        noise = 1.0 if likelihood.events else likelihood.noises[0]
        design, variances = refit.change_test(sample, self.case, recent)
        regimes.discounts[at] = best_discount(
            design, variances, targets, sample.weights / noise, recent
        )

    def refit(self, turn: Turn, one_right: bool = False) -> Refitted | None:
        """With `one_right`, a classifier is stacked on it, and wants the latest rounds whole."""
        history, predictor, places = turn.history, self.predictor, turn.history.informative()
        if not len(places) or not (self.fitted or np.ptp(history.rewards[places])):
            self.constant = turn.reward
            return None
        if changed := self.has_changed:
            self._note_change(turn, places)
        refit = Refit(predictor, self.settings, self.variances, self.earlier, turn)
        likelihood = predictor.likelihood
        self._weigh_change(turn, places, refit)
        if changed and self.regimes.latest() == len(self.regimes.discounts) - 1:
            predictor.effects.discount(self.regimes.discounts[-1])
        sample = Sample.of(
            turn, places, self.regimes.shares(history.orders[places], history.rows[places])
        )
        self.age = float(sample.weights.sum())
        if np.ptp(sample.rewards):
            slope, counts = likelihood.slope * likelihood.scale, history.counts[sample.places]
            # A base is known by its action's name, so it cannot follow the action's features.
            most_bases = 0 if one_right else 1 if turn.action_features.present else math.inf
            likelihood.refit(sample.rewards, sample.rows, sample.weights, counts, most_bases)
            predictor.effects.rescale(slope / (likelihood.slope * likelihood.scale))
        self.case = "one right" if one_right else "numbers"
        if likelihood.events:
            rare = likelihood.slope < _RARE * (1 - _RARE) * likelihood.size
            self.case = "features" if turn.action_features.present else "rare" if rare else "common"
        if self.age >= self.next_basis:
            refit_bases(predictor, self.settings, turn, places, sample, one_right or self.rich)
            self.next_basis = min(1.5 * self.age, self.age + _LONGEST_WAIT / 2)
        self._schedule(turn, sample)
        sample = sample.thinned(affordable_rounds(predictor), RECENT if one_right else 0)
        context = predictor.context
        predictor.context_size = context.leading
        refitted = refit.run(sample, self.case, context.size if one_right else context.leading)
        self.fitted, self.likelihoods = True, self.likelihoods | refit.likelihoods
        self.rich = refitted.personal > RICH
        return refitted

    def _schedule(self, turn: Turn, sample: Sample) -> None:
        information = sample.information()
        growth = _GROWTH_ON_LABELS if self.case == "one right" else _GROWTH
        growth = min(growth + information / _WELL_INFORMED, 1.0)
        wait = min(math.ceil(growth * self.age) + 1, _LONGEST_WAIT)
        self.soonest = turn.rounds + 1 + wait // 16
        # After a long silence, a few successes tell more than all the rounds before them.
        self.next_refit = turn.rounds + min(wait, int(_LONGEST_PER_INFORMATION * information))
        self.latest = turn.rounds + min(3 * wait, _LONGEST_WAIT)
        self.successes_wanted = 0.7 * growth * information / 4
