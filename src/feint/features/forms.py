"""Put a context into the form that a bandit learned its features in."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from feint.spellings import Spellings

_SIGNS = re.compile(r"([=~\[])")


class KnownForms:
    """What the names of the learned features say of each key: its spelling, and its kind.

    >>> forms = KnownForms(["price", "user.zip=123", "taste[0]", "taste[1]"])
    >>> forms.conformed({"PRICE": "2.5", "User": {"zip": 123}, "taste": [[1, 2]], "new": "7"})
    {'price': 2.5, 'user': {'zip': '123'}, 'taste': [1, 2], 'new': '7'}
    """

    def __init__(self, names: Iterable[str | None]) -> None:
        signs: dict[str, set[str]] = defaultdict(set)
        for name in filter(None, names):
            path, sign, *_ = *_SIGNS.split(name, 1), ""
            signs[sign].add(path)
        self._categories = signs["="] | signs["~"]
        self._numbers, self.vectors = signs[""], signs["["]
        self.paths = sorted(self._categories | self._numbers | self.vectors)
        # A dot may be part of a key, so every run of a path's parts is a possible key.
        inside: dict[str, set[str]] = defaultdict(set)
        for parts in (path.split(".") for path in self.paths):
            for first in range(len(parts)):
                ends = range(first + 1, len(parts) + 1)
                inside[".".join(parts[:first])].update(".".join(parts[first:end]) for end in ends)
        self._spellings = {path: Spellings(keys) for path, keys in inside.items()}

    def nested_otherwise(self, other: "KnownForms") -> tuple[str, str] | None:
        """A path of `other` and a known one that it is with more or fewer levels around it."""
        for inner, outer in ((self, other), (other, self)):
            paths = set(inner.paths)
            for path in outer.paths:
                for tail in (path[dot.end() :] for dot in re.finditer(r"\.", path)):
                    if tail in paths:
                        return (path, tail) if inner is self else (tail, path)
        return None

    def conformed(self, value: Any, path: str = "") -> Any:
        """A copy of a plain context in which only what can be put right differs."""
        if type(value) is dict:
            if path in self._spellings:
                value = self._spellings[path].respelled(value)
            dot = f"{path}." if path else ""
            return {key: self.conformed(item, f"{dot}{key}") for key, item in value.items()}
        if type(value) is list and path in self.vectors and path not in self._categories:
            return _as_vector(value)
        if type(value) is list and len(value) == 1 and type(value[0]) is dict and not path:
            return value if "0" in self._spellings else self.conformed(value[0])
        if path in self._numbers and path not in self.vectors:
            is_single = type(value) in (list, np.ndarray) and len(value) == 1
            value = value[0] if is_single and isinstance(value[0], int | float) else value
        if type(value) is str and path in self._numbers:
            return _as_number(value)
        is_whole = type(value) in (int, float) and float(value).is_integer()
        if is_whole and path in self._categories and path not in self._numbers:
            return str(int(value))
        return value


def _as_number(value: Any) -> Any:
    try:
        number = float({"true": "1", "false": "0"}.get(value.lower(), value))
    except (AttributeError, ValueError):
        return value
    return value if math.isinf(number) else number


def _as_vector(items: list[Any]) -> Any:
    """A matrix of one row or one column is that vector."""
    if items and all(type(item) in (list, np.ndarray) for item in items):
        if len(items) > 1 and any(len(item) != 1 for item in items):
            return items
        items = [number for item in items for number in item]
    numbers = list(map(_as_number, items))
    return items if str in map(type, numbers) else numbers
