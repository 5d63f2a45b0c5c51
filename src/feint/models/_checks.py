"""Checks of parameters, whose errors name the value and the range."""

import math
from numbers import Integral, Real


def _number(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} is {value!r}, but must be a number.")
    return float(value)


def positive(name: str, value: float) -> float:
    if not 0 < _number(name, value) < math.inf:
        raise ValueError(f"{name} is {value!r}, but must be positive and finite.")
    return float(value)


def non_negative(name: str, value: float) -> float:
    if not 0 <= _number(name, value) < math.inf:
        raise ValueError(f"{name} is {value!r}, but must be finite and 0 or more.")
    return float(value)


def share(name: str, value: float) -> float:
    if not 0 <= _number(name, value) <= 1:
        raise ValueError(f"{name} is {value!r}, but must be a share from 0 to 1.")
    return float(value)


def whole(name: str, value: int, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} is {value!r}, but must be a whole number.")
    if value < least:
        raise ValueError(f"{name} is {value!r}, but must be {least} or more.")
    return int(value)
