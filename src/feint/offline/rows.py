"""The rows of a log that can be reweighted, in the order of their decisions."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from feint.formats import Batch, Offer
from feint.formats.table import Action, Floats, Integers, sorted_actions
from feint.offline.choices import Choices
from feint.offline.design import Design
from feint.offline.propensities import estimated_probabilities

# Beyond this many standard errors, a log-wide check does not blame chance.
IMPLAUSIBLE = 5.0
_ROWS_CHECKED = 100_000
_SMALLEST_PROBABILITY = 1e-30  # the cube of a weight must stay finite


class Rows:
    """A log made ready for many policies. `notes` says what was left out or assumed.

    `rewards` are on a scale of their own: the log's are `origin + unit * rewards`.
    """

    def __init__(self, batch: Batch, estimate_probabilities: bool = False) -> None:
        self.notes: list[str] = []
        self.estimated_probabilities = estimate_probabilities
        batch = self._usable(batch)
        if estimate_probabilities:
            batch = replace(batch, probabilities=estimated_probabilities(batch), distributions=None)
            self.notes.append(
                "The probabilities are estimated from the context, not logged. The result holds "
                "only if the context has everything that the logger looked at, and the interval "
                "leaves out the error of that estimate."
            )
        self.batch = batch = _in_decision_order(batch)
        self.probabilities = probabilities_of(batch)
        if self.probabilities.min() < _SMALLEST_PROBABILITY:
            self.probabilities = np.maximum(self.probabilities, _SMALLEST_PROBABILITY)
        self.counts = 1.0 if batch.weights is None else batch.weights
        self.offers, self.offer_of_row = _distinct_offers(batch)
        offered = {action for offer in self.offers for action in offer}
        self.actions: list[Action] = [*batch.actions, *sorted_actions(offered - {*batch.actions})]
        self.index = {action: position for position, action in enumerate(self.actions)}

        worst, best = float(batch.rewards.min()), float(batch.rewards.max())
        self.unit = best / 2 - worst / 2 or abs(best) or 1.0
        self.rewards: Floats = batch.rewards / self.unit
        self._centre = float(self.rewards.mean())
        self.rewards -= self._centre
        self.origin = self._centre * self.unit

    def __len__(self) -> int:
        return len(self.batch)

    def to_own_scale(self, reward: float) -> float:
        return reward / self.unit - self._centre

    @cached_property
    def times_chosen(self) -> Integers:
        return np.bincount(self.batch.chosen, minlength=len(self.actions))

    @cached_property
    def uniform(self) -> Choices:
        return self.even_among(self.offers)

    def even_among(self, offers: list[tuple[Action, ...]]) -> Choices:
        """An even chance for each action, given the actions to take for each distinct offer."""
        columns = [[self.index[action] for action in offer] for offer in offers]
        chances = ([1 / len(offer)] * len(offer) for offer in columns)
        return Choices.of(columns, chances, len(self.actions), self.offer_of_row)

    @cached_property
    def design(self) -> Design:
        return Design(self.batch.contexts)

    def _usable(self, batch: Batch) -> Batch:
        if batch.randomised is not None:
            batch = self._without(
                batch,
                ~batch.randomised,
                "they were not drawn with their logged probabilities, as in apprentice mode",
            )
        if batch.slots is not None:
            batch = self._without(
                batch,
                batch.slots > 0,
                "they fill later slots of a ranking, whose probabilities depend on the earlier "
                "slots. The estimate is for the first slot",
            )
        if len(batch) < 2:
            raise ValueError(
                " ".join(
                    [
                        f"{batch.source} has {'one usable row' if len(batch) else 'no usable rows'}"
                        ", but an interval needs at least two. Log more randomised decisions.",
                        *self.notes,
                    ]
                )
            )
        return batch

    def _without(self, batch: Batch, unusable: NDArray[np.bool_], reason: str) -> Batch:
        if not unusable.any():
            return batch
        self.notes.append(f"Left out {unusable.sum():,} of {len(batch):,} rows: {reason}.")
        return batch.take(np.flatnonzero(~unusable))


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
    times = batch.times
    if times is not None and np.isfinite(times).all() and (np.diff(times) < 0).any():
        batch = batch.take(np.argsort(times, kind="stable"))
    if _sorted_by_outcome(batch):
        return batch.take(np.random.default_rng(0).permutation(len(batch)))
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


def _distinct_offers(batch: Batch) -> tuple[list[tuple[Action, ...]], Integers | None]:
    if not isinstance(batch.offers, list):
        return [tuple((batch.offers or Offer(sorted_actions(batch.actions))).actions)], None
    seen: dict[tuple[Action, ...], int] = {}
    which = [seen.setdefault(tuple(offer.actions), len(seen)) for offer in batch.offers]
    return list(seen), np.array(which) if len(seen) > 1 else None
