"""A context's entries with readable names, for messages and for `inspect`."""

import math
from collections.abc import Container, Iterator
from functools import lru_cache
from inspect import unwrap
from typing import Any

import numpy as np

from feint.features import keys
from feint.features.reader import Context, Row, category_code, context_of, read_context

# Too small, and too seldom run, to be worth compiling for Python.
_child_key, _vector_key = unwrap(keys.child_key), unwrap(keys.vector_key)
_CONTAINERS = {dict, list, np.ndarray}


def entries(context: Context) -> Iterator[tuple[str, int, float]]:
    """Each entry's name, key and value, in no particular order."""
    return _entries(context_of(read_context(context)), keys.ROOT, "", None)


def entry_names(row: Row, places: list[int]) -> list[str | None]:
    """The names of a row's entries at these places. A ranking's slot has none."""
    all_keys, values = memoryview(row[0]).cast("q"), memoryview(row[1]).cast("d")
    wanted = {all_keys[place] & -2 for place in places}
    found = _entries(context_of(read_context(context_of(row))), keys.ROOT, "", wanted)
    names = {(key, value): name for name, key, value in found}
    return [names.get((all_keys[place], values[place])) for place in places]


def _entries(
    value: Any, key: int, name: str, wanted: Container[int] | None
) -> Iterator[tuple[str, int, float]]:
    """Entries whose even key is not `wanted` may be left out."""
    dot = f"{name}." if name else ""
    if type(value) is str:
        yield f"{name}={value}", key + 1, category_code(value)
    elif type(value) is dict:
        for inner, item in value.items():
            at = _named_key(key, inner)
            if wanted is None or at in wanted or type(item) in _CONTAINERS:
                yield from _entries(item, at, f"{dot}{inner}", wanted)
    elif type(value) in _CONTAINERS:
        kinds = {type(item) for item in value if type(item) in _CONTAINERS or _is_present(item)}
        if kinds == {str}:
            for tag in value:
                yield from _entries(tag, key, name, wanted)
        elif kinds & {str, *_CONTAINERS}:
            for i, item in enumerate(value):
                yield from _entries(item, _child_key(key, i), f"{dot}{i}", wanted)
        else:
            first = _vector_key(key)
            for i, item in enumerate(value):
                if wanted is None or first + 2 * i in wanted:
                    yield from _entries(item, first + 2 * i, f"{name}[{i}]", wanted)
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
