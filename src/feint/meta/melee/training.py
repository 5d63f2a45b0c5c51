"""AggreVaTe, as in Algorithm 1 of the MÊLÉE paper, and a check of the result on fresh tasks.

Ross and Bagnell (2014), "Reinforcement and Imitation Learning via Interactive No-Regret Learning".
Unlike the paper, an iteration has many episodes, so that they can run side by side.
"""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feint import models
from feint.bandit.driver import Progress
from feint.bandit.storage import write_atomically
from feint.compiled import Floats, Floats2
from feint.explorers.melee import Melee
from feint.explorers.parts.melee_policy import SHAPE, greedy_weights, weights_file
from feint.formats import Table
from feint.meta.check import check
from feint.meta.melee import regression
from feint.meta.melee.episode import roll_in
from feint.meta.melee.roll_outs import ROLL_OUTS, RollOut
from feint.meta.melee.tasks import Trial, draw_trial, trainable
from feint.models._catalogue import unknown
from feint.models._checks import share, whole
from feint.simulation import Task
from feint.simulation.executors import open_workers

_TRAINING, _SELECTION, _CHECK, _SPLIT = range(4)
_HOLD_OUT_EVERY = 5


@dataclass(frozen=True)
class Training:
    """`weights` are those of the best iterate. Iterate 0 is greedy on the calibrated model.

    `selection` is each iterate's mean reward on the tasks that chose among them. `rewards` is by
    policy and then by task, on further tasks that neither trained nor chose.
    """

    weights: Floats2
    settings: dict[str, Any]
    selection: list[float]
    rewards: dict[str, Floats]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file that `melee:weights=PATH` reads."""
        write_atomically(path, weights_file(self.weights, self.settings))

    def check(self) -> list[dict[str, Any]]:
        return check(self.rewards)


def train(
    tables: Sequence[Table] = (),
    *,
    seed: int = 0,
    iterations: int = 10,
    episodes: int = 200,
    mu: float = 0.02,
    model: models.Model | str = "sgd",
    roll_out: RollOut | str = "immediate",
    features: Collection[str] = regression.FEATURES,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Training:
    """Train on samples of `tables`, or on synthetic tasks if there are none.

    Each iteration rolls in `episodes` tasks, playing uniformly with chance `mu`. Twice as many
    choose the best iterate, and five times as many check it. A fifth of the tables, rounded down,
    serve the check alone. The policy may use only the meta-features named in `features`.
    """
    if isinstance(roll_out, str) and roll_out not in ROLL_OUTS:
        raise unknown("roll-out", roll_out, list(ROLL_OUTS))
    value = ROLL_OUTS[roll_out] if isinstance(roll_out, str) else roll_out
    usable, polopt = regression.usable_weights(features), models.make(model)
    settings = {
        "seed": whole("seed", seed, least=0),
        "iterations": whole("iterations", iterations),
        "episodes": whole("episodes", episodes),
        "mu": share("mu", mu),
        "model": model if isinstance(model, str) else type(model).__name__,
        "roll_out": roll_out if isinstance(roll_out, str) else "custom",
        "features": list(features),
        "tables": len(tables),
    }
    seen, unseen = _split([trainable(table) for table in tables], seed)
    done, total = 0, episodes * (iterations + 2 * (iterations + 1) + 5 * 3)

    with open_workers(workers, cluster) as pool:

        def run(job: Callable[..., Any], trials: Iterable[Trial], plays: int, *rest: Any) -> Any:
            """Yield the results as they come, with their indices."""
            nonlocal done
            for result in pool.completed(job, ((trial, polopt, *rest) for trial in trials)):
                done += plays
                if progress:
                    progress(done, total)
                yield result

        def rewards_of(policies: list[Floats2], trials: Iterable[Trial]) -> Floats2:
            by_trial = dict(run(_rewards, trials, len(policies), policies))
            return np.transpose([by_trial[index] for index in sorted(by_trial)])

        iterates, sums = [greedy_weights()], np.zeros((regression.SIZE + 1,) * 2)
        for iteration in range(iterations):
            trials = _trials(seen, episodes, seed, _TRAINING, iteration)
            by_episode = dict(run(_training_sums, trials, 1, iterates[-1], mu, value))
            sums = sum((by_episode[index] for index in range(episodes)), sums)
            iterates.append(regression.learn(sums, usable))
        selection = rewards_of(iterates, _trials(seen, 2 * episodes, seed, _SELECTION)).mean(axis=1)
        best = iterates[int(selection.argmax())]
        policies = {"trained": best, "greedy": greedy_weights(), "untrained": np.zeros(SHAPE)}
        rewards = rewards_of([*policies.values()], _trials(unseen, 5 * episodes, seed, _CHECK))
    return Training(best, settings, selection.tolist(), dict(zip(policies, rewards, strict=True)))


def _split(tables: list[Table], seed: int) -> tuple[list[Table], list[Table]]:
    order = np.random.default_rng([seed, _SPLIT]).permutation(len(tables))
    shuffled, held = [tables[index] for index in order], len(tables) // _HOLD_OUT_EVERY
    return shuffled[held:], shuffled[:held] or shuffled


def _trials(tables: list[Table], count: int, *key: int) -> Iterable[Trial]:
    random = np.random.default_rng(key)
    return (draw_trial(random, tables) for _ in range(count))


def _training_sums(
    trial: Trial, model: models.Model, weights: Floats2, mu: float, roll_out: RollOut
) -> Floats2:
    episode = roll_in(trial, weights, model, mu)
    values = np.asarray(roll_out(episode), float)
    if values.shape != episode.payoffs.shape or not np.isfinite(values).all():
        raise ValueError(
            f"The roll-out gave an array of shape {values.shape}. It must give a finite value for "
            f"each round and action: {episode.payoffs.shape}."
        )
    return regression.moments(episode.own, episode.shared, values)


def _rewards(trial: Trial, model: models.Model, policies: list[Floats2]) -> list[float]:
    task, labelled = Task(trial.table), trial.labelled()
    players = (Melee(0.0, model, weights, labelled) for weights in policies)
    return [task.play(player, seed=trial.seed, shuffle=False).mean_reward for player in players]
