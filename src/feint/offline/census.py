"""A first pass over a log too large for memory: its actions, and a uniform sample of its pages."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from feint.formats import Batch
from feint.formats.joining import joined
from feint.formats.ordering import batch_bytes
from feint.formats.table import Action, Floats
from feint.offline.pages import page_starts, take_pages
from feint.offline.usable import usable

_STREAM = 0x5A3F_91C7  # No small seed, which a simulated log may have been drawn with.


class Budget(NamedTuple):
    """Memory, in bytes of rows. Working on them takes a few times as much."""

    whole: int = 1 << 28  # A log up to this size is held at once.
    chunk: int = 1 << 25
    sample: int = 1 << 25
    dense: bool = False  # whether some policy gives each row a distribution of its own

    def size(self, batch: Batch) -> int:
        tabled = (self.dense or batch.slots is not None) and not batch.interval
        return batch_bytes(batch) + tabled * 32 * len(batch) * len(batch.actions)


def chunks(batches: Iterable[Batch], budget: Budget) -> Iterator[Batch]:
    """The same rows in batches of about `budget.chunk`, each starting at a page's first slot."""
    held: list[Batch] = []
    size = 0
    for batch in batches:
        own = budget.size(batch)
        pieces = max(1, own // budget.chunk)
        for rows in np.array_split(np.arange(len(batch)), min(pieces, len(batch))):
            held.append(batch.take(rows) if pieces > 1 else batch)
            size += own // pieces
            if size >= budget.chunk:
                full, held, size = joined(held), [], 0
                if full.slots is not None and (last := page_starts(full).max(initial=0)):
                    full, held = full.take(np.arange(last)), [full.take(np.arange(last, len(full)))]
                yield full
    if held:
        yield joined(held)


@dataclass
class Census:
    """`sample` has the usable pages with the smallest random `keys`, in the log's order."""

    most_pages: int
    rows: int = 0  # that are usable
    left_out: Counter[str] = field(default_factory=Counter)
    actions: set[Action] = field(default_factory=set)
    offered: set[Action] = field(default_factory=set)
    has_holdout: bool = False
    keys: Floats = field(default_factory=lambda: np.empty(0))
    sample: Batch | None = None

    @property
    def largest_key(self) -> float:
        """No page with a larger key can still enter the sample."""
        return float(self.keys.max()) if len(self.keys) >= self.most_pages else 1.0

    def merge(self, later: "Census") -> None:
        self.rows += later.rows
        self.left_out.update(later.left_out)
        self.actions |= later.actions
        self.offered |= later.offered
        self.has_holdout |= later.has_holdout
        if later.sample is not None:
            self.draw_from(later.sample, later.keys)

    def draw_from(self, batch: Batch, keys: Floats) -> None:
        every = np.concatenate([self.keys, keys])
        last = min(self.most_pages, len(every)) - 1
        if last < 0 or not (new := keys <= (limit := np.partition(every, last)[last])).any():
            return
        old, parts = self.keys <= limit, [take_pages(batch, np.flatnonzero(new))]
        if self.sample is not None and old.any():
            parts.insert(0, take_pages(self.sample, np.flatnonzero(old)))
        self.sample, self.keys = _own_actions(joined(parts)), every[every <= limit]


def census_of(
    part: Iterable[Batch], number: int, budget: Budget, most_pages: int, largest_key: float
) -> Census:
    """Each part of a log draws its own keys, so the sample is the same wherever they are read."""
    census, random = Census(most_pages), np.random.default_rng([_STREAM, number])
    for chunk in chunks(part, budget):
        census.has_holdout |= chunk.held_out is not None and bool(chunk.held_out.any())
        batch = usable(chunk, census.left_out)
        census.rows += len(batch)
        if not batch.interval:
            census.actions.update(batch.actions)
            census.offered.update(*(offer.actions for offer in batch.distinct_offers()))
        keys = random.random(len(page_starts(batch)))
        hopeful = np.flatnonzero(keys <= min(largest_key, census.largest_key))
        if len(hopeful):
            few = len(hopeful) < len(keys)
            census.draw_from(take_pages(batch, hopeful) if few else batch, keys[hopeful])
    return census


def _own_actions(batch: Batch) -> Batch:
    used, chosen = np.unique(batch.chosen, return_inverse=True)
    return replace(batch, actions=[batch.actions[index] for index in used], chosen=chosen)
