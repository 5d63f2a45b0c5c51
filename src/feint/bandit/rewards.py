"""Check what `learn` is given, before anything is learned."""

import reprlib
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from decimal import Decimal
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from feint.bandit.decision import Decision
from feint.bandit.offer import is_frame

_NUMBERS = {float, int, bool, np.float64}


def checked_reward(decision: Decision, reward: Any) -> float:
    if type(decision) is not Decision:
        raise TypeError(
            f"learn got {reprlib.repr(decision)}, but needs the Decision that decide returned. "
            "For a page use learn_many, for JSON Decision.from_json, and for an id reward."
        )
    return checked_number(reward)


def checked_number(reward: Any) -> float:
    if type(reward) not in _NUMBERS and not isinstance(reward, Real | Decimal | np.bool_):
        raise TypeError(f"The reward is {reprlib.repr(reward)}, but must be a number.")
    try:
        if isfinite(reward):
            return float(reward)
    except OverflowError:
        pass
    raise ValueError(
        f"The reward is {reprlib.repr(reward)}, but must be a finite float. If nothing happened, "
        "learn 0; if the outcome is unknown, do not learn this decision."
    )


def column(name: str, given: Any) -> list[Any]:
    """A batch's entries, from anything whose items are those entries in their order."""
    if type(given) is list:
        return given
    unordered = isinstance(given, str | bytes | Mapping | Set) or is_frame(given)
    if unordered or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        raise TypeError(
            f"{name} is {reprlib.repr(given)}, but must be a list, an array or a column with an "
            "entry for each row."
        )
    return given.tolist() if isinstance(given, np.ndarray) else list(given)


def checked_rewards(decisions: list[Decision], rewards: list[Any]) -> list[float]:
    if len(decisions) != len(rewards):
        raise ValueError(
            f"There are {len(decisions)} decisions but {len(rewards)} rewards. Give one each."
        )
    if {*map(type, decisions)} == {Decision} and {*map(type, rewards)} <= _NUMBERS:
        with suppress(OverflowError):
            if isfinite(sum(floats := list(map(float, rewards)))):
                return floats
    floats = []
    try:
        for decision, reward in zip(decisions, rewards, strict=True):
            floats.append(checked_reward(decision, reward))
    except (TypeError, ValueError) as error:
        raise type(error)(f"Row {len(floats)}: {error}") from None
    return floats
