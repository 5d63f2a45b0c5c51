"""Train the learned explorer: imitation, then evolution. Every job has a seed of its own, so the
result does not depend on the workers, nor on where a run was interrupted."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from feint.bandit import storage
from feint.bandit.driver import Progress
from feint.compiled import Floats
from feint.explorers.parts.network import (
    SHIPPED,
    Weights,
    read_weights,
    upper_confidence_weights,
    weights_file,
)
from feint.formats import Table
from feint.meta.check import check
from feint.meta.learned.evolution import Family, descend, play, probe
from feint.meta.learned.expert import Advice, advise
from feint.meta.learned.imitation import imitate, information_line, join
from feint.meta.learned.tasks import Lesson, draw_lesson, table_lesson
from feint.models._checks import whole
from feint.simulation.executors import Workers, open_workers

_IMITATION, _EVOLUTION, _CHECK = range(3)
_ROLL_INS = 2


@dataclass(frozen=True)
class Trained:
    weights: Weights
    settings: dict[str, Any]
    regrets: Floats  # By fresh lesson: of the trained policy, and of the one it started from.

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.write_atomically(path, weights_file(self.weights, self.settings))

    def check(self) -> list[dict[str, Any]]:
        """Reward on fresh lessons, from 0 for uniform play to 1 for the best possible."""
        return check({"trained": 1 - self.regrets[:, 0], "before training": 1 - self.regrets[:, 1]})


def _on_lesson(job: Callable[..., Any], seeds: list[int], table: Table | None, *rest: Any) -> Any:
    random = np.random.default_rng(seeds)
    lesson = draw_lesson(random) if table is None else table_lesson(random, table)
    return job(*rest, lesson, random)


def _compare(policies: list[Weights], lesson: Lesson, random: np.random.Generator) -> list[float]:
    seed = int(random.integers(2**31))
    return [play(weights, lesson, seed) for weights in policies]


@dataclass
class _Run:
    pool: Workers
    tables: Sequence[Table]
    seed: int
    episodes: int

    def lessons(
        self, phase: int, step: int, count: int, job: Callable[..., Any], *rest: Any
    ) -> Any:
        picks = np.random.default_rng([self.seed, phase, step]).integers(
            len(self.tables) or 1, size=count
        )
        jobs = (
            (job, [self.seed, phase, step, i], self.tables[pick] if self.tables else None, *rest)
            for i, pick in enumerate(picks)
        )
        return self.pool.map(_on_lesson, jobs)

    def family(self, start: Weights) -> Family:
        """On the user's tables, the shipped network is kept, and only the second phase runs."""
        weights = start
        gathered: list[Advice] = []
        for step in range(1 if self.tables else _ROLL_INS):
            count = self.episodes * (1 if self.tables else 8)
            gathered += self.lessons(_IMITATION, step, count, advise, weights)
            if not len((advice := join(gathered)).stakes):
                raise ValueError("The tables are too short to learn from. Give at least 50 rows.")
            if not self.tables:
                weights = imitate(start, advice, self.seed)
        signals = advice.signals[advice.units > 0].astype(float)
        line = information_line(advice)
        line /= (signals @ line).std() or 1.0
        return Family(weights, line, signals.mean(axis=0), signals.std(axis=0))


def train(
    tables: Sequence[Table] = (),
    *,
    seed: int = 0,
    iterations: int = 36,
    episodes: int = 100,
    checkpoint: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Trained:
    """Train from nothing on generated tasks, or tune the shipped policy further on `tables`.

    Each of the `iterations` of evolution plays `episodes` lessons twice. Progress is saved to the
    file `checkpoint` after each, and a run that finds the file goes on from there.
    """
    iterations, episodes = whole("iterations", iterations), whole("episodes", episodes, least=2)
    names = [f"{table.name} ({len(table)} rows)" for table in tables]
    recipe = {"seed": whole("seed", seed, least=0), "episodes": episodes, "tables": names}
    start = read_weights(SHIPPED) if tables else upper_confidence_weights()
    report = progress or (lambda done, total: None)
    with open_workers(workers, cluster) as pool:
        run = _Run(pool, tables, seed, episodes)
        family, points = _resume(checkpoint, recipe) or (run.family(start), [])
        points = points or [np.zeros(family.size)]
        while True:
            _save(checkpoint, recipe, family, points)
            report(len(points), iterations + 2)
            if len(points) > iterations:
                break
            gradients = run.lessons(_EVOLUTION, len(points), episodes, probe, family, points[-1])
            points.append(descend(points[-1], gradients))
        # The last steps' average is less noisy than the last step.
        weights = family.at(np.mean(points[iterations - iterations // 3 : iterations + 1], axis=0))
        regrets = np.array(run.lessons(_CHECK, 0, 2 * episodes, _compare, [weights, start]))
    report(iterations + 2, iterations + 2)
    return Trained(weights, {**recipe, "iterations": iterations}, regrets)


def _save(path: Any, recipe: dict[str, Any], family: Family, points: list[Floats]) -> None:
    if path is not None:
        state = {"recipe": recipe, "family": tuple(family), "points": points}
        storage.write_atomically(path, storage.dump(state))


def _resume(path: Any, recipe: dict[str, Any]) -> tuple[Family, list[Floats]] | None:
    if path is None or not Path(path).exists():
        return None
    state = storage.parse(Path(path).read_bytes(), str(path))
    if state.get("recipe") != recipe:
        raise ValueError(
            f"{path} holds the progress of a run with other settings. Repeat that run's command, "
            "or delete the file."
        )
    origin, *rest = state["family"]
    return Family(Weights(*origin), *rest), state["points"]
