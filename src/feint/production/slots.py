"""The slots of a page: their features, and the actions that each may show."""

import reprlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from feint.bandit.offer import Action, Offer
from feint.features import Row, context_of, read_context
from feint.inputs import split_slot
from feint.models._checks import whole


class Slot(NamedTuple):
    features: Mapping[Any, Any]
    barred: frozenset[Action]  # Of the offered actions.

    def row(self, page: Row) -> Row:
        """The page's context with this slot's features, under the key that logs give them."""
        if not self.features:
            return page
        context, name = context_of(page), "slot"
        if not isinstance(context, Mapping):
            raise TypeError(
                "The context is a vector, so it has no place for a slot's features. Give it a "
                'name, as in {"user": vector}.'
            )
        while name in context:
            name += "'"
        return read_context({**context, name: self.features})


def read_slots(k: int | None, slots: Any, offer: Offer) -> list[Slot]:
    if isinstance(k, Collection):
        raise TypeError(
            f"k is {reprlib.repr(k)}, but must be the number of slots. Name the others, as in "
            "rank(context, actions=actions, slots=slots)."
        )
    if slots is None:
        if k is None:
            raise TypeError("rank needs k, the number of slots, or else a list of slots.")
        slots = [{}] * min(whole("k", k), len(offer.actions) + 1)
    elif not isinstance(slots, list | tuple) or not slots:
        raise TypeError(
            f"slots is {reprlib.repr(slots)}, but must be a list with a mapping of features for "
            "each slot. For so many slots without features, give k."
        )
    elif k is not None and whole("k", k) != len(slots):
        raise ValueError(f"k is {k}, but there are {len(slots)} slots. Leave k out.")
    if len(slots) > len(offer.actions):
        raise ValueError(
            f"k is {k or len(slots)}, but only {len(offer.actions)} actions are offered."
        )
    page = [_read_slot(at, slot, offer) for at, slot in enumerate(slots)]
    if not _can_fill(_scarce(page, offer), ()):
        raise ValueError(
            "The slots bar so many actions that they cannot each have a different one. Bar fewer, "
            "or offer more."
        )
    return page


def _read_slot(index: int, slot: Any, offer: Offer) -> Slot:
    features, barred = split_slot(index, slot)
    return Slot(features, frozenset(offer.positions.keys() & barred))


def open_to(slots: Sequence[Slot], left: Offer) -> Offer:
    """What the first of `slots` may take of the actions `left`, so that the rest can be filled."""
    closed = slots[0].barred & left.positions.keys()
    if later := _scarce(slots[1:], left):
        wanted = set[Action]().union(*later)
        closed |= {action for action in wanted if not _can_fill(later, {action})}
    return left.without(closed)


def _scarce(slots: Sequence[Slot], offer: Offer) -> list[set[Action]]:
    """What is open to each slot that the others could leave with nothing."""
    few = (slot for slot in slots if slot.barred)
    allowed = (offer.positions.keys() - slot.barred for slot in few)
    return [actions for actions in allowed if len(actions) <= len(slots)]


def _can_fill(allowed: list[set[Action]], taken: Collection[Action]) -> bool:
    if not allowed:
        return True
    from scipy.optimize import linear_sum_assignment

    actions = list(set[Action]().union(*allowed).difference(taken))
    fits = np.array([[action in own for action in actions] for own in allowed], float)
    return bool(fits[linear_sum_assignment(fits, maximize=True)].sum() == len(allowed))
