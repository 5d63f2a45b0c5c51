"""From a rank request to the bandit's terms, and from its decision to the answer."""

import secrets
import time
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from feint.bandit import Decision, Learner, read_offer
from feint.service.events import Event, pack
from feint.service.namespaces import merge_features
from feint.service.protocol import RankedAction, RankRequest, RankResponse, check_id, read_rank
from feint.service.settings import SECOND, Mode


class Question(NamedTuple):
    """A rank request as it came, and as the bandit takes it."""

    body: bytes
    request: RankRequest
    context: dict[str, Any]
    offer: dict[str, dict[str, Any]]  # the actions that are not excluded, with their features


def read_question(body: bytes) -> Question:
    request = read_rank(body)
    hides = b'"_' in body or b"\\u005" in body
    offer = {action.id: merge_features(action.features, hides) for action in request.actions}
    if len(offer) < len(request.actions):
        [(repeated, _)] = Counter(action.id for action in request.actions).most_common(1)
        raise ValueError(f"the action id {repeated!r} is repeated. Give each action its own.")
    for excluded in request.excluded_actions or ():
        offer.pop(excluded, None)
    if not offer:
        raise ValueError("every action is excluded. Leave at least one to choose.")
    return Question(body, request, merge_features(request.context_features or (), hides), offer)


def decide(bandit: Learner, question: Question, mode: Mode) -> Event:
    """Draw an action. Every mode does, so the ledger takes only what a bandit can read."""
    body, request, context, offer = question
    actions = list(offer)
    if b"\\u0000" in body:
        for action in actions:
            check_id(action)
    decision = bandit.decide(context, offer)
    drawn = actions.index(decision.action)
    return Event(
        check_id(request.event_id) if request.event_id else _new_id(),
        mode,
        bool(request.defer_activation),
        actions[drawn if mode == "Online" else 0],
        drawn,
        pack(list(decision.probabilities.values())),
        body,
    )


def answer(question: Question, event: Event) -> RankResponse:
    """The shown action, then the others by probability. An excluded action keeps its place."""
    shown, chances = event.served
    ranking = list(map(RankedAction, question.offer, chances))
    first = ranking.pop(shown)
    ranking.sort(key=attrgetter("probability"), reverse=True)
    ranking.insert(0, first)
    if len(ranking) < len(question.request.actions):
        ranked = iter(ranking)
        ranking = [
            next(ranked) if action.id in question.offer else RankedAction(action.id, 0.0)
            for action in question.request.actions
        ]
    return RankResponse(ranking, event.id, event.shown)


def as_decision(event: Event, position: int, probabilities: Sequence[float]) -> Decision:
    _, _, context, offer = read_question(event.request)
    chances = dict(zip(offer, probabilities, strict=True))
    action = list(offer)[position]
    return Decision.of(context, read_offer(offer), action, chances, event.id, event.time / SECOND)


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


def _new_id() -> str:
    """An id that starts with the time, since an index takes such ids much faster."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"
