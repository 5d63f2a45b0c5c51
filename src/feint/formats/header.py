"""Column names: which row holds them, and which one a user means."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from feint.formats.messages import listed
from feint.spellings import folded

TITLE_ROWS = 30
MOST_COLUMNS = 100_010  # the most features in a context, and the columns beside them
_ROW_NUMBERS = re.compile(r"Unnamed: 0|__index_level_\d+__")


def find_column(name: str, columns: Sequence[str]) -> str | None:
    if name in columns:
        return name
    wanted = folded(name)
    alike = [column for column in columns if folded(column) == wanted]
    if len(alike) > 1:
        raise ValueError(f"{name!r} could mean any of {listed(alike)}. Spell it exactly.")
    return alike[0] if alike else None


def matches(row: Iterable[str], wanted: Sequence[str]) -> int:
    """How many of the wanted names are cells of this row."""
    return len(set(map(folded, wanted)).intersection(map(folded, row)))


def header_row(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """The row with most of the wanted names, else the first one too full to be a title."""
    found = [matches(row, wanted) for row in rows]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    best = found.index(max(found)) if any(found) else None
    # One name, under a row that is as full, is more likely a value than a column.
    if best is not None and (found[best] > 1 or filled[best] > max(filled[:best], default=0)):
        return best
    return next((row for row, count in enumerate(filled) if 2 * count > max(filled)), 0)


def column_names(cells: Sequence[str], where: str) -> list[str]:
    """A header's names. A column without one is known by its position."""
    if len(cells) > MOST_COLUMNS:
        raise ValueError(f"{where}: there are over {MOST_COLUMNS:,} columns, the limit. Use fewer.")
    names = [cell.strip() or _unnamed(position) for position, cell in enumerate(cells)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"{where}: the header has {listed(repeated)} more than once. Give each column a "
            "name of its own, in a row above the data."
        )
    return names


def is_row_number(name: str) -> bool:
    """Whether this is the index that pandas or R wrote. In a sorted table it leaks the label."""
    return _ROW_NUMBERS.fullmatch(name) is not None


def is_unnamed(name: str) -> bool:
    return name.startswith("Unnamed: ")


def _unnamed(position: int) -> str:
    return f"Unnamed: {position}"
