"""What contexts and slots may hold. The clients share these rules, so they load no compiler."""

import math
import reprlib
from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np

MAX_FEATURES = 100_000
MAX_DEPTH = 16
_BARRED = "barred"
_MISTAKEN_FOR_BARRED = ("exclud", "barred_", "banned", "forbid")
_READY = {float, bool, type(None)}
_TIMES = (date, time, timedelta, np.datetime64, np.timedelta64)
Path = tuple[Any, ...]


def place(path: Path) -> str:
    return f"Feature {'.'.join(map(str, path))!r}" if path else "The context"


def _seconds(value: Any) -> float:
    """A time as a number, with a naive one taken as UTC."""
    if value != value:
        return math.nan
    if isinstance(value, np.datetime64):
        value = value - np.datetime64(0, "s")
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, time):
        return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    return float(value.total_seconds())


def _is_pandas(value: Any, name: str) -> bool:
    return type(value).__name__ == name and type(value).__module__.startswith("pandas")


class Copier:
    """Copies one context into dicts, lists, numbers, strings, None and 1-D arrays of float64."""

    room = MAX_FEATURES

    def text(self, text: str) -> str:
        return str.encode(text, errors="backslashreplace").decode()

    def name(self, name: Any) -> str | int:
        if type(name) is str and name.isascii():
            return name
        name = name.value if isinstance(name, Enum) else name
        if isinstance(name, str):
            return self.text(name)
        if (
            isinstance(name, int | np.integer)
            and not isinstance(name, bool)
            and abs(int(name)) < 10**100
        ):
            return int(name)
        raise TypeError(
            f"A context has the key {reprlib.repr(name)}, but keys are strings or integers."
        )

    def value(self, value: Any, path: Path) -> Any:
        kind = type(value)
        if (
            kind in _READY
            or (kind is int and abs(value) < 1e300)
            or (kind is str and value.isascii())
        ):
            return value
        if isinstance(value, np.ndarray):
            return self.container(value, path) if value.ndim else self.value(value.tolist(), path)
        if isinstance(value, Enum):
            return self.value(value.value, path)
        if isinstance(value, str | UUID):
            return self.text(value if isinstance(value, str) else str(value))
        if isinstance(value, _TIMES):
            return _seconds(value)
        if isinstance(value, Real | Decimal | np.bool_):
            try:
                return float(value)
            except OverflowError:
                raise ValueError(
                    f"{place(path)} is too large for a float. Pass it as a string."
                ) from None
        return None if _is_pandas(value, "NAType") else self.container(value, path)

    def container(self, value: Any, path: Path) -> Any:
        if len(path) >= MAX_DEPTH:
            raise ValueError(
                f"{place(path)} is nested over {MAX_DEPTH} levels deep, the limit. Flatten it."
            )
        is_mapping = isinstance(value, Mapping) or _is_pandas(value, "Series")
        if not is_mapping and hasattr(value, "__array__"):
            value = value if isinstance(value, np.ndarray) else np.asarray(value)
        is_array = isinstance(value, np.ndarray) and value.ndim
        if not (is_array or is_mapping or isinstance(value, list | tuple | set | frozenset)):
            raise TypeError(
                f"{place(path)} is {reprlib.repr(value)}, of type {type(value).__name__}. Use a "
                "1-D array, or a mapping of numbers, strings, booleans, None, lists and mappings."
            )
        self.room -= len(value) - bool(path and len(value))
        if self.room < 0:
            raise ValueError(
                f"The context has over {MAX_FEATURES:,} features, the limit. Send fewer."
            )
        if is_mapping:
            return {
                self.name(name): self.value(item, (*path, name)) for name, item in value.items()
            }
        if is_array and value.ndim > 1 and not path:
            raise ValueError(
                f"The context is an array of shape {value.shape}, but one context has one axis. "
                "Pass one row, or use decide_many."
            )
        if is_array and value.ndim == 1 and value.dtype.kind in "fiub":
            numbers = value.astype(np.float64)
            return numbers if type(value) is np.ndarray else np.array(np.ma.filled(numbers, np.nan))
        if isinstance(value, set | frozenset):
            if not all(isinstance(tag, str) for tag in value):
                raise TypeError(f"{place(path)} is a set, so it must hold strings alone.")
            value = sorted(value)
        return [self.value(item, (*path, i)) for i, item in enumerate(value)]


def split_slot(index: int, slot: Any) -> tuple[dict[Any, Any], Collection[Any]]:
    """A slot's features, and the actions that it bars."""
    if not isinstance(slot := {} if slot is None else slot, Mapping):
        raise TypeError(
            f"Slot {index} is {reprlib.repr(slot)}, but must be a mapping of its features, such as "
            '{"size": "wide"}.'
        )
    features = dict(slot)
    barred = features.pop(_BARRED, None)
    for key, value in features.items():
        if str(key).startswith(_MISTAKEN_FOR_BARRED) and isinstance(value, list | tuple | set):
            raise ValueError(
                f"Slot {index} has the key {key!r}. To bar actions, name it {_BARRED!r}."
            )
    if isinstance(barred, str) or not isinstance(barred, Collection | None):
        raise TypeError(f"Slot {index} bars {reprlib.repr(barred)}. Give a list of actions.")
    return features, () if barred is None else barred
