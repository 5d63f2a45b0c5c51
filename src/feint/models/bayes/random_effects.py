"""Random effects for features too many or too rare for the basis: users, postcodes and words.

Each such feature has one effect on all actions, and one on each action or, where actions have
features, on each of those. Effects are taken to be independent, and are kept as the sums that the
data give, so that a new prior variance for their field applies at once.
"""

import math

import numpy as np

from feint.compiled import Floats, Ints, Part, Scratch, Singles, Singles2, grown, kernel
from feint.compiled.fields import scratch_zeros
from feint.compiled.simd import LANES, broadcast, clear, load, multiply_add, store, total
from feint.features import MAX_FEATURES, Encoder
from feint.models._history import ACTION, CONTEXT
from feint.models._turn import MAX_ACTIONS, Turn
from feint.models.bayes.hyperprior import Evidence

MOST_FIELDS = 15
OTHER = MOST_FIELDS  # The field of numbers that have no column, and of any further categories.
DENSE = -1
_FEW_CATEGORIES = 24  # A field with no more than these is left to the basis.
_MOST_CELLS = 1 << 20
_FEATURE_COLUMNS = 64
_LEAST_PRECISION = 0.4  # With less, the likelihood of rare events is too far from a Gaussian.
_STEEPEST_RISE, _FREE_RISE = 4.0, 0.05
_MOST_WEIGHED = 20_000  # Effects, in the evidence.


class RandomEffects(Part):
    """Column 0 is the effect on all actions. The others are by row, or by action feature."""

    by_features: bool
    actions: int  # How many have been tried. Effects by row are taken to sum to zero over them.
    field_keys: Ints  # The keys of the sparse fields, or 0.
    field_of: Ints  # By slot, as of the last refit: a place in `field_keys`, OTHER or DENSE.
    keys: Ints  # By slot: the field that it had then, to tell a slot that has been filled since.
    priors: Singles2  # By field and column.
    precisions: Singles2  # By slot, wrapped around past the budget, and column, as is the next.
    moments: Singles2
    count: Scratch[int]
    slots: Scratch[Ints]  # The round's sparse features, with the next two.
    found_fields: Scratch[Ints]
    values: Scratch[Floats]
    means: Scratch[Singles]  # By column, as is the next.
    variances: Scratch[Singles]
    columns: Scratch[Ints]  # The chosen action's, with the next.
    factors: Scratch[Floats]

    def __init__(self) -> None:
        self.field_keys, self.field_of, self.keys = (
            np.zeros(MOST_FIELDS, int),
            *np.zeros((2, 0), int),
        )
        self.priors, self.precisions, self.moments = np.zeros((3, MOST_FIELDS + 1, LANES))
        self.slots, self.found_fields = scratch_zeros((2, MAX_FEATURES + 8), int)
        self.values = scratch_zeros([MAX_FEATURES + 8], float)
        self.means, self.variances = np.zeros((2, 4 * MAX_ACTIONS), np.float32)
        self.columns, self.factors = (
            np.zeros(_FEATURE_COLUMNS + 1, int),
            np.zeros(_FEATURE_COLUMNS + 1),
        )

    def resize(self, features: int, actions: int) -> None:
        width = _FEATURE_COLUMNS if self.by_features else actions
        if (shape := (min(features, _MOST_CELLS // width), width)) != self.moments.shape:
            self.precisions, self.moments = (
                grown(self.precisions, *shape),
                grown(self.moments, *shape),
            )
            self.priors = grown(self.priors, MOST_FIELDS + 1, width)
        self.field_of, self.keys = (
            grown(self.field_of, features, fill=DENSE),
            grown(self.keys, features),
        )

    def use_action_features(self) -> None:
        self.by_features = True
        self.precisions[:, 1:] = self.moments[:, 1:] = 0.0

    def forget(self, slots: Ints, columns: Ints) -> None:
        for sums in (self.precisions, self.moments):
            sums[slots[slots < len(sums)]] = sums[:, columns[columns < sums.shape[1]]] = 0.0
        self.keys[slots] = 0

    def rescale(self, factor: float) -> None:
        """Scores are now `factor` times what they were."""
        factor = min(max(factor, 1e-3), 1e3)
        self.precisions[:] = (self.precisions / factor**2).clip(max=1e12)
        self.moments[:] = (self.moments / factor).clip(-1e12, 1e12)

    def discount(self, share: float) -> None:
        self.precisions[:] *= share
        self.moments[:] *= share

    @kernel
    def _field(self, encoder: Encoder, slot: int) -> int:
        if self.keys[slot] == encoder.field_keys[slot]:
            return self.field_of[slot]  # type: ignore[no-any-return]
        for field in range(MOST_FIELDS):
            if self.field_keys[field] == encoder.field_keys[slot]:
                return field
        return OTHER

    @kernel
    def read(self, encoder: Encoder) -> None:
        """Sum the effects of the encoded context, for every column."""
        means, variances, width = self.means, self.variances, self.moments.shape[1]
        self.count, words = 0, 0
        for i in range(1, encoder.count):
            field = self._field(encoder, encoder.slots[i])
            if field != DENSE:
                self.slots[self.count] = encoder.slots[i] & (len(self.moments) - 1)
                self.found_fields[self.count], self.values[self.count] = field, encoder.values[i]
                self.count += 1
        if self.count == 0:
            return
        # A field's features come together, and share its variance, so a long text weighs no more.
        for i in range(1, self.count + 1):
            words += 1
            if i == self.count or self.found_fields[i] != self.found_fields[i - 1]:
                for j in range(i - words, i):
                    self.values[j] /= math.sqrt(words)
                words = 0
        clear(means, width)
        clear(variances, width)
        one = broadcast(1.0, means)
        for i in range(self.count):
            precisions, moments = self.precisions[self.slots[i]], self.moments[self.slots[i]]
            priors, value = self.priors[self.found_fields[i]], broadcast(self.values[i], means)
            for j in range(0, width, LANES):
                gain = (
                    value
                    * load(priors, j)
                    / multiply_add(load(precisions, j), load(priors, j), one)
                )
                store(means, j, multiply_add(gain, load(moments, j), load(means, j)))
                store(variances, j, multiply_add(gain, value, load(variances, j)))
        if self.actions > 1 and not self.by_features:
            own = broadcast(0.0, means)
            for j in range(0, width, LANES):
                own = own + load(means, j)
            means[0] -= (total(own) - means[0]) / self.actions

    @kernel
    def _list_columns(self, turn: Turn, position: int) -> int:
        """Fill `columns` and `factors` with those that apply to an action, but for column 0."""
        actions, count = turn.action_features, 0
        if not self.by_features:
            self.columns[0], self.factors[0] = turn.rows[position], 1.0
            return 1 if turn.rows[position] else 0
        for i in range(actions.starts[position], actions.starts[position + 1]):
            if actions.slots[i] < _FEATURE_COLUMNS and count < _FEATURE_COLUMNS:
                self.columns[count], self.factors[count] = actions.slots[i], actions.values[i]
                count += 1
        return count

    @kernel
    def predict(self, turn: Turn, position: int) -> tuple[float, float]:
        """After `read`: an action's effect, and the variance of the part that is its own."""
        if self.count == 0:
            return 0.0, 0.0
        mean, variance = float(self.means[0]), 0.0
        for k in range(self._list_columns(turn, position)):
            mean += self.factors[k] * self.means[self.columns[k]]
            variance += self.factors[k] * self.factors[k] * self.variances[self.columns[k]]
        return mean, variance

    @kernel
    def common_variance(self) -> float:
        return float(self.variances[0]) if self.count else 0.0

    @kernel
    def learn(self, turn: Turn, error: float, variance: float) -> None:
        """`variance` is the error's: the noise's, and that of every part of the score."""
        count = self._list_columns(turn, turn.chosen) if self.count else 0
        self.columns[count], self.factors[count] = 0, 1.0
        for i in range(self.count):
            precisions, moments = self.precisions[self.slots[i]], self.moments[self.slots[i]]
            for k in range(count + 1):
                column, value = self.columns[k], self.values[i] * self.factors[k]
                prior = self.priors[self.found_fields[i], column]
                own = prior / (1.0 + precisions[column] * prior)
                others = abs(variance - value * value * own) + 1e-3 * variance
                moments[column] += value * (error + value * own * moments[column]) / others
                precisions[column] += value * value / others

    @kernel
    def predict_stored(self, turn: Turn, places: Ints, effects: Floats) -> None:
        """Each round's effect. It overwrites the turn's context and offer."""
        history, features, actions = turn.history, turn.features, turn.action_features
        for i in range(len(places)):
            out = features.slots[1:], features.raw[1:], features.values[1:]
            features.count = 1 + history.read(places[i], CONTEXT, features.scaler, out)
            out = actions.slots[0:], actions.raw[0:], actions.values[0:]
            actions.starts[1] = history.read(places[i], ACTION, actions.encoder.scaler, out)
            turn.rows[0], features.in_order = history.rows[places[i]], False
            self.read(features)
            effects[i] = self.predict(turn, 0)[0]

    def choose_fields(self, encoder: Encoder, column_of: Ints) -> bool:
        """Find the features that the basis does not cover. Returns whether there are any."""
        slots = np.flatnonzero(encoder.vocabulary.last_used)
        keys, which, counts = np.unique(
            encoder.field_keys[slots], return_inverse=True, return_counts=True
        )
        sparse = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > _FEW_CATEGORIES)]
        places = np.full(len(keys), DENSE)
        places[sparse] = np.arange(len(sparse)).clip(max=OTHER)
        self.field_keys = grown(keys[sparse], MOST_FIELDS)
        left_out = (places[which] == DENSE) & (column_of[slots] < 0)
        self.field_of[slots], self.keys[:] = np.where(left_out, OTHER, places[which]), 0
        self.keys[slots] = encoder.field_keys[slots]
        return bool((self.field_of[slots] != DENSE).any())

    def evidence(self, first: int) -> Evidence:
        """Features count from `first`: each field's own effects, then its shared ones."""
        rows = len(self.moments)
        known = (self.keys[:rows] != 0) & (self.field_of[:rows] != DENSE)
        slots, columns = np.nonzero(self.precisions[known] > _LEAST_PRECISION)
        slots, step = np.flatnonzero(known)[slots], 1 + len(slots) // _MOST_WEIGHED
        cells = slots[::step], columns[::step]
        features = first + self.field_of[cells[0]] + (MOST_FIELDS + 1) * (cells[1] == 0)
        precisions, moments = (
            self.precisions[cells].astype(float),
            self.moments[cells].astype(float),
        )
        return Evidence(features, precisions, moments**2, np.ones(len(features)))

    def adopt(self, variances: Floats, actions: int) -> None:
        """Words that come together each claim the same evidence, so a variance rises by steps."""
        before = self.priors[:, 1::-1].T
        variances = variances.reshape(2, -1).clip(max=_STEEPEST_RISE * before + _FREE_RISE)
        self.actions, (own, shared) = actions, variances
        self.priors[:, 1:], self.priors[:, 0] = own[:, None], shared
