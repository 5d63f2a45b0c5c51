"""Play many explorers on many tables and seeds, on many workers."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from feint.bandit.driver import Progress
from feint.compiled import Floats
from feint.explorers import Explorer
from feint.formats import Table, read_table
from feint.models._checks import share, whole
from feint.simulation.checkpoint import (
    Checkpoint,
    digest,
    explorer_digest,
    open_checkpoint,
    table_digest,
)
from feint.simulation.comparison import Comparison
from feint.simulation.entrants import name_explorers, name_tables
from feint.simulation.executors import Job, Workers, open_workers
from feint.simulation.scores import TableScores
from feint.simulation.task import Task

_WARM_UP_ROUNDS = 200


def compare(
    tables: Any = None,
    explorers: Any = None,
    *,
    label: str | None = None,
    rewards: Sequence[str] | None = None,
    seeds: int = 10,
    seed: int = 0,
    rounds: int | None = None,
    batch: int = 1,
    min_exploration: float = 0.0,
    workers: int | None = None,
    cluster: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Play every explorer on every table `seeds` times, as `simulate` would from `seed` upward.

    `tables` are sources or folders, and `explorers` are names, objects or "all": each one, a list,
    or a mapping that names them. Runs are spread over `workers` cores, or over the Dask `cluster`.
    Finished ones are kept in the file `checkpoint`, and are not played again. A table that cannot
    be read or played is left out, with its reason in the result's `failures`.

    >>> result = compare(["iris", "wine"], ["uniform", "linucb"], workers=1)
    >>> result.record("linucb", "uniform")
    Record(wins=2, losses=0, ties=0)
    """
    first = whole("seed", seed, least=0)
    tournament = _Tournament(
        name_tables(tables),
        name_explorers(explorers),
        range(first, first + whole("seeds", seeds)),
        {
            "rounds": None if rounds is None else whole("rounds", rounds),
            "batch": whole("batch", batch),
            "min_exploration": share("min_exploration", min_exploration),
        },
        partial(read_table, label=label, rewards=rewards),
        progress,
    )
    with open_workers(workers, cluster) as pool, open_checkpoint(checkpoint) as kept:
        return tournament.run(pool, kept)


def _reason(error: Exception) -> str:
    expected = isinstance(error, ValueError | TypeError | OSError | ImportError)
    return str(error) if expected else f"{type(error).__name__}: {error}"


def _play(
    table: Table, explorer: Explorer, seeds: Sequence[int], options: dict[str, Any]
) -> dict[int, Floats] | str:
    """Each seed's rewards by round, or why there are none."""
    try:
        task = Task(table)
        return {seed: task.play(explorer, seed=seed, **options).rewards for seed in seeds}
    except Exception as error:  # A user's explorer may raise anything.
        return _reason(error)


@dataclass
class _Tournament:
    """Tables are read as workers need them, and are reduced to scores as soon as they are done."""

    sources: dict[str, Any]
    explorers: dict[str, Explorer]
    seeds: range
    options: dict[str, Any]
    read: Callable[[Any], Table]
    progress: Progress | None
    unfinished: dict[str, dict[str, dict[int, Floats]]] = field(default_factory=dict)
    finished: dict[str, TableScores] = field(default_factory=dict)
    failures: dict[str, dict[str, str]] = field(default_factory=dict)
    tickets: list[tuple[str, str, bytes]] = field(default_factory=list)  # One for each job.
    done: int = 0

    def run(self, pool: Workers, kept: Checkpoint) -> Comparison:
        self._advance(0)
        # With few tables and explorers, their seeds are split up so that no worker is idle.
        pieces = math.ceil(2 * pool.count / (len(self.sources) * len(self.explorers)))
        jobs = self._jobs(kept, pieces)
        first = list(islice(jobs, 1))
        if first and pool.count > 1:
            self._warm_up(pool, first[0][0])
        for index, outcome in pool.completed(_play, chain(first, jobs)):
            name, explorer, key = self.tickets[index]
            if isinstance(outcome, str):
                self._fail(name, explorer, outcome)
            else:
                kept.save(key, outcome)
                self._record(name, explorer, outcome)
        return self._result()

    def _warm_up(self, pool: Workers, table: Table) -> None:
        """Compile each explorer on one worker. The others then find it in the cache."""
        sample = table.take(np.arange(min(len(table), _WARM_UP_ROUNDS)))
        pool.map(_play, [(sample, each, [0], {}) for each in self.explorers.values()])

    def _jobs(self, kept: Checkpoint, pieces: int) -> Iterator[Job]:
        recipes = {label: explorer_digest(each) for label, each in self.explorers.items()}
        for name, source in self.sources.items():
            self.unfinished[name] = {label: {} for label in self.explorers}
            try:
                table = self.read(source)
                content = table_digest(table) if kept.keeps else b""
            except Exception as error:
                self._fail(name, "", _reason(error))
                continue
            for label, explorer in self.explorers.items():
                key = digest(content, recipes[label], self.options)
                found = {seed: run for seed, run in kept.load(key).items() if seed in self.seeds}
                self._record(name, label, found)
                missing = [seed for seed in self.seeds if seed not in found]
                for piece in range(min(pieces, len(missing))):
                    self.tickets.append((name, label, key))
                    yield table, explorer, missing[piece::pieces], self.options

    def _record(self, name: str, explorer: str, runs: dict[int, Floats]) -> None:
        if (played := self.unfinished.get(name)) is None:
            return
        played[explorer].update(runs)
        if all(len(seeds) == len(self.seeds) for seeds in played.values()):
            del self.unfinished[name]
            ordered = {label: [by[seed] for seed in self.seeds] for label, by in played.items()}
            self.finished[name] = TableScores.of(name, ordered)
        self._advance(len(runs))

    def _fail(self, name: str, explorer: str, reason: str) -> None:
        self.failures.setdefault(name, {})[explorer] = reason
        if (played := self.unfinished.pop(name, None)) is not None:
            self._advance(sum(len(self.seeds) - len(seeds) for seeds in played.values()))

    def _advance(self, runs: int) -> None:
        self.done += runs
        if self.progress:
            self.progress(self.done, len(self.sources) * len(self.explorers) * len(self.seeds))

    def _result(self) -> Comparison:
        failures = {name: self._blame(name) for name in self.sources if name in self.failures}
        if not self.finished:
            name, reason = next(iter(failures.items()))
            raise ValueError(f"No table could be played. {name}: {reason}")
        tables = [self.finished[name] for name in self.sources if name in self.finished]
        return Comparison(tables, failures, self.seeds)

    def _blame(self, name: str) -> str:
        """The first explorer's reason. It is named unless all of them failed."""
        reasons = self.failures[name]
        if "" in reasons:
            return reasons[""]
        first = next(label for label in self.explorers if label in reasons)
        everyone = len(reasons) == len(self.explorers)
        return reasons[first] if everyone else f"with {first}, {reasons[first]}"
