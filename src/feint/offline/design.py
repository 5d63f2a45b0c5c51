"""A log's contexts as a few standardised columns, for the reward and probability models.

The scaling looks at contexts only, never at actions or rewards.
"""

import copy
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs
from numpy.typing import NDArray

from feint.features import read_block
from feint.formats.table import Contexts, Floats, Integers
from feint.offline.contexts import each_context, sliced

Matrix = NDArray[np.float32]

_SAMPLE_ROWS = 4000
_RAW_COLUMNS = 1024
_COLUMNS = 48
_CATEGORIES = 32
_RAREST_CATEGORY = 5
_CLIP = 4.0


class Design:
    """Slicing gives rows of numbers with mean 0 and variance near 1. Missing values become 0."""

    def __init__(self, contexts: Contexts) -> None:
        self._contexts = contexts
        sample = sliced(contexts, slice(0, None, max(1, len(contexts) // _SAMPLE_ROWS)))
        self._schema = None if isinstance(contexts, list) else contexts.schema
        self._columns: list[pl.Expr] = []
        self._ids: Integers = np.empty(0, np.int64)
        if isinstance(sample, pl.DataFrame) and not sample.select(cs.nested()).width:
            self._columns = list(_frame_columns(sample))[:_RAW_COLUMNS]
        else:
            ids, counts = np.unique(_entries(sample).ids, return_counts=True)
            common = np.argsort(-counts, kind="stable")[:_RAW_COLUMNS]
            self._ids = ids[common[counts[common] >= _RAREST_CATEGORY]]

        raw = self._raw(sample)
        known = np.isfinite(raw)
        count = np.maximum(known.sum(axis=0), 1)
        with np.errstate(over="ignore", invalid="ignore"):
            self._mean = raw.sum(axis=0, where=known) / count
            spread = np.sqrt(np.square(raw - self._mean).sum(axis=0, where=known) / count)
        spread[spread < 1e-12 * np.abs(self._mean)] = 0  # a constant, but for rounding
        self._scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        scaled = self._scaled(raw)
        self._whole = scaled if len(sample) == len(contexts) else None
        self.width = len(spread)
        self._rotation: Matrix | None = None
        if self.width > _COLUMNS:
            from sklearn.utils.extmath import randomized_svd

            _, sizes, axes = randomized_svd(scaled, _COLUMNS, n_iter=2, random_state=0)
            self._rotation = axes.T / (np.sqrt(np.mean(sizes**2) / len(scaled)) or 1)

    def on(self, contexts: Contexts) -> "Design":
        """The same columns for other contexts."""
        other = copy.copy(self)
        other._contexts, other._whole = contexts, None
        return other

    def __getitem__(self, rows: slice) -> Matrix:
        scaled = self.columns(rows)
        return scaled if self._rotation is None else scaled @ self._rotation

    def columns(self, rows: slice) -> Matrix:
        """Before they are reduced: one for each number, and for each common category."""
        if self._whole is not None:
            return self._whole[rows]
        return self._scaled(self._raw(sliced(self._contexts, rows)))

    def _scaled(self, raw: NDArray[np.float64]) -> Matrix:
        scaled = np.empty_like(raw, np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            np.multiply(raw - self._mean, self._scale, out=scaled, casting="same_kind")
        np.clip(scaled, -_CLIP, _CLIP, out=scaled)
        scaled[np.isnan(scaled)] = 0
        return scaled

    def _raw(self, contexts: Contexts) -> NDArray[np.float64]:
        if self._columns and self._schema:
            return _conformed(contexts, self._schema).select(self._columns).to_numpy()
        raw = np.zeros((len(contexts), len(self._ids)))
        if len(self._ids):
            rows, ids, values = _entries(contexts)
            order = self._ids.argsort()
            columns = order.take(self._ids[order].searchsorted(ids), mode="clip")
            known = self._ids[columns] == ids
            raw[rows[known], columns[known]] = values[known]
        return raw


def _conformed(contexts: Contexts, schema: pl.Schema) -> pl.DataFrame:
    """A column that a later file of the log lacks, or gives another type, counts as missing."""
    frame = pl.DataFrame(height=len(contexts)) if isinstance(contexts, list) else contexts
    if frame.schema == schema:
        return frame

    def column(name: str, kind: pl.DataType) -> pl.Series:
        own = frame.schema.get(name)
        if own is not None and (own == kind or (own.is_numeric() and kind.is_numeric())):
            return frame[name]
        return pl.Series(name, dtype=kind).extend_constant(None, len(frame))

    return pl.DataFrame([column(name, kind) for name, kind in schema.items()])


def _frame_columns(sample: pl.DataFrame) -> Iterator[pl.Expr]:
    for position, column in enumerate(sample):
        values = pl.nth(position)
        if column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype == pl.Boolean:
            numbers = values.to_physical() if column.dtype.is_temporal() else values
            yield numbers.cast(pl.Float64).alias(str(position))
        elif column.dtype in (pl.String, pl.Categorical, pl.Enum):
            counts = Counter(column.drop_nulls().to_list())
            for category, count in counts.most_common(_CATEGORIES):
                if count >= _RAREST_CATEGORY:
                    yield (values == category).cast(pl.Float64).alias(f"{position}={category}")


class _Entries(NamedTuple):
    rows: Integers
    ids: Integers  # of a number's place, or of a category's place and text
    values: Floats


def _entries(contexts: Contexts) -> _Entries:
    """As a bandit reads them. A context that it would refuse counts as empty."""
    listed = list(each_context(contexts))
    try:
        block = read_block(listed)
    except (TypeError, ValueError):
        block = read_block(list(map(_readable, listed)))
    is_category = block.keys & 1 == 1
    codes = np.where(is_category, block.values, 0).astype(np.int64)
    rows = np.repeat(np.arange(len(block)), np.diff(block.starts))
    return _Entries(rows, block.keys ^ codes << 1, np.where(is_category, 1.0, block.values))


def _readable(context: Any) -> Any:
    try:
        read_block([context])
    except (TypeError, ValueError):
        return None
    return context
