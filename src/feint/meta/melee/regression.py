"""The paper's LEARN: ridge regression of roll-out values on the policy's terms.

Sums stand for the aggregated data set, so refitting on all of it is exact and takes no memory.
That is follow-the-regularised-leader, a no-regret learner as the paper's theorem asks.
"""

from collections.abc import Collection

import numpy as np

from feint.compiled import Floats2, Floats3
from feint.explorers.parts.melee_policy import FIRST, SECOND, SHAPE, greedy_weights
from feint.explorers.parts.meta_features import OWN, SHARED
from feint.models._catalogue import unknown

FEATURES = (*OWN[1:], *SHARED[1:])
SIZE = SHAPE[0] * SHAPE[1]
PENALTY = 10.0
# Products of multiples of 1 / _GRID add up without rounding, so in any order and on any machine.
_GRID = 2.0**14
_ROWS_AT_ONCE = 4096


def moments(own: Floats3, shared: Floats2, values: Floats2) -> Floats2:
    """The sums of products of the terms and, last, the value, each less its round's mean."""
    sums, step = np.zeros((SIZE + 1, SIZE + 1)), 1 + _ROWS_AT_ONCE // own.shape[1]
    for first in range(0, len(own), step):
        span = slice(first, first + step)
        terms = _centred(own[span, :, FIRST] * own[span, :, SECOND])
        design = (terms[..., None] * shared[span, None, None, :]).reshape(-1, SIZE)
        rows = np.column_stack([design, _centred(values[span]).ravel()])
        np.rint(np.multiply(rows, _GRID, out=rows), out=rows)
        sums += rows.T @ rows
    return sums / _GRID**2


def _centred(by_round_and_action: Floats2) -> Floats2:
    return by_round_and_action - by_round_and_action.mean(axis=1, keepdims=True)  # type: ignore[no-any-return]


def usable_weights(features: Collection[str]) -> Floats2:
    """Which weights belong to terms made of `features` alone."""
    for name in features:
        if name not in FEATURES:
            raise unknown("meta-feature", name, list(FEATURES))
    own, shared = (np.isin(names, ["one", *features]) for names in (OWN, SHARED))
    return np.outer(own[FIRST] & own[SECOND], shared).astype(float)


def learn(sums: Floats2, usable: Floats2) -> Floats2:
    """The best fit, shrunk toward greedy play. Weights that are not `usable` are 0."""
    free = np.flatnonzero(usable)
    gram = sums[np.ix_(free, free)] + PENALTY * np.eye(len(free))
    weights = np.zeros(SIZE)
    weights[free] = np.linalg.solve(gram, sums[free, -1] + PENALTY * greedy_weights().flat[free])
    return weights.reshape(SHAPE).round(5)
