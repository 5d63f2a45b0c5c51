"""What a bandit has learned, found by asking its estimates, so that any explorer can be read."""

import math
from collections import defaultdict
from typing import Any, NamedTuple, TypeVar

import numpy as np

from feint.bandit.engine import Engine
from feint.bandit.maintenance import tally
from feint.bandit.offer import Action, Offer, read_offer
from feint.bandit.probe import Feature, Probe
from feint.compiled import Floats
from feint.models import MAX_ACTIONS

_NEGLIGIBLE = 1e-9


class ActionRecord(NamedTuple):
    action: Action
    rounds: int
    share: float
    mean_reward: float | None  # In the rounds where it was chosen.
    expected_reward: float  # In the average context.


class FeatureEffect(NamedTuple):
    """Raising a number by `step`, or else the feature's presence, adds `effects` to the rewards.

    `importance` is how far its usual variation moves the actions' rewards apart.
    """

    name: str
    step: float | None
    importance: float
    favours: Action
    disfavours: Action
    effects: dict[Action, float]


class ActionFeatureEffect(NamedTuple):
    """The same for a feature of the actions, in the usual context and on average over them."""

    name: str
    step: float | None
    importance: float
    effect: float


Effect = TypeVar("Effect", FeatureEffect, ActionFeatureEffect)


class Change(NamedTuple):
    """Rewards changed after `round`, and earlier rounds count for `discount` of their weight."""

    round: int
    action: Action | None  # None if it concerns all.
    discount: float


class Summary(NamedTuple):
    explorer: str
    rounds: int
    min_exploration: float
    lowest_reward: float | None
    highest_reward: float | None
    actions: list[ActionRecord]  # Most played first.
    features: list[FeatureEffect]  # Most important first, as are the next.
    action_features: list[ActionFeatureEffect]
    changes: list[Change]  # Of regime, oldest first.
    held: int  # Rewards that wait for those of earlier decisions.


def summarise(engine: Engine, standing: Offer | None) -> Summary:
    """Only the features of the `standing` offer are known: an action's are not remembered."""
    turn, kind = engine.turn, type(engine.explorer)
    ours = kind.__module__.startswith("feint.")
    name = kind.__module__.rpartition(".")[2].replace("_", "-") if ours else kind.__name__
    rows = {action: row for row, action in enumerate(turn.action_names) if action is not None}
    names = list(dict.fromkeys([*(standing.positions if standing else ()), *rows]))[:MAX_ACTIONS]
    low, high = (turn.low, turn.high) if engine.rewards else (None, None)
    changes = [
        Change(round, turn.action_names[row], discount)
        for round, row, discount in engine.explorer.regime_changes()
    ]
    rounds, held = engine.rewards, engine.buffer.heap[: engine.buffer.held]
    summary = Summary(
        name, rounds, engine.min_exploration, low, high, [], [], [], changes, len(held)
    )
    if not names:
        return summary

    offer = read_offer(names, standing)
    places = [rows.get(action, 0) for action in offer.actions]
    probe = Probe(engine, offer)
    probed = [(one, probe.change(index)) for index, one in enumerate(probe.features)]
    # In the average context each category is present by its share.
    average = probe.estimates() + sum(
        (one.share - (one.share > 0.5)) * change for one, change in probed if one.step is None
    )
    expected = turn.from_unit(average.clip(0, 1))
    action_changes = list(probe.action_changes())
    tally(engine, held[turn.history.rows[held] > 0], 1)
    plays, means = turn.plays[places], turn.from_unit(turn.reward_means[places])
    for at in sorted(offer.positions.values(), key=lambda at: -plays[at]):
        share, mean = plays[at] / max(rounds, 1), float(means[at]) if plays[at] else None
        summary.actions.append(
            ActionRecord(offer.actions[at], int(plays[at]), float(share), mean, float(expected[at]))
        )
    if not plays.any():
        return summary

    unit = turn.high - turn.low
    effects = [
        _effect(one, unit * change, plays, offer) for one, change in _centred(probed) if one.name
    ]
    summary.features.extend(_ranked(effects, unit))
    action_effects = [
        ActionFeatureEffect(str(one.name), one.step, abs(effect) * _variation(one), effect)
        for one, change in _centred(action_changes)
        for effect in [float(unit * change)]
    ]
    summary.action_features.extend(_ranked(action_effects, unit))
    return summary


def _effect(one: Feature, change: Floats, plays: Floats, offer: Offer) -> FeatureEffect:
    """Actions count by their plays, so that the noise of one seldom tried does not lead."""
    weights = plays / plays.sum()
    lean = (change - weights @ change) * np.sqrt(weights)
    importance = math.hypot(*lean) * _variation(one)
    best, worst = offer.actions[lean.argmax()], offer.actions[lean.argmin()]
    by_action = offer.by_action(change.tolist())
    return FeatureEffect(str(one.name), one.step, importance, best, worst, by_action)


def _centred(changes: list[tuple[Feature, Any]]) -> list[tuple[Feature, Any]]:
    """Where a key always has one category, compare each with the key's average, not its absence."""
    shares: dict[int, float] = defaultdict(float)
    sums: dict[int, Any] = defaultdict(float)
    for one, change in changes:
        shares[one.key] += one.share * (one.key & 1)
        sums[one.key] += one.share * change
    return [
        (one, change - sums[one.key] / share if 0.9 < share < 1.001 else change)
        for one, change in changes
        for share in [shares[one.key]]
    ]


def _variation(one: Feature) -> float:
    """A feature's standard deviation, in steps or in presences."""
    return math.sqrt(one.share if one.step else one.share * max(0.0, 1 - one.share))


def _ranked(effects: list[Effect], unit: float) -> list[Effect]:
    kept = [one for one in effects if one.importance > _NEGLIGIBLE * unit]
    return sorted(kept, key=lambda one: (-one.importance, one.name))
