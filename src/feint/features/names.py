"""A context's entries with readable names, for messages and for `inspect`.

A number is named `user.age`, a vector's element `taste[3]`, a category `user.city=Oslo` and a
text's word `prompt~poem`.
"""

import math
import re
from collections.abc import Container, Iterator
from functools import lru_cache
from inspect import unwrap
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from feint.features import keys
from feint.features.identifiers import (
    is_identifier,
    is_personal,
    is_sentence,
    without_addresses,
    without_ids,
)
from feint.features.reader import Context, Row, category_code, context_of, read_context
from feint.features.words import words_of
from feint.inputs import MAX_DEPTH

# Too small, and too seldom run, to be worth compiling for Python.
_child_key, _vector_key = unwrap(keys.child_key), unwrap(keys.vector_key)
_words_key = lru_cache(1 << 10)(keys.words_key)
_is_identifying_key = lru_cache(1 << 10)(is_identifier)
_CONTAINERS = {dict, list, np.ndarray}
_WITHHELD = "…"


class _Leaf(NamedTuple):
    path: str
    key: int
    value: float | str


def entries(context: Context) -> Iterator[tuple[str, int, float]]:
    """Each entry's name, key and value. A text comes before its words."""
    for path, key, value in _leaves(_copy(context), keys.ROOT, "", None):
        if isinstance(value, str):
            yield f"{path}={value}", key, category_code(value)
            for code, word in words_of(value).items():
                yield f"{path}~{word}", _words_key(key), code
        else:
            yield path, key, value


def entry_names(row: Row, places: list[int]) -> list[str | None]:
    """Names that are safe to keep, for a row's entries at these places.

    What may identify somebody is withheld, as in `email=…`. A ranking's slot has no name.
    """
    all_keys, values = memoryview(row[0]).cast("q"), memoryview(row[1]).cast("d")
    wanted: dict[int, set[float]] = {}
    for place in places:
        wanted.setdefault(all_keys[place], set()).add(values[place])
    names: dict[tuple[int, float], str | None] = {}
    for path, key, value in _leaves(_copy(context_of(row)), keys.ROOT, "", wanted):
        if not isinstance(value, str):
            names[key, value] = safe_name(path)
            continue
        if key in wanted:
            names[key, category_code(value)] = safe_name(path, value)
        if _words_key(key) in wanted and safe_name(path) and not is_personal(path):
            for code, word in words_of(without_addresses(value), wanted[_words_key(key)]).items():
                if not is_identifier(word):
                    names[_words_key(key), code] = f"{path}~{word}"
    return [names.get((all_keys[place], values[place])) for place in places]


def safe_name(path: str, category: str | None = None) -> str | None:
    """The name of a number or a category. Keys, too, can be identifiers."""
    if _is_identifying_key(path.partition("[")[0]):
        return None
    if category is None:
        return path
    is_secret = is_personal(path) or is_identifier(category) or is_sentence(category)
    return f"{path}={_WITHHELD if is_secret else category}"


def anonymous(context: Any, path: str = "") -> Any:
    """A raw context, with whatever may identify somebody withheld or rounded."""
    if isinstance(context, dict):
        kept = (key for key in context if not _is_identifying_key(str(key)))
        return {key: anonymous(context[key], str(key)) for key in kept}
    if isinstance(context, list):
        return [anonymous(item, path) for item in context]
    if isinstance(context, str):
        return context if safe_name(path, context) == f"{path}={context}" else _WITHHELD
    if context is None or isinstance(context, bool):
        return context
    values = np.array(context, float, ndmin=1)
    rounded = without_ids(np.zeros(values.shape, int), values)
    return context if rounded is values else rounded if np.ndim(context) else rounded.item()


def named_entry(name: str, known_as: int) -> tuple[int, float] | None:
    """The key and code behind the name of a category or a word, given its `feature_key`.

    A dot, `=` or `~` may be part of a key, so each reading is tried.
    """
    for sign in re.finditer("[=~]", name):
        (first, *others), text = name[: sign.start()].split("."), name[sign.end() :]
        for nests in islice(product((True, False), repeat=len(others)), 64):
            path = [first]
            for part, nested in zip(others, nests, strict=True):
                path[-1:] = [path[-1], part] if nested else [f"{path[-1]}.{part}"]
            context: Any = text if sign[0] == "=" else f"{text} a"
            for part in reversed(path[:MAX_DEPTH]):
                context = {part: context}
            for _, key, code in entries(context):
                if keys.feature_key(key, code) == known_as:
                    return key, code
    return None


def upgraded_names(known_as: Any, names: list[str | None]) -> tuple[Any, list[str | None]]:
    """Of format 1: each slot's field, where its name tells it, and the names made safe."""
    fields, safe = known_as.copy(), list(names)
    for slot, name in enumerate(names):
        if name and known_as[slot] & 1:
            path, _, category = name.partition("=")
            safe[slot] = safe_name(path, category)
            fields[slot] = (named_entry(name, int(known_as[slot])) or (known_as[slot],))[0]
        elif name:
            safe[slot] = safe_name(name)
    return fields, safe


def _copy(context: Context) -> Any:
    return context_of(read_context(context))


def _leaves(value: Any, key: int, path: str, wanted: Container[int] | None) -> Iterator[_Leaf]:
    """Those whose keys are not `wanted` may be left out."""
    dot = f"{path}." if path else ""
    if type(value) is str:
        yield _Leaf(path, key + 1, value)
    elif type(value) is dict:
        for inner, item in value.items():
            at = _named_key(key, inner)
            if (
                wanted is None
                or at in wanted
                or type(item) in _CONTAINERS
                or (type(item) is str and (at + 1 in wanted or _words_key(at + 1) in wanted))
            ):
                yield from _leaves(item, at, f"{dot}{inner}", wanted)
    elif type(value) in _CONTAINERS:
        kinds = {type(item) for item in value if type(item) in _CONTAINERS or _is_present(item)}
        if kinds == {str}:
            for tag in value:
                yield from _leaves(tag, key, path, wanted)
        elif kinds & {str, *_CONTAINERS}:
            for i, item in enumerate(value):
                yield from _leaves(item, _child_key(key, i), f"{dot}{i}", wanted)
        else:
            first = _vector_key(key)
            for i, item in enumerate(value):
                if wanted is None or first + 2 * i in wanted:
                    yield from _leaves(item, first + 2 * i, f"{path}[{i}]", wanted)
    elif _is_present(value):
        yield _Leaf(path, key, float(value))


@lru_cache(1 << 13)
def _named_key(parent: int, name: str | int) -> int:
    return int(_child_key(parent, int(category_code(str(name)))))


def _is_present(value: Any) -> bool:
    return value is not None and value == value


def refuse_infinite(context: Context, place: str = "") -> None:
    for path, _, value in _leaves(_copy(context), keys.ROOT, "", None):
        if not isinstance(value, str) and math.isinf(value):
            raise ValueError(
                f"{place}Feature {path!r} is {value}, but features must be finite. "
                "Use None or NaN for a missing value."
            )
