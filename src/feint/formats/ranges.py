"""A log's numbers as the points of a bandit's `Range`."""

from dataclasses import replace
from typing import Any

import numpy as np

from feint.bandit import Offer, Range, read_offer
from feint.features.keys import action_key
from feint.formats.batch import Batch
from feint.formats.messages import quoted
from feint.formats.table import Action, Integers

# A logged number that is not on offer, such as one between a grid's points, still shapes the curve.
_OTHER = "other"


def as_numbers(batch: Batch, span: Range) -> Batch:
    """A log that was read without the range may have its numbers as names."""
    if batch.interval:
        return batch
    numbers: list[Any] = []
    for at, action in enumerate(batch.actions):
        try:
            numbers.append(float(action))
        except ValueError:
            numbers.append(np.nan)
        if not np.isfinite(numbers[-1]):
            raise ValueError(
                f"{batch.where(int(np.argmax(batch.chosen == at)))}: the action is "
                f"{quoted(action)}, but the bandit chooses from {span}. Give a number."
            )
    interval = span.low, span.high
    return replace(batch, actions=numbers, offers=None, distributions=None, interval=interval)


def _name(value: float, span: Range) -> Action:
    return span.cell(value)[0] if value in span else _OTHER


def action_keys(batch: Batch, span: Range | None) -> Integers:
    """What the engine knows each of the batch's actions by."""
    names = batch.actions
    if span:
        names = [_name(float(value), span) for value in as_numbers(batch, span).actions]
    return np.array(list(map(action_key, names)))


def range_offers(batch: Batch, span: Range) -> tuple[list[Offer], Integers, Integers]:
    """The distinct offers, and by row which was made and the position chosen in it."""
    offers: dict[int | tuple[float], tuple[int, Offer]] = {}
    places = np.zeros((len(batch.actions), 2), np.int64)
    for at in np.unique(batch.chosen).tolist():
        value = float(batch.actions[at])
        name = _name(value, span)
        key = (value,) if name == _OTHER else span.cell(value)[1]
        if key not in offers and isinstance(key, int):
            offers[key] = len(offers), span.offer(key)
        elif key not in offers:
            alone = read_offer([_OTHER]).with_features((span.features(value),))
            offers[key] = len(offers), alone
        index, offer = offers[key]
        places[at] = index, offer.positions[name]
    offer_of, positions = places[batch.chosen].T
    return [offer for _, offer in offers.values()], offer_of, positions
