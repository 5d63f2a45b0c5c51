"""Test the bank where its own record cannot: on actions that it has written off.

Such an action may have got better while idle, or the contest may have concluded from its rival's
successes that it fails. So each action carries the odds that it pays well above what the bank says
(Shiryaev, 1963). They creep up with every round, and each reward multiplies them by its likelihood
ratio. Trying an action as often as its odds costs little, and follows up a surprise at once.
"""

import math

import numpy as np

from feint.compiled import Floats, Ints, Part, grown, kernel
from feint.models._turn import Turn
from feint.models.bank.bounds import clamp

_MOST_CHANCE = 0.1
_BY_CHANCE = 0.15  # Above this probability a good reward proves nothing, as its round was picked.
_LEAST_SHIFT, _MOST_NATS = 0.8, 2.2  # Of the suspected gain, and of one reward's evidence.
_PROOF = 100.0


class Audit(Part):
    odds: Floats  # By row.

    def __init__(self) -> None:
        self.odds = np.zeros(0)

    def resize(self, actions: int) -> None:
        self.odds = grown(self.odds, actions)

    def forget(self, rows: Ints | slice) -> None:
        self.odds[rows] = 0.0

    def reopen(self, row: int) -> None:
        """Keep trying the action, but ask for a new proof."""
        self.odds[row] = _MOST_CHANCE

    @kernel
    def chance(self, row: int, offered: int) -> float:
        """How often the action should be tried at least."""
        chance = self.odds[row] + 1e-6 / offered
        return chance if chance < _MOST_CHANCE else _MOST_CHANCE

    @kernel
    def refutes(self, turn: Turn, age: int, predicted: float, target: float) -> bool:
        """Take in one round, in the targets' units: 0 is the average reward."""
        hazard = (0.02 / (age + 300.0) + 2e-7) / (turn.offered * turn.offered)
        # An action that comes late, with no features to speak for it, is owed a trial.
        owed = 0.0 if turn.matched else _MOST_CHANCE * age / (age + 1000.0) / turn.offered
        for row in turn.rows[: turn.offered]:
            if row != 0:
                odds = self.odds[row] + hazard
                self.odds[row] = owed if turn.plays[row] == 0.0 and odds < owed else odds
        row, shift = turn.rows[turn.chosen], -predicted
        shift = shift if shift > _LEAST_SHIFT else _LEAST_SHIFT
        nats = clamp(shift * (target - predicted - 0.5 * shift), _MOST_NATS)
        if nats < 0.0 or turn.probability < _BY_CHANCE:
            self.odds[row] *= math.exp(nats)
        return self.odds[row] > _PROOF  # type: ignore[no-any-return]
