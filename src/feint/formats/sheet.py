"""A run of rows with named columns: what every tabular source yields."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from feint.formats.cells import Cells
from feint.formats.header import find_column, is_row_number, is_unnamed
from feint.formats.messages import Notes, listed, place, quoted
from feint.formats.spelling import MISSING, Spelling, is_missing
from feint.formats.table import Action, Contexts, Floats, Integers

_WHOLE_NUMBER = re.compile(r"([-+]?(?:0|[1-9][0-9]{0,30}))(?:[.,]0+)?")
_ANSWERS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


@dataclass(frozen=True, eq=False)
class Sheet:
    """`spelled` says that the source has no types, so that `14` may be a number or a name."""

    rows: pl.DataFrame | Sequence[Mapping[str, Any]]
    source: str
    unit: str
    lines: Integers
    cells: Cells | None = None
    spelled: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int) -> str:
        return place(self.source, self.unit, self.lines[row])

    @property
    def is_rectangular(self) -> bool:
        return isinstance(self.rows, pl.DataFrame)

    @cached_property
    def columns(self) -> list[str]:
        if isinstance(self.rows, pl.DataFrame):
            return self.rows.columns
        return list(dict.fromkeys(chain.from_iterable(self.rows)))

    def find(self, name: str) -> str | None:
        if not isinstance(self.rows, pl.DataFrame) and self.rows and name in self.rows[0]:
            return name
        return find_column(name, self.columns)

    def require(self, name: str, role: str) -> str:
        if (found := self.find(name)) is None:
            raise ValueError(self.lacks(name, role))
        return found

    def lacks(self, name: str, role: str) -> str:
        return (
            f"{self.source} has no column {name!r} for the {role}. "
            f"Name one of its columns: {listed(self.columns)}."
        )

    def values(self, column: str) -> list[Any]:
        if isinstance(self.rows, pl.DataFrame):
            return self.rows[column].to_list()
        return [row.get(column) for row in self.rows]

    def sample(self, column: str) -> Any:
        """The column's first value that is not missing."""
        if isinstance(self.rows, pl.DataFrame):
            return next(iter(self.rows[column].drop_nulls().head(1).to_list()), None)
        return next((row[column] for row in self.rows if row.get(column) is not None), None)

    def numbers(self, column: str, role: str) -> Floats:
        """The column as floats, NaN where missing. Anything else is an error."""
        if isinstance(self.rows, pl.DataFrame):
            series = self.rows[column]
            if series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null):
                return series.cast(pl.Float64).to_numpy()
            if series.dtype == pl.String:
                return self._spelled_numbers(series, role)
        values = self.values(column)
        if set(map(type, values)) <= {float, int, bool, type(None)}:
            with suppress(OverflowError):
                return np.array(values, float)
        if any(isinstance(value, str) for value in values):
            text = [None if value is None else str(value) for value in values]
            return self._spelled_numbers(pl.Series(column, text), role)
        numbers = np.full(len(values), np.nan)
        for row, value in enumerate(values):
            try:
                numbers[row] = np.nan if value is None else float(value)
            except (TypeError, ValueError, OverflowError):
                raise self._no_number(row, value, role) from None
        return numbers

    def actions(self, column: str, role: str) -> tuple[list[Action | None], Integers]:
        """The column's different values, None for a missing one, and each row's index in them."""
        rows = self.rows
        if isinstance(rows, pl.DataFrame) and not (
            rows[column].dtype.is_nested() or rows[column].dtype in (pl.Object, pl.Null)
        ):
            distinct = rows[column].unique(maintain_order=True)
            index = rows[column].replace_strict(distinct, range(len(distinct))).to_numpy()
            values = distinct.to_list()
        else:
            values = self.values(column)
            index = np.arange(len(values))
            if set(map(type, values)) <= {str, int, type(None)}:
                values, index = merge_equal(values, index)
        names: list[Action | None] = []
        for position, value in enumerate(values):
            try:
                names.append(
                    as_action(value.strip() if self.spelled and isinstance(value, str) else value)
                )
            except TypeError as error:
                row = int(np.argmax(index == position))
                raise ValueError(f"{self.where(row)}: the {role} {error}") from None
        return merge_equal(names, index)

    def contexts(self, named: Sequence[str] | None, taken: Collection[str | None]) -> Contexts:
        """The `named` columns in the caller's spelling, or else all that are not `taken`."""
        for name in named or []:
            if (column := self.find(name)) is not None and column in taken:
                raise ValueError(
                    f"context names {name!r}, which is not known before the decision and would "
                    "give the answer away. Leave it out."
                )
        rows = self.rows
        if not isinstance(rows, pl.DataFrame):
            if named is None:
                return _without(rows, set(taken) - {None})
            keys = {name: self.find(name) or name for name in named}
            return [{n: row[k] for n, k in keys.items() if k in row} for row in rows]
        if named is None:
            found = [
                column.name
                for column in rows
                if column.name not in taken
                and not is_row_number(column.name)
                and (not is_unnamed(column.name) or column.count())
            ]
        else:
            found = [self.require(name, "context") for name in named]
        if not found:
            return pl.DataFrame(height=len(self))
        frame = rows[found] if self.cells is None else self.cells.typed(rows[found], self.where)
        return frame if named is None else frame.rename(dict(zip(found, named, strict=True)))

    def _spelled_numbers(self, text: pl.Series, role: str) -> Floats:
        cells = self.cells or Cells(Spelling(), Notes())
        cells.spelling.observe(text.to_frame())
        cells.refuse_ambiguous(text, self.where)
        values = cells.spelling.numbers(text)
        if values.null_count() > text.null_count():
            answers = text.str.strip_chars().str.to_lowercase()
            values = values.fill_null(answers.replace_strict(_ANSWERS, default=None))
            wrong = (values.is_null() & ~is_missing(text)).arg_true()
            if len(wrong):
                raise self._no_number(wrong[0], text[wrong[0]], role)
        return values.to_numpy()

    def _no_number(self, row: int, value: object, role: str) -> ValueError:
        return ValueError(
            f"{self.where(row)}: the {role} is {quoted(value)}, which is not a number. "
            "Correct or remove the row."
        )


def _without(rows: Sequence[Mapping[str, Any]], keys: Collection[Any]) -> list[dict[str, Any]]:
    copies = list(map(dict, rows))
    for key in keys:
        for copy in copies:
            copy.pop(key, None)
    return copies


def text_frame(rows: Sequence[Sequence[str]], names: Sequence[str]) -> pl.DataFrame:
    cells = [[cell or None for cell in row] for row in rows]
    return pl.DataFrame(cells, dict.fromkeys(names, pl.String), orient="row")


def text_sheet(frame: pl.DataFrame, source: str, unit: str, lines: Integers, cells: Cells) -> Sheet:
    """Rows from a file without types, less the empty ones and any repeat of the header."""
    text = [column for column in frame if column.dtype == pl.String]
    if text and (suspects := _is_filler(text[-1])).any():
        rows = suspects.arg_true()
        for column in frame:
            if not len(rows := rows.filter(_is_filler(column[rows]))):
                break
        kept = np.delete(np.arange(len(frame)), rows.to_numpy())
        frame, lines = frame[kept], lines[kept]
    cells.spelling.observe(pl.DataFrame(text))
    return Sheet(frame, source, unit, lines, cells, spelled=True)


def _is_filler(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.is_null()
    return column.str.strip_chars().is_in(["", column.name]).fill_null(True)


def as_action(value: object) -> Action | None:
    """A cell as an action. Data frames store whole numbers as floats when one is missing."""
    if value is None or isinstance(value, str):
        return str(value) if value else None
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        number = float(value)
        return None if math.isnan(number) else int(number) if number.is_integer() else str(number)
    raise TypeError(f"is {quoted(value)}, but must be a text or a whole number.")


def whole_number(name: Action | None) -> Action | None:
    """The integer that a text spells, None for a missing value, or else the text itself."""
    if not isinstance(name, str):
        return name
    if match := _WHOLE_NUMBER.fullmatch(name):
        return int(match[1])
    return None if name.lower() in MISSING else name


def spell_integers(names: Sequence[Action | None]) -> bool:
    """Whether these names from a text file are numbers, with perhaps an `NA` among them."""
    kinds = {type(whole_number(name)) for name in names}
    return int in kinds and str not in kinds


def typed_names(names: Sequence[Any]) -> list[Any]:
    """Names from a text file: integers if they all are, and otherwise as they were written."""
    return list(map(whole_number, names) if spell_integers(names) else names)


def merge_equal(names: Sequence[Action | None], index: Any) -> tuple[list[Action | None], Integers]:
    """Drop the repeats among `names`, and point `index` at the ones that stay."""
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    return list(places), np.fromiter(map(places.__getitem__, names), np.int64, len(names))[index]
