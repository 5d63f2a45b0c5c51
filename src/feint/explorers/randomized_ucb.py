"""RandomizedUCB: the mixture of least estimated regret that still measures every policy well.

Dudík, Hsu, Kale, Karampatziakis, Langford, Reyzin and Zhang (2011), "Efficient Optimal Learning
for Contextual Bandits", arXiv:1106.2369. Cutting planes and column generation stand in for the
ellipsoid method. The first round is uniform. The paper solves every round: that is `growth=0`.
"""

import math

from feint.explorers.parts.policy_mixture import PolicyMixture, checked_scale, confidence
from feint.explorers.parts.regret_program import RegretProgram
from feint.models import Turn
from feint.models._checks import positive, share
from feint.models.policies import Examples, PolicyClass


class RandomizedUCB(PolicyMixture):
    """`scale` multiplies the paper's C, so a smaller one explores less.

    Each solve comes within `tolerance` of the least regret, and leaves what it proved in `gap`.

    >>> import feint
    >>> days = [{"sky": "snow", "wear": "coat"}, {"sky": "sun", "wear": "cap"}] * 1000
    >>> run = feint.simulate(days, label="wear", explorer="randomized-ucb:scale=0.001", seed=0)
    >>> round(run.mean_reward, 2)
    0.96
    """

    def __init__(
        self,
        policies: PolicyClass | str = "stumps",
        scale: float = 1.0,
        delta: float = 0.05,
        growth: float = 0.1,
        tolerance: float = 0.01,
    ) -> None:
        super().__init__(policies, growth)
        self.scale, self.confidence = checked_scale(scale), confidence(delta)
        self.tolerance = share("tolerance", positive("tolerance", tolerance))
        self.gap = 0.0
        self.active: list[int] = []

    def solve(self, turn: Turn, examples: Examples) -> None:
        past, actions = examples.rounds, examples.mean_offered
        doubt = self.policies.log_size(examples) + self.confidence
        before, now = (2 * self.scale * (doubt + math.log(t)) for t in (past, past + 1))
        uniform_share = min(0.5, math.sqrt(actions * now / (2 * (past + 1))))
        allowance = math.sqrt(720 * actions * before / past)
        program = RegretProgram(self.policies, examples, uniform_share, allowance)
        guesses = [self.policies.held[place] for place in self.active]
        mixture, self.gap, self.active = program.solve(guesses, self.tolerance)
        self.adopt(mixture, uniform_share)
