"""Leave out the rows of a log that cannot be reweighted, and say how many and why."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from feint.formats import Batch
from feint.offline.pages import in_pages

_NOT_DRAWN = "they were not drawn with their logged probabilities, as in apprentice mode"
_HELD_OUT = "they are held out and had no choice, so they say nothing of other policies"
_LOOSE_SLOTS = (
    "they fill later slots of a ranking, and the log lacks their page's earlier slots. To judge "
    "whole pages, log each page's rows together, in the order of their slots"
)


def usable(batch: Batch, left_out: Counter[str]) -> Batch:
    """The rest of the rows, page by page. `left_out` counts the others by reason."""

    def without(unusable: NDArray[np.bool_], reason: str) -> Batch:
        left_out[reason] += int(unusable.sum())
        return batch.take(np.flatnonzero(~unusable)) if unusable.any() else batch

    if batch.held_out is not None and batch.probabilities is not None and not batch.interval:
        batch = without(batch.held_out & (batch.probabilities == 1), _HELD_OUT)
    elif batch.held_out is not None and batch.interval:
        batch = without(batch.held_out, _HELD_OUT)
    if batch.randomised is not None:
        batch = without(~batch.randomised, _NOT_DRAWN)
    paged = in_pages(batch)
    left_out[_LOOSE_SLOTS] += len(batch) - len(paged)
    return _clicks_apart(paged)


def left_out_notes(left_out: Counter[str], used: int) -> list[str]:
    total = used + left_out.total()
    return [f"Left out {n:,} of {total:,} rows: {reason}." for reason, n in left_out.items() if n]


def _clicks_apart(batch: Batch) -> Batch:
    """A row that counts both clicks and misses, as two. Its variance is then known."""
    counts, rewards = batch.counts, batch.rewards
    if counts is None or batch.slots is not None or not ((rewards >= 0) & (rewards <= 1)).all():
        return batch
    clicks, mixed = (counts * rewards).round(), (rewards > 0) & (rewards < 1)
    if not mixed.any() or not np.allclose(clicks, counts * rewards, rtol=1e-12, atol=0):
        return batch
    rows = np.repeat(np.arange(len(batch)), 1 + mixed)
    clicked = (rewards[rows] == 1) | (np.diff(rows, prepend=-1) == 0)
    counts = np.where(clicked, clicks[rows], (counts - clicks)[rows])
    return replace(batch.take(rows), rewards=1.0 * clicked, weights=counts, counts=counts)
