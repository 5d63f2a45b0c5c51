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
from feint.features.keys import words_key
from feint.features.names import entry_names, refuse_infinite, safe_name
from feint.features.reader import WALKER, Context, Row, read_context, vector_keys
from feint.features.rows import Place, read_one
from feint.features.strings import Strings, read_strings
from feint.features.walker import BORROWED, Walker
from feint.inputs import MAX_FEATURES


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
                names = [safe_name(column.name, text) for text in column[rows[indices]]]
            else:
                names = [safe_name(self.columns[group].name)] * len(indices)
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
    column_keys = np.frombuffer(keys, np.int64) + coded
    values, words = [], {}
    for column, key in zip(columns, column_keys.tolist(), strict=True):
        if key & 1:
            strings = read_strings(column.cast(pl.String))
            if len(strings.words):
                words[words_key(key)] = strings
        values.append(strings.codes if key & 1 else _numbers(column))
    matrix = _side_by_side(values, len(frame))
    block = _dense(column_keys.tobytes(), matrix, lambda i: frame.row(i, named=True))
    block.columns = columns
    return _with_words(block, words) if words else block


def _with_words(block: Block, words: dict[int, Strings]) -> Block:
    """Each row's words go among its entries, in the order of their keys."""
    width, word_keys = len(block.keys), sorted(words)
    counts = sum(strings.word_counts for strings in words.values())
    fits = width + counts <= MAX_FEATURES
    starts = np.r_[0, np.cumsum(width + counts * fits)]
    merged = Block(np.empty(starts[-1], np.int64), np.empty(starts[-1]), starts, block.context)
    ends, first = starts[:-1].copy(), 0
    for key, last in zip(
        [*word_keys, 0], [*block.keys.searchsorted(word_keys), width], strict=True
    ):
        _append_columns(merged, ends, block, first, int(last))
        if key:
            _append_words(merged, ends, key, words[key].words, words[key].word_counts, fits)
        first = int(last)
    return merged


@kernel
def _append_columns(merged: Block, ends: Ints, block: Block, first: int, last: int) -> None:
    for row in range(len(ends)):
        keys, values = block.entries(row)
        for column in range(first, last):
            merged.keys[ends[row]], merged.values[ends[row]] = keys[column], values[column]
            ends[row] += 1


@kernel
def _append_words(
    merged: Block, ends: Ints, key: int, words: Floats, counts: Ints, fits: Any
) -> None:
    start = 0
    for row in range(len(ends)):
        for word in range(start, start + counts[row] * fits[row]):
            merged.keys[ends[row]], merged.values[ends[row]] = key, words[word]
            ends[row] += 1
        start += counts[row]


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
