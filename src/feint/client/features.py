"""Contexts as JSON, with each value meaning what it does to a `Bandit`.

`feint.features` has the same rules, but importing it would load the compiler.
"""

import math
import reprlib
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any
from uuid import UUID

_READY = {str, int, bool, type(None)}
_PANDAS_MISSING = ("NAType", "NaTType")


def feature_objects(features: Any) -> list[Any]:
    """The service takes a list of objects, so a vector is given a name."""
    if features is None:
        return []
    value = _plain(features, "The context")
    if not isinstance(value, dict | list):
        raise TypeError(f"The features are {reprlib.repr(features)}. Give a mapping or a vector.")
    return [value if isinstance(value, dict) else {"vector": value}]


def _plain(value: Any, place: str) -> Any:
    if type(value) in _READY:
        return value
    if isinstance(value, Enum):
        return _plain(value.value, place)
    if isinstance(value, str | UUID):
        return str(value)
    if type(value).__name__ in _PANDAS_MISSING:
        return None
    if isinstance(value, date | time | timedelta):
        return _seconds(value)
    if isinstance(value, Mapping) or hasattr(value, "to_dict"):  # or a row of a data frame
        return {_plain(k, "A key"): _plain(v, f"Feature {k!r}") for k, v in value.items()}
    if hasattr(value, "tolist"):  # NumPy's, which gives a time in nanoseconds as a bare integer
        kind = getattr(getattr(value, "dtype", None), "kind", None)
        return _plain(
            (value.astype(f"{kind}8[us]") if kind in ("m", "M") else value).tolist(), place
        )
    if isinstance(value, Real | Decimal):
        if math.isinf(value):  # JSON would make it null
            raise ValueError(
                f"{place} is {value}, but must be finite. Use None for a missing value."
            )
        return float(value)
    if isinstance(value, list | tuple | set | frozenset):
        items = value if isinstance(value, list | tuple) else sorted(value)
        return [_plain(item, place) for item in items]
    raise TypeError(
        f"{place} is {reprlib.repr(value)}, of type {type(value).__name__}, which cannot be sent. "
        "Give numbers, strings, times, lists and mappings."
    )


def _seconds(value: date | time | timedelta) -> float:
    """A time without a zone is taken as UTC."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, time):
        return datetime.combine(date(1970, 1, 1), value, UTC).timestamp()
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
