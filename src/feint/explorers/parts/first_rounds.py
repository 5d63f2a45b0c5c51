"""Explore by a prior alone, until two rewards differ and give the model a scale."""

import math

from feint.compiled import kernel
from feint.models import Turn

_SHARPNESS = 1.5  # Of two actions a deviation either side of the mean, the better gets 95%.


@kernel
def follow_prior(turn: Turn) -> None:
    """A softmax of the prior's scores. An action's share falls as it is played to no effect."""
    chances, summed = turn.probabilities, 0.0
    for position in range(turn.offered):
        plays = turn.plays[turn.rows[position]]
        chances[position] = math.exp(_SHARPNESS * turn.offsets[position]) / (1.0 + plays)
        summed += chances[position]
    for position in range(turn.offered):
        chances[position] /= summed
