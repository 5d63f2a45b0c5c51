"""`Matcher`: one Bayesian model of reward from the context and any action's features.

A regression with a full covariance covers the comparisons of the two sides, and all crosses of
their leading directions. What those leave out goes to three wide models (of action features, of
all crosses, and of element-wise products), whose predictions are terms of the regression too.
"""

import math

import numpy as np

from feint.compiled import Floats, Ints, Scratch, Singles2, kernel
from feint.compiled.kernels import bind
from feint.compiled.lanes import clear, padded
from feint.compiled.objects import as_floats, as_ints, item_of
from feint.features import Encoder, Row
from feint.features.side import Side
from feint.models._base import Trainable
from feint.models._turn import Turn
from feint.models.matching.basis import Basis, Directions, directions, share_budget
from feint.models.matching.comparisons import COSINE, CROSSES, EXTRAS, MAINS, PRODUCTS, Comparisons
from feint.models.matching.evidence import Evidence, Posterior, prior_for
from feint.models.matching.history import MOST_KEPT, History
from feint.models.matching.records import Records
from feint.models.matching.regression import Regression
from feint.models.matching.wide import Wide

DONE, NOT_READY, REFIT = range(3)
Catalogue = tuple[Row, ...]
"""The offered actions' features, by position."""

_MOST_CROSSES = 400
_FEATURE_BUDGET = 2048
_LONGEST_WAIT = 2048
_EVIDENCE_STEPS = 2
_SLACK, _ALARM = 0.1, 30.0  # Of the sum of shortfalls, in deviations, that suggests a change.


@kernel
def _entries(row: Row) -> tuple[Ints, Floats]:
    return as_ints(item_of(row, 0)), as_floats(item_of(row, 1))


class Matcher(Trainable):
    encoder: Encoder  # Of actions. The context's is the turn's.
    context: Side
    action: Side
    context_basis: Basis
    action_basis: Basis
    comparisons: Comparisons
    regression: Regression
    mains: Wide
    crosses: Wide
    products: Wide
    history: History
    records: Records
    partial: bool  # Whether the bases leave directions out, for `mains` and `crosses` to cover.
    noise: float
    rounds: int
    due: int  # The round of the next refit.
    soonest: int  # The same, if the sides are now wider than `fitted_widths`.
    fitted_widths: int
    shortfall: float
    shortfall_rounds: int
    observed: Scratch[int]

    def __init__(self) -> None:
        self.encoder, self.context, self.action = Encoder(), Side(), Side()
        self.encoder.vocabulary.budget = _FEATURE_BUDGET
        self.comparisons, self.regression, self.history = Comparisons(), Regression(), History()
        self.mains, self.crosses, self.products = Wide(), Wide(), Wide()
        self.records, self.evidence = Records(), Evidence()
        intercept = directions(np.ones((1, 1)), np.zeros(1, np.int64), 1)
        bases, nothing = (Basis(intercept, 1), Basis(intercept, 1)), np.zeros((EXTRAS + 2,) * 2)
        self._adopt(*bases, self.evidence.fit(nothing, prior_for(*bases), 1))
        self.prepare()

    def resize(self, features: int, actions: int) -> None:
        super().resize(features, actions)
        self.context.resize(features)

    def forget(self, slots: Ints, rows: Ints) -> None:
        super().forget(slots, rows)
        self.context.forget(slots)

    @kernel
    def predict(self, turn: Turn, context: Row, offer: bytes, catalogue: Catalogue) -> None:
        turn.matched = self._read_context(turn, context)
        if not turn.matched:
            return
        regression = self.regression
        regression.narrow()
        for position in range(len(as_ints(offer))):
            self._read_action(context, item_of(catalogue, position), False)
            turn.match_means[position] = regression.mean()
            turn.match_variances[position] = self.noise * regression.variance()
        turn.match_noise = self.noise
        self.records.predict(turn, as_ints(offer))

    @kernel
    def _read_context(self, turn: Turn, context: Row) -> bool:
        (keys, values), dense = _entries(context), self.context.dense
        if not self.context.read(turn.features, keys, values):
            return False
        self.comparisons.index(keys, values)
        self.context_basis.project(dense, self.regression.context)
        self.products.collapse(dense)
        if self.partial:
            self.mains.collapse(dense)
            self.crosses.collapse(dense)
        return True

    @kernel
    def _read_action(self, context: Row, action: Row, listing: bool) -> None:
        (our_keys, our_values), (keys, values) = _entries(context), _entries(action)
        terms, dense = self.regression.terms, self.action.dense
        self.action.read(self.encoder, keys, values)
        clear(terms, EXTRAS)
        ours = (self.context, our_keys, our_values)
        self.comparisons.compare(ours, (self.action, keys, values), terms, listing)
        terms[PRODUCTS] = self.products.predict(self.comparisons.products)
        if self.partial:
            terms[MAINS], terms[CROSSES] = self.mains.predict(dense), self.crosses.predict(dense)
        self.action_basis.project(dense, terms[EXTRAS:])

    @kernel
    def _observe(self, turn: Turn, catalogue: Catalogue) -> bool:
        """Count the chosen action and a few others toward the scales. It stops if it needs room,
        and later goes on from where it was."""
        encoder, wanted = self.encoder, 64 if self.rounds < 2 else 16 if self.rounds < 256 else 2
        count = wanted if wanted < turn.offered else turn.offered
        while self.observed < count:
            skip = self.rounds % (turn.offered - count + 1) if self.observed else 0
            position = (turn.chosen + skip + self.observed) % turn.offered
            keys, values = _entries(item_of(catalogue, position))
            encoder.encode(keys, values)
            newcomers = encoder.newcomers()
            if newcomers > encoder.vocabulary.room:
                return False
            encoder.admit()
            # Later on, a column must be earned, or the titles of passing actions would take all.
            self.action.admit(encoder, keys, values, 0 if self.rounds < 32 else 3)
            encoder.observe()
            self.observed += 1
        return True

    @kernel
    def learn(self, turn: Turn, context: Row, catalogue: Catalogue) -> int:
        """Take in the round that the engine has just learned."""
        history, regression = self.history, self.regression
        keys, values = _entries(context)
        self.context.admit(turn.features, keys, values, 0)
        if (
            not self._observe(turn, catalogue)
            or history.count == len(history.rewards)
            or self.context.width > history.contexts.shape[1]
            or self.action.width > history.actions.shape[1]
        ):
            return NOT_READY
        self.observed = 0
        self._read_context(turn, context)
        self._read_action(context, item_of(catalogue, turn.chosen), True)
        ours, theirs, terms = self.context.dense, self.action.dense, regression.terms
        history.add(ours, theirs, terms, turn.reward)
        error, variance = regression.learn(turn.reward)
        for term in range(MAINS if self.partial else PRODUCTS, COSINE):
            wide = self.mains if term == MAINS else self.crosses
            wide = self.products if term == PRODUCTS else wide
            # Each is taught what the other terms leave unexplained.
            own_error = error / variance + (regression.weights[term] - 1.0) * terms[term]
            wide.teach(ours, self.comparisons.products if term == PRODUCTS else theirs, own_error)
        self.records.learn(turn)

        self.shortfall -= error / math.sqrt(self.noise * variance) + _SLACK
        self.shortfall_rounds += 1
        if self.shortfall <= 0.0:
            self.shortfall, self.shortfall_rounds = 0.0, 0
        self.rounds += 1
        widened = self.context.width + self.action.width > self.fitted_widths
        due = self.rounds >= (self.soonest if widened else self.due)
        grew = self.comparisons.span > len(self.products.collapsed)
        return REFIT if due or grew or self.shortfall > _ALARM else DONE

    def prepare(self) -> None:
        """Make the room that `learn` asked for."""
        history, evicted = self.history, self.encoder.make_room()
        self.action.resize(self.encoder.vocabulary.capacity)
        self.action.forget(evicted)
        if history.count == MOST_KEPT:
            history.settle(self.context_basis, self.action_basis)
        rounds = max(len(history.rewards), min(2 * history.count, MOST_KEPT), 16)
        shape = (rounds, padded(self.context.width), padded(self.action.width))
        if shape != (*history.contexts.shape, history.actions.shape[1]):
            history.resize(*shape)
            self._size_wide_models()

    def _size_wide_models(self) -> None:
        self.products.resize(1, self.comparisons.span)
        if self.partial:
            self.mains.resize(1, padded(self.action.width))
            self.crosses.resize(padded(self.context.width), padded(self.action.width))

    def rescale(self, turn: Turn, factor: float, shift: float) -> None:
        super().rescale(turn, factor, shift)
        self.history.rescale(factor, shift)
        self.regression.weights[COSINE:] *= factor
        self.regression.weights[EXTRAS] += shift
        for wide in (self.mains, self.crosses, self.products):
            wide.weights *= factor
        self.noise *= max(factor**2, 1e-4)
        if factor < 0.8:
            self.due = self.soonest = 0

    def refit(self, catalogue: Catalogue) -> None:
        """Choose the bases, the noise and the priors again, and forget if rewards have changed."""
        history, alarmed = self.history, self.shortfall > _ALARM
        bases = ours, theirs = self._best_bases(catalogue)
        summed = history.turned(
            ours.reduce(self.context_basis.vectors).T, theirs.reduce(self.action_basis.vectors).T
        )
        count = min(self.shortfall_rounds if alarmed else MOST_KEPT // 2, history.count)
        recent = history.kept_gram(*bases, history.count - count, history.count)
        old = history.kept_gram(*bases, 0, history.count - count) + (summed if len(summed) else 0.0)
        prior, tested = prior_for(*bases), alarmed or len(summed)
        discount = self.evidence.best_discount(old, recent, prior) if tested else 1.0
        gram = discount * old + recent
        posterior = self.evidence.fit(gram, prior, _EVIDENCE_STEPS)

        # The slow work is done, so an interrupt in it has left the parts in step.
        history.gram = summed
        self._adopt(ours, theirs, posterior)
        history.discount(discount, count)
        for wide in (self.mains, self.crosses, self.products):
            wide.squares *= discount
        if alarmed:
            self.shortfall, self.shortfall_rounds = 0.0, 0
        self.due = self.rounds + min(1 + int(gram[EXTRAS, EXTRAS]) // 2, _LONGEST_WAIT)
        self.soonest = min(self.due, self.rounds + 1 + self.rounds // 8)

    def _adopt(self, ours: Basis, theirs: Basis, posterior: Posterior) -> None:
        sizes = len(ours.vectors), len(theirs.vectors)
        self.regression.adopt(*sizes, posterior.weights, posterior.covariance)
        self.context_basis, self.action_basis, self.noise = ours, theirs, posterior.noise
        self.partial = sizes != (self.context.width, self.action.width)
        self.fitted_widths = self.context.width + self.action.width
        self._size_wide_models()

    def _best_bases(self, catalogue: Catalogue) -> tuple[Basis, Basis]:
        """The actions' is half that of the ones chosen so far, and half that of this offer."""
        ours, theirs = (moments / moments[0, 0] for moments in self.history.moments())
        offered = np.zeros((min(len(catalogue), 256), len(theirs)), np.float32)
        bind(self._spell_out, object(), offered)(catalogue, offered)
        theirs = 0.5 * (theirs + offered.T @ offered / len(offered))
        context = _directions_of(self.context, ours, self.action.width)
        action = _directions_of(self.action, theirs, self.context.width)
        rows, columns = share_budget(context.energies, action.energies, _MOST_CROSSES)
        return Basis(context, rows), Basis(action, columns)

    @kernel
    def _spell_out(self, catalogue: Catalogue, rows: Singles2) -> None:
        for position in range(len(rows)):
            keys, values = _entries(item_of(catalogue, position))
            self.action.read(self.encoder, keys, values)
            for column in range(self.action.width):
                rows[position, column] = self.action.dense[column]


def _directions_of(side: Side, moments: Singles2, other_width: int) -> Directions:
    width, most = side.width, _MOST_CROSSES // min(other_width, 12)
    return directions(moments[:width, :width].astype(float), side.field_keys[:width], most)
