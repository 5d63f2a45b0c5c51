"""What a bandit believes of each action in one context, and which keys make it so."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from feint.bandit.driver import Driver
from feint.bandit.engine import ESTIMATE
from feint.bandit.offer import Offer
from feint.compiled import Floats
from feint.explorers.parts.normal_race import NormalRace
from feint.features import Row, context_of, read_context
from feint.models import Model, Turn
from feint.models.ensemble import Ensemble
from feint.models.hierarchical import Hierarchical

MOST_EXPLAINED = 5000  # Each key costs a pass over all of them.
# Student's 97.5% point at 5 degrees of freedom, since the variances are themselves estimated.
_QUANTILE = 2.570582
_LEAST_DEVIATION = 1e-9


class Estimate(NamedTuple):
    """An action's expected reward, its 95% interval, and the chance that no action is better."""

    mean: float
    low: float
    high: float
    best: float


class Explanation(dict[Any, float]):
    """By key, largest first: how much lower the `lead` of `action` over `runner_up` would be
    without it, in the rewards' units."""

    action: Any
    runner_up: Any
    lead: float


def _means(driver: Driver, row: Row, offer: Offer) -> Floats:
    driver.decide(row, offer, ESTIMATE)
    return driver.engine.turn.means[: len(offer.actions)].copy()


def estimates(
    driver: Driver, row: Row, offer: Offer, charges: Floats | float
) -> dict[Any, Estimate]:
    """`charges` are the costs on the unit scale, which only `best` heeds."""
    turn, count = driver.engine.turn, len(offer.actions)
    means = _means(driver, row, offer)
    own, common = _variances(getattr(driver.engine.explorer, "model", None), turn)
    race, best = NormalRace(), np.zeros(count)
    race.deviations[:count] = np.sqrt(own).clip(min=_LEAST_DEVIATION)
    race.chances(means - charges, count, best)
    means, margins = means.clip(0, 1), _QUANTILE * np.sqrt(own + common)
    columns = [turn.from_unit(one.clip(0, 1)) for one in (means, means - margins, means + margins)]
    if turn.low == turn.high:  # Until two rewards differ, they have no scale.
        columns[1:] = np.full((2, count), [[-math.inf], [math.inf]])
    table = np.column_stack([*columns, best]).tolist()
    return {action: Estimate(*table[at]) for action, at in offer.positions.items()}


def _variances(model: Any, turn: Turn) -> tuple[Floats, float]:
    """After `estimate`: each mean's own variance, and that of what moves them all together."""
    count, diagnostics = turn.offered, turn.diagnostics
    if isinstance(model, Hierarchical | Ensemble):
        try:
            diagnostics.thorough = True
            model.doubt(turn)
        finally:
            diagnostics.thorough = False
        own = turn.variances[:count] + diagnostics.disagreements[:count]
        return own, diagnostics.common_variance
    # Other models take the noise's variance to be 1. One imagined reward at either end of the
    # range keeps its estimate above 0.
    noise = (turn.reward_squares.sum() + 0.5) / (turn.plays.sum() + 2)
    if not isinstance(model, Model) or type(getattr(model, "own", model)).doubt is Model.doubt:
        plays = turn.plays[turn.rows[:count]]
        return np.where(plays > 0, noise / plays.clip(min=1), 0.25), 0.0
    model.doubt(turn)
    return np.where(turn.plays[turn.rows[:count]] > 0, noise, 0.25) * turn.variances[:count], 0.0


def explain(driver: Driver, row: Row, offer: Offer, charges: Floats | float) -> Explanation:
    """Each key in turn is made missing. A vector's keys are its indices."""
    if len(offer.actions) < 2:
        raise ValueError("One action has no lead over another to explain. Offer at least two.")
    context, turn = context_of(row), driver.engine.turn
    if len(context) > MOST_EXPLAINED:
        raise ValueError(
            f"The context has {len(context):,} keys, but explain takes up to {MOST_EXPLAINED:,}. "
            "Nest those that belong together under one key."
        )
    means = _means(driver, row, offer)
    net, unit = means - charges, turn.high - turn.low
    first, second = np.argsort(-net, kind="stable")[:2]

    def added_by(key: Any) -> float:
        without = dict(context) if isinstance(context, Mapping) else context.copy()
        without[key] = math.nan if isinstance(without, np.ndarray) else None
        change = means - _means(driver, read_context(without), offer)
        return float(unit * (change[first] - change[second]))

    keys = context if isinstance(context, Mapping) else range(len(context))
    added = {key: added_by(key) for key in keys}
    result = Explanation(sorted(added.items(), key=lambda pair: -abs(pair[1])))
    result.action, result.runner_up = offer.actions[first], offer.actions[second]
    result.lead = float(unit * (net[first] - net[second]))
    return result
