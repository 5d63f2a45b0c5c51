"""Logistic regression for each action, fitted to the log loss by the steps of `sgd`."""

import math

from feint.compiled import kernel
from feint.models._turn import PRIOR_MEAN, Turn
from feint.models.sgd import SGD


@kernel
def _squash(linear: float) -> float:
    """The logistic function, scaled to agree with a linear model in the middle of the range."""
    return PRIOR_MEAN + 0.5 * math.tanh(2.0 * (linear - PRIOR_MEAN))


class Logistic(SGD):
    """`rate` scales the steps. The fit follows a growing range of rewards only roughly."""

    def __init__(self, rate: float = 0.2) -> None:
        super().__init__(rate=rate)

    @kernel
    def predict(self, turn: Turn) -> None:
        self.read(turn)
        for position in range(turn.offered):
            turn.means[position] = _squash(self.mean_of(turn, turn.rows[position]))

    @kernel
    def learn(self, turn: Turn) -> None:
        if not turn.unchanged:
            self.read(turn)
        row = turn.rows[turn.chosen]
        self.teach(turn, row, turn.reward - _squash(self.mean_of(turn, row)), turn.weight)
