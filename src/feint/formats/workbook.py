"""Excel and OpenDocument spreadsheets."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from feint.formats.cells import Cells
from feint.formats.header import TITLE_ROWS, column_names, header_row, matches
from feint.formats.messages import Notes, place
from feint.formats.sheet import Sheet, text_frame, text_sheet
from feint.formats.spelling import Spelling


def workbook_sheets(path: Path, wanted: Sequence[str], notes: Notes) -> Iterator[Sheet]:
    """The first worksheet that has the wanted columns."""
    tabs = {name: rows for name, rows in _tabs(path).items() if rows}
    if not tabs:
        raise ValueError(f"{path} is empty. It needs a header and at least one row.")
    found = {
        name: max(matches(row, wanted) for row in rows[:TITLE_ROWS]) for name, rows in tabs.items()
    }
    name = max(found, key=found.__getitem__)
    if found[name] and list(found.values()).count(found[name]) > 1:
        notes.say(f"{path}: several worksheets have these columns. Only {name!r} is read.")
    rows = tabs[name]
    start = header_row(rows[:TITLE_ROWS], wanted)
    names = column_names(rows[start], place(str(path), "row", start + 1))
    lines = np.arange(start + 2, len(rows) + 1)
    cells = Cells(Spelling(mark="."), notes)
    yield text_sheet(text_frame(rows[start + 1 :], names), str(path), "row", lines, cells)


def _tabs(path: Path) -> dict[str, list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as raw, CalamineWorkbook.from_filelike(raw) as book:
            tabs = (book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names)
            return {
                tab.name: [list(map(_text, row)) for row in tab.to_python(skip_empty_area=False)]
                for tab in tabs
            }
    except CalamineError as error:
        raise ValueError(
            f"{path} is not a readable spreadsheet ({error}). Unpack it if it is an archive, "
            "or save it again as xlsx or CSV."
        ) from None


def _text(cell: object) -> str:
    """A cell as CSV would hold it, so that both formats follow the same rules."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
