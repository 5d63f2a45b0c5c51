"""Several batches as one."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from feint.formats.batch import Batch, Offer, equal
from feint.formats.table import Contexts, sorted_actions

# What a row has in an optional column when its own batch lacks that column.
_UNSTATED: dict[str, Any] = {
    **dict.fromkeys(("probabilities", "times"), np.nan),
    **dict.fromkeys(("weights", "counts"), 1.0),
    **dict.fromkeys(("distributions", "ids", "pages", "units", "costs")),
    "phases": 0.5,
    "slots": 0,
    "randomised": True,
    "held_out": False,
}


def joined(batches: Sequence[Batch]) -> Batch:
    """The rows of one or more batches. Each still knows its own file and line."""
    first = batches[0]
    if len(batches) == 1:
        return first
    entries = [batch.entries for batch in batches if batch.entries]
    if 0 < len(entries) < len(batches):
        batches, entries = [batch.plain() for batch in batches], []
    actions = sorted_actions({action for batch in batches for action in batch.actions})
    index = {action: position for position, action in enumerate(actions)}
    chosen = [np.array([index[a] for a in batch.actions])[batch.chosen] for batch in batches]
    lines = [np.arange(1, len(one) + 1) if one.lines is None else one.lines for one in batches]
    ends = [end for batch in batches for end in batch.interval or ()]
    return Batch(
        _contexts([batch.contexts for batch in batches]),
        actions,
        np.concatenate(chosen),
        np.concatenate([batch.rewards for batch in batches]),
        offers=_offers(batches, Offer(actions)),
        source=first.source,
        unit=first.unit,
        lines=np.concatenate(lines),
        sources=_sources(batches),
        interval=(min(ends), max(ends)) if ends else None,
        entries=entries[0].joined(entries) if entries else None,
        slate=any(batch.slate for batch in batches),
        whole_context=all(batch.whole_context for batch in batches),
        **{name: _column(batches, name, unstated) for name, unstated in _UNSTATED.items()},
    )


def _column(batches: Sequence[Batch], name: str, unstated: Any) -> Any:
    parts = [getattr(batch, name) for batch in batches]
    if all(part is None for part in parts):
        return None
    filled = [
        [unstated] * len(batch) if part is None else part
        for batch, part in zip(batches, parts, strict=True)
    ]
    return list(chain(*filled)) if unstated is None else np.concatenate(filled)


def _sources(batches: Sequence[Batch]) -> Any:
    if all(one.sources is None and one.source == batches[0].source for one in batches):
        return None
    return np.concatenate(
        [
            np.array([one.source], object).repeat(len(one)) if one.sources is None else one.sources
            for one in batches
        ]
    )


def _contexts(parts: list[Contexts]) -> Contexts:
    frames = [part for part in parts if isinstance(part, pl.DataFrame)]
    if len(frames) == len(parts):
        if not any(frame.width for frame in frames):
            return pl.DataFrame(height=sum(map(len, frames)))
        if all(frame.width for frame in frames) and _have_one_kind(frames):
            return pl.concat(frames, how="diagonal_relaxed", rechunk=True)
    return list(chain.from_iterable(map(_mappings, parts)))


def _have_one_kind(frames: list[pl.DataFrame]) -> bool:
    """Whether joining the frames would turn no number into a text."""
    kinds: dict[str, Any] = {}
    for name, kind in {column for frame in frames for column in frame.schema.items()}:
        broad = "number" if kind.is_integer() or kind.is_float() else str(kind)
        if kind != pl.Null and kinds.setdefault(name, broad) != broad:
            return False
    return True


def _mappings(contexts: Contexts) -> list[Any]:
    if isinstance(contexts, list):
        return contexts
    return contexts.to_dicts() if contexts.width else [{} for _ in range(len(contexts))]


def _offers(batches: Sequence[Batch], everything: Offer) -> Offer | list[Offer] | None:
    first = batches[0].offers
    if not isinstance(first, list) and all(equal(batch.offers, first) for batch in batches):
        return first
    return [batch.offer(row) or everything for batch in batches for row in range(len(batch))]
