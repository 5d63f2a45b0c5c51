"""Test the model where its own errors cannot: on actions that it has stopped choosing.

Such an action may have got better while idle, or the classifier may have concluded from a rival's
successes that it fails. So each action carries the odds that it pays well above what the model says
(Shiryaev, 1963). They rise slowly with every round, and each reward multiplies them by its
likelihood ratio. Trying an action as often as its odds costs little, and follows up a surprise.
"""

import math

import numpy as np

from feint.compiled import Floats, Ints, Part, grown, kernel
from feint.compiled.bounds import at_least, at_most, clamp
from feint.models._turn import Turn

_MOST_CHANCE, _LEAST_CHANCE = 0.1, 1e-6
# The chance of a change in a round falls with the rounds since the last, down to a floor.
_HAZARD, _HAZARD_ROUNDS, _LEAST_HAZARD = 0.02, 300.0, 2e-7
_LATE = 1000.0  # Rounds, after which a new action is owed half of the most chance.
_BY_CHANCE = 0.15  # Above this probability a good reward proves nothing, as its round was picked.
_LEAST_SHIFT, _MOST_NATS = 0.8, 2.2  # Of the suspected gain, and of one reward's evidence.
_PROOF = 100.0
# An action whose reward has never varied may have a rare large one. It is tried this often, over
# the square of the number of actions, until the average action would have had so many successes.
_UNVARIED_CHANCE, _UNVARIED_SUCCESSES = 0.16, 25.0


class ShiryaevTest(Part):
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
    def least_chance(self, turn: Turn, row: int, success_rate: float) -> float:
        """How often the action should be tried at least."""
        chance = self.odds[row] + _LEAST_CHANCE / turn.offered
        if turn.reward_squares[row] == 0.0 < turn.plays[row] < _UNVARIED_SUCCESSES / success_rate:
            chance += _UNVARIED_CHANCE / (turn.offered * turn.offered)
        return at_most(chance, _MOST_CHANCE)

    @kernel
    def refutes(self, turn: Turn, age: float, predicted: float, target: float) -> bool:
        """Take in one round, in deviations of the action's rewards from the average reward."""
        hazard = (_HAZARD / (age + _HAZARD_ROUNDS) + _LEAST_HAZARD) / (turn.offered * turn.offered)
        # An action that comes late, with no features to speak for it, is owed a trial.
        owed = (
            0.0
            if turn.action_features.present
            else _MOST_CHANCE * age / (age + _LATE) / turn.offered
        )
        for row in turn.rows[: turn.offered]:
            if row != 0:
                odds = self.odds[row] + hazard
                self.odds[row] = at_least(odds, owed) if turn.plays[row] == 0.0 else odds
        row, shift = turn.rows[turn.chosen], at_least(-predicted, _LEAST_SHIFT)
        nats = clamp(shift * (target - predicted - 0.5 * shift), _MOST_NATS)
        if nats < 0.0 or turn.probability < _BY_CHANCE:
            self.odds[row] *= math.exp(nats)
        return self.odds[row] > _PROOF  # type: ignore[no-any-return]
