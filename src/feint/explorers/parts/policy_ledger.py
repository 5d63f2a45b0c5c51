"""The base of the explorers that keep a score for every policy of a list."""

import math

import numpy as np

from feint.compiled import Floats, Scratch, kernel
from feint.explorers._base import highest
from feint.explorers.parts.policy_mixture import PolicyMixture
from feint.models import MAX_ACTIONS, Turn
from feint.models._checks import MOST_ROUNDS, whole
from feint.models.policies import Examples, Policy, PolicyClass
from feint.models.policies._history import importance

_DRAWS, _UNIFORM_COPIES = 24, 8


class PolicyLedger(PolicyMixture):
    """Holds the whole of a listed class. Of any other it holds a shortlist from the oracle, and
    starts again on a new one whenever the rounds double."""

    gains: Floats  # By policy: the sum of its chance of the action played × reward / probability.
    reach: Floats  # The same sum without the reward.
    rounds: float  # Since the start on this list, as is the next.
    offered: float  # The sum of the offers' sizes.
    table: Scratch[Floats]
    earned: Scratch[Floats]

    def __init__(self, policy_class: PolicyClass | str, growth: float) -> None:
        super().__init__(policy_class, growth)
        self.table = np.zeros(MAX_ACTIONS)
        self.relisted = 0
        self.start(list(range(self.policies.listed)) or [None])

    def start(self, held: list[Policy]) -> None:
        self.policies.hold(held)
        self.weights, self.uniform_share = np.full(len(held), 1 / len(held)), 1.0
        self.gains, self.reach, self.earned = np.zeros((3, len(held)))
        self.rounds = self.offered = 0.0

    def solve(self, turn: Turn, examples: Examples) -> None:
        if not self.policies.listed and turn.rounds >= 2 * self.relisted:
            self.relisted = turn.rounds
            self.start(self._shortlist(examples, np.random.default_rng(turn.random.below(2**53))))

    def _shortlist(self, examples: Examples, random: np.random.Generator) -> list[Policy]:
        """The leader, the leaders under noise like that of uniform play, and uniform play."""
        spread = 0.5 * np.sqrt(examples.frequencies / examples.uniform / examples.rounds)
        tables = (random.normal(examples.rewards, spread * (draw > 0)) for draw in range(_DRAWS))
        return [self.policies.ask(examples, table) for table in tables] + [None] * _UNIFORM_COPIES

    def rescale(self, turn: Turn, factor: float, shift: float) -> None:
        super().rescale(turn, factor, shift)
        self.gains[:] = factor * self.gains + shift * self.reach

    @kernel
    def score(self, turn: Turn) -> None:
        """Begin to learn, and credit each policy."""
        self.recall(turn)
        gains, reach, earned = self.gains, self.reach, self.earned
        for position in range(turn.offered):
            self.table[position] = importance(turn) if position == turn.chosen else 0.0
        self.policies.appraise(turn, self.table, earned)
        for policy in range(len(earned)):
            gains[policy] += earned[policy] * turn.reward
            reach[policy] += earned[policy]
        self.rounds += 1.0
        self.offered += turn.offered


class ExponentialWeights(PolicyLedger):
    """What Exp4 and Exp4.P share."""

    horizon: int

    def __init__(self, policy_class: PolicyClass | str, horizon: int) -> None:
        super().__init__(policy_class, growth=1.0)
        self.horizon = whole("horizon", horizon, 0, MOST_ROUNDS)

    @kernel
    def exposure(self) -> float:
        """The papers' K × T. With no horizon, T is the next round."""
        return self.offered / self.rounds * (self.horizon if self.horizon else self.rounds + 1.0)

    @kernel
    def finish(self, turn: Turn) -> None:
        """End learning, with the logarithms of the new weights in `weights`."""
        weights = self.weights
        top, total = highest(weights, len(weights)), 0.0
        for policy in range(len(weights)):
            weights[policy] = math.exp(weights[policy] - top)
            total += weights[policy]
        for policy in range(len(weights)):
            weights[policy] /= total
        if not self.policies.listed:
            self.remember(turn)
