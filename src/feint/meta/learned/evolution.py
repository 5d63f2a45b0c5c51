"""Evolution strategies (Salimans and others, 2017), with mirrored pairs that meet the same luck."""

from typing import NamedTuple

import numpy as np

from feint.bandit.driver import Driver
from feint.bandit.engine import Engine
from feint.compiled import Floats
from feint.explorers.learned import Learned
from feint.explorers.parts.learned_weights import Weights
from feint.explorers.parts.rule import SIGNALS, RuleWeights
from feint.meta.learned import beliefs
from feint.meta.learned.hyperpriors import TaskEvidence, evidence_of
from feint.meta.learned.tasks import TrainingTask
from feint.meta.learned.worlds import Random
from feint.models.bayes.hyperprior import PREFERENCES
from feint.models.bayes.settings import CASES, Settings

_RULE_NOISE, _RULE_PAIRS, _RULE_TASKS = 0.06, 8, 4
# Whole runs are dear, so they move only what the earlier stages cannot see or may misjudge.
_BONUSES = [
    "one",
    "rivals",
    "information",
    "personal share",
    "classifier",
    "disagreement",
    "few successes",
]
_TEMPERATURES = ["one", "personal share", "classifier"]
_SETTING_NOISE, _BONUS_NOISE, _TEMPERATURE_NOISE, _VARIANCE_NOISE = 0.25, 0.3, 0.6, 0.6  # In logs.


def play(weights: Weights, task: TrainingTask, seed: int) -> tuple[float, TaskEvidence]:
    explorer, stream = Learned(weights), task.fresh()
    explorer.origin = (Learned(weights),)
    Driver(Engine(explorer, seed)).run(stream)
    return task.regret(stream), evidence_of(explorer.model)


def flat(rule: RuleWeights) -> Floats:
    return np.concatenate([layer.ravel() for layer in rule])


def rule_at(point: Floats, like: RuleWeights) -> RuleWeights:
    pieces = np.split(point, np.cumsum([layer.size for layer in like])[:-1])
    return RuleWeights(
        *(piece.reshape(layer.shape) for piece, layer in zip(pieces, like, strict=True))
    )


def rule_gradient(rule: RuleWeights, seeds: list[int], repeats: int) -> Floats:
    """Of the regret in the simulator of beliefs."""
    random, point = np.random.default_rng(seeds), flat(rule)
    gradient = np.zeros(len(point))
    for _ in range(repeats):
        steps = random.normal(size=(_RULE_PAIRS, len(point)))
        rules = [rule_at(point + _RULE_NOISE * step, rule) for step in np.r_[steps, -steps]]
        up, down = beliefs.regrets(rules, _RULE_TASKS, random).mean(axis=0).reshape(2, -1)
        gradient += (up - down) @ steps
    return gradient


def run_size(weights: Weights) -> int:
    return len(weights.settings.values) + len(_BONUSES) + len(_TEMPERATURES) + len(CASES)


def weights_at(point: Floats, origin: Weights) -> Weights:
    """The point moves the settings, some of the rule, and each case's variances of preferences."""
    (values, hyperpriors), rule = origin.settings, origin.rule
    sizes = np.cumsum([len(values), len(_BONUSES), len(_TEMPERATURES)])
    factors, bonuses, temperatures, shifts = np.split(point, sizes)
    bonus, temperature = rule.bonus.copy(), rule.temperature.copy()
    bonus[[*map(SIGNALS.index, _BONUSES)]] += _BONUS_NOISE * bonuses
    temperature[[*map(SIGNALS.index, _TEMPERATURES)]] += _TEMPERATURE_NOISE * temperatures
    moved = np.array([*values.values()]) * np.exp(_SETTING_NOISE * factors)
    hyperpriors = {
        case: prior | {"centres": (prior["centres"] + shift * PREFERENCES).tolist()}
        for case, shift in zip(CASES, _VARIANCE_NOISE * shifts, strict=True)
        for prior in [hyperpriors[case]]
    }
    settings = Settings(dict(zip(values, moved.tolist(), strict=True)), hyperpriors)
    return Weights(rule._replace(bonus=bonus, temperature=temperature), settings)


class Pair(NamedTuple):
    """The regrets of two whole runs, a `step` to either side of the weights."""

    kind: str
    step: Floats
    up: float
    down: float


def play_pair(origin: Weights, task: TrainingTask, random: Random) -> Pair:
    step, seed = random.normal(size=run_size(origin)), int(random.integers(2**31))
    up, down = (play(weights_at(sign * step, origin), task, seed)[0] for sign in (1, -1))
    return Pair(task.kind, step, task.stakes * up, task.stakes * down)


def run_gradient(pairs: list[Pair]) -> Floats:
    """Of the logarithm of each kind of task's mean regret, less a standard error toward zero.

    Luck decides much of a run, so a step on all that the pairs suggest would mostly be noise.
    """
    kinds, steps, ups, downs = map(np.array, zip(*pairs, strict=True))
    kinds, regrets = np.unique(kinds, return_inverse=True)[1], (ups + downs) / 2
    usual = (np.bincount(kinds, regrets) + 2 * regrets.mean()) / (np.bincount(kinds) + 2)
    slopes = ((ups - downs) / (2 * usual[kinds] + 1e-9)).clip(-1, 1)[:, None] * steps
    means, errors = slopes.mean(axis=0), slopes.std(axis=0) / np.sqrt(len(pairs))
    return means - means.clip(-errors, errors)  # type: ignore[no-any-return]
