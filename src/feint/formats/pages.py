"""Events with several slots, as in Vowpal Wabbit's CCB and slates, read as a row for each slot."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from feint.formats.batch import Event, Offer, names_or_positions
from feint.formats.offers import checked_distribution
from feint.formats.vw_text import capped


class Slot(NamedTuple):
    """Actions are positions among all of the page's."""

    features: Mapping[str, Any]
    allowed: Sequence[int]  # Empty if all are.
    ranked: Sequence[int]  # The chosen one first; empty if the slot has no label.
    chances: Sequence[float]
    reward: float


def in_slate(slot: Slot, index: int, slot_of: Sequence[object]) -> Slot:
    """A slate's slot has actions of its own, and counts among those."""
    own = [at for at, owner in enumerate(slot_of) if owner == index]
    if not all(0 <= at < len(own) for at in slot.ranked):
        raise ValueError(
            f"slot {index} has {len(own)} actions, but its label lists {list(slot.ranked)}. "
            "Number a slot's own actions from 0."
        )
    return slot._replace(allowed=own, ranked=[own[at] for at in slot.ranked])


def slot_events(
    page: Event, tags: Sequence[Any], features: Sequence[Any], slots: Sequence[Slot]
) -> Iterator[Event]:
    """`page` has what all rows share. A slot offers what it allows and no earlier one took."""
    names, taken = names_or_positions(tags), set[int]()
    for index, slot in enumerate(slots):
        if not slot.ranked:
            continue
        if not all(0 <= at < len(names) for at in (*slot.ranked, *slot.allowed)):
            raise ValueError(
                f"slot {index} names an action outside the {len(names)} that the event has. "
                "Number them from 0."
            )
        if not slot.chances:
            raise ValueError(f"slot {index} has an action but no probability. Log it.")
        left = sorted(set(slot.allowed or range(len(names))) - taken)
        described = [features[at] for at in left] if any(features) else None
        offer = Offer([names[at] for at in left], described)
        chances = dict(zip(slot.ranked, map(capped, slot.chances), strict=False))
        whole = [chances[at] for at in left] if sorted(chances) == left else None
        taken.add(slot.ranked[0])
        yield page._replace(
            context=_in_slot(page.context, slot.features),
            action=names[slot.ranked[0]],
            reward=slot.reward,
            probability=capped(slot.chances[0]),
            offer=offer,
            distribution=whole and checked_distribution(whole, offer, f"slot {index}"),
            slot=index,
        )


def _in_slot(context: Mapping[str, Any], features: Mapping[str, Any]) -> Mapping[str, Any]:
    name = "slot"
    while name in context:
        name += "'"
    return {**context, name: features} if features else context
