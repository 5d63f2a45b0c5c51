"""The actions of one round, checked, and put in an order that does not depend on the caller's."""

import reprlib
import struct
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from enum import Enum
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from typing import Any, TypeAlias, cast

import numpy as np
from msgspec import Struct

from feint.features import Context, Row, context_of
from feint.features.keys import action_key
from feint.features.rows import read_again
from feint.models import MAX_ACTIONS

Action: TypeAlias = str | int
Actions: TypeAlias = Iterable[Action] | Mapping[Any, Context]
NO_FEATURES: Row = (b"", b"", {})
_latest: dict[Any, Row] = {}


class Offer(Struct, frozen=True):
    """Not a named tuple, whose fields take Python several times as long to read."""

    keys: bytes  # Sorted int64; an action's place among them is its position.
    actions: tuple[Action, ...]  # By position.
    positions: dict[Action, int]  # In the caller's order.
    features: tuple[Row, ...] | None  # By position.

    def by_action(self, values: list[float]) -> dict[Action, float]:
        return {action: values[position] for action, position in self.positions.items()}

    def as_given(self) -> list[Action] | dict[Action, Any]:
        """What `read_offer` would turn into this offer."""
        if self.features is None:
            return list(self.positions)
        return {action: context_of(self.features[at]) for action, at in self.positions.items()}

    def with_features(self, features: tuple[Row, ...] | None) -> "Offer":
        return Offer(self.keys, self.actions, self.positions, features)

    def without(self, actions: Collection[Action]) -> "Offer":
        if not actions:
            return self
        keys, names, features = bytearray(self.keys), list(self.actions), list(self.features or ())
        positions = self.positions.copy()
        for at in sorted(map(positions.pop, actions), reverse=True):
            del keys[8 * at : 8 * at + 8], names[at], features[at : at + 1]
        positions.update(zip(names, range(len(names)), strict=True))
        return Offer(bytes(keys), tuple(names), positions, tuple(features) or None)

    def only(self, at: int) -> "Offer":
        action, features = self.actions[at], self.features and self.features[at : at + 1]
        return Offer(self.keys[8 * at : 8 * at + 8], (action,), {action: 0}, features)


def _plain(action: Any) -> Action:
    if isinstance(action, str | int | np.integer) and not isinstance(action, bool):
        if isinstance(action, Enum):
            return cast(Action, action)
        return str.__str__(action) if isinstance(action, str) else int(action)
    raise TypeError(
        f"The action {reprlib.repr(action)} is a {type(action).__name__}, but actions are strings "
        "or integers. Name it, and give anything else about it as its features."
    )


@lru_cache(maxsize=64, typed=True)
def _named(*given: Any) -> Offer:
    if not given:
        raise ValueError("The list of actions is empty. Offer at least one.")
    if len(given) > MAX_ACTIONS:
        raise ValueError(f"Over {MAX_ACTIONS:,} actions were offered, the limit. Offer fewer.")
    names = given if set(map(type, given)) <= {str, int} else tuple(map(_plain, given))
    positions = dict.fromkeys(names, 0)
    if len(positions) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise ValueError(f"The action {repeated!r} is offered more than once. List each once.")
    keys, actions = zip(*sorted(zip(map(action_key, names), names, strict=True)), strict=True)
    positions.update(zip(actions, range(len(actions)), strict=True))
    return Offer(struct.pack(f"{len(keys)}q", *keys), actions, positions, None)


def _features(actions: tuple[Any, ...], given: Mapping[Any, Context]) -> tuple[Row, ...] | None:
    """Each action's row, or None if all are empty. An action that is as it was in the last round
    gets the same row again, so that decisions that wait for rewards share one copy."""
    global _latest
    features, earlier = list(map(given.__getitem__, actions)), list(map(_latest.get, actions))
    rows = read_again(features, earlier, lambda at: f"Action {actions[at]!r}: ")
    _latest = dict(zip(actions, rows, strict=True))
    return tuple(rows) if any(map(itemgetter(1), rows)) else None


def is_frame(value: Any) -> bool:
    """A data frame iterates over its columns, which is never what its giver meant."""
    return hasattr(type(value), "columns")


def read_offer(actions: Actions, standing: Offer | None = None) -> Offer:
    """Check `actions`. Those given by name alone take their features from the `standing` offer."""
    if type(actions) not in (list, dict) and (
        isinstance(actions, str | bytes) or is_frame(actions) or not isinstance(actions, Iterable)
    ):
        raise TypeError(
            f"actions is {reprlib.repr(actions)}, but must be a list of actions, or a mapping from "
            "each to its features."
        )
    given = list(islice(actions, MAX_ACTIONS + 1))
    try:
        offer = _named(*given)
    except TypeError:  # Not hashable, or not an action: say which.
        offer = _named(*map(_plain, given))
    if type(actions) is not list and isinstance(actions, Mapping):
        return offer.with_features(_features(offer.actions, actions))
    if standing and standing.features:
        places, rows = map(standing.positions.get, offer.actions), standing.features
        features = tuple(NO_FEATURES if place is None else rows[place] for place in places)
        return offer.with_features(features)
    return offer
