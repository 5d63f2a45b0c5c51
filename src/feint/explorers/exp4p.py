"""Exp4.P: exponential weights on upper confidence bounds, for low regret with high probability.

Beygelzimer, Langford, Li, Reyzin and Schapire (2011), "Contextual Bandit Algorithms with Supervised
Learning Guarantees", arXiv:1002.4058. The first round is uniform. For a reward that comes late,
the bonus takes the other actions' probabilities as they are by then.
"""

import math

import numpy as np

from feint.compiled import Floats, kernel
from feint.explorers.parts.policy_ledger import ExponentialWeights
from feint.explorers.parts.policy_mixture import confidence
from feint.models import Turn
from feint.models.policies import Policy, PolicyClass


class Exp4P(ExponentialWeights):
    """The least probability is √(ln N / (K T)), where T is `horizon`, or the round if that is 0.

    >>> import feint
    >>> days = [{"sky": "snow", "wear": "coat"}, {"sky": "sun", "wear": "cap"}] * 1000
    >>> run = feint.simulate(days, label="wear", explorer="exp4p", seed=0)
    >>> round(run.mean_reward, 2)
    0.87
    """

    confidence: float
    variances: Floats  # By policy: the sum over rounds of the paper's v.

    def __init__(
        self, policies: PolicyClass | str = "stumps", horizon: int = 0, delta: float = 0.05
    ) -> None:
        super().__init__(policies, horizon)
        self.confidence = confidence(delta)

    def start(self, held: list[Policy]) -> None:
        super().start(held)
        self.variances = np.zeros(len(held))

    @kernel
    def learn(self, turn: Turn) -> None:
        self.score(turn)
        self.blend(turn)
        for position in range(turn.offered):
            chance = turn.probabilities[position]
            self.table[position] = 1.0 / chance if chance > 0.0 else 0.0
        self.policies.appraise(turn, self.table, self.earned)

        weights, variances, actions = self.weights, self.variances, self.offered / self.rounds
        log_size = math.log(len(weights))
        floor = math.sqrt(log_size / self.exposure())
        self.uniform_share = actions * floor if actions * floor < 1.0 else 1.0
        rate = self.uniform_share / actions / 2.0
        bonus = math.sqrt((log_size + self.confidence) / self.exposure())
        for policy in range(len(weights)):
            variances[policy] += self.earned[policy]
            weights[policy] = rate * (self.gains[policy] + bonus * variances[policy])
        self.finish(turn)
