"""Checks of parameters, whose errors name the value and the range."""

import math
from numbers import Integral, Real

import numpy as np

MOST_ROUNDS = 2**62  # Kernels count in 64 bits.


def _number(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} is {value!r}, but must be a number.")
    return float(value)


def finite(name: str, value: float) -> float:
    if not math.isfinite(_number(name, value)):
        raise ValueError(f"{name} is {value!r}, but must be a finite number.")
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


def whole(name: str, value: int, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} is {value!r}, but must be a whole number.")
    if value < least:
        raise ValueError(f"{name} is {value!r}, but must be {least} or more.")
    if value > most:
        raise ValueError(f"{name} is {value!r}, but the limit is {most:,}.")
    return int(value)


def flag(name: str, value: bool) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} is {value!r}, but must be True or False.")
    return bool(value)
