"""`Examples`: past contexts and their offers, as an oracle sees them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from feint.compiled import Floats, Ints, kernel

UNKNOWN = 0  # The key of an action that the bandit does not know yet. No policy can name it.


class Columns(NamedTuple):
    """The entries by feature, each feature's from its highest value down."""

    keys: Ints
    starts: Ints
    contexts: Ints
    values: Floats


@dataclass(frozen=True, eq=False)
class Examples:
    """Distinct contexts, each with *entries* for its features and a *pair* for each action offered.

    A table of rewards, and a policy's *play* (its probabilities), have one number for each pair.
    Features and actions go by their 64-bit keys, which outlast eviction.
    """

    counts: Floats  # By context: how many rounds had it.
    entry_starts: Ints
    keys: Ints  # By entry, as is the next.
    values: Floats
    pair_starts: Ints
    actions: Ints  # By pair, as are the next two.
    gains: Floats  # The sum of reward / probability over the rounds that played the pair.
    notes: dict[str, Any] = field(default_factory=dict)  # For an oracle to use again.

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def rounds(self) -> float:
        return float(self.counts.sum())

    @cached_property
    def offered(self) -> Ints:
        """By context, how many actions were offered."""
        return np.diff(self.pair_starts)

    @cached_property
    def mean_offered(self) -> float:
        """The papers' K. The minimax lemma holds with the mean when offers differ."""
        return float(self.counts @ self.offered) / self.rounds

    @cached_property
    def pair_contexts(self) -> Ints:
        return np.repeat(np.arange(len(self)), self.offered)

    @cached_property
    def entry_contexts(self) -> Ints:
        return np.repeat(np.arange(len(self)), np.diff(self.entry_starts))

    @cached_property
    def frequencies(self) -> Floats:
        """By pair, the share of the rounds that had its context."""
        return self.counts[self.pair_contexts] / self.rounds

    @cached_property
    def rewards(self) -> Floats:
        """The table whose product with a play is that policy's importance-weighted reward."""
        return self.gains / self.rounds

    @cached_property
    def uniform(self) -> Floats:
        """The play that shares each context evenly."""
        return 1.0 / self.offered[self.pair_contexts]

    @cached_property
    def action_keys(self) -> Ints:
        """UNKNOWN, and then every other action offered."""
        return np.append(UNKNOWN, np.unique(self.actions[self.actions != UNKNOWN]))

    @cached_property
    def action_indices(self) -> Ints:
        """By pair, its action's place in `action_keys`."""
        places = 1 + np.searchsorted(self.action_keys[1:], self.actions)
        return np.where(self.actions == UNKNOWN, 0, places)

    @cached_property
    def columns(self) -> Columns:
        keys, sizes = np.unique(self.keys, return_counts=True)
        starts = np.append(0, sizes.cumsum())
        # The narrowest type gets a radix sort, and only numbers have an order to find.
        places = keys.searchsorted(self.keys).astype(np.min_scalar_type(len(keys)))
        order = places.argsort(kind="stable")
        for place in np.flatnonzero(keys & 1 == 0):
            span = order[starts[place] : starts[place + 1]]
            span[:] = span[self.values[span].argsort()[::-1]]
        return Columns(keys, starts, self.entry_contexts[order], self.values[order])

    def column(self, key: int) -> Floats:
        """By context, a feature's value, or NaN where it is missing."""
        columns, values = self.columns, np.full(len(self), np.nan)
        first, last = columns.starts[
            [np.searchsorted(columns.keys, key, side) for side in ("left", "right")]
        ]
        values[columns.contexts[first:last]] = columns.values[first:last]
        return values

    def totals(self, table: Floats) -> Floats:
        """By pair, the sum of `table` over its context."""
        return np.bincount(self.pair_contexts, table).astype(float)[self.pair_contexts]

    def advantages(self, rewards: Floats) -> Floats:
        """By pair, what naming its action earns over abstaining."""
        return np.where(self.actions == UNKNOWN, 0.0, rewards - self.totals(rewards) * self.uniform)

    def play_of(self, choices: Ints) -> Floats:
        """The play that takes an action's key in each context, or abstains if it is not offered."""
        if len(choices) != len(self):
            raise ValueError(f"There are {len(choices)} choices for {len(self)} contexts.")
        play = np.empty(len(self.actions))
        _fill_play(play, choices, self.pair_starts, self.actions)
        return play


@kernel
def _fill_play(play: Floats, choices: Ints, starts: Ints, actions: Ints) -> None:
    for context in range(len(choices)):
        first, last, taken = starts[context], starts[context + 1], 0.0
        for pair in range(first, last):
            play[pair] = (actions[pair] == choices[context]) & (actions[pair] != UNKNOWN)
            taken += play[pair]
        if not taken:
            for pair in range(first, last):
                play[pair] = 1.0 / (last - first)
