"""The columns that a bandit has learned from, which later contexts may spell another way."""

import reprlib
from collections.abc import Collection
from functools import cached_property

import numpy as np

from feint.bandit.decision import in_slot
from feint.features import MAX_FEATURES, Encoder, Row, read_context
from feint.spellings import Spellings


class Header:
    """People save `AGE` in a file and write `age` in code, and mean one feature."""

    def __init__(self, names: tuple[str, ...], encoder: Encoder) -> None:
        self.names, self._encoder = names, encoder
        self._well_spelled = b""  # The keys of the latest row that needed no change.

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.names)

    def joined(self, columns: Collection[str]) -> "Header":
        """With a table's columns too, each spelled as a known column or feature is, if one is."""
        known = {*self.names, *(name.partition("=")[0] for name in self._encoder.names if name)}
        changes = Spellings(known).changes(set(columns))
        names = dict.fromkeys([*self.names, *sorted(changes.get(name, name) for name in columns)])
        return Header(tuple(names)[-MAX_FEATURES:], self._encoder)

    def respelled(self, row: Row, slot: int | None = None) -> Row:
        if not self.names or row[0] == self._well_spelled:
            return row
        if (context := self.spellings.respelled(row[2])) is not row[2]:
            return in_slot(read_context(context), slot)
        if row[0] and type(context) is not dict and np.frombuffer(row[0], np.int64)[0] >= 0:
            self._check_vector(row)
        self._well_spelled = row[0]
        return row

    def _check_vector(self, row: Row) -> None:
        if not np.isin(np.frombuffer(row[0], np.int64), self._encoder.vocabulary.keys).any():
            raise ValueError(
                "The context is a vector, but this bandit learned from the named columns "
                f"{reprlib.repr(list(self.names))}, and cannot tell which number is which. "
                "Give a mapping from those names to their values."
            )
