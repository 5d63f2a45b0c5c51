"""Exp4: follow each policy with a weight that falls exponentially with its estimated loss.

Auer, Cesa-Bianchi, Freund and Schapire (2002), "The Nonstochastic Multiarmed Bandit Problem", in
the form that estimates losses and mixes in no uniform play. The first round is uniform.
"""

import math

from feint.compiled import kernel
from feint.explorers.parts.policy_ledger import ExponentialWeights
from feint.models import Turn
from feint.models.policies import PolicyClass


class Exp4(ExponentialWeights):
    """The rate is √(2 ln N / (K T)), where T is `horizon`, or the round if that is 0.

    >>> import feint
    >>> days = [{"sky": "snow", "wear": "coat"}, {"sky": "sun", "wear": "cap"}] * 1000
    >>> run = feint.simulate(days, label="wear", explorer="exp4", seed=0)
    >>> round(run.mean_reward, 2)
    0.99
    """

    def __init__(self, policies: PolicyClass | str = "stumps", horizon: int = 0) -> None:
        super().__init__(policies, horizon)

    @kernel
    def learn(self, turn: Turn) -> None:
        self.score(turn)
        weights, gains, reach = self.weights, self.gains, self.reach
        rate = math.sqrt(2.0 * math.log(len(weights)) / self.exposure())
        for policy in range(len(weights)):
            weights[policy] = rate * (gains[policy] - reach[policy])
        self.uniform_share = 0.0
        self.finish(turn)
