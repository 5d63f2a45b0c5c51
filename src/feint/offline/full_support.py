"""Proof, from the chosen actions' probabilities alone, that the logger gave every action a chance.

A round's probabilities sum to 1. Many loggers, such as ε-greedy ones, use only a few values. If it
takes as many of those as there are actions to make 1, then no round left an action out.
"""

import numpy as np

from feint.formats.table import Floats

_MOST_VALUES = 12
_MOST_SUMS = 5000
_GLANCE = 1000


def leaves_none_out(probabilities: Floats, actions: int) -> bool:
    if len(np.unique(probabilities[:_GLANCE])) > _MOST_VALUES:
        return False
    values = np.unique(probabilities)
    values = values[values < 1]  # The rows with no choice are known to be unsupported.
    if not 0 < len(values) <= _MOST_VALUES:
        return False
    rounding, sums = values[0] / 2, np.zeros(1)
    for _ in range(actions - 1):
        sums = np.unique(np.add.outer(sums, values).round(12))
        sums = sums[sums < 1 + rounding]
        if not 0 < len(sums) <= _MOST_SUMS or sums[-1] > 1 - rounding:
            return False
    # A value that fits no full round comes from rounds that the other values do not describe.
    return bool((np.abs(np.add.outer(values, sums) - 1) < rounding).any(axis=1).all())
