"""An explicit finite class of Python functions, which may be randomised."""

import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from feint.compiled import Floats
from feint.models._turn import MAX_ACTIONS, Turn
from feint.models.policies._base import Policy, PolicyClass, Scorer
from feint.models.policies._examples import Examples


class Functions(PolicyClass):
    """Each function takes `(context, actions)`, and returns an action, a mapping from action to
    probability, or None to abstain. What it gives to actions not offered is spread evenly.

    A saved bandit holds no code. To save one, list `functions` in the body of a subclass.
    """

    keeps_contexts = False
    functions: Sequence[Callable[..., Any]] = ()

    def __init__(self, functions: Sequence[Callable[..., Any]] | None = None) -> None:
        if functions is not None:
            self.functions = list(functions)
        if not self.functions or not all(map(callable, self.functions)):
            raise ValueError(
                f"functions is {reprlib.repr(self.functions)}, but must list one or more "
                "functions of (context, actions)."
            )
        self.listed = len(self.functions)
        super().__init__()

    def advise(self, turn: Turn) -> None:
        positions = {action: position for position, action in enumerate(turn.actions)}
        self.answers = np.zeros((self.listed, turn.offered))
        for policy, function in enumerate(self.functions):
            for action, chance in _chances(policy, function(turn.context, list(positions))).items():
                if action in positions:
                    self.answers[policy, positions[action]] = chance
        self.answers += (1 - self.answers.sum(axis=1, keepdims=True)).clip(0) / turn.offered
        self.advice = self.answers[self.held]

    def describe(self, turn: Turn) -> None:
        """The history keeps the functions' answers in place of the context."""
        policies, positions = self.answers.nonzero()
        sight = self.sight
        if len(policies) > len(sight.keys):
            sight.keys, sight.values = np.zeros_like(policies), np.zeros(len(policies))
        sight.size = len(policies)
        sight.keys[: sight.size] = policies * MAX_ACTIONS + positions
        sight.values[: sight.size] = self.answers[policies, positions]

    def apply(self, policy: Policy, examples: Examples) -> Floats:
        return self._plays(examples)[policy].toarray()  # type: ignore[no-any-return]

    def scorer(self, policies: Sequence[Policy], examples: Examples) -> Scorer:
        return lambda rewards: (self._plays(examples) @ rewards)[np.asarray(policies)]

    def _plays(self, examples: Examples) -> Any:
        from scipy.sparse import csr_array

        if "plays" not in examples.notes:
            policies, positions = np.divmod(examples.keys, MAX_ACTIONS)
            pairs = examples.pair_starts[examples.entry_contexts] + positions
            shape = self.listed, len(examples.actions)
            examples.notes["plays"] = csr_array((examples.values, (policies, pairs)), shape)
        return examples.notes["plays"]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "answers"}


def _chances(policy: int, answer: Any) -> Mapping[Any, float]:
    if answer is None or isinstance(answer, str | int | np.integer):
        return {answer: 1.0}
    if isinstance(answer, Mapping):
        total = math.fsum(answer.values())
        if abs(total - 1) < 1e-6 and min(answer.values()) >= 0:
            return {action: float(chance) / total for action, chance in answer.items()}
    raise ValueError(
        f"Function {policy} returned {reprlib.repr(answer)}, but must return an action, None, or "
        "a mapping from action to probability that sums to 1."
    )
