"""Exact Bayesian regression on an action's extras, and on every cross of two short vectors.

Given the context, the prediction is linear in the action's terms. So the posterior is first
narrowed to that context, and each action then costs the square of its own terms, not of all.
"""

import numpy as np

from feint.compiled import Floats, Floats2, Part, Scratch, grown, kernel
from feint.compiled.lanes import add_scaled, clear, dot, padded
from feint.models.matching.comparisons import EXTRAS


class Regression(Part):
    """Weights are the extras', then `columns` for each of the context's `rows`.

    `terms` are the extras and then the action's vector, which, like `context`, starts with 1.
    """

    rows: int
    columns: int
    weights: Floats
    covariance: Floats2  # Were the noise's variance 1.
    context: Scratch[Floats]
    terms: Scratch[Floats]
    narrow_weights: Scratch[Floats]
    narrow_covariance: Scratch[Floats2]  # Lower triangle, doubled off the diagonal.
    gain: Scratch[Floats]

    def adopt(self, rows: int, columns: int, weights: Floats, covariance: Floats2) -> None:
        size, terms = len(weights), padded(EXTRAS + columns)
        self.rows, self.columns = rows, columns
        self.weights = grown(weights, padded(size))
        self.covariance = grown(covariance, size, padded(size))
        self.context, self.gain = np.zeros(rows), np.zeros(padded(size))
        self.terms, self.narrow_weights = np.zeros((2, terms))
        self.narrow_covariance = np.zeros((terms, terms))

    @kernel
    def _gather(self, term: int, size: float) -> None:
        """Add to `gain` the covariance of all weights with one term's, in this context."""
        gain, context = self.gain, self.context
        for row in range(self.rows if term >= EXTRAS else 1):
            if context[row] != 0.0:
                cells = self.covariance[term + row * self.columns]
                add_scaled(gain, cells, size * context[row], len(gain))

    @kernel
    def _collapse(self, full: Floats, narrow: Floats, count: int) -> None:
        """From a number for each weight to one for each of the first `count` terms."""
        for term in range(count):
            narrow[term] = full[term]
        for row in range(1, self.rows):
            factor, crossed = self.context[row], full[row * self.columns :]
            for term in range(EXTRAS, count if factor != 0.0 else 0):
                narrow[term] += factor * crossed[term]

    @kernel
    def narrow(self) -> None:
        count = EXTRAS + self.columns
        self._collapse(self.weights, self.narrow_weights, count)
        for term in range(count):
            cells = self.narrow_covariance[term]
            if term < EXTRAS or self.rows == 1:
                self._collapse(self.covariance[term], cells, term + 1)
            else:
                clear(self.gain, len(self.gain))
                self._gather(term, 1.0)
                self._collapse(self.gain, cells, term + 1)
            for other in range(term):
                cells[other] *= 2.0

    @kernel
    def mean(self) -> float:
        return dot(self.narrow_weights, self.terms, len(self.terms))  # type: ignore[no-any-return]

    @kernel
    def variance(self) -> float:
        terms, variance = self.terms, 0.0
        for term in range(EXTRAS + self.columns):
            if terms[term] != 0.0:
                variance += terms[term] * dot(self.narrow_covariance[term], terms, term + 1)
        return variance if variance > 0.0 else 0.0

    @kernel
    def learn(self, reward: float) -> tuple[float, float]:
        """Returns the error, and its variance were the noise's 1."""
        gain, terms, count = self.gain, self.terms, EXTRAS + self.columns
        clear(gain, len(gain))
        for term in range(count):
            if terms[term] != 0.0:
                self._gather(term, terms[term])
        self._collapse(gain, self.narrow_weights, count)
        variance = 1.0 + abs(self.mean())
        self._collapse(self.weights, self.narrow_weights, count)
        error, covariance = reward - self.mean(), self.covariance
        add_scaled(self.weights, gain, error / variance, len(gain))
        for weight in range(len(covariance)):
            add_scaled(covariance[weight], gain, -gain[weight] / variance, len(gain))
        return error, variance
