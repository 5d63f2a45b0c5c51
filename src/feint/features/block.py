"""Many contexts in flat arrays, for a compiled loop. They read exactly as they would one by one."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from types import MethodType
from typing import Any

import numpy as np

from feint.compiled import Floats, Ints, Part, kernel
from feint.compiled import objects as py
from feint.compiled.kernels import bind
from feint.features.keys import text_code
from feint.features.names import entry_names, refuse_infinite
from feint.features.reader import WALKER, Context, Row, read_context, vector_keys
from feint.features.rows import Place, read_one
from feint.features.walker import BORROWED, Walker


class Block(Part):
    """Row `i` has the values from `starts[i]` to `starts[i + 1]`, and its keys there too, unless
    all rows share theirs. `context(i)` gives the row back in raw form."""

    keys: Ints
    values: Floats
    starts: Ints
    shared: bool

    def __init__(self, keys: Any, values: Any, starts: Any, context: Callable[[int], Context]):
        self.keys, self.values, self.starts, self.context = keys, values, starts, context
        self.shared = len(self.keys) != len(self.values)
        self.columns: list[Any] = []  # A frame's, in the order of a row's entries.

    def __len__(self) -> int:
        return len(self.starts) - 1

    @kernel
    def span(self, row: int) -> tuple[int, int]:
        if self.shared:
            return row * len(self.keys), (row + 1) * len(self.keys)
        return self.starts[row], self.starts[row + 1]

    @kernel
    def entries(self, row: int) -> tuple[Ints, Floats]:
        first, last = self.span(row)
        return self.keys if self.shared else self.keys[first:last], self.values[first:last]

    def row(self, row: int) -> Row:
        first, last = self.starts[row : row + 2]
        keys = self.keys if self.shared else self.keys[first:last]
        return keys.tobytes(), self.values[first:last].tobytes(), self.context(row)

    def names(self, rows: Ints, entries: Ints) -> Iterator[tuple[int, str | None]]:
        """The name of each row's entry, with its index in the two, in no particular order."""
        groups = defaultdict(list)
        for index, group in enumerate((entries if self.columns else rows).tolist()):
            groups[group].append(index)
        for group, indices in groups.items():
            if not self.columns:
                names = entry_names(self.row(group), entries[indices].tolist())
            elif self.keys[group] & 1:
                column = self.columns[group]
                names = list(map(f"{column.name}=".__add__, column[rows[indices]].to_list()))
            else:
                names = [self.columns[group].name] * len(indices)
            yield from zip(indices, names, strict=True)


def read_block(contexts: Any, place: Place = "Row {}: ".format) -> Block:
    """Read a 2-D array, a Polars frame or a list of contexts. `place` names a row in errors."""
    if isinstance(contexts, np.ndarray) and contexts.ndim == 2 and contexts.dtype.kind in "fiub":
        block = _dense(vector_keys(contexts.shape[1]), contexts, contexts.__getitem__)
    elif hasattr(contexts, "iter_rows"):
        block = _frame(contexts, place)
    else:
        block = _ragged(contexts, place)
    infinite = np.isinf(block.values)
    if infinite.any():
        row = int(np.searchsorted(block.starts, infinite.argmax(), side="right")) - 1
        refuse_infinite(block.context(row), place(row))
    return block


def _dense(keys: bytes, values: Any, context: Callable[[int], Context]) -> Block:
    rows, width = values.shape
    starts = np.arange(rows + 1) * width
    return Block(np.frombuffer(keys, np.int64), values.reshape(-1), starts, context)


def _ragged(contexts: Sequence[Context], place: Place) -> Block:
    given, starts = list(contexts), np.zeros(len(contexts) + 1, np.int64)
    keys, values = np.empty(1 << 14, np.int64), np.empty(1 << 14)
    fill = bind(MethodType(_fill, WALKER), object(), 0, starts, keys, values)
    row = 0
    while (row := fill(given, row, starts, keys, values)) < len(given):
        its_keys, its_values, _ = read_one(given, row, place)
        first = int(starts[row])
        last = starts[row + 1] = first + len(its_keys) // 8
        if 2 * last - first > len(keys):
            room = last + min(32 * last, int(1.1 * last / (row + 1) * (len(given) - row)))
            before, room = (keys[:first], values[:first]), max(room, 3 * len(keys) // 2)
            keys, values = np.empty(room, np.int64), np.empty(room)
            keys[:first], values[:first] = before
        keys[first:last] = np.frombuffer(its_keys, np.int64)
        values[first:last] = np.frombuffer(its_values)
        row += 1
    return Block(keys[: starts[-1]], values[: starts[-1]], starts, contexts.__getitem__)


@kernel
def _fill(
    walker: Walker, contexts: Any, first: int, starts: Ints, keys: Ints, values: Floats
) -> int:
    """Read from the row `first` on. Returns the first that is unusual, or may not fit."""
    items = walker.items
    for row in range(first, len(starts) - 1):
        start = starts[row]
        read = walker.walk(py.list_item(py.address_of(contexts), row), BORROWED)
        if read == 0 or start + items.count + items.filled > len(keys):
            return row
        starts[row + 1] = start + items.lay_out(keys[start:], values[start:])
    return len(starts) - 1


def _frame(frame: Any, place: Place) -> Block:
    import polars as pl

    schema = frame.schema
    texts = [kind in (pl.String, pl.Categorical, pl.Enum) for kind in schema.values()]
    for kind, is_text in zip(schema.values(), texts, strict=True):
        if not (is_text or kind.is_integer() or kind.is_float() or kind in (pl.Boolean, pl.Null)):
            return _ragged(frame.to_dicts(), place)
    keys, places, _ = read_context({name: column for column, name in enumerate(schema)})
    order = np.frombuffer(places).astype(np.int64)
    columns = list(map(frame.to_series, order.tolist()))
    coded = np.array(texts, np.int64)[order]
    values = [
        _codes(column.cast(pl.String)) if is_text else _numbers(column)
        for column, is_text in zip(columns, coded, strict=True)
    ]
    keys = (np.frombuffer(keys, np.int64) + coded).tobytes()
    block = _dense(keys, _side_by_side(values, len(frame)), lambda i: frame.row(i, named=True))
    block.columns = columns
    return block


def _side_by_side(columns: list[Any], rows: int) -> Any:
    """As `np.column_stack`, but in strips that fit the processor's cache."""
    matrix, strip = np.empty((rows, len(columns))), np.empty((32, min(rows, 2000)))
    for start, first in product(range(0, rows, 2000), range(0, len(columns), 32)):
        part = strip[: len(columns) - first, : rows - start]
        for line, column in zip(part, columns[first : first + 32], strict=True):
            line[:] = column[start : start + 2000]
        matrix[start : start + 2000, first : first + 32] = part.T
    return matrix


def _numbers(column: Any) -> Any:
    """NaN where one is missing."""
    return (column.cast(float) if column.has_nulls() else column).to_numpy()


def _codes(column: Any) -> Floats:
    """The value of each text's entry."""
    text = np.frombuffer((column.str.join("").item() or "").encode(), np.uint8)
    codes = column.str.len_bytes().cast(float).to_numpy(writable=True)
    _code_by_length(text, codes)
    return codes  # type: ignore[no-any-return]


@kernel
def _code_by_length(text: Any, cells: Floats) -> None:
    """Replace each length by the code of that much of the text. NaN stays."""
    start = 0
    for i in range(len(cells)):
        if cells[i] == cells[i]:
            end = start + int(cells[i])
            cells[i], start = text_code(text[start:end]), end
