"""What a policy class is."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from feint.compiled import Floats, Ints, Scratch, kernel
from feint.models._base import Trainable
from feint.models._turn import Turn
from feint.models.policies._examples import Examples
from feint.models.policies._history import Sight

Policy: TypeAlias = Any
"""Whatever hashable value a class knows a member by. None stands for uniform play."""

Scorer: TypeAlias = Callable[[Floats], Floats]


class PolicyClass(Trainable):
    """A set of policies. A new one defines `argmax`, `apply` and `log_size`.

    An explorer asks the oracle for policies, and has the class *hold* those that it will play.
    """

    plain = True
    keeps_contexts = True  # Whether what `describe` gives the history is the context's features.
    sight: Sight
    oracle_calls: int
    listed: int  # If the class is a list, its length; the policies are then 0, 1, 2...

    def __init__(self) -> None:
        self.sight = Sight()
        self.hold([])

    def argmax(self, examples: Examples, rewards: Floats) -> Policy:
        """The oracle: the policy whose play has the largest product with `rewards`."""
        return int(self.scorer(range(self.listed), examples)(rewards).argmax())

    def apply(self, policy: Policy, examples: Examples) -> Floats:
        """A policy's play: the probability that it gives to each pair."""
        raise NotImplementedError

    def log_size(self, examples: Examples) -> float:
        """The logarithm of the number of policies."""
        return math.log(self.listed)

    def ask(self, examples: Examples, rewards: Floats) -> Policy:
        self.oracle_calls += 1
        return self.argmax(examples, rewards)

    def play(self, policy: Policy, examples: Examples) -> Floats:
        return examples.uniform if policy is None else self.apply(policy, examples)

    def scorer(self, policies: Sequence[Policy], examples: Examples) -> Scorer:
        """A function from a table of rewards to what each of `policies` earns."""
        return np.array([self.play(policy, examples) for policy in policies]).dot

    def hold(self, policies: Sequence[Policy]) -> None:
        self.held = list(policies)

    def describe(self, turn: Turn) -> None:
        """After `advise`, fill `sight` for the history."""
        self.sight.show_features(turn)

    def advise(self, turn: Turn) -> None:
        """Find what each held policy would do in this round."""
        self.describe(turn)
        examples = self.sight.examples(turn)
        plays = [self.play(policy, examples) for policy in self.held]
        self.advice = np.reshape(plays, (len(plays), turn.offered))

    def vote(self, turn: Turn, weights: Floats) -> None:
        """After `advise`, fill `turn.probabilities` with the held policies' mixture."""
        turn.probabilities[: turn.offered] = weights @ self.advice

    def appraise(self, turn: Turn, table: Floats, earned: Floats) -> None:
        """After `advise`, fill `earned` with each held policy's mean of a table by position."""
        earned[:] = self.advice @ table[: turn.offered]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "advice"}


class Picker(PolicyClass):
    """A compiled class, in which a policy names one action, or abstains if that is not offered."""

    plain = False
    picks: Scratch[Ints]  # By held policy: the position that it takes, or -1 to abstain.

    def hold(self, policies: Sequence[Policy]) -> None:
        super().hold(policies)
        self.picks = np.zeros(len(policies), np.int64)

    @kernel
    def pick(self, turn: Turn, policy: int, action: int) -> None:
        """Note that a held policy names the action with this key."""
        rows, keys, pick = turn.rows, turn.known_actions.keys, -1
        for position in range(turn.offered if action else 0):
            pick = position if keys[rows[position]] == action else pick
        self.picks[policy] = pick

    @kernel
    def vote(self, turn: Turn, weights: Floats) -> None:
        picks, probabilities, abstaining = self.picks, turn.probabilities, 0.0
        for policy in range(len(picks)):
            abstaining += weights[policy] if picks[policy] < 0 else 0.0
        for position in range(turn.offered):
            probabilities[position] = abstaining / turn.offered
        for policy in range(len(picks)):
            if picks[policy] >= 0:
                probabilities[picks[policy]] += weights[policy]

    @kernel
    def appraise(self, turn: Turn, table: Floats, earned: Floats) -> None:
        picks, mean = self.picks, 0.0
        for position in range(turn.offered):
            mean += table[position] / turn.offered
        for policy in range(len(picks)):
            earned[policy] = table[picks[policy]] if picks[policy] >= 0 else mean
