"""An explicit finite class: tables from one feature's value to an action."""

import math
import reprlib
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from feint.compiled import Floats, Ints, Ints2, kernel
from feint.features import entries
from feint.features.keys import action_key, feature_key
from feint.features.scaler import GAIN
from feint.models._history import blurred
from feint.models._turn import Turn
from feint.models.policies._base import Picker, Policy, Scorer
from feint.models.policies._examples import UNKNOWN, Examples


class Lookup(Picker):
    """Each of `tables` maps the strings or numbers that `feature` may hold to actions.

    A policy is a table's place in the list. It abstains on a value that it does not have.
    """

    keeps_contexts = False
    keys: Ints  # With the next, by cell: the feature and the value that select it.
    values: Floats
    choices: Ints2  # By cell and policy: an action's key. The last cell is for all other contexts.
    members: Ints  # The held policies.

    def __init__(self, feature: str, tables: Sequence[Mapping[Any, str | int]]) -> None:
        if not isinstance(feature, str):
            raise TypeError(f"feature is {feature!r}, but must be a key of the contexts.")
        if not len(tables) or not all(isinstance(table, Mapping) for table in tables):
            raise ValueError(
                f"tables is {reprlib.repr(tables)}, but must list one or more mappings from a "
                "value to an action."
            )
        cells = list(dict.fromkeys(value for table in tables for value in table))
        selectors = [_entry(feature, value) for value in cells]
        self.keys = np.array([key for key, _ in selectors], np.int64)
        self.values = np.array([value for _, value in selectors])
        choices = [[_key_of(table.get(value)) for table in tables] for value in cells]
        self.choices = np.array([*choices, [UNKNOWN] * len(tables)], np.int64)
        self.listed = len(tables)
        super().__init__()

    def apply(self, policy: Policy, examples: Examples) -> Floats:
        return examples.play_of(self.choices[examples.keys, policy])

    def scorer(self, policies: Sequence[Policy], examples: Examples) -> Scorer:
        if "places" not in examples.notes:
            known = examples.action_keys[1:]
            places = np.isin(self.choices, known) * (1 + np.searchsorted(known, self.choices))
            examples.notes["places"] = places + np.c_[: len(places)] * (1 + len(known))
        width = len(examples.action_keys)
        places = examples.notes["places"]
        places = places if policies == range(self.listed) else places[:, policies]
        bins = examples.keys[examples.pair_contexts] * width + examples.action_indices

        def score(rewards: Floats) -> Floats:
            sums = np.bincount(bins, examples.advantages(rewards), len(places) * width)
            return sums[places].sum(axis=0) + rewards @ examples.uniform  # type: ignore[no-any-return]

        return score

    def hold(self, policies: Sequence[Policy]) -> None:
        super().hold(policies)
        self.members = np.array(policies, np.int64)

    @kernel
    def _cell(self, turn: Turn) -> int:
        """A category's key says all. A round that waited in the history has blurred numbers."""
        features, keys, values = turn.features, self.keys, self.values
        for i in range(1, features.count):
            slot, value = features.slots[i], features.raw[i]
            key, gain = features.vocabulary.keys[slot], features.scaler.scales[slot, GAIN]
            for cell in range(len(keys)):
                if keys[cell] == key and (key & 1 or values[cell] == value):
                    return cell
            for cell in range(len(keys) if turn.place >= 0 else 0):
                forms = blurred(values[cell], gain), blurred(values[cell], 0.0)
                if keys[cell] == key and (forms[0] == value or forms[1] == value):
                    return cell
        return len(keys)

    @kernel
    def describe(self, turn: Turn) -> None:
        sight = self.sight
        sight.size, sight.keys[0], sight.values[0] = 1, self._cell(turn), 0.0

    @kernel
    def advise(self, turn: Turn) -> None:
        choices, members = self.choices[self._cell(turn)], self.members
        for policy in range(len(members)):
            self.pick(turn, policy, choices[members[policy]])


def _entry(feature: str, value: Any) -> tuple[int, float]:
    if not (isinstance(value, str) or (isinstance(value, Real) and math.isfinite(value))):
        raise TypeError(f"A table has the key {value!r}, but keys are strings or finite numbers.")
    _, key, number = next(entries({feature: value}))
    return feature_key(key, number), number


def _key_of(action: Any) -> int:
    if action is None:
        return UNKNOWN
    if isinstance(action, bool) or not isinstance(action, str | Integral):
        raise TypeError(f"A table has the action {action!r}, but actions are strings or integers.")
    return action_key(action)  # type: ignore[arg-type]
