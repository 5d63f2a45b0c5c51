"""Full-information data: every action's reward is known in every round."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

Action: TypeAlias = str | int
Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
# A frame for rectangular data. Otherwise a list with a mapping, or a vector, for each row.
Contexts: TypeAlias = pl.DataFrame | list[Any]


def sorted_actions(actions: Sequence[Action] | set[Action]) -> list[Action]:
    """Integers by value, then text."""
    return sorted(actions, key=lambda action: (isinstance(action, str), action))


def take_contexts(contexts: Contexts, rows: Integers) -> Contexts:
    if isinstance(contexts, list):
        return list(map(contexts.__getitem__, rows.tolist()))
    return contexts[rows] if contexts.width else pl.DataFrame(height=len(rows))


def columns_of(contexts: Contexts) -> list[str]:
    """A frame's columns, or the keys of mappings that are a table: a sample all have the same."""
    if not isinstance(contexts, list):
        return contexts.columns
    sample = contexts[:: 1 + len(contexts) // 100]
    alike = sample and all(type(one) is dict and one.keys() == sample[0].keys() for one in sample)
    return list(map(str, sample[0])) if alike else []


class Query(NamedTuple):
    """One round that brings its own actions: their names, features and rewards, in one order."""

    actions: Sequence[Action]
    features: Sequence[Mapping[str, Any]]
    rewards: Floats


@dataclass(frozen=True, eq=False)
class Table:
    """Rounds to simulate. Exactly one of `labels`, `rewards` and `queries` is set.

    `labels[row]` is the index in `actions` of the one action that pays 1. `rewards[row, index]`
    is what each action pays. `queries[row]` has that round's own actions; `actions` is then empty.
    """

    name: str
    contexts: Contexts
    actions: Sequence[Action]
    labels: Integers | None = None
    rewards: Floats | None = None
    queries: Sequence[Query] | None = None

    def __len__(self) -> int:
        return len(self.contexts)

    def reward_matrix(self) -> Floats:
        """What each action pays in each round, as (rounds, actions)."""
        if self.rewards is not None:
            return self.rewards
        if self.labels is None:
            raise ValueError(
                f"{self.name} is ranking data: each round has its own actions, so there is no "
                "one matrix of rewards. Use its `queries`."
            )
        return np.array(self.labels[:, None] == np.arange(len(self.actions)), np.float64)

    def take(self, rows: Integers) -> Self:
        """The given rounds, in the given order."""
        return replace(
            self,
            contexts=take_contexts(self.contexts, rows),
            labels=None if self.labels is None else self.labels[rows],
            rewards=None if self.rewards is None else self.rewards[rows],
            queries=None if self.queries is None else [self.queries[row] for row in rows],
        )
