"""Score actions under a prior. It reads raw entries, so it needs nothing that a bandit learns."""

import math
from typing import Any

import numpy as np

from feint.compiled import Floats, Floats2, Ints, Part, Scratch, Singles, grown, kernel
from feint.compiled.bounds import clamp
from feint.compiled.objects import as_floats, as_ints, item_of
from feint.features import Row, Vocabulary
from feint.features.action_features import Catalogue
from feint.features.comparisons import COSINE, DOT, EQUAL, PRODUCTS, TERMS, Comparisons
from feint.features.keys import feature_key
from feint.models.prior.contents import Features, decode

FARTHEST = 4.0  # Deviations, of a number and of a score.
USUAL_DISTANCE = 0.8  # Of a standardised number from 0.
_STEPS = 1024.0  # To a unit of score. The history keeps scores, and must not keep an id in one.


def _vocabulary(keys: list[int]) -> Vocabulary:
    """Its slots follow the keys' order."""
    vocabulary = Vocabulary(2 * len(keys) + 2)
    vocabulary.make_room(len(keys), np.zeros(0, int))
    for key in keys:
        vocabulary.admit(key, 1)
    return vocabulary


@kernel
def _product(weights: Floats, columns: Floats) -> float:
    summed = 0.0
    for i in range(len(weights)):
        summed += weights[i] * columns[i]
    return summed


class PriorColumns(Part):
    vocabulary: Vocabulary
    centres: Floats
    gains: Floats
    bent: int
    values: Scratch[Floats]

    def __init__(self, features: Features) -> None:
        self.vocabulary, self.bent = _vocabulary(features.keys), features.bent
        self.centres, self.gains = np.array(features.centres), np.array(features.gains)
        self.values = np.zeros(features.width)

    @kernel
    def read(self, keys: Ints, values: Floats) -> bool:
        """Fill `values`. Returns whether any feature was known."""
        columns, known = self.values, False
        for i in range(len(columns)):
            columns[i] = 1.0 if i == 0 else 0.0
        for i in range(len(keys)):
            finite = abs(values[i]) < math.inf
            slot = self.vocabulary.find(feature_key(keys[i], values[i])) if finite else 0
            if slot != 0:
                score = (values[i] - self.centres[slot - 1]) * self.gains[slot - 1]
                columns[slot], known = 1.0 if keys[i] & 1 else clamp(score, FARTHEST), True
                if slot <= self.bent:
                    columns[len(self.centres) + slot] = abs(columns[slot]) - USUAL_DISTANCE
        return known


class PriorModel(Part):
    """It never changes. `text` is the whole of its state."""

    context: PriorColumns
    action: PriorColumns
    actions: Vocabulary
    comparisons: Comparisons
    by_action: Floats2
    by_feature: Floats2
    term_weights: Floats
    terms: Scratch[Singles]
    feature_weights: Scratch[Floats]  # In this context.

    def __init__(self, text: str) -> None:
        self.text, self.contents = text, (contents := decode(text))
        self.context, self.action = PriorColumns(contents.context), PriorColumns(contents.action)
        self.actions, self.comparisons = _vocabulary(contents.action_keys), Comparisons()
        self.by_action = np.array(contents.by_action, ndmin=2)
        self.by_feature = grown(np.array(contents.by_feature, ndmin=2), contents.action.width)
        self.term_weights, self.terms = np.zeros((2, TERMS))
        self.term_weights[COSINE:DOT], self.term_weights[EQUAL:PRODUCTS] = contents.comparisons
        self.feature_weights = np.zeros(contents.action.width)

    def __getstate__(self) -> dict[str, Any]:
        return {"text": self.text}

    def __setstate__(self, state: dict[str, Any]) -> None:
        PriorModel.__init__(self, state["text"])

    @kernel
    def score(
        self, row: Row, offer: bytes, catalogue: Catalogue, featured: bool, scores: Floats
    ) -> None:
        """By position. An action of which nothing is known scores 0, as the average one does."""
        keys, values = as_ints(item_of(row, 0)), as_floats(item_of(row, 1))
        offered = as_ints(offer)
        self.context.read(keys, values)
        if featured:
            self.comparisons.index(keys, values)
            for i in range(len(self.by_feature)):
                self.feature_weights[i] = _product(self.by_feature[i], self.context.values)
        for position in range(len(offered)):
            slot = self.actions.find(offered[position])
            score = _product(self.by_action[slot - 1], self.context.values) if slot else 0.0
            if featured:
                score += self._score_features(keys, values, item_of(catalogue, position))
            scores[position] = np.rint(clamp(score, FARTHEST) * _STEPS) / _STEPS

    @kernel
    def _score_features(self, context_keys: Ints, context_values: Floats, action: Row) -> float:
        keys, values = as_ints(item_of(action, 0)), as_floats(item_of(action, 1))
        known = self.action.read(keys, values)
        score = _product(self.feature_weights, self.action.values) if known else 0.0
        context = context_keys, context_values, context_values
        self.comparisons.compare(context, (keys, values, values), self.terms, False)
        for term in range(PRODUCTS):
            if self.term_weights[term] != 0.0:
                score += self.term_weights[term] * self.terms[term]
        return score
