"""How to read one level of a mapping, worked out once for each set of names."""

import math
import struct
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from operator import itemgetter
from typing import Any

import numpy as np

from feint.features.keys import category_code, child_key

MISMATCH = (KeyError, TypeError, OverflowError, struct.error)
_TIMES = (date, time, timedelta, np.datetime64, np.timedelta64)
_NUMBERS = (float, int, np.bool_, Real, Decimal)
LEAVES = (str, *_NUMBERS, *_TIMES)


def _getter(names: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    if len(names) > 1:
        return itemgetter(*names)
    return (lambda mapping: (mapping[names[0]],)) if names else (lambda mapping: ())


def _text_of(name: Any) -> str:
    if isinstance(name, str | int | np.integer):
        return str(name)
    raise TypeError(f"A context has the key {name!r}, but keys must be strings or integers.")


def _seconds(value: Any) -> Any:
    """A time as a number, with a naive one taken as UTC. Anything else is left as it is."""
    if isinstance(value, np.datetime64):
        value = value - np.datetime64(0, "s")
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, date):
        if value != value:  # pandas' missing time
            return math.nan
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, time):
        return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    return value.total_seconds() if isinstance(value, timedelta) else value


class Shape:
    """The names of a mapping by kind: numbers, texts and what is nested, each sorted by name."""

    def __init__(self, parent: int, mapping: dict[Any, Any], before: "Shape | None") -> None:
        self.numbers: list[Any] = []
        self.texts: list[Any] = []
        self.times: list[Any] = []
        self.nested: list[tuple[Any, int]] = []
        were_texts = set(before.texts) if before else ()
        for name in sorted(mapping, key=_text_of):
            value = mapping[name]
            missing = value is None or (type(value) is float and value != value)
            if isinstance(value, str) or (missing and name in were_texts):
                self.texts.append(name)
            elif missing or isinstance(value, LEAVES):
                self.numbers.append(name)
                if isinstance(value, _TIMES):
                    self.times.append(name)
            else:
                self.nested.append((name, child_key(parent, str(name))))
        keys = [child_key(parent, str(name)) for name in self.numbers]
        keys += [child_key(parent, str(name)) + 1 for name in self.texts]
        self.keys = struct.pack(f"{len(keys)}q", *keys)
        self.flat_size = -1 if self.nested or self.times else len(keys)
        self._pack = struct.Struct(f"{len(keys)}d").pack
        self._numbers_of, self._texts_of = _getter(self.numbers), _getter(self.texts)

    def flat_values(self, mapping: dict[Any, Any]) -> bytes:
        """The values that go with `keys`. Raises one of MISMATCH if the mapping does not fit."""
        values = self._numbers_of(mapping)
        if self.texts:
            values = (*values, *map(category_code, self._texts_of(mapping)))
        try:
            return self._pack(*values)
        except struct.error:
            return self._pack(*[math.nan if value is None else value for value in values])

    def values(self, copy: dict[Any, Any]) -> bytes:
        """The same for a mapping of any shape, whose times it turns into seconds."""
        for name, _ in self.nested:
            if type(copy[name]) is not dict and isinstance(copy[name], LEAVES):
                raise TypeError(name)
        for name in self.times:
            copy[name] = _seconds(copy[name])
        return self.flat_values(copy)
