"""Read many contexts, each into a row of its own."""

import reprlib
from collections.abc import Callable
from itertools import repeat
from typing import Any

import numpy as np

from feint.features.reader import Row, read_unusual, vector_keys, walk


def read_rows(contexts: Any, place: Callable[[int], str] = "Row {}: ".format) -> list[Row]:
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
    rows = list(map(walk(), contexts, repeat(False)))
    for index in [index for index, row in enumerate(rows) if row[2] is None]:
        try:
            rows[index] = read_unusual(contexts[index])
        except (TypeError, ValueError) as error:
            raise type(error)(f"{place(index)}{error}") from None
    return rows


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
