"""Kernels check no index, so loaded state is compared with a fresh twin before any of them runs.

Floats and bools are free. Every other number, every shape, every array of integers and every Python
attribute must be as in the twin, unless its class has a rule for it in `limits`. So state that
nobody has thought about is refused, and never trusted.
"""

from collections.abc import Callable, Collection, Mapping
from functools import cache
from inspect import isfunction
from typing import Any, NamedTuple

import numpy as np

from feint.compiled import Part
from feint.compiled.fields import ArrayKind
from feint.saving.fitted import is_built_in

ANY = range(-(2**63), 2**63)
COUNT = range(2**62)
_DERIVED = ("_words", "_reals", "compiled_type", "origin")

Limits = Mapping[str, Callable[[Any, Any], dict[str, Any]]]
"""By the name of a class, a function from a part and its twin to a rule for each attribute.

A rule is a range of values, a tuple for an array's shape, `Indices` for both, or a verdict.
"""


class Indices(NamedTuple):
    shape: tuple[int, ...]
    values: range


class Misfit(ValueError):
    pass


def within(values: Any, allowed: range) -> bool:
    if allowed is ANY or not (values := np.asarray(values)).size:
        return True
    return bool(allowed.start <= values.min() and values.max() < allowed.stop)


def is_partition(starts: Any, most: int, shortest: int, longest: int) -> bool:
    """Whether these are the starts of pieces of such lengths, from 0 on, and the last one's end."""
    fits = len(starts) > 0 and starts[0] == 0 and within(starts, range(most + 1))
    return bool(fits and within(starts[1:] - starts[:-1], range(shortest, longest + 1)))


def is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


def _has_kernels(kind: type[Part]) -> bool:
    methods = (one for base in filter(is_built_in, kind.__mro__) for one in vars(base).values())
    compiled = any(isfunction(method) and hasattr(method, "__wrapped__") for method in methods)
    return compiled and bool(kind.fields)


def _obeys(value: Any, twin: Any, rule: Any) -> bool:
    if isinstance(rule, Indices):
        return value.shape == rule.shape and within(value, rule.values)
    if isinstance(rule, tuple):
        return bool(value.shape == rule)
    if not isinstance(rule, range):
        return bool(rule)
    if isinstance(value, np.ndarray):
        return value.shape == twin.shape and within(value, rule)
    return value in rule


def _is_like(value: Any, twin: Any, field: Any) -> bool:
    if field and isinstance(field.kind, ArrayKind):
        indices = value.dtype.kind == "i" and not field.scratch
        return value.shape == twin.shape and not (indices and (value != twin).any())
    if field:
        return field.kind is not int or field.scratch or value == twin
    if isinstance(twin, np.ndarray):
        return isinstance(value, np.ndarray) and value.shape == twin.shape
    return bool(value == twin)


def check(value: Any, twin: Any, limits: Limits, path: str, fresh: Collection[Part] = ()) -> None:
    """Raise a Misfit unless the parts in `value`, but for the `fresh` ones, are safe wherever those
    in `twin` are."""
    if isinstance(value, Part):
        if type(value) is not type(twin) and (twin is not None or _has_kernels(type(value))):
            raise Misfit(f"{path} is of the wrong kind")
        if twin is not None:
            return None if value in fresh else _check_part(value, twin, limits, path, fresh)
        value = vars(value)
    elif isinstance(twin, Part):
        raise Misfit(f"{path} is missing")
    if isinstance(value, list | tuple | dict):
        twins = _items(twin)
        for key, item in _items(value).items():
            if isinstance(item, Part | list | tuple | dict):
                check(item, twins.get(key), limits, f"{path}.{key}")


def _items(value: Any) -> dict[Any, Any]:
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


@cache
def _plan(kind: Any) -> tuple[list[str], list[str]]:
    """The built-in classes whose rules apply to it, and its numbers that are not free."""
    bases = [base.__name__ for base in reversed(kind.__mro__) if is_built_in(base)]
    return bases, [name for name, one in kind.fields.items() if one.kind is int and not one.scratch]


def _check_part(part: Part, twin: Part, limits: Limits, path: str, fresh: Collection[Part]) -> None:
    kind: Any = type(part)
    ours, theirs, rest = vars(part), vars(twin), []
    for name in theirs | ours:
        if isinstance(ours.get(name), Part) or isinstance(theirs.get(name), Part):
            check(ours.get(name), theirs.get(name), limits, f"{path}.{name}", fresh)
        elif name not in _DERIVED:
            rest.append(name)
    (bases, numbers), own = _plan(kind), not is_built_in(kind)
    rules: dict[str, Any] = {}
    for base in filter(limits.__contains__, bases):
        rules |= limits[base](part, twin)
    for name in dict.fromkeys([*numbers, *rest, *filter(kind.fields.__contains__, rules)]):
        field, rule = kind.fields.get(name), rules.get(name)
        value, usual = getattr(part, name, None), getattr(twin, name, None)
        if rule is None:
            fits = (own and not field) or _is_like(value, usual, field)
        else:
            fits = rule is True or _obeys(value, usual, rule)
        if not fits:
            raise Misfit(f"{path}.{name} does not fit the rest")
        if not field and (own or name == "held"):
            check(value, usual if own else None, limits, f"{path}.{name}")
