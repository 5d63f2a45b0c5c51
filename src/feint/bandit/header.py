"""The features that a bandit has learned from, which later contexts may give in another form."""

import reprlib
from collections.abc import Collection
from functools import cached_property

import numpy as np

from feint.bandit.decision import in_slot
from feint.features import MAX_FEATURES, Encoder, Row, context_of, entries, read_context
from feint.features.forms import KnownForms
from feint.spellings import Spellings


class Header:
    """People save `AGE` in a file and write `age` in code, and mean one feature.

    A table's columns, `names`, are matched in every context, by `respelled`. Other features are
    matched only where the encoder finds a context unfamiliar, by `reread`.
    """

    def __init__(self, names: tuple[str, ...], encoder: Encoder) -> None:
        self.names, self._encoder = names, encoder
        self._well_spelled = b""  # The keys of the latest row that needed no change.
        self._forms = -1, KnownForms(())  # With the count of changes to names that it was made at.

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.names)

    def joined(self, columns: Collection[str]) -> "Header":
        """With a table's columns too, each spelled as a known column or feature is, if one is."""
        known = {*self.names, *self._known_forms().paths}
        changes = Spellings(known).changes(set(columns))
        names = dict.fromkeys([*self.names, *sorted(changes.get(name, name) for name in columns)])
        return Header(tuple(names)[-MAX_FEATURES:], self._encoder)

    def respelled(self, row: Row, slot: int | None = None) -> Row:
        if not self.names or row[0] == self._well_spelled:
            return row
        if (context := self.spellings.respelled(row[2])) is not row[2]:
            return in_slot(read_context(context), slot)
        if _is_vector(row):
            self._check_vector(row)
        self._well_spelled = row[0]
        return row

    def reread(self, row: Row, slot: int | None = None, *, refuse: bool = True) -> Row:
        """The row to try again with, after the encoder has just found this one unfamiliar."""
        encoder, forms = self._encoder, self._known_forms()
        if row[2] is not None:
            conformed = in_slot(read_context(forms.conformed(row[2])), slot)
            if conformed[:2] != row[:2]:
                return conformed
        if refuse and encoder.count == 1 and forms.paths:
            _check_form(row, forms)
        encoder.accepted_form = encoder.form
        return row

    def _known_forms(self) -> KnownForms:
        if self._forms[0] != self._encoder.name_changes:
            self._forms = self._encoder.name_changes, KnownForms(self._encoder.names)
        return self._forms[1]

    def _check_vector(self, row: Row) -> None:
        if not np.isin(np.frombuffer(row[0], np.int64), self._encoder.vocabulary.keys).any():
            raise _vector_error(self.names)


def _check_form(row: Row, known: KnownForms) -> None:
    """Refuse a context of no known feature, unless it merely has new keys or categories."""
    if type(row[2]) is not dict:
        takes_lists = any(not path or path.partition(".")[0].isdigit() for path in known.paths)
        if "" not in known.vectors and (_is_vector(row) or not takes_lists):
            raise _vector_error(known.paths)
    if not _is_vector(row) and known.paths == [""] and known.vectors:
        raise ValueError(
            f"The context is {reprlib.repr(row[2])}, but this bandit learned from vectors alone. "
            "Give a 1-D array of numbers, in the order that it learned them in."
        )
    given = KnownForms(name for name, _, _ in entries(context_of(row)))
    if not set(given.paths) & set(known.paths) and (paths := known.nested_otherwise(given)):
        raise ValueError(
            f"The context has {paths[0]!r} and no feature that this bandit knows, which learned "
            f"{paths[1]!r}. Nest the context as it was then."
        )


def _is_vector(row: Row) -> bool:
    return bool(row[0]) and type(row[2]) is not dict and np.frombuffer(row[0], np.int64)[0] >= 0


def _vector_error(names: Collection[str]) -> ValueError:
    return ValueError(
        "The context is a vector, but this bandit learned from the named features "
        f"{reprlib.repr(list(names))}, and cannot tell which number is which. "
        "Give a mapping from those names to their values."
    )
