"""Many contexts in flat arrays, for a compiled loop. They read exactly as they would one by one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feint.compiled import Floats, Ints, Part
from feint.features.keys import MAX_FEATURES, ROOT, category_code, child_key, vector_keys
from feint.features.reader import Context, Reader, refuse_infinite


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


def read_block(contexts: Any, place: Callable[[int], str] = "Row {}: ".format) -> Block:
    """Read a 2-D array, a Polars frame or a list of contexts. `place` names a row in errors."""
    if isinstance(contexts, np.ndarray) and contexts.ndim == 2 and contexts.dtype.kind in "fiub":
        block = _dense(vector_keys(ROOT, contexts.shape[1]), contexts, contexts.__getitem__)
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
    if width > MAX_FEATURES:
        raise ValueError(f"A row has {width:,} features, over the limit of {MAX_FEATURES:,}.")
    starts = np.arange(rows + 1) * width
    return Block(np.frombuffer(keys, np.int64), values.reshape(-1), starts, context)


def _ragged(contexts: Sequence[Context], place: Callable[[int], str]) -> Block:
    read, keys, values = Reader().read, [], []
    try:
        for context in contexts:
            row = read(context)
            keys.append(row[0])
            values.append(row[1])
    except (TypeError, ValueError) as error:
        raise type(error)(f"{place(len(keys))}{error}") from None
    return Block(
        np.frombuffer(bytearray().join(keys), np.int64),
        np.frombuffer(bytearray().join(values)),
        np.cumsum([0, *map(len, keys)]) // 8,
        contexts.__getitem__,
    )


def _frame(frame: Any, place: Callable[[int], str]) -> Block:
    import polars as pl

    numbers, texts = [], []
    for name, kind in sorted(frame.schema.items()):
        if kind.is_integer() or kind.is_float() or kind in (pl.Boolean, pl.Null):
            numbers.append(name)
        elif kind in (pl.String, pl.Categorical, pl.Enum):
            texts.append(name)
        else:
            return _ragged(frame.to_dicts(), place)
    columns = [frame[name].cast(pl.Float64) for name in numbers]
    for name in texts:
        column = frame[name].cast(pl.String)
        seen = column.drop_nulls().unique().to_list()
        codes = list(map(category_code, seen))
        columns.append(column.replace_strict(seen, codes, default=None, return_dtype=pl.Float64))
    values = pl.DataFrame(columns).to_numpy(order="c") if columns else np.empty((len(frame), 0))
    keys = [child_key(ROOT, name) for name in numbers] + [child_key(ROOT, n) + 1 for n in texts]
    return _dense(np.array(keys, np.int64).tobytes(), values, lambda i: frame.row(i, named=True))
