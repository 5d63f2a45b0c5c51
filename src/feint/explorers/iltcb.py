"""ILOVETOCONBANDITS: a sparse mixture of low regret and low variance, found by coordinate descent.

Agarwal, Hsu, Kale, Langford, Li and Schapire (2014), "Taming the Monster: A Fast and Simple
Algorithm for Contextual Bandits", arXiv:1402.0555. The first round is uniform, and each solve
starts afresh.
"""

import math
from functools import partial

from feint.explorers.parts.low_variance import descend
from feint.explorers.parts.policy_mixture import PolicyMixture, checked_scale, confidence
from feint.models import Turn
from feint.models.policies import Examples, PolicyClass


class ILTCB(PolicyMixture):
    """`scale` multiplies the logarithm in the paper's μ, so a smaller one explores less.

    >>> import feint
    >>> days = [{"sky": "snow", "wear": "coat"}, {"sky": "sun", "wear": "cap"}] * 1000
    >>> run = feint.simulate(days, label="wear", explorer="iltcb", seed=0)
    >>> round(run.mean_reward, 2)
    0.72
    """

    def __init__(
        self,
        policies: PolicyClass | str = "stumps",
        scale: float = 1.0,
        delta: float = 0.05,
        growth: float = 1.0,
    ) -> None:
        super().__init__(policies, growth)
        self.scale, self.confidence = checked_scale(scale), confidence(delta)

    def solve(self, turn: Turn, examples: Examples) -> None:
        t, actions = examples.rounds, examples.mean_offered
        doubt = math.log(16 * t * t) + self.policies.log_size(examples) + self.confidence
        uniform_share = min(0.5, math.sqrt(actions * self.scale * doubt / t))
        oracle, price = partial(self.policies.ask, examples), actions / (100 * uniform_share)
        leader = oracle(examples.rewards)
        mixture = descend(self.policies, examples, oracle, leader, uniform_share, price)
        self.adopt(mixture, uniform_share)
