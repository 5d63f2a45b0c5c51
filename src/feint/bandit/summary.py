"""What a bandit has learned, found by asking its estimates, so that any explorer can be read."""

from typing import NamedTuple

import numpy as np

from feint.bandit.driver import Driver
from feint.bandit.engine import ESTIMATE, Engine
from feint.bandit.offer import Action, Offer, read_offer
from feint.compiled import Floats, Ints
from feint.features.scaler import BOUND, CENTRE, GAIN, OFFSET, VARIANCE
from feint.models import MAX_ACTIONS

_MOST_PROBED = 2000  # Each probe costs a pass over all of them.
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


class Summary(NamedTuple):
    explorer: str
    rounds: int
    min_exploration: float
    lowest_reward: float | None
    highest_reward: float | None
    actions: list[ActionRecord]  # Most played first.
    features: list[FeatureEffect]  # Most important first.


def summarise(engine: Engine, standing: Offer | None) -> Summary:
    """`engine` must be a copy: probing rewrites its features."""
    turn, kind = engine.turn, type(engine.explorer)
    ours = kind.__module__.startswith("feint.")
    name = kind.__module__.rpartition(".")[2].replace("_", "-") if ours else kind.__name__
    rows = {action: row for row, action in enumerate(engine.action_names) if action is not None}
    names = list(dict.fromkeys([*(standing.positions if standing else ()), *rows]))[:MAX_ACTIONS]
    span = (turn.low, turn.high) if turn.rounds else (None, None)
    summary = Summary(name, turn.rounds, engine.min_exploration, *span, [], [])
    if not names:
        return summary

    offer = read_offer(names, standing)
    places = [rows.get(action, 0) for action in offer.actions]
    plays, means = turn.plays[places], turn.from_unit(turn.reward_means[places])
    probe = _Probe(engine, offer)
    expected = turn.from_unit(probe.estimates().clip(0, 1))
    for at in sorted(offer.positions.values(), key=lambda at: -plays[at]):
        share, mean = plays[at] / max(turn.rounds, 1), float(means[at]) if plays[at] else None
        summary.actions.append(
            ActionRecord(offer.actions[at], int(plays[at]), float(share), mean, float(expected[at]))
        )
    if plays.any():
        effects = probe.effects(plays / plays.sum())
        summary.features.extend(sorted(effects, key=lambda one: (-one.importance, one.name)))
    return summary


class _Probe:
    """Estimates around the average context, in which each category is present by its share."""

    def __init__(self, engine: Engine, offer: Offer) -> None:
        self._driver, self._offer, self._turn = Driver(engine), offer, engine.turn
        features = engine.turn.features
        vocabulary, scales = features.vocabulary, features.scaler.scales
        by_use = np.argsort(-features.uses, kind="stable")[:_MOST_PROBED]
        self._slots: Ints = by_use[features.uses[by_use] > 0]
        self._shares = features.uses[self._slots] / max(features.rounds, 1)
        self._varies = scales[self._slots, GAIN] > 0

        # Each category, and each number that never varies, becomes a number from 0 to 1.
        switches = self._slots[~self._varies]
        present = scales[switches, OFFSET].copy()
        scales[switches, CENTRE] = scales[switches, OFFSET] = 0.0
        scales[switches, GAIN], scales[switches, BOUND] = present, 1.0
        vocabulary.keys[switches] &= -2
        vocabulary._index()

        self._keys = vocabulary.keys[self._slots].tobytes()
        self._centres = np.where(self._varies, scales[self._slots, CENTRE], self._shares)
        self._steps = np.sqrt(scales[self._slots, VARIANCE])
        self._average = np.where(self._varies & (self._shares < 0.5), np.nan, self._centres)

    def estimates(self, changed: int | None = None, value: float = 0.0) -> Floats:
        values = self._average.copy()
        if changed is not None:
            values[changed] = value
        self._driver.decide((self._keys, values.tobytes(), {}), self._offer, ESTIMATE)
        return self._turn.means[: len(self._offer.actions)].copy()

    def effects(self, weights: Floats) -> list[FeatureEffect]:
        """Actions count by `weights`, so that the noise of one seldom tried does not lead."""
        found, turn, actions = [], self._turn, self._offer.actions
        for at, slot in enumerate(self._slots):
            if (name := turn.features.names[slot]) is None:
                continue
            share, step = self._shares[at], float(self._steps[at]) if self._varies[at] else None
            low = 0.0 if step is None else self._centres[at] - step / 2
            change = self.estimates(at, low + (step or 1.0)) - self.estimates(at, low)
            lean = (change - weights @ change) * np.sqrt(weights)
            sway = np.linalg.norm(lean) * np.sqrt(share if step else share * (1 - share))
            if sway > _NEGLIGIBLE:
                importance, *effects = (turn.from_unit(np.r_[sway, change]) - turn.low).tolist()
                best, worst = actions[lean.argmax()], actions[lean.argmin()]
                by_action = self._offer.by_action(effects)
                found.append(FeatureEffect(name, step, importance, best, worst, by_action))
        return found
