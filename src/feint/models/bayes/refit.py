"""Fit the predictor anew to a sample of the history."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feint.compiled import Floats, Floats2, Ints, Singles, Singles2, grown
from feint.compiled.simd import LANES, padded
from feint.features.comparisons import PRODUCTS, TERMS
from feint.models._turn import Turn
from feint.models.bayes import hyperprior as groups
from feint.models.bayes.basis import LINEAR, NARROW, distinct_rows
from feint.models.bayes.fitting import Design, Fit, Priors, fit_events, fit_numbers
from feint.models.bayes.offset import LEAST_SIZE
from feint.models.bayes.predictor import MOST_CROSSED, MOST_FALL, Predictor
from feint.models.bayes.random_effects import MOST_FIELDS
from feint.models.bayes.sample import OWN_WAVES, SHARED_WAVES, Layout, Sample
from feint.models.bayes.settings import Settings
from feint.models.bayes.transfer import Transfer

# Budgets, which bound the time of a refit and of a round.
_BASIS_ROUNDS, _MOST_LANDMARKS, _FEW_LANDMARKS = 4096, 256, 48
_USUAL_LEADING, _MOST_LEADING, _LEADING_BESIDE_FEATURES = 112, 152, 48
_MOST_CROSSES, _MOST_SIZE_WEIGHTS = 320, 24
_MOST_COVARIANCE_CELLS, _MOST_SOLVING, _MOST_SUMMING, _MOST_CELLS = 750_000, 6e7, 1e9, 8_000_000
_MOST_ROUNDS, _MOST_COVARIANCES = 24_576, 256
RICH = 0.03  # The variance of the score from which preferences count as strong.
_EASING_ROUNDS = 500  # Until the random effects have half their variance.


class Refitted(NamedTuple):
    """What a model that is stacked on the predictor can use again, by round of the `sample`."""

    sample: Sample
    inputs: Singles2
    features: Singles2
    targets: Floats  # Denoised, in standard units, as is the next.
    baselines: Floats
    personal: float  # The variance of the part of the score that suits an action to a context.


def refit_bases(
    predictor: Predictor, settings: Settings, turn: Turn, places: Ints, sample: Sample, rich: bool
) -> None:
    """Their size grows with what the rewards have told, and unless the signal is `rich` they
    have few curves, so that a model that could not use more is cheap."""
    history, recent, information = turn.history, places[-_BASIS_ROUNDS:], sample.information()
    context, action, seed = predictor.context, predictor.action, turn.random.below(2**53)
    context.choose_columns(turn.features, history, recent)
    columns, predictor.featured = len(context.inputs), turn.action_features.present
    leading = min(max(_USUAL_LEADING * rich, columns + 24), _MOST_LEADING)
    landmarks = min(_FEW_LANDMARKS + int(information), _MOST_LANDMARKS) if rich else _FEW_LANDMARKS
    if predictor.featured:
        leading, landmarks = (
            min(leading, _LEADING_BESIDE_FEATURES),
            max(landmarks // 2, _FEW_LANDMARKS),
        )
        encoder, random = turn.action_features.encoder, np.random.default_rng(seed)
        action.choose_columns(encoder, history, recent)
        # Each action counts once, however often it was played.
        inputs = distinct_rows(action.inputs_of(encoder, history, recent), random)
        wanted = min(len(action.inputs) + 16, _LEADING_BESIDE_FEATURES + LANES)
        action.refit(settings.values, inputs, wanted, _FEW_LANDMARKS, seed)
    else:
        affordable = math.isqrt(_MOST_COVARIANCE_CELLS // turn.known_actions.capacity)
        told = len(sample.rows) if rich else information
        leading = min(leading, affordable, 40 + int(3 * told / len(sample.known)))
    # A wide context's principal components come from the landmarks.
    landmarks = _MOST_LANDMARKS if columns > NARROW else landmarks
    inputs = context.inputs_of(turn.features, history, recent)
    context.refit(settings.values, inputs, leading // LANES * LANES, landmarks, seed)


def affordable_rounds(predictor: Predictor) -> int:
    width = predictor.context.leading + SHARED_WAVES
    width += predictor.featured * (predictor.action.leading + _MOST_CROSSES)
    cells = len(predictor.context.inputs) + len(predictor.action.inputs) + 1
    return int(min(_MOST_ROUNDS, _MOST_SUMMING / width**2, _MOST_CELLS / cells))


class Blocks:
    """The features of a sample, from which each of its designs is laid out."""

    def __init__(self, predictor: Predictor, turn: Turn, sample: Sample, size: int) -> None:
        context, action, history = predictor.context, predictor.action, turn.history
        self.predictor, self.sample = predictor, sample
        self.inputs = context.inputs_of(turn.features, history, sample.places)
        self.context = context.features_of(self.inputs, size)
        self.own, self.information = context.leading, sample.information()
        if not predictor.featured:
            return
        inputs = action.inputs_of(turn.action_features.encoder, history, sample.places)
        self.action = action.features_of(inputs, action.leading)[:, 1 : action.leading]
        self.terms = sample.comparisons(turn)
        used = np.flatnonzero(self.terms.any(axis=0))
        self.live_terms, self.products = used[used < PRODUCTS], used[used >= PRODUCTS]
        ours, theirs = (
            min(
                int(np.count_nonzero(basis.groups[: basis.leading] == LINEAR)) + curves,
                basis.leading - 1,
            )
            for basis, curves in ((context, 8), (action, 2))
        )
        theirs = min(
            theirs, max(_MOST_CROSSES // max(ours, 1), math.isqrt(_MOST_CROSSES)), MOST_CROSSED
        )
        self.crossed = min(ours, _MOST_CROSSES // max(theirs, 1)), theirs
        width = context.leading + action.leading + len(used) + math.prod(self.crossed)
        self.own = int(np.clip(_MOST_SOLVING / (len(sample.known) * width**2), 1, context.leading))

    def live(self, layout: Layout, own: int) -> None:
        """Add the inputs of the coefficients. Each action has its own weights on `own` of them."""
        predictor, kinds = self.predictor, self.predictor.context.groups
        group = groups.OWN_BESIDE_FEATURES if predictor.featured else groups.OWN
        layout.add_context(self.context, kinds[:own], group)
        layout.add(
            "more", self.context[:, own:], layout.features(groups.SHARED + kinds[own : self.own])
        )
        if predictor.featured:
            kinds = predictor.action.groups[1 : predictor.action.leading]
            layout.add("action", self.action, layout.features(groups.ACTION + kinds))
            layout.add_group("terms", self.terms[:, self.live_terms], groups.COMPARISONS)

    def fixed(self, layout: Layout) -> None:
        """Add the inputs whose weights wait for the next refit."""
        if not self.predictor.featured:
            return
        kinds = self.predictor.context.groups[self.own : self.predictor.context.leading]
        layout.add("rest", self.context[:, self.own :], layout.features(groups.SHARED + kinds))
        layout.add_group("products", self.terms[:, self.products], groups.PRODUCTS)
        ours, theirs = self.crossed
        crosses = self.context[:, 1 : 1 + ours, None] * self.action[:, None, :theirs]
        features = layout.features(np.full(ours, groups.CROSSES))
        layout.add("crosses", crosses.reshape(len(crosses), -1), np.repeat(features, theirs))


class Refit:
    """One refit. By case, `variances` has where the search for the prior variances starts, and
    `earlier` any evidence for them that is not in the sample."""

    def __init__(
        self,
        predictor: Predictor,
        settings: Settings,
        variances: dict[str, Floats],
        earlier: dict[str, Floats2],
        turn: Turn,
    ) -> None:
        self.predictor, self.settings, self.turn = predictor, settings, turn
        self.variances, self.earlier = variances, earlier
        self.likelihoods: dict[str, Floats2] = {}

    def priors(self, case: str) -> Priors:
        hyperprior = self.settings.hyperprior(case)
        if case in self.earlier:
            hyperprior = hyperprior.given(self.earlier[case])
        start = self.variances[case] if case in self.variances else hyperprior.usual()
        return Priors(hyperprior, start, self.settings.values, [])

    def _note(self, case: str, fit: Fit) -> None:
        self.variances[case], self.likelihoods[case] = (
            fit.inference.by_group,
            fit.inference.likelihoods,
        )

    def run(self, sample: Sample, case: str, size: int) -> Refitted:
        """`size` is how many of the context's features are wanted back."""
        predictor, likelihood = self.predictor, self.predictor.likelihood
        blocks, layout = Blocks(predictor, self.turn, sample, size), Layout()
        waves = sample.waves(int(min(SHARED_WAVES, blocks.information / 8)))
        own_waves = OWN_WAVES if waves.shape[1] >= OWN_WAVES and len(sample.known) <= 256 else 0
        unshared = layout.features(np.full(own_waves, groups.ABSENT))
        layout.add(
            "own waves", waves, unshared, layout.features(np.full(own_waves, groups.OWN_DRIFT))
        )
        blocks.live(layout, blocks.own)
        live = slice(own_waves, layout.width)
        blocks.fixed(layout)
        # Centred, so that doubt about today's level is not taken for doubt about each action.
        usual = np.average(waves, axis=0, weights=sample.weights).astype(np.float32)
        layout.add_group("waves", waves - usual, groups.SHARED_DRIFT)

        priors, offsets, effects = self.priors(case), np.zeros(len(sample.rows)), predictor.effects
        sparse = layout.features(
            np.repeat([groups.OWN_SPARSE, groups.SHARED_SPARSE], MOST_FIELDS + 1)
        )
        if effects.choose_fields(self.turn.features, predictor.context.column_of):
            first = self.turn.rows[0]
            effects.predict_stored(self.turn, sample.places, offsets)
            self.turn.rows[0], priors = (
                first,
                priors._replace(further=[effects.evidence(sparse[0])]),
            )
        design, targets = layout.design(sample.starts), likelihood.standards(sample.rewards)
        events, bases = sample.rewards >= likelihood.threshold, likelihood.bases[sample.rows]
        sizes, extras = self._fit_sizes(blocks, design.columns[:, live], events, targets - bases)
        if transfer := self.turn.has_prior and Transfer(predictor, self.turn, sample):
            priors, offsets = transfer.priors(priors, case), offsets + transfer.offsets
        else:
            # Against the average action, since the average round would favour the leader.
            middle = np.average(1 + extras, weights=1 / np.bincount(sample.rows)[sample.rows])
            predictor.elasticity = self.settings.values["elasticity"] / max(middle, LEAST_SIZE)
            offsets -= (predictor.elasticity * extras).clip(-MOST_FALL, MOST_FALL)
        weighed = sample.weights, sample.inflations
        if likelihood.events:
            fit = fit_events(design, priors, events.astype(float), *weighed, offsets)
        else:
            fit = fit_numbers(
                design, priors, targets - offsets, *weighed, likelihood.noises[sample.known]
            )
            likelihood.noises[:] = fit.noises[0]
            if case != "one right":  # There, an action that has yet to be right only seems calm.
                likelihood.noises[sample.known] = fit.noises[1:]
        self._note(case, fit)
        if transfer:
            transfer.weigh(design, fit.posterior, offsets)
        # They learn online, and would take at once what the dense weights are yet to explain.
        eased = 1 / (1 + (_EASING_ROUNDS / sample.weights.sum()) ** 2)
        effects.adopt(eased * fit.inference.by_feature[sparse], len(sample.known))
        shared, own = design.scores(fit.posterior)
        own -= fit.posterior.own[design.actions, own_waves]
        personal = float(np.average(own**2, weights=sample.weights))
        self._adopt(blocks, layout, live, fit, case == "one right" or personal > RICH)
        self._adopt_level(sample, layout, fit, usual)

        baselines = shared + offsets
        if likelihood.events:
            baselines = bases + sizes / (1 + np.exp(-baselines.clip(-30, 30)))
            targets += events * (1 - likelihood.trust) * (bases + sizes - targets)
        return Refitted(sample, blocks.inputs, blocks.context, targets, baselines, personal)

    def _by_row(self, known: Ints, shared: Floats, own: Floats2) -> Floats2:
        weights = np.tile(shared, (self.turn.known_actions.capacity, 1))
        weights[known, : own.shape[1]] += own * (known > 0)[:, None]
        return weights

    def _adopt(self, blocks: Blocks, layout: Layout, live: slice, fit: Fit, rich: bool) -> None:
        predictor, posterior, known = self.predictor, fit.posterior, blocks.sample.known
        weights = self._by_row(known, posterior.shared[live], posterior.own[:, live.start :])
        latest = np.argsort(-self.turn.known_actions.last_used[known], kind="stable")
        latest = latest[known[latest] > 0][:_MOST_COVARIANCES]
        # Doubt about what the context does to all actions alike is no reason to try one of them.
        # But where preferences are strong, what seems to be such an effect may be one of them.
        common = np.arange(live.start + 1, live.start + (0 if rich else blocks.own))
        covariances = posterior.covariances(latest, live.start, live.stop, common)
        variances = np.r_[0.0, posterior.independent_variances(common)]
        predictor.coefficients.adopt(weights, known[latest], covariances, variances)
        if not predictor.featured:
            return
        predictor.live_context, predictor.live_terms = blocks.own, blocks.live_terms
        rest = np.r_[np.zeros(blocks.own), posterior.shared[layout.spans["rest"]]]
        predictor.context_weights, predictor.term_weights = (
            grown(rest, padded(len(rest))),
            np.zeros(TERMS),
        )
        predictor.term_weights[blocks.products] = posterior.shared[layout.spans["products"]]
        predictor.crosses, predictor.cross_variances = (
            grown(
                values[layout.spans["crosses"]].reshape(blocks.crossed),
                blocks.crossed[0],
                MOST_CROSSED,
            )
            for values in (posterior.shared, posterior.shared_variances.clip(0))
        )

    def _adopt_level(self, sample: Sample, layout: Layout, fit: Fit, usual: Singles) -> None:
        predictor, likelihood = self.predictor, self.predictor.likelihood
        predictor.level = -usual @ fit.posterior.shared[layout.spans["waves"]]
        drift = fit.posterior.shared_prior[layout.spans["waves"]].sum() / max(len(usual), 1)
        predictor.drift = drift / (sample.ages.max() + 1)
        noise = likelihood.size / likelihood.slope if likelihood.events else likelihood.noises[0]
        predictor.level_variance = math.sqrt(predictor.drift * noise)

    def _fit_sizes(
        self, blocks: Blocks, inputs: Singles2, events: NDArray[np.bool_], sizes: Floats
    ) -> tuple[Floats, Floats]:
        """Regress the events' sizes on the live inputs.

        Returns each round's expected size, and what its action adds as a share of the usual size.
        """
        predictor, usual = self.predictor, self.predictor.likelihood.size
        any_events = predictor.likelihood.events and events.any()
        predictor.sized = bool(any_events and np.ptp(sizes[events]) > 1e-6 * usual)
        if not predictor.sized:
            return np.full(len(sizes), usual), np.zeros(len(sizes))
        sample, shares = blocks.sample.take(np.flatnonzero(events)), sizes[events] / usual - 1
        blocks.live(layout := Layout(), min(blocks.own, _MOST_SIZE_WEIGHTS))
        design = layout.design(sample.starts)
        design = design._replace(columns=design.columns[events])
        means = np.bincount(sample.rows, shares) / np.bincount(sample.rows).clip(1)
        repeats = len(shares) - len(np.unique(sample.rows))
        noise = (((shares - means[sample.rows]) ** 2).sum() + 0.3) / (repeats + 1)
        noises, priors = np.full(len(sample.known), noise), self.priors("sizes")
        fit = fit_numbers(design, priors, shares, sample.weights, sample.inflations, noises)
        self._note("sizes", fit)
        posterior = fit.posterior
        weights = self._by_row(sample.known, posterior.shared, posterior.own)
        predictor.size_weights = grown(
            weights.astype(np.float32), len(weights), padded(weights.shape[1])
        )
        predictor.size_variances[:] = posterior.own_prior[0]
        predictor.size_variances[sample.known] = posterior.own_variances[:, 0].clip(0)
        predictor.size_variances[0] = posterior.own_prior[0]
        terms = inputs * weights.astype(np.float32)[blocks.sample.rows]
        extras = terms[:, 0] + terms[:, blocks.own :].sum(axis=1, dtype=float)
        return usual * (1 + terms.sum(axis=1, dtype=float)).clip(0), extras

    def change_test(self, sample: Sample, case: str, recent: Floats) -> tuple[Design, Floats]:
        """A small design with a step in the level, and its prior variances in standard units."""
        predictor = self.predictor
        blocks, layout = Blocks(predictor, self.turn, sample, predictor.context.leading), Layout()
        blocks.live(layout, min(blocks.own, _MOST_SIZE_WEIGHTS))
        blocks.fixed(layout)
        layout.add_group("step", recent.astype(np.float32)[:, None], groups.FIXED)
        design = layout.design(sample.starts)
        variances = self.priors(case).by_group[design.groups] * predictor.likelihood.slope**2
        return design, np.where(design.groups == groups.FIXED, 1.0, variances)
