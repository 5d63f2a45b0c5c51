"""The base of the explorers that play a mixture of policies, chosen now and then by a solver."""

import math

import numpy as np

from feint.compiled import Floats, kernel
from feint.explorers._base import ModelExplorer, add_uniform
from feint.models import Turn, policies
from feint.models._checks import non_negative, positive, share
from feint.models.policies import Examples, Policy, PolicyClass
from feint.models.policies._history import PolicyHistory


class PolicyMixture(ModelExplorer):
    """Plays the held policies by `weights`, with `uniform_share` of uniform play.

    `solve` runs whenever the rounds have grown by `growth`. The reward model only answers
    `expected_rewards` and `explore=False`: it has no part in exploration.
    """

    uses_estimates = False

    policies: PolicyClass
    history: PolicyHistory
    weights: Floats
    uniform_share: float
    growth: float
    due: int  # The count of rounds at which to solve again.

    def __init__(self, policy_class: PolicyClass | str, growth: float) -> None:
        super().__init__()
        self.policies, self.history = policies.make(policy_class), PolicyHistory()
        self.growth, self.due = non_negative("growth", growth), 1
        self.adopt({}, 1.0)

    @property
    def needs_probabilities(self) -> bool:
        return True

    @property
    def mixture(self) -> dict[Policy, float]:
        """The policies in play, with their weights."""
        weights: dict[Policy, float] = {}
        for policy, weight in zip(self.policies.held, self.weights.tolist(), strict=True):
            if weight > 0:
                weights[policy] = weights.get(policy, 0.0) + weight
        return weights

    def adopt(self, mixture: dict[Policy, float], uniform_share: float) -> None:
        self.policies.hold(list(mixture))
        self.weights, self.uniform_share = np.array(list(mixture.values())), uniform_share

    def solve(self, turn: Turn, examples: Examples) -> None:
        """Choose the mixture."""
        raise NotImplementedError

    @kernel
    def distribute(self, turn: Turn) -> None:
        self.policies.advise(turn)
        self.blend(turn)

    @kernel
    def blend(self, turn: Turn) -> None:
        self.policies.vote(turn, self.weights)
        add_uniform(turn, self.uniform_share)

    @kernel
    def learn(self, turn: Turn) -> None:
        self.recall(turn)
        self.remember(turn)

    @kernel
    def recall(self, turn: Turn) -> None:
        """Begin to learn: bring back the policies' advice, and teach the reward model."""
        if not turn.unchanged:
            self.policies.advise(turn)
        turn.unchanged = False  # The model made no prediction for this round.
        self.model.learn(turn)

    @kernel
    def remember(self, turn: Turn) -> None:
        self.policies.describe(turn)
        self.history.record(turn, self.policies.sight)
        if turn.rounds + 1 >= self.due:
            turn.upkeep_due = True

    def upkeep(self, turn: Turn) -> None:
        super().upkeep(turn)
        self.history.catch_up(turn, self.policies.sight)
        if turn.rounds >= self.due and self.history.size:
            self.due = int(min(turn.rounds * (1 + self.growth), 2.0**62))
            self.solve(turn, self.history.examples())


def checked_scale(scale: float) -> float:
    if not 1e-9 <= positive("scale", scale) <= 1e9:
        raise ValueError(f"scale is {scale!r}, but must be from 1e-9 to 1e9. The paper's is 1.")
    return float(scale)


def confidence(delta: float) -> float:
    """ln(1 / delta), for a checked chance of failure."""
    if not 0 < share("delta", delta) < 1:
        raise ValueError(f"delta is {delta!r}, but must lie between 0 and 1. Try 0.05.")
    return -math.log(delta)
