"""Read many contexts, each into a row of its own."""

import math
import reprlib
from collections.abc import Callable
from functools import cache
from itertools import repeat
from types import MethodType
from typing import Any

import numpy as np

from feint.compiled import kernel
from feint.compiled import objects as py
from feint.compiled.kernels import bind
from feint.features.names import refuse_infinite
from feint.features.reader import WALKER, Row, read_context, vector_keys
from feint.features.walker import BORROWED, COPIED, Walker

Place = Callable[[int], str]
"""Names a row, to start an error's message with."""


def read_rows(contexts: Any, place: Place = "Row {}: ".format) -> list[Row]:
    """Read a 2-D array, a data frame or a list of contexts. `place` names a row in errors."""
    if isinstance(contexts, np.ndarray) and contexts.ndim == 2:
        if type(contexts) is np.ndarray and contexts.dtype.kind in "fiub" and contexts.size:
            width = contexts.shape[1]
            keys, numbers = vector_keys(width), np.ascontiguousarray(contexts, np.float64)
            return list(
                zip(repeat(keys), numbers.view(f"V{8 * width}")[:, 0].tolist(), repeat(None))
            )
        contexts = list(np.asarray(contexts) if isinstance(contexts, np.matrix) else contexts)
    elif not isinstance(contexts, list | tuple):
        contexts = _mappings(contexts)
    return read_again(list(contexts), [None] * len(contexts), place)


def read_again(contexts: list[Any], earlier: list[Any], place: Place) -> list[Row]:
    """Each context's row. Where the `earlier` one has the same entries, it is that very object."""
    rows = earlier.copy()
    if not _compiled()(contexts, rows):
        return rows
    unusual = [index for index, row in enumerate(rows) if row is None]
    for index in unusual:
        row, last = read_one(contexts, index, place), earlier[index]
        rows[index] = last if last and last[:2] == row[:2] else row
    if np.isinf(np.frombuffer(b"".join([rows[index][1] for index in unusual]))).any():
        for index in unusual:
            refuse_infinite(contexts[index], place(index))
    return rows


def read_one(contexts: Any, index: int, place: Place) -> Row:
    try:
        return read_context(contexts[index])
    except (TypeError, ValueError) as error:
        raise type(error)(f"{place(index)}{error}") from None


@cache
def _compiled() -> Callable[..., int]:
    return bind(MethodType(_renew, WALKER), object(), object())


@kernel
def _renew(walker: Walker, contexts: Any, rows: Any) -> int:
    """Bring each of `rows` up to date. Returns how many it set to None, for Python to read."""
    contexts, rows, left = py.address_of(contexts), py.address_of(rows), 0
    for index in range(py.length_of(rows)):
        context, row = py.list_item(contexts, index), py.list_item(rows, index)
        if row != walker.none and _is_current(walker, context, row):
            continue
        row = _new_row(walker, context)
        if row == 0:
            row, left = walker.none, left + 1
            py.retain(row)
        py.give_to_list(rows, index, row)
    return left


@kernel
def _is_current(walker: Walker, context: int, row: int) -> bool:
    if walker.walk(context, BORROWED) == 0:
        return False
    count = walker.items.lay_out(walker.keys, walker.values)
    return _holds(py.tuple_item(row, 0), py.start_of(walker.keys), count) and _holds(
        py.tuple_item(row, 1), py.start_of(walker.values), count
    )


@kernel
def _holds(data: int, start: int, count: int) -> bool:
    """Whether a bytes object is a copy of the `count` words at `start`."""
    if py.length_of(data) != 8 * count:
        return False
    ours, theirs, differences = py.ints_at(py.bytes_start(data), count), py.ints_at(start, count), 0
    for i in range(count):
        differences |= ours[i] ^ theirs[i]
    return differences == 0


@kernel
def _new_row(walker: Walker, context: int) -> int:
    """A new reference to the context's row, or 0 if it is unusual or has an infinite value."""
    copy = walker.walk(context, COPIED)
    if copy == 0:
        return 0
    count, infinite = walker.items.lay_out(walker.keys, walker.values), False
    for i in range(count):
        infinite |= abs(walker.values[i]) == math.inf
    keys = py.new_bytes(py.start_of(walker.keys), 8 * count)
    values = py.new_bytes(py.start_of(walker.values), 8 * count)
    row = py.new_tuple(3) if keys and values and not infinite else 0
    for at, field in enumerate((keys, values, copy)):
        if row:
            py.give_to_tuple(row, at, field)
        else:
            py.release(field)
    py.clear_error()
    return row


def _mappings(source: Any) -> list[dict[Any, Any]]:
    import narwhals

    if not narwhals.dependencies.is_into_dataframe(source):
        raise TypeError(
            f"contexts is {reprlib.repr(source)}, but must be a 2-D array, a data frame or a "
            "list of contexts. For one context, use decide."
        )
    frame = narwhals.from_native(source, eager_only=True)
    columns = [column.to_list() for column in frame.iter_columns()]
    if not columns:
        return [{}] * len(frame)
    return list(map(dict, map(zip, repeat(frame.columns), zip(*columns, strict=True))))
