"""Many contexts in flat arrays, for a compiled loop. They read exactly as they would one by one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feint.compiled import Floats, Ints, Part, kernel
from feint.features.names import refuse_infinite
from feint.features.reader import Context, category_code, read_context, vector_keys
from feint.features.rows import read_rows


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

    def __len__(self) -> int:
        return len(self.starts) - 1

    @kernel
    def span(self, row: int) -> tuple[int, int]:
        if self.shared:
            return row * len(self.keys), (row + 1) * len(self.keys)
        return self.starts[row], self.starts[row + 1]


def read_block(contexts: Any, place: Callable[[int], str] = "Row {}: ".format) -> Block:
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


def _ragged(contexts: Sequence[Context], place: Callable[[int], str]) -> Block:
    rows = read_rows(list(contexts), place)
    keys, values = [row[0] for row in rows], [row[1] for row in rows]
    return Block(
        np.frombuffer(bytearray().join(keys), np.int64),
        np.frombuffer(bytearray().join(values)),
        np.cumsum([0, *map(len, keys)]) // 8,
        contexts.__getitem__,
    )


def _frame(frame: Any, place: Callable[[int], str]) -> Block:
    import polars as pl

    schema = frame.schema
    texts = [kind in (pl.String, pl.Categorical, pl.Enum) for kind in schema.values()]
    for kind, is_text in zip(schema.values(), texts, strict=True):
        if not (is_text or kind.is_integer() or kind.is_float() or kind in (pl.Boolean, pl.Null)):
            return _ragged(frame.to_dicts(), place)
    keys, places, _ = read_context({name: column for column, name in enumerate(schema)})
    order = np.frombuffer(places).astype(np.int64)
    columns = frame.get_columns()
    values = [_codes(columns[i]) if texts[i] else columns[i].cast(pl.Float64) for i in order]
    matrix = _side_by_side([column.to_numpy() for column in values], len(frame))
    keys = (np.frombuffer(keys, np.int64) + np.array(texts, np.int64)[order]).tobytes()
    return _dense(keys, matrix, lambda i: frame.row(i, named=True))


def _side_by_side(columns: list[Any], rows: int) -> Any:
    """As `np.column_stack`, but in strips that fit the processor's cache."""
    matrix, strip = np.empty((rows, len(columns))), np.empty((len(columns), min(rows, 1000)))
    for start in range(0, rows, 1000):
        part = strip[:, : rows - start]
        for line, column in zip(part, columns, strict=True):
            line[:] = column[start : start + 1000]
        matrix[start : start + 1000] = part.T
    return matrix


def _codes(column: Any) -> Any:
    import polars as pl

    column = column.cast(pl.String)
    seen = column.drop_nulls().unique().to_list()
    codes = list(map(category_code, seen))
    return column.replace_strict(seen, codes, default=None, return_dtype=pl.Float64)
