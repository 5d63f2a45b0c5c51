"""A ranking's rows as pages: adjacent, and in the order of their slots."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feint.formats import Batch, Offer
from feint.formats.table import Action, Integers

# Without page ids, rows that follow each other less often than this do so by coincidence.
_ADJACENT_SHARE = 0.95


def page_starts(batch: Batch) -> Integers:
    """A decision outside any ranking is a page of its own."""
    return np.arange(len(batch)) if batch.slots is None else np.flatnonzero(batch.slots == 0)


def take_pages(batch: Batch, pages: Integers) -> Batch:
    """The given pages, in the given order."""
    if batch.slots is None:
        return batch.take(pages)
    starts = page_starts(batch)
    sizes = np.diff(starts, append=len(batch))[pages]
    return batch.take(
        np.repeat(starts[pages] - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
    )


def in_pages(batch: Batch) -> Batch:
    """The rows that the log has all the earlier slots of, page by page."""
    slots = batch.slots
    if slots is None or not slots.any():
        return batch if slots is None else replace(batch, slots=None, pages=None)
    pages = np.cumsum(slots == 0)
    if batch.pages is not None:
        rows = pl.DataFrame({"id": pl.Series(batch.pages, dtype=pl.String), "run": pages})
        key = pl.when(pl.col("id").is_null()).then("run")
        firsts = rows.with_row_index().select(pl.col("index").min().over("id", key))
        pages = firsts.to_series().to_numpy()
    order = np.arange(len(slots)) if batch.pages is None else np.lexsort((slots, pages))
    whole = _follow_their_first_slot(pages[order], slots[order])
    if batch.pages is None and whole[slots > 0].mean() < _ADJACENT_SHARE:
        whole = slots == 0
    kept = order[whole]
    if not np.array_equal(kept, np.arange(len(slots))):
        batch = batch.take(kept)
    return replace(batch, slots=batch.slots if slots[kept].any() else None, pages=None)


def _follow_their_first_slot(pages: Integers, slots: Integers) -> NDArray[np.bool_]:
    rows = np.arange(len(slots))
    follows = np.r_[False, (np.diff(pages) == 0) & (np.diff(slots) == 1)]
    return np.asarray(slots[np.maximum.accumulate(np.where(follows, 0, rows))] == 0)


def repeats_an_action(batch: Batch) -> bool:
    """Whether some page shows one action twice, as a slate with a choice for each slot may."""
    if batch.slots is None:
        return False
    places = np.cumsum(batch.slots == 0) * len(batch.actions) + batch.chosen
    return len(np.unique(places)) < len(places)


def remaining_offers(batch: Batch, offer: Offer) -> list[Offer]:
    """For each row, the `offer` less what its page's earlier slots took."""

    @cache
    def without(taken: frozenset[Action]) -> Offer:
        kept = [place for place, action in enumerate(offer.actions) if action not in taken]
        features = offer.features and [offer.features[place] for place in kept]
        return Offer([offer.actions[place] for place in kept], features)

    assert batch.slots is not None
    shown = [batch.actions[index] for index in batch.chosen.tolist()]
    return [without(frozenset(shown[row - n : row])) for row, n in enumerate(batch.slots.tolist())]
