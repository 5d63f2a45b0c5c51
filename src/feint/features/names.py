"""A context's entries with readable names, for messages and for `inspect`."""

import math
from collections.abc import Iterator
from functools import lru_cache
from inspect import unwrap
from typing import Any

import numpy as np

from feint.features import keys
from feint.features.reader import Context, category_code, context_of, read_context

# Too small, and too seldom run, to be worth compiling for Python.
_child_key, _vector_key = unwrap(keys.child_key), unwrap(keys.vector_key)
_CONTAINERS = {dict, list, np.ndarray}


def entries(context: Context) -> Iterator[tuple[str, int, float]]:
    """Each entry's name, key and value, in no particular order."""
    return _entries(context_of(read_context(context)), keys.ROOT, "")


def _entries(value: Any, key: int, name: str) -> Iterator[tuple[str, int, float]]:
    dot = f"{name}." if name else ""
    if type(value) is str:
        yield f"{name}={value}", key + 1, category_code(value)
    elif type(value) is dict:
        for inner, item in value.items():
            yield from _entries(item, _named_key(key, inner), f"{dot}{inner}")
    elif type(value) in _CONTAINERS:
        kinds = {type(item) for item in value if type(item) in _CONTAINERS or _is_present(item)}
        if kinds == {str}:
            for tag in value:
                yield from _entries(tag, key, name)
        elif kinds & {str, *_CONTAINERS}:
            for i, item in enumerate(value):
                yield from _entries(item, _child_key(key, i), f"{dot}{i}")
        else:
            first = _vector_key(key)
            for i, item in enumerate(value):
                yield from _entries(item, first + 2 * i, f"{name}[{i}]")
    elif _is_present(value):
        yield name, key, float(value)


@lru_cache(1 << 13)
def _named_key(parent: int, name: str | int) -> int:
    return int(_child_key(parent, int(category_code(str(name)))))


def _is_present(value: Any) -> bool:
    return value is not None and value == value


def refuse_infinite(context: Context, place: str = "") -> None:
    for name, _, value in entries(context):
        if math.isinf(value):
            raise ValueError(
                f"{place}Feature {name!r} is {value}, but features must be finite. "
                "Use None or NaN for a missing value."
            )
