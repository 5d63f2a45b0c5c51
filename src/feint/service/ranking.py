"""From a rank request to the bandit's decisions, and from those to the answer."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, cast

from feint.api import Bandit
from feint.bandit import Actions, Decision
from feint.service.protocol import (
    MultiSlotRankResponse,
    RankedAction,
    RankResponse,
    Refusal,
    SlotResponse,
)
from feint.store.clock import SECOND
from feint.store.events import Draw, Event, Group, pack
from feint.store.loops import Loop
from feint.store.requests import (
    Choice,
    Integers,
    MultiSlotRankRequest,
    Question,
    drawn,
    read_question,
    shown,
)


def decide(bandit: Bandit, loop: Loop, question: Question, event_id: str) -> Event:
    """Draw an action for each slot. Every mode does, so the ledger takes only what can be read."""
    settings, request, actions = loop.settings, question.request, question.menu.actions
    costs = {actions[id]: cost for id, cost in (request.costs or {}).items() if id in actions}
    draws: list[Draw] = []
    taken: list[str] = []
    for slot, decision in zip(question.slots, _decisions(bandit, question, costs), strict=True):
        menu = question.menu_for(slot, taken)
        position = list(menu.features).index(decision.action)
        taken.append(list(menu.actions)[position])
        action = taken[-1] if settings.learning_mode == "Online" else slot.baseline
        # A held-out decision may have been offered its baseline alone.
        chances, places = memoryview(decision.chances).cast("d"), decision.offer.positions
        packed = pack([chances[places[one]] if one in places else 0.0 for one in menu.features])
        draws.append(draw := Draw(action, position, packed, slot.id))
        if decision.in_holdout is not None:
            draw.group = Group(settings.experiment, decision.in_holdout, decision.cluster)
        if decision.costs:
            known = bandit.costs | costs
            draw.packed_costs = pack([known[one] for one in menu.features])
    deferred = bool(request.defer_activation)
    return Event(loop.id, event_id, settings.learning_mode, deferred, draws, question.body)


def _decisions(bandit: Bandit, question: Question, costs: dict[Any, float]) -> Sequence[Decision]:
    _, request, context, menu, slots = question
    actions, offer = menu.actions, cast(Actions, menu.offer)
    if slots[0].id is None:
        return [bandit.decide(context, offer, unit=request.unit, costs=costs or None)]
    page = [
        {**(slot.features or {}), "barred": [actions[id] for id in slot.barred if id in actions]}
        for slot in slots
    ]
    return bandit.rank(context, None, offer, slots=page, unit=request.unit, costs=costs or None)


def answer(question: Question, event: Event) -> RankResponse | MultiSlotRankResponse:
    draw, menu = event.draws[0], question.menu
    held_out = draw.group is not None and draw.group.held_out
    if isinstance(question.request, MultiSlotRankRequest):
        slots = []
        for slot, some, action, chances, _ in shown(event, question):
            slots.append(SlotResponse(str(slot.id), action))
            if question.request.with_probabilities:
                slots[-1].probabilities = dict(zip(some.actions, chances, strict=True))
        return MultiSlotRankResponse(slots, event.id, held_out)
    # The shown action, then the others by probability. An excluded action keeps its place.
    is_online = event.mode == "Online"
    chances = draw.probabilities if is_online else next(shown(event, question)).probabilities
    ranking = list(map(RankedAction, menu.actions, chances))
    first = ranking.pop(draw.drawn if is_online else 0)
    ranking.sort(key=attrgetter("probability"), reverse=True)
    ranking.insert(0, first)
    if len(ranking) < len(menu.ids):
        ranked = iter(ranking)
        ranking = [next(ranked) if id in menu.actions else RankedAction(id, 0.0) for id in menu.ids]
    return RankResponse(ranking, event.id, draw.shown, held_out)


def first_question(repeat: Question, stored: Event) -> Question:
    """The request that took an event id first, if its answer is one for the repeat too."""
    first = read_question(stored.request, stored.is_multi_slot)
    if _offered(first) != _offered(repeat):
        raise Refusal(
            409,
            "InvalidRankRequest",
            f"the eventId {stored.id!r} was already ranked with other actions or slots. "
            "Give each event its own id.",
        )
    return first


def learn_event(bandit: Bandit, event: Event, rewards: list[float], integers: Integers) -> None:
    """An apprentice is paid for agreeing with the baseline, whatever the reward was."""
    choices = drawn(event, read_question(event.request, event.is_multi_slot, integers))
    group = event.draws[0].group
    for slot, (choice, reward) in enumerate(zip(choices, rewards, strict=True)):
        if event.mode == "Apprentice":
            reward = float(choice.id == choice.slot.baseline)
        # As in `Bandit`: reweighting would credit a baseline with rounds that had no alternative.
        is_fixed = group and group.held_out and max(choice.probabilities) == 1
        if is_fixed and bandit.explorer.needs_probabilities:
            alone = choice.menu.without(choice.menu.actions.keys() - {choice.id})
            choice = Choice(choice.slot, alone, choice.id, [1.0])
        # Without its id, which the bandit could take for a place in an order of its own.
        decision = choice.as_decision("", event.time / SECOND, slot if choice.slot.id else None)
        bandit.learn(decision, reward)


def rehearse(bandit: Bandit, *, learn: bool = True) -> None:
    """Load the bandit's kernels, so that no request waits for them."""
    offer = {"a": {"price": 1.0}, "b": {}}
    decision = bandit.decide(None, offer)
    if learn:
        bandit.learn(decision, 0.0)
        bandit.decide(None, offer)  # the first action features have given it other kernels


def _offered(question: Question) -> list[tuple[str | None, set[str]]]:
    return [(slot.id, question.menu.actions.keys() - slot.barred) for slot in question.slots]
