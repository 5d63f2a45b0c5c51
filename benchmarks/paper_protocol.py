"""The MÊLÉE paper's methods, data and protocol, for `paper.py`."""

import gzip
import io
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.datasets import load_svmlight_file

from feint import explorers
from feint.bandit import Learner, Stream, read_offer
from feint.explorers.melee import Melee
from feint.explorers.parts.melee_policy import greedy_weights
from feint.features import read_block
from feint.formats import Table, read_table
from feint.meta.melee.tasks import LABELLED, labelled_examples
from feint.simulation import Task

MELEE = "MÊLÉE"
BASELINES = {
    "ε-greedy": "epsilon-greedy:epsilon=0",
    "ε-decreasing": "epsilon-decreasing:epsilon=0.1",
    "EG ε-greedy": "eg-epsilon-greedy",
    "τ-first": "tau-first:tau={tau},freeze=true",
    "LinUCB": "linucb",
    "Cover": "cover:policies=16,psi=0.1",
    "Cover-NU": "cover-nu:policies=16,psi=0.1",
}
# A method is a recipe, or a function from the labelled examples to an explorer.
Methods = dict[str, str | Callable[[Any], explorers.Explorer]]
Rewards = dict[str, np.ndarray]  # By method, and then by shuffle and round.


def melee_with(**settings: Any) -> Callable[[Any], explorers.Explorer]:
    return lambda labelled: Melee(labelled=labelled, **settings)


PUBLISHED: Methods = {MELEE: melee_with(), **BASELINES}
CALIBRATED_GREEDY: Methods = {"calibrated greedy": melee_with(weights=greedy_weights())}


def play(task: Task, rows: np.ndarray, seed: int, methods: Methods, taught: bool) -> Rewards:
    """Hold the first 30 of `rows` out, and play the rest. MÊLÉE calibrates on those 30.

    If `taught`, every method first learns each action's reward on them.
    """
    held, played = task.table.take(rows[:LABELLED]), rows[LABELLED:]
    labelled, lesson = labelled_examples(held), _full_information(held)
    tau = math.ceil(0.02 * len(played)) + taught * len(lesson)
    rewards = {}
    for name, method in methods.items():
        explorer = method.format(tau=tau) if isinstance(method, str) else method(labelled)
        bandit = Learner(held.actions, explorer=explorer, seed=seed)
        if taught:
            lesson.learned = 0
            bandit.run(lesson)
        stream = task.stream().replay(played)
        bandit.run(stream)
        rewards[name] = stream.rewards.astype(np.int8)
    return rewards


def _full_information(table: Table) -> Stream:
    """A log with every action of every row, as uniform play might have made it."""
    offer, count = read_offer(table.actions), len(table.actions)
    contexts = read_block(table.take(np.repeat(np.arange(len(table)), count)).contexts)
    positions = np.tile(list(offer.positions.values()), len(table))
    chances = np.full(len(positions), 1 / count)
    return Stream.log(contexts, [offer], positions, chances, table.reward_matrix().ravel())


def play_shuffles(task: Task, orders: Any, methods: Methods, taught: bool = False) -> Rewards:
    runs = [play(task, rows, seed, methods, taught) for seed, rows in enumerate(orders)]
    return {name: np.array([run[name] for run in runs]) for name in methods}


def play_table(
    path: Path, methods: Methods, shuffles: int, rounds: int | None, taught: bool
) -> Rewards:
    task = Task(read_table(path, label="target"))
    orders = (
        task.stream(seed, rounds=rounds and rounds + LABELLED).order for seed in range(shuffles)
    )
    return play_shuffles(task, orders, methods, taught)


def binary_tables(folder: Path) -> list[Path]:
    """Largest first, so that the workers finish together."""
    index = pl.read_csv(folder / "index.csv").filter(pl.col("classes") == 2)
    names = index.sort(pl.col("rows") * pl.col("features"), descending=True, maintain_order=True)
    return [folder / f"{name}.csv.gz" for name in names["name"]]


def _lines(paths: list[Path]) -> Iterator[bytes]:
    for path in paths:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            yield from filter(bytes.strip, file)


def ranking_pool(paths: list[Path]) -> tuple[Task, np.ndarray]:
    """The rows of grade 4 and as many of grade 0, and their queries. Only these are parsed."""
    grades = np.array([int(line.split(maxsplit=1)[0]) for line in _lines(paths)])
    relevant, irrelevant = np.flatnonzero(grades == 4), np.flatnonzero(grades == 0)
    kept = {*relevant, *np.random.default_rng(0).permutation(irrelevant)[: len(relevant)]}
    text = b"\n".join(line for number, line in enumerate(_lines(paths)) if number in kept)
    features, grades, queries = load_svmlight_file(io.BytesIO(text), query_id=True)
    frame = pl.DataFrame(features.toarray(), orient="row")
    return Task(Table("MSLR", frame, [0, 1], (grades == 4).astype(np.int64))), queries


def one_row_per_query(queries: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """A random row of each query, in random order, after 30 other rows to calibrate on.

    Those 30 are drawn to have the same share of each label as the rows played.
    """
    random = np.random.default_rng(seed)
    rows = random.permutation(len(queries))
    firsts = np.unique(queries[rows], return_index=True)[1]
    played, others = rows[firsts], np.delete(rows, firsts)
    weights = (np.bincount(labels[played]) / np.bincount(labels[others]))[labels[others]]
    spare = random.choice(others, LABELLED, p=weights / weights.sum())
    return np.concatenate([spare, random.permutation(played)])
