"""A batch's contexts, one by one or in slices."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec
import polars as pl
import polars.selectors as cs

from feint.formats.table import Contexts

_PLAIN = cs.integer() | cs.float() | cs.boolean() | cs.string(include_categorical=True)
_ODDLY_NAMED = cs.matches(r'["\\\x00-\x1f]')
_CELLS_AT_ONCE = 16_384


def each_context(contexts: Contexts) -> Iterator[Any]:
    if isinstance(contexts, list):
        return iter(contexts)
    if not contexts.width:
        return ({} for _ in range(len(contexts)))
    if contexts.select(_PLAIN & ~_ODDLY_NAMED).width < contexts.width:
        return contexts.iter_rows(named=True)
    # The same mappings in half the time, for names and values that msgspec takes as they are.
    names = {f"_{place}": name for place, name in enumerate(contexts.columns)}
    row = msgspec.defstruct("Row", list(names), rename=names, gc=False)
    return chain.from_iterable(
        msgspec.to_builtins(list(map(row, *(column.to_list() for column in part))))
        for part in contexts.iter_slices(max(_CELLS_AT_ONCE // contexts.width, 256))
    )


def sliced(contexts: Contexts, rows: slice) -> Contexts:
    if isinstance(contexts, list) or contexts.width:
        return contexts[rows]
    return pl.DataFrame(height=len(range(len(contexts))[rows]))  # Polars would lose the height.
