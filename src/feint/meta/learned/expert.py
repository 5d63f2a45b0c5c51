"""The expert that the policy imitates, which knows the mean rewards.

The current policy plays. At sampled rounds, the expert says of each promising action what it would
earn now, and what learning its reward would add on other contexts.
"""

from typing import NamedTuple

import numpy as np

from feint.bandit import Stream
from feint.bandit.driver import Driver
from feint.bandit.engine import LOOK, Engine
from feint.compiled import Floats, Floats2, Floats3, Ints
from feint.compiled.lanes import padded
from feint.explorers.learned import Learned
from feint.explorers.parts.network import INPUTS, Weights
from feint.features import read_context
from feint.meta.learned.tasks import Lesson
from feint.models._cholesky import packing

_STOPS, _CONTEXTS_A_STOP, _CANDIDATES = 10, 16, 4


class Advice(NamedTuple):
    """By decision and candidate, in the targets' units. A missing candidate's unit is 0."""

    signals: Floats3
    units: Floats2
    estimates: Floats2
    values: Floats2
    information: Floats2  # In the action's deviations.
    stakes: Floats  # By decision alone: how much a unit of its regret counts.


class _View(NamedTuple):
    """What the explorer makes of one context. All but `features` are by position."""

    features: Floats
    rows: Ints
    means: Floats
    variances: Floats
    candidates: Ints
    signals: Floats2
    units: Floats


def _look(driver: Driver, explorer: Learned, stream: Stream, t: int, offer_round: int) -> _View:
    turn, members = driver.engine.turn, explorer.model.members
    row = read_context(stream.contexts.context(int(stream.order[t])))
    driver.decide(row, stream.offers[stream.offer_of[stream.order[offer_round]]], LOOK)
    count = turn.offered
    candidates = np.argsort(-explorer.scores[:count], kind="stable")[:_CANDIDATES]
    candidates = candidates[: members.contenders if members.contenders > 1 else 0]
    signals, units = [], []
    for position in candidates.tolist():
        units.append(explorer.signals.describe_action(turn, explorer.model, position))
        signals.append(explorer.signals.values[:INPUTS].copy())
    features = members.basis.features[: members.regression.size]
    seen = (features, turn.rows[:count], members.means[:count], members.variances[:count])
    return _View(*map(np.array, (*seen, candidates, np.reshape(signals, (-1, INPUTS)), units)))


def _information(explorer: Learned, views: list[_View], truths: Floats2, noise: Floats) -> Floats2:
    """By context and candidate: how much its reward would improve greedy play on the others."""
    regression = explorer.model.members.regression
    features, means = (
        np.array([getattr(v, name) for v in views]) for name in ("features", "means")
    )
    before = np.take_along_axis(truths, means.argmax(axis=1)[:, None], 1)[:, 0]
    gains, size = np.zeros((len(views), _CANDIDATES)), regression.size
    factor = np.zeros((padded(size), padded(size)))
    for position in np.unique(np.concatenate([view.candidates for view in views])):
        factor[packing(size)] = regression.factors[views[0].rows[position]]
        whitened = features @ factor[:size, :size].T
        covariance = whitened @ whitened.T
        steps = covariance / (covariance.diagonal() + regression.noise)[:, None]
        others = np.where(np.arange(means.shape[1]) == position, -np.inf, means)
        rival = np.take_along_axis(truths, others.argmax(axis=1)[:, None], 1)[:, 0]
        gain = np.zeros(len(views))
        for luck in (noise, -noise):
            surprises = truths[:, position] + luck - means[:, position]
            wins = means[:, position] + steps * surprises[:, None] > others.max(axis=1)
            change = np.where(wins, truths[:, position], rival) - before
            gain += (change.sum(axis=1) - change.diagonal()) / (2 * (len(views) - 1))
        for i, view in enumerate(views):
            gains[i, np.flatnonzero(view.candidates == position)] = gain[i]
    return gains


def advise(weights: Weights, lesson: Lesson, random: np.random.Generator) -> Advice:
    """Play the lesson, and gather the expert's advice along the way."""
    explorer, stream = Learned(weights), lesson.fresh()
    driver = Driver(Engine(explorer, int(random.integers(2**31))))
    turn, gauge = driver.engine.turn, explorer.model.members.gauge
    stakes = lesson.expected.max(axis=1).mean() - lesson.expected.mean()
    last = len(stream) - _CONTEXTS_A_STOP
    stops = np.unique(
        (random.random(_STOPS) ** 1.5 * last).astype(int) // stream.batch * stream.batch
    )
    shape, start, at = (_STOPS * _CONTEXTS_A_STOP, _CANDIDATES), 0, 0
    shapes = [(*shape, INPUTS), shape, shape, shape, shape, shape[:1]]
    advice = Advice(*map(np.zeros, shapes))
    for stop in stops[stops > 2].tolist():
        driver.run(stream.replay(stream.order[start:stop], stream.batch))
        start, ahead = stop, np.arange(stop, stop + _CONTEXTS_A_STOP)
        ahead = ahead[stream.offer_of[stream.order[ahead]] == stream.offer_of[stream.order[stop]]]
        if turn.high == turn.low:
            continue
        views = [_look(driver, explorer, stream, t, stop) for t in ahead.tolist()]
        truths = (turn.all_to_unit(lesson.expected[ahead]) - gauge.centre) / gauge.scale
        luck = np.sqrt(explorer.model.members.regression.noise) * random.normal(size=len(views))
        gains = (
            _information(explorer, views, truths, luck)
            if len(views) > 1
            else np.zeros((1, _CANDIDATES))
        )
        # What is learned now serves until about as much again has been learned, or the run ends.
        horizon = min(stop, len(stream) - stop)
        worth = gauge.scale * (turn.high - turn.low) / stakes
        weight = min(worth, 5.0) * (stop / len(stream)) ** (1 / 3)
        for view, truth, gain in zip(views, truths, gains, strict=True):
            if not len(picked := view.candidates):
                continue
            taken = slice(len(picked))
            advice.signals[at, taken], advice.units[at, taken] = view.signals, view.units
            advice.estimates[at, taken] = view.means[picked] - view.means.max()
            advice.values[at, taken] = (truth[picked] - truth[picked].max()).clip(-12)
            advice.information[at, taken] = horizon * gain[taken] / np.sqrt(view.variances[picked])
            advice.stakes[at], at = weight, at + 1
    return Advice(*(column[:at] for column in advice))
