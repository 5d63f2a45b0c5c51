"""Test the contest's premise where its own record cannot: on actions that it has written off.

If one action pays 70% of the time, the contest concludes that its rival pays at most 30%, and never
sees otherwise. So each action is tried by chance until it has failed often enough, or has succeeded
too often for the premise to stand: a sequential probability ratio test (Wald, 1945).
"""

import math

import numpy as np

from feint.compiled import Floats, Ints, Part, grown, kernel

_NATS = 3.0
_BY_CHANCE = 0.3  # A success counts only below this probability, as a chosen one proves nothing.


class Audit(Part):
    enabled: bool
    balances: Floats  # By row: successes by chance, less all failures.

    def __init__(self) -> None:
        self.enabled, self.balances = True, np.zeros(0)

    def resize(self, actions: int) -> None:
        self.balances = grown(self.balances, actions)

    def forget(self, rows: Ints | slice) -> None:
        self.balances[rows] = 0.0

    @kernel
    def margin(self, success_rate: float) -> float:
        """The balance that settles the test, or 0 where the premise writes no action off."""
        if not self.enabled or success_rate <= 0.5:
            return 0.0
        return _NATS / math.log(success_rate / (1.1 - success_rate) + 0.6)

    @kernel
    def is_open(self, row: int, margin: float) -> bool:
        return margin > 0.0 and self.balances[row] > -margin

    @kernel
    def refutes(self, row: int, reward: float, probability: float, margin: float) -> bool:
        """Take in one round."""
        self.balances[row] += reward - 1.0 + (reward if probability < _BY_CHANCE else 0.0)
        return 0.0 < margin < self.balances[row] - 2.0
