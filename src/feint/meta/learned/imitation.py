"""The first phase: AggreVaTe, as in MÊLÉE, with a value that looks one round ahead.

The current policy plays. At sampled rounds, an expert that knows the mean rewards says of each
promising action what it would earn now, and what learning its reward would add on other contexts.
"""

import warnings
from typing import NamedTuple

import numpy as np

from feint.bandit import Stream
from feint.bandit.driver import Driver
from feint.bandit.engine import LOOK, Engine
from feint.compiled import Floats, Floats2, Ints
from feint.compiled.lanes import padded
from feint.explorers.learned import Learned
from feint.explorers.parts.network import BONUS, CORRECTION, HIDDEN, Weights
from feint.features import read_context
from feint.meta.learned.tasks import Lesson
from feint.models._cholesky import packing

_STOPS, _CONTEXTS_A_STOP, _CANDIDATES = 12, 24, 4


class Advice(NamedTuple):
    """By example. `corrections` is in the signals' unit, and `bonuses` in the action's doubt."""

    signals: Floats2
    corrections: Floats
    bonuses: Floats
    importances: Floats


class _View(NamedTuple):
    """What the explorer makes of one context. All but `features` are by position."""

    features: Floats
    rows: Ints
    means: Floats
    variances: Floats
    candidates: Ints
    signals: Floats2
    units: Floats


def trainee(weights: Weights) -> Learned:
    """The explorer without its audit: a guard against a rare trap, not for training to lean on."""
    explorer = Learned(weights)
    explorer.model.audit.enabled = False
    return explorer


def _look(driver: Driver, explorer: Learned, stream: Stream, t: int, offer_round: int) -> _View:
    turn, members = driver.engine.turn, explorer.model.members
    row = read_context(stream.contexts.context(int(stream.order[t])))
    driver.decide(row, stream.offers[stream.offer_of[stream.order[offer_round]]], LOOK)
    count = turn.offered
    candidates = np.argsort(-explorer.scores[:count], kind="stable")[:_CANDIDATES]
    signals, units = [], []
    for position in candidates.tolist():
        units.append(explorer.signals.describe_action(turn, explorer.model, position))
        signals.append(explorer.signals.values.copy())
    features = members.basis.features[: members.regression.size]
    seen = (features, turn.rows[:count], members.means[:count], members.variances[:count])
    return _View(*map(np.array, (*seen, candidates, signals, units)))


def _information(explorer: Learned, views: list[_View], truths: Floats2, noise: Floats) -> Floats2:
    """By context and candidate: how much its reward would improve greedy play on the others."""
    regression = explorer.model.members.regression
    features, means = (
        np.array([getattr(v, name) for v in views]) for name in ("features", "means")
    )
    before = np.take_along_axis(truths, means.argmax(axis=1)[:, None], 1)[:, 0]
    gains, size = np.zeros((len(views), len(views[0].candidates))), regression.size
    factor = np.zeros((padded(size), padded(size)))
    for position in np.unique([view.candidates for view in views]):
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
            gains[i, view.candidates == position] = gain[i]
    return gains


def advise(weights: Weights, lesson: Lesson, random: np.random.Generator) -> Advice:
    """Play the lesson, and gather the expert's advice along the way."""
    explorer, stream = trainee(weights), lesson.fresh()
    driver = Driver(Engine(explorer, int(random.integers(2**31))))
    turn, gauge = driver.engine.turn, explorer.model.members.gauge
    stakes = lesson.expected.max(axis=1).mean() - lesson.expected.mean()
    last = len(stream) - _CONTEXTS_A_STOP
    stops = np.unique(
        (random.random(_STOPS) ** 1.5 * last).astype(int) // stream.batch * stream.batch
    )
    examples, start = [], 0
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
        for view, truth, gain in zip(views, truths, gains, strict=True):
            errors, picked = truth - view.means, view.candidates
            corrections = (errors[picked] - errors[view.means.argmax()]) / view.units
            bonuses = horizon * gain[: len(picked)] / np.sqrt(view.variances[picked])
            importances = view.units**2 * min(worth, 5.0) * (stop / len(stream)) ** (1 / 3)
            examples.append((view.signals, corrections, bonuses, importances))
    empty = (np.zeros((0, len(weights.hidden))), *np.zeros((3, 0)))
    return Advice(*map(np.concatenate, zip(empty, *examples, strict=True)))


def imitate(weights: Weights, gathered: list[Advice], seed: int) -> tuple[Weights, Floats]:
    """Fit the network to the corrections, and a line to the bonuses, which are far noisier.

    Returns the weights with the first, and the second apart, for the next phase to weigh.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import Ridge
    from sklearn.neural_network import MLPRegressor

    signals, corrections, bonuses, importances = map(np.concatenate, zip(*gathered, strict=True))
    importances = importances.clip(max=np.quantile(importances, 0.9))
    importances /= importances.mean()
    network = MLPRegressor(
        hidden_layer_sizes=(HIDDEN,),
        batch_size=min(512, len(signals)),
        learning_rate_init=0.004,
        alpha=0.05,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for rate, epochs in ((0.004, 10), (0.0006, 4)):
            # A warm start keeps the weights, and begins Adam anew at the lower rate.
            network.set_params(learning_rate_init=rate, max_iter=epochs, warm_start=True)
            network.fit(signals, corrections.clip(-12, 12), sample_weight=importances)
    hidden, outputs, direct = (
        network.coefs_[0].copy(),
        weights.outputs.copy(),
        weights.direct.copy(),
    )
    hidden[0] += network.intercepts_[0]  # The first signal is always 1.
    outputs[CORRECTION], direct[CORRECTION] = network.coefs_[1][:, 0], 0.0
    direct[CORRECTION, 0], outputs[BONUS:] = network.intercepts_[1][0], 0.0
    line = Ridge(alpha=len(signals) / 100, fit_intercept=False).fit(signals, bonuses.clip(-60, 60))
    return Weights(hidden, outputs, direct, weights.settings), line.coef_
