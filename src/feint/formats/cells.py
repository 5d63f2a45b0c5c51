"""Give a type to each column of a source whose cells are all text."""

from collections.abc import Callable

import numpy as np
import polars as pl

from feint.formats.messages import Notes, quoted
from feint.formats.spelling import Spelling, end_to_end, is_missing
from feint.formats.table import Floats

# With text beside them, this few whole numbers are codes, as in 2, 4, "more".
_FEW_CODES = 12
_SAMPLE_CELLS = 400_000


class Cells:
    """The kinds of one source's columns. A column keeps the kind that its first values show.

    Text that turns up in a number column is kept, as a category in a column of its own.
    """

    def __init__(self, spelling: Spelling, notes: Notes) -> None:
        self.spelling = spelling
        self.kinds: dict[str, type[pl.DataType]] = {}
        self._notes = notes
        self._mixed: set[str] = set()

    def typed(self, frame: pl.DataFrame, where: Callable[[int], str]) -> pl.DataFrame:
        """The frame with each text column turned into its kind."""
        text = [column for column in frame if column.dtype == pl.String]
        self._decide([c for c in text if c.name not in self.kinds and c.count()])
        changed: list[pl.Series] = []
        numeric, categories = [], []
        for column in text:
            kind = self.kinds.get(column.name)
            if kind is pl.Float64:
                numeric.append(column)
            elif kind is pl.String:
                categories.append(column)
            elif kind is pl.Boolean:
                values = _truth(column)
                changed += [values, *self._strays(column, values, where)]
            else:
                changed.append(pl.Series(column.name).extend_constant(None, len(column)))
        if categories:
            bare = pl.DataFrame(categories).select(pl.all().str.strip_chars())
            changed += bare.select(pl.when(pl.all() != "").then(pl.all())).get_columns()
        if numeric:
            all_values = self.spelling.numbers(end_to_end(pl.DataFrame(numeric)))
            for index, column in enumerate(numeric):
                self.refuse_ambiguous(column, where)
                values = all_values.slice(index * len(frame), len(frame)).alias(column.name)
                changed += [values, *self._strays(column, values, where)]
        columns = {column.name: column for column in (*frame, *changed)}
        return pl.DataFrame(list(columns.values())) if changed else frame

    def refuse_ambiguous(self, column: pl.Series, where: Callable[[int], str]) -> None:
        if (row := self.spelling.first_undecidable(column)) is not None:
            raise ValueError(
                f"{where(row)}: the comma of {quoted(column[row])} in column {column.name!r} could "
                "be a decimal mark or could group thousands, and no other cell tells which. "
                "Save the file with decimal points and without grouping."
            )

    def _decide(self, columns: list[pl.Series]) -> None:
        if not columns:
            return
        rows = max(50, _SAMPLE_CELLS // len(columns))
        samples = [column.drop_nulls().head(rows) for column in columns]
        cells = pl.concat(samples, rechunk=True)
        values = self.spelling.numbers(cells).to_numpy()
        present, truths = ~np.isnan(values), np.zeros(len(cells), bool)
        if len(others := np.flatnonzero(~present)):
            present[others] = ~is_missing(cells[others]).to_numpy()
            truths[others] = _truth(cells[others]).is_not_null().to_numpy()
        start = 0
        for sample in samples:
            part = slice(start, start := start + len(sample))
            numbers = values[part][~np.isnan(values[part])]
            filled = present[part].sum()
            if not filled:
                continue
            if truths[part].sum() == filled:
                self.kinds[sample.name] = pl.Boolean
            elif len(numbers) == filled or (2 * len(numbers) > filled and not _are_codes(numbers)):
                self.kinds[sample.name] = pl.Float64
            else:
                self.kinds[sample.name] = pl.String

    def _strays(
        self, column: pl.Series, values: pl.Series, where: Callable[[int], str]
    ) -> list[pl.Series]:
        if values.null_count() == column.null_count():
            return []
        rows = values.is_null().arg_true()
        rows = rows.filter(~is_missing(column[rows]))
        if not len(rows):
            return []
        name = f"{column.name} (text)"
        if name not in self._mixed:
            self._mixed.add(name)
            self._notes.say(
                f"{where(rows[0])}: {quoted(column[rows[0]])} is unlike the other values of "
                f"column {column.name!r}. Such cells are read as categories of {name!r}."
            )
        strays = pl.repeat(None, len(column), dtype=pl.String, eager=True).alias(name)
        return [strays.scatter(rows, column[rows].str.strip_chars())]


def _are_codes(numbers: Floats) -> bool:
    return len(np.unique(numbers)) <= _FEW_CODES and bool((numbers == numbers.round()).all())


def _truth(cells: pl.Series) -> pl.Series:
    lowered = cells.str.strip_chars().str.to_lowercase()
    return lowered.replace_strict({"true": True, "false": False}, default=None)
