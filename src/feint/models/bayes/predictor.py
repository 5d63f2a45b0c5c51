"""The fitted model as it runs between refits: it scores each offered action, and learns online.

A score is the sum of an action's coefficients on the *live* inputs, of weights that wait for the
next refit, of a level that drifts for all actions alike, of the random effects, and of any prior's
offset.
"""

import math

import numpy as np

from feint.compiled import Floats, Ints, Part, Scratch, Singles, Singles2, grown, kernel
from feint.compiled.bounds import at_least, clamp
from feint.compiled.fields import scratch_zeros
from feint.compiled.simd import LANES, add_scaled, clear, dot, load, store
from feint.features.comparisons import TERMS
from feint.models._history import ACTION, CONTEXT
from feint.models._turn import MAX_ACTIONS, Turn
from feint.models.bayes.basis import KernelBasis
from feint.models.bayes.coefficients import Coefficients
from feint.models.bayes.likelihood import Likelihood, logistic
from feint.models.bayes.offset import PriorOffset
from feint.models.bayes.random_effects import RandomEffects

MOST_LIVE = 160
MOST_CROSSED = 24  # Of an action's features.
MOST_FALL = 3.0  # Of the log-odds, on account of an event's size.
_OPTIMISM = 2.0  # Deviations, in choosing which variances to work out exactly.
_FEWEST_EXACT, _MOST_EXACT = 3, 32
_ALWAYS_EXACT = 16  # Inputs.


class Predictor(Part):
    """`means` and `variances` are by position, in standard units."""

    likelihood: Likelihood
    context: KernelBasis
    action: KernelBasis
    coefficients: Coefficients
    effects: RandomEffects
    offset: PriorOffset
    level: float
    level_variance: float
    drift: float  # What a round adds to the level's variance.
    context_size: int  # How many of the context's features to work out.
    # Where actions have features, the live inputs are some of the context's features, the
    # action's, and some comparisons. The rest of the context and of the comparisons are not live.
    featured: bool
    live_context: int
    live_terms: Ints
    context_weights: Singles
    term_weights: Singles
    crosses: Singles2  # By feature of the context and of the action, as is the next.
    cross_variances: Singles2
    sized: bool  # Whether events' sizes vary.
    size_weights: Singles2  # By row, on the live inputs, as a share of the usual size.
    size_variances: Floats
    elasticity: float  # How far an action's log-odds are expected to fall with its extra size.
    inputs: Scratch[Singles2]
    crossed: Scratch[Singles2]  # `crosses` and `cross_variances`, summed over the context.
    scores: Scratch[Floats]
    fixed_variances: Scratch[Floats]  # Of the part of a score that is not the coefficients'.
    sizes: Scratch[Floats]
    means: Scratch[Floats]
    variances: Scratch[Floats]
    bounds: Scratch[Floats]

    def __init__(self) -> None:
        self.likelihood, self.coefficients = Likelihood(), Coefficients()
        self.context, self.action = KernelBasis(CONTEXT), KernelBasis(ACTION)
        self.offset = PriorOffset()
        self.effects, self.context_size, self.live_terms = RandomEffects(), 1, np.zeros(0, int)
        self.context_weights, self.term_weights = np.zeros(LANES), np.zeros(TERMS)
        self.crosses, self.cross_variances = np.zeros((2, 0, MOST_CROSSED))
        self.size_weights, self.size_variances = np.zeros((1, LANES)), np.zeros(1)
        self.inputs = scratch_zeros((MAX_ACTIONS, MOST_LIVE), np.float32)
        self.crossed = np.zeros((2, MOST_CROSSED))
        self.scores, self.fixed_variances, self.sizes = scratch_zeros((3, MAX_ACTIONS), float)
        self.means, self.variances, self.bounds = scratch_zeros((3, MAX_ACTIONS), float)

    def resize(self, features: int, actions: int) -> None:
        self.context.resize(features)
        self.effects.resize(features, actions)
        if actions > (known := len(self.size_variances)):
            self.likelihood.resize(actions)
            self.coefficients.resize(actions)
            self.size_weights = grown(self.size_weights, actions)
            self.size_variances = grown(self.size_variances, actions)
            self._forget_sizes(np.arange(known, actions))

    def _forget_sizes(self, rows: Ints) -> None:
        self.size_weights[rows], self.size_variances[rows] = (
            self.size_weights[0],
            self.size_variances[0],
        )

    def forget(self, slots: Ints, rows: Ints) -> None:
        self.context.forget(slots)
        self.effects.forget(slots, rows[:0] if self.effects.by_features else rows)
        self.likelihood.forget(rows)
        self.coefficients.forget(rows)
        self._forget_sizes(rows)

    @kernel
    def live(self, position: int) -> int:
        """Which of the `inputs` an action has. Without features, all share the first."""
        return position if self.featured else 0

    @kernel
    def _read_action(self, turn: Turn, position: int) -> tuple[float, float]:
        """Fill its live inputs. Returns the score of its other inputs, and its variance."""
        actions, basis, inputs, at = turn.action_features, self.action, self.inputs[position], 0
        first, last, terms = (
            actions.starts[position],
            actions.starts[position + 1],
            actions.terms[position],
        )
        basis.read(actions.slots[first:last], actions.values[first:last], basis.leading)
        clear(inputs, self.coefficients.size)
        for i in range(self.live_context):
            inputs[i] = self.context.features[i]
        at = self.live_context
        for i in range(1, basis.leading):
            inputs[at], at = basis.features[i], at + 1
        for term in self.live_terms:
            inputs[at], at = terms[term], at + 1
        score, variance = float(dot(self.term_weights, terms, TERMS)), 0.0
        for k in range(basis.leading - 1 if basis.leading <= MOST_CROSSED else MOST_CROSSED):
            score += self.crossed[0, k] * basis.features[k + 1]
            variance += self.crossed[1, k] * basis.features[k + 1] * basis.features[k + 1]
        return score, variance

    @kernel
    def _extra_size(self, row: int, inputs: Singles) -> float:
        """What the action adds to an event's size, apart from the context."""
        weights, size = self.size_weights[row], self.coefficients.size
        extra = float(weights[0])
        for i in range(self.live_context if self.featured else size, size):
            extra += weights[i] * inputs[i]
        return extra

    @kernel
    def common_variance(self) -> float:
        """Of the part of the score that all actions share."""
        shared = self.coefficients.independent_variance(self.coefficients.common, self.inputs[0])
        return shared + self.level_variance + self.effects.common_variance()

    @kernel
    def predict(self, turn: Turn) -> None:
        context, features, likelihood = turn.features, self.context.features, self.likelihood
        self.context.read(
            context.slots[1 : context.count], context.values[1 : context.count], self.context_size
        )
        self.effects.read(context)
        common = self.level
        if self.featured:
            common += dot(self.context_weights, features, len(self.context_weights))
            clear(self.crossed[0], MOST_CROSSED)
            clear(self.crossed[1], MOST_CROSSED)
            for i in range(len(self.crosses)):
                value = features[i + 1]
                add_scaled(self.crossed[0], self.crosses[i], value, MOST_CROSSED)
                add_scaled(self.crossed[1], self.cross_variances[i], value * value, MOST_CROSSED)
        else:
            for i in range(0, self.coefficients.size, LANES):
                store(self.inputs[0], i, load(features, i))
        for position in range(turn.offered):
            row, size = turn.rows[position], likelihood.size
            score, variance = self.effects.predict(turn, position)
            if self.featured:
                more, more_variance = self._read_action(turn, position)
                score, variance = score + more, variance + more_variance
            inputs = self.inputs[self.live(position)]
            if turn.has_prior:
                own_size = float(self.size_weights[row, 0]) if self.sized else 0.0
                more, more_variance = self.offset.predict(turn.offsets[position], own_size)
                score, variance = score + more, variance + more_variance
            elif self.sized:
                score -= clamp(self.elasticity * self._extra_size(row, inputs), MOST_FALL)
            score += common + self.coefficients.mean(row, inputs)
            if self.sized:
                size *= at_least(
                    1.0 + dot(self.size_weights[row], inputs, self.coefficients.size), 0.0
                )
            self.scores[position], self.fixed_variances[position] = score, variance
            self.sizes[position], self.means[position] = size, likelihood.mean(row, score, size)

    @kernel
    def baseline(self, turn: Turn, position: int) -> float:
        """The mean that the action would have, were its coefficients those of the average one."""
        row, inputs = turn.rows[position], self.inputs[self.live(position)]
        own = self.coefficients.mean(row, inputs) - self.coefficients.mean(0, inputs)
        return self.likelihood.mean(row, self.scores[position] - own, self.sizes[position])

    @kernel
    def variance_of(self, row: int, position: int, of_coefficients: float) -> float:
        score, likelihood = self.scores[position], self.likelihood
        of_score = of_coefficients + self.fixed_variances[position]
        variance = likelihood.variance(score, of_score, self.sizes[position])
        if self.sized:
            worth = likelihood.size * logistic(score)
            variance += worth * worth * self.size_variances[row]
        return variance

    @kernel
    def doubt(self, turn: Turn) -> None:
        """Variances start rough. They are made exact from the top down, as far as could matter."""
        coefficients, bounds, best = self.coefficients, self.bounds, -math.inf
        exact = coefficients.size <= _ALWAYS_EXACT or turn.diagnostics.thorough
        for position in range(turn.offered):
            row, inputs = turn.rows[position], self.inputs[self.live(position)]
            own = (
                coefficients.variance(row, inputs)
                if exact
                else coefficients.rough_variance(row, inputs)
            )
            self.variances[position] = self.variance_of(row, position, own)
            bounds[position] = self.means[position] + _OPTIMISM * math.sqrt(
                self.variances[position]
            )
        found = guessed = 1e-300
        for done in range(0 if exact else _MOST_EXACT):
            top, second = 0, -math.inf
            for position in range(1, turn.offered):
                top = position if bounds[position] > bounds[top] else top
            for position in range(turn.offered if done == 0 else 0):
                second = at_least(bounds[position], second) if position != top else second
            alone = done == 0 and not self.featured and second < 2.0 * self.means[top] - bounds[top]
            if alone or bounds[top] == -math.inf or (done >= _FEWEST_EXACT and bounds[top] < best):
                break
            row, tied = turn.rows[top], bounds[top]
            variance = self.variance_of(
                row, top, coefficients.variance(row, self.inputs[self.live(top)])
            )
            best = at_least(self.means[top] + _OPTIMISM * math.sqrt(variance), best)
            found, guessed = found + variance, guessed + self.variances[top]
            for position in range(turn.offered):  # Untried actions are alike, and must stay so.
                if bounds[position] == tied:
                    self.variances[position], bounds[position] = variance, -math.inf
        # Correlated inputs make all rough variances too large, which would favour those left rough.
        for position in range(turn.offered if found < guessed else 0):
            if bounds[position] != -math.inf:
                self.variances[position] *= found / guessed

    @kernel
    def learn(self, turn: Turn, in_full: bool) -> None:
        """Take in the round last predicted. Unless `in_full`, the coefficients wait for a refit."""
        chosen, coefficients = turn.chosen, self.coefficients
        row, inputs = turn.rows[chosen], self.inputs[self.live(chosen)]
        self.level_variance += self.drift * turn.weight
        own = (
            coefficients.variance(row, inputs)
            if in_full
            else coefficients.rough_variance(row, inputs)
        )
        others = self.fixed_variances[chosen] + self.common_variance()
        score = self.scores[chosen]
        error, noise = self.likelihood.linearised(
            row, turn.reward, turn.weight, score, own + others
        )
        if in_full:
            coefficients.learn(row, error, noise + others)
        self.effects.learn(turn, error, noise + own + others)
        gain = self.level_variance / (noise + own + others)
        self.level += gain * error
        self.level_variance *= 1.0 - gain
