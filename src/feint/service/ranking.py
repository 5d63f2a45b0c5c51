"""From a rank request to the bandit's terms, and from its decision to the answer."""

import secrets
import time
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import ValidationError

from feint.bandit import Decision, Learner, Offer, read_offer
from feint.namespaces import merge_features
from feint.service.events import Event, pack
from feint.service.protocol import RankedAction, RankResponse, check_id, read_actions, read_rank
from feint.service.settings import SECOND, Mode

LARGEST_REMEMBERED_MENU = 32_768  # bytes of JSON


class Menu(NamedTuple):
    """A request's actions."""

    ids: list[str]
    features: dict[str, dict[str, Any]]  # of those that are not excluded
    offer: Offer


class Question(NamedTuple):
    """A rank request as it came, and as the bandit takes it."""

    body: bytes
    event_id: str | None
    deferred: bool
    context: dict[str, Any]
    menu: Menu


def read_question(body: bytes) -> Question:
    request = read_rank(body)
    actions, excluded = bytes(request.actions), request.excluded_actions or ()
    read = _recent_menu if len(body) <= LARGEST_REMEMBERED_MENU else _read_menu
    context = merge_features(request.context_features or (), _may_hide(body))
    deferred = bool(request.defer_activation)
    return Question(body, request.event_id, deferred, context, read(actions, tuple(excluded)))


def decide(bandit: Learner, question: Question, mode: Mode) -> Event:
    """Draw an action. Every mode does, so the ledger takes only what a bandit can read."""
    body, event_id, deferred, context, menu = question
    event_id = check_id(event_id) if event_id else _new_id()
    decision, actions = bandit.decide(context, menu.offer), list(menu.features)
    drawn = actions.index(decision.action)  # type: ignore[arg-type]
    shown = actions[drawn if mode == "Online" else 0]
    chances = pack(list(decision.probabilities.values()))
    return Event(event_id, mode, deferred, shown, drawn, chances, request=body)


def answer(menu: Menu, event: Event) -> RankResponse:
    """The shown action, then the others by probability. An excluded action keeps its place."""
    shown, chances = event.served
    ranking = list(map(RankedAction, menu.features, chances))
    first = ranking.pop(shown)
    ranking.sort(key=attrgetter("probability"), reverse=True)
    ranking.insert(0, first)
    if len(ranking) < len(menu.ids):
        ranked = iter(ranking)
        ranking = [
            next(ranked) if id in menu.features else RankedAction(id, 0.0) for id in menu.ids
        ]
    return RankResponse(ranking, event.id, event.shown)


def as_decision(event: Event, position: int, probabilities: Sequence[float]) -> Decision:
    *_, context, menu = read_question(event.request)
    chances = dict(zip(menu.features, probabilities, strict=True))
    action = list(menu.features)[position]
    return Decision.of(context, menu.offer, action, chances, event.id, event.time / SECOND)


def teach(bandit: Learner, event: Event, reward: float) -> None:
    """An apprentice is paid for agreeing with the baseline, whatever the reward was."""
    if event.mode == "Apprentice":
        reward = float(event.drawn == 0)
    bandit.learn(as_decision(event, event.drawn, event.probabilities), reward)


def rehearse(bandit: Learner, *, learn: bool = True) -> None:
    """Load the bandit's kernels, so that no request waits for them."""
    decision = bandit.decide({"hour": 1.0}, {"a": {"price": 1.0}, "b": {}})
    if learn:
        bandit.learn(decision, 0.0)


def _read_menu(text: bytes, excluded: tuple[str, ...]) -> Menu:
    try:
        actions = read_actions(text)
    except ValidationError as error:
        raise ValueError(f"actions: {error}") from None
    hides = _may_hide(text)
    features = {action.id: merge_features(action.features, hides) for action in actions}
    ids = list(features)
    if len(ids) < len(actions):
        [(repeated, _)] = Counter(action.id for action in actions).most_common(1)
        raise ValueError(f"the action id {repeated!r} is repeated. Give each action its own.")
    if b"\\" in text:  # NUL can only come as an escape
        ids = list(map(check_id, ids))
    for id in excluded:
        features.pop(id, None)
    if not features:
        raise ValueError("every action is excluded. Leave at least one to choose.")
    return Menu(ids, features, read_offer(features))


# Most applications send the same actions again and again.
_recent_menu = lru_cache(maxsize=64)(_read_menu)


def _may_hide(text: bytes) -> bool:
    """Whether any key in this JSON could start with an underscore."""
    return b"\\" in text or (b"_" in text and b'"_' in text)


def _new_id() -> str:
    """An id that starts with the time, since an index takes such ids much faster."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"
