"""The rows of a log that can be reweighted, in the order of their decisions."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from feint.formats import Batch, Offer
from feint.formats.table import Action, Floats, Integers, sorted_actions
from feint.offline.choices import Choices
from feint.offline.design import Design
from feint.offline.pages import page_starts, remaining_offers, repeats_an_action, take_pages

# Beyond this many standard errors, a log-wide check does not blame chance.
IMPLAUSIBLE = 5.0
LARGEST_WEIGHT = 1e30  # Its cube must stay finite.
_ROWS_CHECKED = 100_000


class Scale(NamedTuple):
    """Rewards are summed on a scale of their own, where they are small and centred."""

    unit: float
    centre: float

    @property
    def origin(self) -> float:
        return self.centre * self.unit

    def own(self, reward: float) -> float:
        return reward / self.unit - self.centre


class Layout(NamedTuple):
    """What all the chunks of a log have in common."""

    total: int  # rows
    chosen: list[Action]
    only_offered: list[Action]
    scale: Scale
    repeats_actions: bool  # within a page

    @classmethod
    def of(
        cls, batch: Batch, total: int, actions: tuple[list[Action], list[Action]] | None = None
    ) -> Self:
        """From a whole log, or from a sample and all the `actions`."""
        if batch.interval:
            actions = [], []
        elif actions is None:
            offered = set[Action]().union(*(offer.actions for offer in batch.distinct_offers()))
            actions = list(batch.actions), sorted_actions(offered - {*batch.actions})
        worst, best = float(batch.rewards.min()), float(batch.rewards.max())
        unit = best / 2 - worst / 2 or abs(best) or 1.0
        scale = Scale(unit, float(np.average(batch.rewards / unit, weights=batch.weights)))
        return cls(total, *actions, scale, batch.slate or repeats_an_action(batch))


class Rows:
    """Usable rows, made ready for many policies. `rewards` are on the layout's scale."""

    earlier: Integers  # For a later slot: where each row's page is among the slot before's rows.

    def __init__(self, batch: Batch, layout: Layout, in_order: bool = True, slot: int = 0) -> None:
        self.layout, self.total, self.slot = layout, layout.total, slot
        self.actions = layout.chosen + layout.only_offered
        self.index = {action: position for position, action in enumerate(self.actions)}
        self.is_whole = len(batch) >= layout.total  # or else a sample, or a chunk
        self.states_offers = batch.offers is not None
        if not batch.interval and batch.actions != layout.chosen:
            places = np.array([self.index[action] for action in batch.actions])
            batch = replace(batch, actions=layout.chosen, chosen=places[batch.chosen])
        ordered = _in_decision_order(batch) if in_order else batch
        self.was_reordered, batch = ordered is not batch, ordered
        ranks = batch.slots is not None and not (layout.repeats_actions or batch.interval)
        if ranks and not isinstance(batch.offers, list) and batch.distributions is None:
            batch = replace(batch, offers=remaining_offers(batch, self._only_offer(batch)))
        self.batch, self.probabilities = batch, probabilities_of(batch)
        if self.probabilities.min() < 1 / LARGEST_WEIGHT:
            self.probabilities = np.maximum(self.probabilities, 1 / LARGEST_WEIGHT)
        self.rewards: Floats = batch.rewards / layout.scale.unit
        self.rewards -= layout.scale.centre
        self.counts = 1.0 if batch.weights is None else batch.weights
        # Only clicks tell how the decisions that a row counts differ among themselves.
        self.separate = batch.counts is not None and bool(np.isin(batch.rewards, (0, 1)).all())

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def by_slot(self) -> list["Rows"]:
        # Caching the first answer would make a cycle, which keeps each chunk in memory.
        return [self] if self.batch.slots is None else self._slots

    @cached_property
    def _slots(self) -> list["Rows"]:
        slots = self.batch.slots
        assert slots is not None
        each: list[Rows] = []
        before = np.empty(0, int)
        for slot in range(slots.max() + 1):
            at = np.flatnonzero(slots == slot)
            each.append(Rows(replace(self.batch.take(at), slots=None), self.layout, False, slot))
            each[-1].earlier, each[-1].is_whole = before.searchsorted(at - 1), self.is_whole
            before = at
        return each

    @property
    def offers(self) -> list[tuple[Action, ...]]:
        """The distinct ones."""
        return self._offers[0]

    @property
    def offer_of_row(self) -> Integers | None:
        return self._offers[1]

    @cached_property
    def _offers(self) -> tuple[list[tuple[Action, ...]], Integers | None]:
        batch = self.batch
        if not isinstance(batch.offers, list):
            return [tuple(self._only_offer(batch).actions)], None
        seen: dict[tuple[Action, ...], int] = {}
        number = {
            id(offer): seen.setdefault(tuple(offer.actions), len(seen))
            for offer in batch.distinct_offers()
        }
        which = np.array([number[id(offer)] for offer in batch.offers])
        return list(seen), which if len(seen) > 1 else None

    def _only_offer(self, batch: Batch) -> Offer:
        stated = batch.offers
        return stated if isinstance(stated, Offer) else Offer(sorted_actions(self.layout.chosen))

    @cached_property
    def certain(self) -> Integers:
        """The rows in which the logger had one choice."""
        return np.flatnonzero(self.probabilities == 1)

    @cached_property
    def times_chosen(self) -> Integers:
        return np.bincount(self.batch.chosen, minlength=len(self.actions))

    @cached_property
    def uniform(self) -> Choices:
        """An even chance for each offered action."""
        columns = [list(map(self.index.__getitem__, offer)) for offer in self.offers]
        chances = ([1 / len(offer)] * len(offer) for offer in columns)
        return Choices.of(columns, chances, len(self.actions), self.offer_of_row)

    @cached_property
    def design(self) -> Design:
        return Design(self.batch.contexts)


def probabilities_of(batch: Batch) -> Floats:
    if batch.probabilities is None:
        raise ValueError(
            f"{batch.source} has no probabilities, so its rows cannot be reweighted. Name the "
            "column that has them, or have them estimated with estimate_probabilities=True "
            "(--estimate-probabilities on the command line)."
        )
    return batch.probabilities


def _in_decision_order(batch: Batch) -> Batch:
    """Sort by time if known. Shuffle a log sorted by outcome, where position betrays the row."""
    if batch.times is not None:
        times = batch.times[page_starts(batch)]
        if np.isfinite(times).all() and (np.diff(times) < 0).any():
            batch = take_pages(batch, np.argsort(times, kind="stable"))
    firsts = batch if batch.slots is None else batch.take(page_starts(batch))
    if _sorted_by_outcome(firsts):
        return take_pages(batch, np.random.default_rng(0).permutation(len(firsts)))
    return batch


def _sorted_by_outcome(batch: Batch) -> bool:
    probabilities = probabilities_of(batch)
    for column in (batch.rewards, probabilities):
        if column[0] != column[-1]:
            ordered = np.less_equal if column[0] < column[-1] else np.greater_equal
            if ordered(column[:-1], column[1:]).all():
                return True
    # In decision order, the policy "repeat the last action" has weights that average 1 at most.
    chosen, chances = batch.chosen[:_ROWS_CHECKED], probabilities[1:_ROWS_CHECKED]
    weights = 1 / np.maximum(chances[chosen[1:] == chosen[:-1]], len(chosen) ** -0.5)
    return bool(standard_errors_above(weights.sum(), weights @ weights, len(chosen)) > IMPLAUSIBLE)


def standard_errors_above(
    total: Floats | float, squares: Floats | float, rows: Floats | float
) -> Floats:
    """How far the sum of some rows' weights exceeds their number, given their sum of squares."""
    variance = np.maximum(squares - np.square(total) / np.maximum(rows, 1), 0)
    return np.asarray((total - rows) / np.sqrt(variance + 1))
