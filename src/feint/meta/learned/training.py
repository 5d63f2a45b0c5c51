"""Train the default explorer: its rule on beliefs, its hyperpriors on evidence, and then the rest
on whole runs. Every job has a seed of its own, so the result does not depend on the workers, nor on
where a run was interrupted."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from feint.bandit.driver import Progress
from feint.bandit.storage import write_atomically
from feint.compiled import Floats
from feint.explorers.parts.learned_weights import (
    Weights,
    read_weights,
    starting_weights,
    weights_file,
)
from feint.explorers.parts.rule import SIGNALS, upper_confidence
from feint.formats import Table
from feint.meta.check import check
from feint.meta.learned import evolution
from feint.meta.learned.hyperpriors import TaskEvidence, fit_hyperpriors
from feint.meta.learned.tasks import TrainingTask, draw_task, table_task
from feint.meta.learned.worlds import Random
from feint.models._checks import whole
from feint.models.bayes.settings import SHIPPED
from feint.simulation.executors import Workers, open_workers

_RULE, _EVIDENCE, _RUNS, _CHECK = range(4)
_RULE_STEPS, _RULE_JOBS = 80, 4  # Steps are for each iteration.
_RULE_RATE, _RUN_RATE = 0.01, 8.0  # A faster rule learns what holds in the simulator alone.
_UNSEEN_SIGNALS = [SIGNALS.index("disagreement"), SIGNALS.index("few successes")]  # In beliefs.
# A policy that has settled on an action leaves little evidence of how much the others differ.
_SURVEYING = upper_confidence(temperature=1000.0)


@dataclass(frozen=True)
class Trained:
    weights: Weights
    settings: dict[str, Any]
    regrets: Floats  # By fresh task: of the trained explorer, and of the one it started from.

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(path, weights_file(self.weights, self.settings))

    def check(self) -> list[dict[str, Any]]:
        """Reward on fresh tasks, from 0 for uniform play to 1 for the best possible."""
        return check({"trained": 1 - self.regrets[:, 0], "before training": 1 - self.regrets[:, 1]})


def _on_task(job: Callable[..., Any], seeds: list[int], table: Table | None, *rest: Any) -> Any:
    random = np.random.default_rng(seeds)
    return job(*rest, draw_task(random) if table is None else table_task(random, table), random)


def _evidence(weights: Weights, task: TrainingTask, random: Random) -> TaskEvidence:
    return evolution.play(weights, task, int(random.integers(2**31)))[1]


def _compare(explorers: list[Weights], task: TrainingTask, random: Random) -> list[float]:
    seed = int(random.integers(2**31))
    return [evolution.play(weights, task, seed)[0] for weights in explorers]


@dataclass
class _Run:
    """Each stage takes the weights so far, and gives better ones."""

    pool: Workers
    tables: Sequence[Table]
    seed: int
    iterations: int
    episodes: int

    def tasks(self, phase: int, step: int, count: int, job: Callable[..., Any], *rest: Any) -> Any:
        random = np.random.default_rng([self.seed, phase, step])
        jobs = (
            (job, [self.seed, phase, step, i], self.tables[pick] if self.tables else None, *rest)
            for i, pick in enumerate(random.integers(len(self.tables) or 1, size=count))
        )
        return list(self.pool.map(_on_task, jobs))

    def rule(self, weights: Weights, _: int) -> Weights:
        """By Adam, with a rate that falls to nothing."""
        hidden = np.random.default_rng([self.seed, _RULE]).normal(0, 0.4, weights.rule.hidden.shape)
        point = evolution.flat(weights.rule._replace(hidden=hidden))
        mean, square, steps = 0.0 * point, 0.0, _RULE_STEPS * self.iterations
        for step in range(steps):
            rule, repeats = evolution.rule_at(point, weights.rule), 1 + self.episodes // 25
            jobs = ((rule, [self.seed, _RULE, step, i], repeats) for i in range(_RULE_JOBS))
            gradient = np.sum(list(self.pool.map(evolution.rule_gradient, jobs)), axis=0)
            mean, square = 0.8 * mean + 0.2 * gradient, 0.95 * square + 0.05 * np.mean(gradient**2)
            size = np.sqrt(square / (1 - 0.95 ** (step + 1)))
            point = point - _RULE_RATE * (1 - step / steps) * mean / size
        rule = evolution.rule_at(point, weights.rule)
        for name in ("hidden", "bonus", "temperature"):
            getattr(rule, name)[_UNSEEN_SIGNALS] = getattr(weights.rule, name)[_UNSEEN_SIGNALS]
        return weights._replace(rule=rule)

    def hyperpriors(self, weights: Weights, _: int) -> Weights:
        count, player = 3 * self.iterations * self.episodes, weights._replace(rule=_SURVEYING)
        found = self.tasks(_EVIDENCE, 0, count, _evidence, player)
        return weights._replace(settings=fit_hyperpriors(weights.settings, found))

    def whole_runs(self, weights: Weights, step: int) -> Weights:
        pairs = self.tasks(_RUNS, step, self.episodes, evolution.play_pair, weights)
        rate = _RUN_RATE * self.episodes / (self.episodes + 100)
        return evolution.weights_at(-rate * evolution.run_gradient(pairs), weights)

    def stages(self) -> list[tuple[Callable[[Weights, int], Weights], int]]:
        """On the user's tables, only whole runs are played."""
        first = [] if self.tables else [(self.rule, 0), (self.hyperpriors, 0)]
        return [*first, *((self.whole_runs, step) for step in range(self.iterations))]


def train(
    tables: Sequence[Table] = (),
    *,
    seed: int = 0,
    iterations: int = 2,
    episodes: int = 250,
    checkpoint: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Trained:
    """Train from nothing on generated tasks, or tune the shipped explorer further on `tables`.

    Each of the `iterations` of whole runs plays `episodes` tasks twice, and the earlier stages grow
    with both. Progress is saved to the file `checkpoint` after each stage and iteration, and a run
    that finds the file goes on from there.
    """
    iterations, episodes = whole("iterations", iterations), whole("episodes", episodes, least=2)
    names = [f"{table.name} ({len(table)} rows)" for table in tables]
    recipe = {"seed": whole("seed", seed, least=0), "episodes": episodes, "tables": names}
    recipe["iterations"] = iterations
    start = read_weights(SHIPPED) if tables else starting_weights()
    report = progress or (lambda done, total: None)
    with open_workers(workers, cluster) as pool:
        run = _Run(pool, tables, seed, iterations, episodes)
        stages, (weights, first) = run.stages(), _resume(checkpoint, recipe) or (start, 0)
        for done, (stage, step) in enumerate(stages[first:], first + 1):
            # Through the file's rounding, so that a run that was resumed has the same bits.
            data = weights_file(stage(weights, step), recipe | {"stages": done})
            weights = read_weights(data)
            if checkpoint is not None:
                write_atomically(checkpoint, data)
            report(done, len(stages) + 1)
        regrets = np.array(run.tasks(_CHECK, 0, episodes, _compare, [weights, start]))
    report(len(stages) + 1, len(stages) + 1)
    return Trained(weights, recipe, regrets)


def _resume(path: Any, recipe: dict[str, Any]) -> tuple[Weights, int] | None:
    if path is None or not Path(path).exists():
        return None
    weights, training = read_weights(path), json.loads(Path(path).read_bytes())["training"]
    done = training.pop("stages", None)
    if training != recipe or done is None:
        raise ValueError(
            f"{path} holds the progress of a run with other settings. Repeat that run's command, "
            "or delete the file."
        )
    return weights, done
