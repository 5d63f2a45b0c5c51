"""The offered actions of a log: given once for all rows, or in a column."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from feint.formats.batch import Interval, Offer, equal
from feint.formats.frames import is_frame
from feint.formats.messages import Notes, listed, quoted
from feint.formats.sheet import Sheet, as_action, typed_names
from feint.formats.sources import Source
from feint.formats.table import Action

MOST_ACTIONS = 10_000


def checked_offer(actions: Any, features: Any = None) -> Offer:
    """An offer from a user's lists. Errors leave the place for the caller to add."""
    if isinstance(actions, Mapping):
        actions, features = list(actions), list(actions.values())
    if isinstance(actions, str | bytes) or not isinstance(actions, Iterable):
        raise ValueError(f"the offered actions are {quoted(actions)}. Give a list of them.")
    names = list(actions)
    if not set(map(type, names)) <= {str, int}:
        try:
            names = list(map(as_action, names))
        except TypeError as error:
            raise ValueError(f"an offered action {error}") from None
    if not names or None in names:
        raise ValueError("the list of offered actions is empty or has a gap. Name each action.")
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"{listed(repeated)} is offered more than once. List each action once.")
    if features is not None and not (
        isinstance(features, list)
        and len(features) == len(names)
        and all(one is None or isinstance(one, Mapping | list | np.ndarray) for one in features)
    ):
        raise ValueError(
            f"the actions' features are {quoted(features)}. Give a mapping for each of the "
            f"{len(names)} offered actions."
        )
    return Offer(names, features and [{} if one is None else one for one in features])


def read_catalogue(actions: Any, key: str, notes: Notes) -> Offer:
    """A list, a mapping from action to features, or a table with a row for each action."""
    features = None
    if _is_table(actions):
        actions, features = _item_table(actions, key, notes)
    try:
        return checked_offer(actions, features)
    except ValueError as error:
        raise ValueError(f"actions: {error}") from None


def _is_table(actions: Any) -> bool:
    if isinstance(actions, list | tuple):
        return any(isinstance(one, Mapping) for one in actions[:1])
    return isinstance(actions, str | os.PathLike) or is_frame(actions)


def _item_table(source: Any, key: str, notes: Notes) -> tuple[list[Any], list[Any] | None]:
    names: list[Action | None] = []
    features: list[Any] = []
    for sheet in Source(source, [key], None, notes).sheets():
        column = sheet.require(key, "actions' names")
        distinct, index = sheet.actions(column, "action")
        names += [distinct[at] for at in index]
        rows = sheet.contexts(None, [column])
        features += rows if isinstance(rows, list) else rows.to_dicts()
    return typed_names(names) if sheet.spelled else names, features if any(features) else None


def row_offers(
    sheet: Sheet, column: str, features_column: str | None, spell: Callable[[str], Any]
) -> Offer | list[Offer]:
    """Each row's offer. Rows that repeat the row before them share its object."""
    cells = sheet.values(column)
    features = sheet.values(features_column) if features_column else [None] * len(cells)
    offers: list[Offer] = []
    before = None
    for row, pair in enumerate(zip(cells, features, strict=True)):
        if not equal(pair, before):
            before = pair
            try:
                offer = checked_offer(_listed_in(pair[0], spell), pair[1])
            except ValueError as error:
                raise ValueError(f"{sheet.where(row)}: {error}") from None
        offers.append(offer)
    return offers[0] if offers[0] is offers[-1] else offers


def _by_offer(
    sheet: Sheet, column: str, offers: Offer | list[Offer]
) -> Iterator[tuple[Any, Offer, int]]:
    """Each row's cell, as a list in the order of its offer if it was a mapping."""
    for row, cell in enumerate(sheet.values(column)):
        offer = offers if isinstance(offers, Offer) else offers[row]
        if isinstance(cell, Mapping):
            cell = [cell.get(action, cell.get(str(action), 0.0)) for action in offer.actions]
        yield cell.tolist() if isinstance(cell, np.ndarray) else cell, offer, row


def row_distributions(
    sheet: Sheet, column: str, offers: Offer | list[Offer]
) -> list[Sequence[float] | None]:
    return [
        checked_distribution(cell, offer, sheet.where(row)) if cell else None
        for cell, offer, row in _by_offer(sheet, column, offers)
    ]


def row_costs(
    sheet: Sheet, column: str, offers: Offer | list[Offer]
) -> list[Sequence[float] | None]:
    """Each row's costs, or an empty list if no row has any."""
    costs: list[Sequence[float] | None] = []
    for cell, offer, row in _by_offer(sheet, column, offers):
        numbers = _numbers(cell)
        if cell and (len(numbers) != len(offer.actions) or not math.isfinite(sum(numbers))):
            raise ValueError(
                f"{sheet.where(row)}: the costs are {quoted(cell)}. Give a finite number for "
                f"each of the {len(offer.actions)} offered actions."
            )
        costs.append(numbers or None)
    return costs if any(costs) else []


def row_ranges(sheet: Sheet, column: str) -> Interval | None:
    """The interval that holds each row's range of continuous actions."""
    ends: list[float] = []
    for row, cell in enumerate(sheet.values(column)):
        pair = _numbers(cell)
        if cell and not (len(pair) == 2 and -math.inf < pair[0] < pair[1] < math.inf):
            raise ValueError(f"{sheet.where(row)}: the range is {quoted(cell)}. Give [low, high].")
        ends += pair
    return (min(ends), max(ends)) if ends else None


def _numbers(values: Any) -> list[float]:
    try:
        return msgspec.convert(values or [], list[float])
    except msgspec.ValidationError:
        return []


def checked_distribution(values: Any, offer: Offer, where: str) -> list[float]:
    chances = _numbers(values)
    if len(chances) != len(offer.actions) or not 0 <= min(chances) <= max(chances) <= 1:
        raise ValueError(
            f"{where}: the probabilities are {quoted(values)}. Give a number from 0 to 1 for each "
            f"of the {len(offer.actions)} offered actions."
        )
    return chances


def _listed_in(cell: Any, spell: Callable[[str], Any]) -> Any:
    """A list as it is, or the actions of a text such as `a|b`, `a, b` or `["a", "b"]`."""
    if not isinstance(cell, str):
        return cell
    inner = cell.strip().strip("[]")
    parts = re.split("[|;,]", inner) if re.search("[|;,]", inner) else inner.split()
    return [spell(part.strip().strip("'\"")) for part in parts]
