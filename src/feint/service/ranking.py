"""From a rank request to the bandit's decisions, and from those to the answer."""

from operator import attrgetter

from feint.api import Bandit
from feint.service.protocol import (
    MultiSlotRankResponse,
    RankedAction,
    RankResponse,
    Refusal,
    SlotResponse,
)
from feint.store.clock import SECOND
from feint.store.events import Draw, Event, pack
from feint.store.loops import Loop
from feint.store.requests import (
    Integers,
    MultiSlotRankRequest,
    Question,
    drawn,
    read_question,
    shown,
)


def decide(bandit: Bandit, loop: Loop, question: Question, event_id: str) -> Event:
    """Draw an action for each slot. Every mode does, so the ledger takes only what can be read."""
    mode, draws = loop.settings.learning_mode, []
    taken: list[str] = []
    for slot in question.slots:
        menu = question.menu_for(slot, taken)
        decision = bandit.decide(slot.context, menu.offer)
        position = list(menu.features).index(decision.action)
        taken.append(list(menu.actions)[position])
        action = taken[-1] if mode == "Online" else slot.baseline
        draws.append(Draw(action, position, pack(decision.probabilities.values()), slot.id))
    deferred = bool(question.request.defer_activation)
    return Event(loop.id, event_id, mode, deferred, False, draws, question.body)


def answer(question: Question, event: Event) -> RankResponse | MultiSlotRankResponse:
    choices = shown(event, question)
    if isinstance(question.request, MultiSlotRankRequest):
        slots = []
        for slot, menu, action, chances in choices:
            slots.append(SlotResponse(str(slot.id), action))
            if question.request.with_probabilities:
                slots[-1].probabilities = dict(zip(menu.actions, chances, strict=True))
        return MultiSlotRankResponse(slots, event.id)
    # The shown action, then the others by probability. An excluded action keeps its place.
    [(_, menu, action, chances)] = choices
    ranking = list(map(RankedAction, menu.actions, chances))
    first = ranking.pop(event.draws[0].drawn if event.mode == "Online" else 0)
    ranking.sort(key=attrgetter("probability"), reverse=True)
    ranking.insert(0, first)
    if len(ranking) < len(menu.ids):
        ranked = iter(ranking)
        ranking = [next(ranked) if id in menu.actions else RankedAction(id, 0.0) for id in menu.ids]
    return RankResponse(ranking, event.id, action)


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
    for choice, reward in zip(choices, rewards, strict=True):
        if event.mode == "Apprentice":
            reward = float(choice.id == choice.slot.baseline)
        # Without its id, which the bandit could take for a place in an order of its own.
        bandit.learn(choice.as_decision("", event.time / SECOND, None), reward)


def rehearse(bandit: Bandit, *, learn: bool = True) -> None:
    """Load the bandit's kernels, so that no request waits for them."""
    decision = bandit.decide(None, {"a": {"price": 1.0}, "b": {}})
    if learn:
        bandit.learn(decision, 0.0)


def _offered(question: Question) -> list[tuple[str | None, set[str]]]:
    return [(slot.id, question.menu.actions.keys() - slot.barred) for slot in question.slots]
