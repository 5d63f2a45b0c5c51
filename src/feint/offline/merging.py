"""A whole log as one batch."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import polars as pl
import polars.selectors as cs

from feint.formats import Batch, Log, Offer
from feint.formats.table import Contexts, sorted_actions

_PLAIN = cs.integer() | cs.float() | cs.boolean() | cs.string(include_categorical=True)
_ODDLY_NAMED = cs.matches(r'["\\\x00-\x1f]')
_CELLS_AT_ONCE = 16_384
# What a row has in an optional column when its own batch lacks that column.
_UNSTATED: dict[str, Any] = {
    "probabilities": np.nan,
    "distributions": None,
    "weights": 1.0,
    "slots": 0,
    "randomised": True,
    "times": np.nan,
}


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


def merged(log: Log) -> Batch:
    """Join the batches. A log without rows is an error."""
    batches = list(log)
    if not batches:
        raise ValueError(f"{log.name} has no rows, so there is nothing to evaluate a policy on.")
    if len(batches) == 1:
        return batches[0]
    actions = sorted_actions({action for batch in batches for action in batch.actions})
    index = {action: position for position, action in enumerate(actions)}
    chosen = [np.array([index[a] for a in batch.actions])[batch.chosen] for batch in batches]
    return Batch(
        _contexts([batch.contexts for batch in batches]),
        actions,
        np.concatenate(chosen),
        np.concatenate([batch.rewards for batch in batches]),
        offers=_offers(batches, Offer(actions)),
        source=batches[0].source,
        unit=batches[0].unit,
        lines=_column(batches, "lines", 0),
        **{name: _column(batches, name, unstated) for name, unstated in _UNSTATED.items()},
    )


def _column(batches: list[Batch], name: str, unstated: Any) -> Any:
    parts = [getattr(batch, name) for batch in batches]
    if all(part is None for part in parts):
        return None
    filled = [
        [unstated] * len(batch) if part is None else part
        for batch, part in zip(batches, parts, strict=True)
    ]
    return list(chain(*filled)) if unstated is None else np.concatenate(filled)


def _contexts(parts: list[Contexts]) -> Contexts:
    frames = [part for part in parts if isinstance(part, pl.DataFrame)]
    if len(frames) < len(parts) or any(frame.schema != frames[0].schema for frame in frames):
        return [context for part in parts for context in each_context(part)]
    return pl.concat(frames) if frames[0].width else pl.DataFrame(height=sum(map(len, frames)))


def _offers(batches: list[Batch], everything: Offer) -> Offer | list[Offer] | None:
    first = batches[0].offers
    if not isinstance(first, list) and all(batch.offers == first for batch in batches):
        return first
    return [batch.offer(row) or everything for batch in batches for row in range(len(batch))]
