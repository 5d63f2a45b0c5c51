"""A rank request, as the ledger keeps it and in the bandit's terms."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct, ValidationError

from feint.bandit import Action, Decision, Offer, read_offer
from feint.namespaces import merge_features
from feint.store.events import Event

MAX_ACTIONS = 10_000
MAX_SLOTS = 50
MAX_ID_LENGTH = 256
LARGEST_REMEMBERED_MENU = 32_768  # bytes of JSON

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
Features = list[dict[str, Any]]
Integers = frozenset[int]  # the actions that a model knows as numbers, though ids are strings


class RankableAction(Struct, gc=False):
    id: Id
    features: Features


Actions = Annotated[list[RankableAction], Meta(min_length=1, max_length=MAX_ACTIONS)]


class RankRequest(Struct, rename="camel", gc=False, kw_only=True):
    """A choice to make. The first action that is not excluded is the baseline."""

    actions: Actions
    context_features: Features | None = None
    excluded_actions: list[str] | None = None
    event_id: Annotated[str, Meta(max_length=MAX_ID_LENGTH)] | None = None
    defer_activation: bool | None = None
    unit: Id | int | None = None
    costs: dict[str, float] | None = None


class SlotRequest(Struct, rename="camel", gc=False):
    id: Id
    baseline_action: str
    features: Features | None = None
    excluded_actions: list[str] | None = None


class MultiSlotRankRequest(RankRequest, kw_only=True):
    """A choice for each slot, in their order and without repeats."""

    slots: Annotated[list[SlotRequest], Meta(min_length=1, max_length=MAX_SLOTS)]
    with_probabilities: bool = False


# The actions are left as text at first, since most applications send the same again and again.
class _Single(RankRequest, kw_only=True):
    actions: msgspec.Raw  # type: ignore[assignment]


class _Multiple(MultiSlotRankRequest, kw_only=True):
    actions: msgspec.Raw  # type: ignore[assignment]


_read_single = msgspec.json.Decoder(_Single).decode
_read_multiple = msgspec.json.Decoder(_Multiple).decode
_read_actions = msgspec.json.Decoder(Actions).decode


class Menu(NamedTuple):
    """A request's actions."""

    ids: list[str]
    actions: dict[str, Action]  # by id, those that are not excluded
    features: dict[Action, dict[str, Any]]
    offer: Offer

    def without(self, ids: Collection[str]) -> "Menu":
        if not ids:
            return self
        actions = {id: action for id, action in self.actions.items() if id not in ids}
        features = {action: self.features[action] for action in actions.values()}
        return Menu(self.ids, actions, features, read_offer(list(features), self.offer))


class Slot(NamedTuple):
    id: str | None  # None outside a multi-slot request
    baseline: str
    context: dict[str, Any]  # with the slot's own features
    barred: Collection[str] = ()
    features: dict[str, Any] | None = None


class Question(NamedTuple):
    """A rank request as it came, and as the bandit takes it."""

    body: bytes
    request: RankRequest
    context: dict[str, Any]
    menu: Menu
    slots: list[Slot]

    def menu_for(self, slot: Slot, taken: Sequence[str]) -> Menu:
        """What is open to a slot, after the earlier ones have taken their actions."""
        return self.menu.without({*slot.barred, *taken}) if slot.id else self.menu


def read_question(body: bytes, multi_slot: bool, integers: Integers = frozenset()) -> Question:
    request = _read_multiple(body) if multi_slot else _read_single(body)
    read = _recent_menu if len(body) <= LARGEST_REMEMBERED_MENU else _read_menu
    menu = read(bytes(request.actions), tuple(request.excluded_actions or ()), integers)
    context = merge_features(request.context_features or (), _may_hide(body))
    if isinstance(request, MultiSlotRankRequest):
        return Question(body, request, context, menu, _read_slots(request.slots, menu, context))
    return Question(body, request, context, menu, [Slot(None, next(iter(menu.actions)), context)])


class Choice(NamedTuple):
    """One slot of a stored event."""

    slot: Slot
    menu: Menu
    id: str
    probabilities: Sequence[float]  # in the menu's order, as are the next
    costs: Sequence[float] | None = None

    def as_decision(self, id: str, time: float, slot: int | None) -> Decision:
        menu = self.menu
        chances = dict(zip(menu.features, self.probabilities, strict=True))
        action = menu.actions[self.id]
        costs = dict(zip(menu.features, self.costs, strict=True)) if self.costs else None
        return Decision.of(
            self.slot.context, menu.offer, action, chances, id, time, slot, costs=costs
        )


def drawn(event: Event, question: Question) -> Iterator[Choice]:
    """What the model picked for each slot."""
    taken: list[str] = []
    for slot, draw in zip(question.slots, event.draws, strict=True):
        menu = question.menu_for(slot, taken)
        taken.append(list(menu.actions)[draw.drawn])
        yield Choice(slot, menu, taken[-1], draw.probabilities, draw.costs)


def shown(event: Event, question: Question) -> Iterator[Choice]:
    """What the application was told to show: the model's picks, or else the baselines."""
    if event.mode == "Online":
        yield from drawn(event, question)
        return
    for number, slot in enumerate(question.slots):
        menu = question.menu_for(slot, [earlier.baseline for earlier in question.slots[:number]])
        yield Choice(slot, menu, slot.baseline, [float(id == slot.baseline) for id in menu.actions])


def integers_among(actions: Iterable[Action]) -> Integers:
    """The known actions that requests will name by their digits."""
    known = set(actions)
    return frozenset(one for one in known if isinstance(one, int) and str(one) not in known)


def check_id(text: str) -> str:
    if not 0 < len(text) <= MAX_ID_LENGTH or "\0" in text:
        raise ValueError(
            f"the id {text[:40]!r} cannot be stored. "
            f"Use 1 to {MAX_ID_LENGTH} characters, none of them NUL."
        )
    return text


def check_distinct(kind: str, ids: list[str]) -> None:
    if len(set(ids)) < len(ids):
        [(repeated, _)] = Counter(ids).most_common(1)
        raise ValueError(f"the {kind} {repeated!r} is repeated. Give each its own.")


def _read_menu(text: bytes, excluded: tuple[str, ...], integers: Integers) -> Menu:
    try:
        given = _read_actions(text)
    except ValidationError as error:
        raise ValueError(f"actions: {error}") from None
    ids = [action.id for action in given]
    check_distinct("action id", ids)
    if b"\\" in text:  # NUL can only come as an escape
        ids = list(map(check_id, ids))
    if excluded:
        barred = set(excluded)
        given = [action for action in given if action.id not in barred]
        if not given:
            raise ValueError("every action is excluded. Leave at least one to choose.")
    numbers, hides = actions_by_id(integers), _may_hide(text)
    actions = {action.id: numbers.get(action.id, action.id) for action in given}
    features = {actions[action.id]: merge_features(action.features, hides) for action in given}
    return Menu(ids, actions, features, read_offer(features))


_recent_menu = lru_cache(maxsize=256)(_read_menu)


@lru_cache(maxsize=64)
def actions_by_id(integers: Integers) -> dict[str, Action]:
    return {str(number): number for number in integers}


def _read_slots(given: list[SlotRequest], menu: Menu, context: dict[str, Any]) -> list[Slot]:
    check_distinct("slot id", [check_id(slot.id) for slot in given])
    check_distinct("baseline action", [slot.baseline_action for slot in given])
    slots: list[Slot] = []
    reserved: set[str] = set()
    key = "slot"  # as `Bandit.rank` names a slot's features
    while key in context:
        key += "'"
    for earlier, slot in reversed(list(enumerate(given))):
        barred = {*(slot.excluded_actions or ()), *reserved}
        if slot.baseline_action in barred or slot.baseline_action not in menu.actions:
            raise ValueError(
                f"the slot {slot.id!r} has the baseline {slot.baseline_action[:MAX_ID_LENGTH]!r}, "
                "which is excluded or not offered. Name an action that the slot can show."
            )
        # The earlier slots could take all that is open to this one, so they leave it its baseline.
        if len(menu.actions.keys() - barred) <= earlier:
            reserved.add(slot.baseline_action)
        own = merge_features(slot.features or ())
        if "barred" in own:
            raise ValueError(f"the slot {slot.id!r} has a feature 'barred'. Use excludedActions.")
        whole = {**context, key: own} if own else context
        slots.append(Slot(slot.id, slot.baseline_action, whole, barred, own))
    return slots[::-1]


def _may_hide(text: bytes) -> bool:
    """Whether any key in this JSON could start with an underscore."""
    return b"\\" in text or (b"_" in text and b'"_' in text)
