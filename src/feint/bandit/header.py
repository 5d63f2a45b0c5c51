"""The columns that a bandit has learned from, which later contexts may spell another way."""

from collections.abc import Collection
from functools import cached_property

from feint.bandit.decision import in_slot
from feint.features import MAX_FEATURES, Row, read_context
from feint.spellings import Spellings


class Header:
    """People save `AGE` in a file and write `age` in code, and mean one feature."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self._well_spelled = b""  # The keys of the latest row that needed no change.

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.names)

    def joined(self, columns: Collection[str], features: list[str | None]) -> "Header":
        """With a table's columns too, each spelled as a known column or feature is, if one is."""
        known = {*self.names, *(name.partition("=")[0] for name in features if name)}
        changes = Spellings(known).changes(set(columns))
        names = dict.fromkeys([*self.names, *sorted(changes.get(name, name) for name in columns)])
        return Header(tuple(names)[-MAX_FEATURES:])

    def respelled(self, row: Row, slot: int | None = None) -> Row:
        if not self.names or row[0] == self._well_spelled:
            return row
        if (context := self.spellings.respelled(row[2])) is not row[2]:
            return in_slot(read_context(context), slot)
        self._well_spelled = row[0]
        return row
