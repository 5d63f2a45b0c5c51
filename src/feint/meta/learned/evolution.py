"""Evolution strategies (Salimans and others, 2017), with mirrored pairs that meet the same luck."""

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

_RULE_NOISE, _RULE_PAIRS, _RULE_TASKS = 0.06, 8, 4
_RUN_NOISE = 0.2
# Whole runs are dear, so they move only what the simulator of beliefs cannot see or may misjudge.
_BONUSES = [SIGNALS.index(name) for name in ("one", "personal share", "classifier", "disagreement")]
_TEMPERATURES = [SIGNALS.index(name) for name in ("one", "classifier")]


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
    return len(weights.settings.values) + len(_BONUSES) + len(_TEMPERATURES)


def weights_at(point: Floats, origin: Weights) -> Weights:
    """The point holds the logarithms of factors on the settings, and shifts of some of the rule."""
    values, rule = origin.settings.values, origin.rule
    factors, bonuses, temperatures = np.split(point, np.cumsum([len(values), len(_BONUSES)]))
    bonus, temperature = rule.bonus.copy(), rule.temperature.copy()
    bonus[_BONUSES] += bonuses
    temperature[_TEMPERATURES] += 2 * temperatures
    values = dict(
        zip(values, (np.array([*values.values()]) * np.exp(factors)).tolist(), strict=True)
    )
    return Weights(
        rule._replace(bonus=bonus, temperature=temperature), origin.settings._replace(values=values)
    )


def run_gradient(origin: Weights, point: Floats, task: TrainingTask, random: Random) -> Floats:
    """Of the logarithm of one whole run's regret, which is held back where luck decided it."""
    step, seed = random.normal(size=len(point)), int(random.integers(2**31))
    up, down = (
        play(weights_at(point + sign * _RUN_NOISE * step, origin), task, seed)[0]
        for sign in (1, -1)
    )
    return np.tanh(4 * (up - down) / (up + down + 0.1)) * step  # type: ignore[no-any-return]
