"""MÊLÉE's meta-features: what its policy sees of a round. They never include the context."""

import math

import numpy as np

from feint.compiled import Floats, Floats2, Part, Scratch, kernel
from feint.explorers._base import highest
from feint.explorers.parts.platt import Platt
from feint.models import MAX_ACTIONS, Turn

# Of each action. There are eight, so that they fill one set of lanes.
OWN = ("one", "probability", "greedy", "share", "mean", "variance", "chance", "novelty")
# Of the round as a whole.
SHARED = ("one", "entropy", "time", "fewness", "labelled")
HORIZON = 3000  # Training sees no later round, so time stands still after it.


class MetaFeatures(Part):
    """Each lies from 0 to 1, whatever the number of actions and of rounds.

    `chance`, `novelty`, `fewness` and `labelled` are not in the paper. They let one scorer serve
    any number of actions, and either kind of calibration.
    """

    own: Scratch[Floats2]  # By position, in the order of OWN.
    shared: Scratch[Floats]

    def __init__(self) -> None:
        self.own, self.shared = np.zeros((MAX_ACTIONS, len(OWN))), np.zeros(len(SHARED))

    @kernel
    def read(self, turn: Turn, platt: Platt) -> None:
        """Describe the round whose estimates are in `turn.means`."""
        count, means, rows, own = turn.offered, turn.means, turn.rows, self.own
        best, leaders, chances, plays = highest(means, count), 0, 0.0, 0.0
        centre = platt.centre(means, count)
        for position in range(count):
            own[position, 6] = platt.chance(means[position] - centre, rows[position])
            chances += own[position, 6]
            leaders += means[position] == best
            plays += turn.plays[rows[position]]
        entropy = 0.0
        for position in range(count):
            row, probability = rows[position], own[position, 6] / chances
            played = turn.plays[row]
            entropy -= probability * math.log(probability)
            own[position, 0] = 1.0
            own[position, 1] = probability
            own[position, 2] = 1.0 / leaders if means[position] == best else 0.0
            own[position, 3] = played / plays if played else 0.0
            own[position, 4] = turn.reward_means[row]
            own[position, 5] = 4.0 * turn.reward_squares[row] / played if played else 0.0
            own[position, 7] = 1.0 / math.sqrt(played + 1.0)
        shared = self.shared
        shared[0] = 1.0
        shared[1] = entropy / math.log(count) if count > 1 else 0.0
        shared[2] = (
            math.log(turn.rounds + 1.0) / math.log(HORIZON) if turn.rounds < HORIZON else 1.0
        )
        shared[3] = 1.0 / count
        shared[4] = 1.0 if platt.labelled else 0.0
