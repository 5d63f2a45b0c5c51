"""The short, fixed games that the checks play, and how one is played."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from feint.api import Bandit
from feint.bandit import Action, Decision


class Round(NamedTuple):
    context: dict[str, Any]
    rewards: dict[Action, float]  # Its keys are the actions offered.


def messy_game(length: int = 60) -> list[Round]:
    """Numbers, categories, tags and gaps, with a key and an action that come late, offers that
    change, one of a single action, and a range of rewards that widens."""
    random, game = np.random.default_rng(0), []
    for t in range(length):
        x, y, noise = random.normal(size=3).tolist()
        context = {"x": x, "y": None if t % 7 == 3 else 50 + y, "sky": ["sun", "snow"][y > 0]}
        if t >= 20:
            context["late"] = {"tags": ["old", "new"][: t % 3], "vector": [y, noise]}
        rewards: dict[Action, float] = {"a": float(x > 0), "b": float(x < 0), 3: noise * t / 50}
        if t >= 25:
            rewards["new"] = 0.75
        if t % 5 == 4:
            del rewards["a"]
        game.append(Round(context, {"b": 0.5} if t == 13 else rewards))
    return game


def easy_game(length: int) -> list[Round]:
    """Of three actions, "b" pays in three rounds of four, "a" in the rest, and "c" never."""
    sides = np.random.default_rng(1).choice([-1.0, 1.0], length, p=[0.25, 0.75]).tolist()
    return [Round({"x": x}, {"a": float(x < 0), "b": float(x > 0), "c": 0.0}) for x in sides]


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


def require_distribution(decision: Decision) -> None:
    chances = decision.probabilities
    valid = all(0 <= p <= 1 for p in chances.values()) and math.isclose(sum(chances.values()), 1)
    require(valid and decision.probability > 0, f"{decision} was drawn from {chances}.")


def require_estimates(bandit: Bandit, context: Any, actions: Iterable[Action]) -> None:
    expected = bandit.expected_rewards(context, actions)
    require(all(map(math.isfinite, expected.values())), f"It expects the rewards {expected}.")


def play(bandit: Bandit, game: Iterable[Round]) -> list[Decision]:
    decisions = []
    for context, rewards in game:
        decision = bandit.decide(context, list(rewards))
        require_distribution(decision)
        bandit.learn(decision, rewards[decision.action])
        decisions.append(decision)
    return decisions


def require_same(decisions: list[Decision], expected: list[Decision], change: str) -> None:
    for t, (one, other) in enumerate(zip(decisions, expected, strict=True)):
        require(
            (one.action, one.probabilities) == (other.action, other.probabilities),
            f"{change}, round {t} drew {one.action!r} from {one.probabilities}, in place of "
            f"{other.action!r} from {other.probabilities}.",
        )
