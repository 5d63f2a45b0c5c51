"""Excel and OpenDocument spreadsheets."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from feint.formats.cells import Cells
from feint.formats.header import TITLE_ROWS, column_names, header_row, matches
from feint.formats.messages import Notes, place
from feint.formats.sheet import Sheet, text_frame, text_sheet
from feint.formats.spelling import Spelling


def workbook_sheets(path: Path, wanted: Sequence[str], notes: Notes) -> Iterator[Sheet]:
    """The first worksheet that has the wanted columns, read by the same rules as CSV."""
    tabs = {name: rows for name, rows in _tabs(path).items() if rows}
    if not tabs:
        raise ValueError(f"{path} is empty. It needs a header and at least one row.")
    heads = {name: _as_text(rows[:TITLE_ROWS], ".") for name, rows in tabs.items()}
    found = {name: max(matches(row, wanted) for row in head) for name, head in heads.items()}
    name = max(found, key=found.__getitem__)
    if found[name] and list(found.values()).count(found[name]) > 1:
        notes.say(f"{path}: several worksheets have these columns. Only {name!r} is read.")
    start = header_row(heads[name], wanted)
    names = column_names(heads[name][start], place(str(path), "row", start + 1))
    rows = tabs[name][start + 1 :]

    # Only numbers stored as text have a decimal mark; true numbers are then written to match.
    spelling = Spelling()
    typed = [cell for row in rows for cell in row if isinstance(cell, str) and cell]
    spelling.observe(pl.DataFrame({"cells": typed}, {"cells": pl.String}))
    spelling.mark = spelling.mark or "."
    frame = text_frame(_as_text(rows, spelling.mark), names)
    lines = start + 2 + np.arange(len(rows))
    yield text_sheet(frame, str(path), "row", lines, Cells(spelling, notes))


def _tabs(path: Path) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as raw, CalamineWorkbook.from_filelike(raw) as book:
            tabs = (book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names)
            return {tab.name: tab.to_python(skip_empty_area=False) for tab in tabs}
    except CalamineError as error:
        raise ValueError(
            f"{path} is not a readable spreadsheet ({error}). Unpack it if it is an archive, "
            "or save it again as xlsx or CSV."
        ) from None


def _as_text(rows: list[list[Any]], mark: str) -> list[list[str]]:
    return [
        [str(c).removesuffix(".0").replace(".", mark) if type(c) is float else str(c) for c in row]
        for row in rows
    ]
