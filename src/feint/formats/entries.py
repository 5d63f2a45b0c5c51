"""A batch's contexts as the engine reads them, kept so that `fit` reads each one only once."""

import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feint.compiled import kernel
from feint.features import Block
from feint.formats.table import Floats, Integers
from feint.formats.vw_text import parse_features


class Entries(NamedTuple):
    """Row `i` has the values from `starts[i]` to `starts[i + 1]`, and its keys there too, unless
    all rows share theirs. Beside entries, a context may be packed, or a line of VW's text."""

    keys: Integers
    values: Floats
    starts: Integers

    @classmethod
    def of(cls, keys: Integers, values: Floats, starts: Integers) -> "Entries":
        width = int(starts[1])
        even = width and (np.diff(starts) == width).all()
        shared = even and (keys.reshape(-1, width) == keys[:width]).all()
        return cls(keys[:width].copy() if shared else keys, values, starts)

    @classmethod
    def joined(cls, parts: Sequence["Entries"]) -> "Entries":
        keys, values, starts = zip(*parts, strict=True)
        ends = np.concatenate([[0], *map(np.diff, starts)]).cumsum()
        if all(part._shared and np.array_equal(part.keys, keys[0]) for part in parts):
            return cls(keys[0], np.concatenate(values), ends)
        spelled_out = [np.tile(p.keys, len(p.starts) - 1 if p._shared else 1) for p in parts]
        return cls(np.concatenate(spelled_out), np.concatenate(values), ends)

    @property
    def _shared(self) -> bool:
        return len(self.keys) * (len(self.starts) - 1) == len(self.values)

    def take(self, rows: Integers) -> "Entries":
        firsts = self.starts[rows]
        starts = np.r_[0, np.cumsum(self.starts[rows + 1] - firsts)]
        keys = self.keys if self._shared else np.empty(starts[-1], np.int64)
        values = np.empty(starts[-1])
        _gather(self.values.view(np.int64), firsts, values.view(np.int64), starts)
        if not self._shared:
            _gather(self.keys, firsts, keys, starts)
        return Entries(keys, values, starts)

    def block(self, contexts: Any) -> Block:
        return Block(*self, lambda row: self.parsed(contexts[row]))

    @staticmethod
    def packed(contexts: list[Any]) -> list[Any]:
        """Few are needed again, and as bytes they cost far less to keep, sort and free."""
        try:
            return list(map(pickle.dumps, contexts))
        except Exception:  # `Log.map` may put in a mapping that refuses in any way.
            return contexts

    @staticmethod
    def parsed(context: Any) -> Any:
        if type(context) is bytes:
            return pickle.loads(context)
        return parse_features(context.partition("|")[2]) if type(context) is str else context


@kernel
def _gather(source: Integers, firsts: Integers, target: Integers, starts: Integers) -> None:
    for row in range(len(firsts)):
        to, given = target[starts[row] : starts[row + 1]], source[firsts[row] :]
        for i in range(len(to)):
            to[i] = given[i]
