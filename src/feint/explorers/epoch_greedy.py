"""Epoch-greedy: one uniform round, then ever more rounds of the best policy on the uniform rounds.

Langford and Zhang (2007), "The Epoch-Greedy Algorithm for Multi-armed Bandits with Side
Information". They leave the constant in an epoch's length open: here it is 1. They call the oracle
in every epoch: that is `growth=0`. Rounds that another policy randomised count as evidence too.
"""

import math

import numpy as np

from feint.compiled import kernel
from feint.explorers.parts.policy_mixture import PolicyMixture, checked_scale
from feint.models import Turn
from feint.models.policies import Examples, PolicyClass


class EpochGreedy(PolicyMixture):
    """Epoch n exploits for ⌈√(n / (`scale` K ln N))⌉ rounds, so a smaller `scale` explores less.

    >>> import feint
    >>> days = [{"sky": "snow", "wear": "coat"}, {"sky": "sun", "wear": "cap"}] * 1000
    >>> run = feint.simulate(days, label="wear", explorer="epoch-greedy", seed=0)
    >>> round(run.mean_reward, 2)
    0.92
    """

    scale: float
    complexity: float  # K ln N
    epoch: int
    owed: float  # Rounds to exploit before the next uniform one.

    def __init__(
        self, policies: PolicyClass | str = "stumps", scale: float = 1.0, growth: float = 0.05
    ) -> None:
        super().__init__(policies, growth)
        self.scale = checked_scale(scale)

    @kernel
    def learn(self, turn: Turn) -> None:
        self.recall(turn)
        if turn.probability < 1.0:
            self.remember(turn)
        # The probability tells which kind of round this was, however late its reward.
        if turn.offered > 1 and abs(turn.probability * turn.offered - 1.0) < 1e-9:
            self.epoch += 1
            ratio = self.epoch / self.complexity if self.complexity > 0.0 else 1.0
            self.owed += np.ceil(math.sqrt(ratio / self.scale))
        elif self.owed > 0.0:
            self.owed -= 1.0
        self.uniform_share = 0.0 if self.owed > 0.0 and len(self.weights) else 1.0

    def solve(self, turn: Turn, examples: Examples) -> None:
        self.complexity = examples.mean_offered * self.policies.log_size(examples)
        leader = self.policies.ask(examples, examples.rewards)
        self.adopt({leader: 1.0}, 0.0 if self.owed else 1.0)
