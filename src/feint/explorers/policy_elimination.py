"""PolicyElimination: measure every policy that may yet be the best, and drop those proved worse.

Dudík, Hsu, Kale, Karampatziakis, Langford, Reyzin and Zhang (2011), "Efficient Optimal Learning
for Contextual Bandits", arXiv:1106.2369. The contexts seen so far stand in for their distribution,
which the paper takes as known, so the first round is uniform. The mixture is chosen again when one
of its policies is dropped, and as the rounds grow. The paper does so every round: `growth=0`.
"""

import math

import numpy as np

from feint.compiled import Floats, Ints, kernel
from feint.explorers.parts.low_variance import descend
from feint.explorers.parts.policy_ledger import PolicyLedger
from feint.explorers.parts.policy_mixture import checked_scale, confidence
from feint.models import Turn
from feint.models.policies import Examples, Policy, PolicyClass


class PolicyElimination(PolicyLedger):
    """`scale` multiplies the paper's ln(1 / δ_t), so a smaller one drops policies sooner.

    >>> import feint
    >>> days = [{"sky": "snow", "wear": "coat"}, {"sky": "sun", "wear": "cap"}] * 1000
    >>> run = feint.simulate(days, label="wear", explorer="policy-elimination:scale=0.01", seed=0)
    >>> round(run.mean_reward, 2)
    0.94
    """

    scale: float
    confidence: float
    alive: Ints  # By held policy: 1 or 0.

    def __init__(
        self,
        policies: PolicyClass | str = "stumps",
        scale: float = 1.0,
        delta: float = 0.05,
        growth: float = 0.25,
    ) -> None:
        super().__init__(policies, growth)
        self.scale, self.confidence = checked_scale(scale), confidence(delta)

    @property
    def survivors(self) -> list[Policy]:
        return [self.policies.held[place] for place in np.flatnonzero(self.alive)]

    def start(self, held: list[Policy]) -> None:
        super().start(held)
        self.alive = np.ones(len(held), np.int64)

    def rescale(self, turn: Turn, factor: float, shift: float) -> None:
        super().rescale(turn, factor, shift)
        # Proofs that took the rewards' range to be under half of what it is are void.
        if factor < 0.5 and not self.alive.all():
            self.start(self.policies.held)
            self.due = 0

    @kernel
    def doubt(self, t: float) -> float:
        """ln(1 / δ_t), scaled."""
        return self.scale * (math.log(4.0 * len(self.alive) * t * t) + self.confidence)

    @kernel
    def learn(self, turn: Turn) -> None:
        self.score(turn)
        gains, alive, best = self.gains, self.alive, -math.inf
        for policy in range(len(gains)):
            best = gains[policy] if alive[policy] and gains[policy] > best else best
        # 2·b_t, times t: the gains are sums, and `offered` is K·t.
        least = best - 4.0 * math.sqrt(2.0 * self.offered * self.doubt(self.rounds))
        for policy in range(len(gains)):
            if alive[policy] and gains[policy] < least:
                alive[policy] = 0
                self.due = 0 if self.weights[policy] > 0.0 else self.due
        self.remember(turn)

    def solve(self, turn: Turn, examples: Examples) -> None:
        super().solve(turn, examples)
        t, places, survivors = self.rounds + 1, np.flatnonzero(self.alive), self.survivors
        self.uniform_share = min(0.5, math.sqrt(examples.mean_offered * self.doubt(t) / (2 * t)))
        score = self.policies.scorer(survivors, examples)

        def oracle(rewards: Floats) -> Policy:
            return survivors[score(rewards).argmax()]

        leader = survivors[self.gains[places].argmax()]
        mixture = descend(self.policies, examples, oracle, leader, self.uniform_share, 0.0)
        self.weights[:] = 0.0
        self.weights[places] = [mixture.pop(policy, 0.0) for policy in survivors]
