"""Each library at each job of `speed.py`.

A player is set up by a function of the workload, which returns None if the library cannot do the
job. A call of the player does some of the work, and returns the seconds of CPU that one unit took.
"""

import itertools
import math
import os
import pickle
import random
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gittins
import numpy as np
import polars as pl
import vowpalwabbit
from mabwiser.mab import MAB, LearningPolicy
from river.bandit import LinUCBDisjoint
from speed_workloads import Workload

import feint

Player = Callable[[], float]
BATCH = 250
_SLICE_SECONDS = 0.02
_STREAM_CELLS = 5_000_000


def _timed(work: Callable[[], object], units: int = 1, clock: Any = time.process_time) -> Player:
    def player() -> float:
        start = clock()
        work()
        return (clock() - start) / units

    return player


def _sliced(play: Callable[[list[Any]], None], rounds: Any, each: int = 1, warm: int = 0) -> Player:
    """Go round and round the workload, a fiftieth of a second at a time."""
    stream = itertools.cycle(rounds)

    def take(count: int) -> float:
        part = list(itertools.islice(stream, count))
        return _timed(lambda: play(part), count * each)()

    take(max(2, warm // each))
    count = math.ceil(_SLICE_SECONDS / each / take(max(1, 5 // each)))
    return lambda: take(count)


def _batches(rows: Any, labels: list[int]) -> list[tuple[Any, list[int]]]:
    return [(rows[i : i + BATCH], labels[i : i + BATCH]) for i in range(0, len(labels), BATCH)]


class Feint:
    def __init__(self, load: Workload, folder: Path, explorer: str) -> None:
        self.load, self.folder, self.explorer = load, folder, explorer
        self.bandit = feint.Bandit(range(load.actions), explorer=explorer, seed=0)

    def call(self) -> Player:
        bandit, load = self.bandit, self.load

        def play(rounds: list[Any]) -> None:
            for context, label in rounds:
                decision = bandit.decide(context)
                bandit.learn(decision, 1.0 if decision.action == label else 0.0)

        return _sliced(play, zip(load.contexts, load.labels, strict=True), warm=load.rounds)

    def batch(self) -> Player:
        bandit, load = self.bandit, self.load

        def play(batches: list[Any]) -> None:
            for contexts, labels in batches:
                decisions = bandit.decide_many(contexts)
                pairs = zip(decisions, labels, strict=True)
                bandit.learn_many(decisions, [1.0 if d.action == y else 0.0 for d, y in pairs])

        rows = load.contexts if load.matrix is None else load.matrix
        return _sliced(play, _batches(rows, load.labels), BATCH, warm=load.rounds)

    def _table(self) -> Any:
        load = self.load
        if load.tabular:
            frame = load.frame.with_columns(label=pl.Series(load.labels))
            return pl.concat([frame] * _repeats(load), rechunk=True)
        pairs = zip(load.contexts, load.labels, strict=True)
        return [context | {"label": label} for context, label in pairs] * _repeats(load)

    def simulate(self) -> Player:
        table = self._table()
        feint.simulate(table[:200], label="label", explorer=self.explorer)
        return _timed(
            lambda: feint.simulate(table, label="label", explorer=self.explorer), len(table)
        )

    def save(self) -> Player:
        self.batch()
        path = self.folder / "model.feint"
        return _timed(lambda: (self.bandit.save(path), feint.load(path)))

    def command(self) -> Player | None:
        if not self.load.tabular:
            return None
        table, path = self._table(), self.folder / "table.csv"
        table.write_csv(path)
        options = ["--label", "label", "--explorer", self.explorer, "--json"]
        return _process(["feint", "simulate", str(path), *options], len(table))


def _repeats(load: Workload) -> int:
    """How many times over a whole-stream job plays the workload."""
    return max(1, _STREAM_CELLS // (load.rounds * (len(load.flat[0]) + load.actions + 10)))


def _process(arguments: list[str], units: int) -> Player:
    def run() -> None:
        subprocess.run([sys.executable, "-m", *arguments], check=True, capture_output=True)

    return _timed(run, units, lambda: os.times().children_user + os.times().children_system)


class VowpalWabbit:
    """From Python it is always the quickest reduction, ε-greedy with no action features."""

    def __init__(self, load: Workload, folder: Path, explorer: str) -> None:
        self.load, self.folder = load, folder
        self.rule = "--cb_explore_adf --squarecb" if explorer == "squarecb" else "--epsilon 0.05"

    def call(self) -> Player:
        load, draw = self.load, random.Random(0).random
        model = self.model = vowpalwabbit.Workspace(f"--cb_explore {load.actions} --quiet")

        def play(rounds: list[Any]) -> None:
            for line, label in rounds:
                left = draw()
                for action, chance in enumerate(model.predict(line)):  # noqa: B007
                    left -= chance
                    if left < 0:
                        break
                model.learn(f"{action + 1}:{-(action == label)}:{chance} {line}")

        return _sliced(play, zip(load.lines, load.labels, strict=True), warm=200)

    batch = call

    def _stream(self) -> tuple[str, int]:
        load, path = self.load, self.folder / "table.vw"
        rows = zip(load.labels, load.lines, strict=True)
        path.write_text("".join(f"{label + 1} {line}\n" for label, line in rows) * _repeats(load))
        options = f"--cbify {load.actions} {self.rule} --quiet -d {path}"
        return options, load.rounds * _repeats(load)

    def simulate(self, clock: Any = time.process_time) -> Player:
        """Native, from its cache file."""
        options, rounds = self._stream()

        def run() -> None:
            vowpalwabbit.Workspace(f"{options} -c").finish()

        if not (self.folder / "table.vw.cache").exists():
            run()
        return _timed(run, rounds, clock)

    def save(self) -> Player:
        self.call()
        path = self.folder / "model.vw"
        return _timed(
            lambda: (self.model.save(path), vowpalwabbit.Workspace(f"-i {path} --quiet").finish())
        )

    def command(self) -> Player:
        options, rounds = self._stream()
        return _process(["vowpalwabbit", *options.split()], rounds)


class ItsLearningThread:
    """Vowpal Wabbit's native run, as if the thread that reads its cache file cost nothing."""

    def __init__(self, load: Workload, folder: Path, explorer: str) -> None:
        self.simulate = partial(VowpalWabbit(load, folder, explorer).simulate, time.thread_time)


class Gittins:
    def __init__(self, load: Workload, folder: Path, explorer: str) -> None:
        self.load, self.path = load, folder / "model.txt"
        bits = max(8, math.ceil(math.log2(len(load.flat[0]) * load.actions)))
        self.state = gittins.create(bits, 3600.0)

    def call(self) -> Player:
        state, load = self.state, self.load
        candidates = [(str(action), {}) for action in range(load.actions)]

        def play(rounds: list[Any]) -> None:
            for context, label in rounds:
                record = gittins.decide(state, context, candidates, 0.0, "salt")
                gittins.learn(
                    state, record.decision_id, 1.0 if record.chosen == label else 0.0, 0.0
                )

        return _sliced(play, zip(load.flat, load.labels, strict=True))

    batch = call

    def save(self) -> Player:
        def work() -> None:
            self.path.write_text(gittins.serialize(self.state))
            gittins.deserialize(self.path.read_text())

        self.call()
        return _timed(work)


class Mabwiser:
    def __init__(self, load: Workload, folder: Path, explorer: str) -> None:
        self.load, self.path = load, folder / "model.pickle"
        self.model = MAB(list(range(load.actions)), LearningPolicy.LinUCB(alpha=1.0), seed=0)

    def _play(self, size: int) -> Player | None:
        model, matrix, labels = self.model, self.load.matrix, np.array(self.load.labels)
        if matrix is None:
            return None
        model.fit([0], [0.0], matrix[:1])

        def play(batches: list[Any]) -> None:
            for contexts, right in batches:
                actions = np.atleast_1d(model.predict(contexts))
                model.partial_fit(actions, 1.0 * (actions == right), contexts)

        starts = range(0, len(labels), size)
        return _sliced(play, [(matrix[i : i + size], labels[i : i + size]) for i in starts], size)

    def call(self) -> Player | None:
        return self._play(1)

    def batch(self) -> Player | None:
        return self._play(BATCH)

    def save(self) -> Player | None:
        def work() -> None:
            self.path.write_bytes(pickle.dumps(self.model))
            pickle.loads(self.path.read_bytes())

        return self.batch() and _timed(work)


class River:
    def __init__(self, load: Workload, folder: Path, explorer: str) -> None:
        self.load, self.model = load, LinUCBDisjoint(seed=0)

    def call(self) -> Player | None:
        model, load, actions = self.model, self.load, list(range(self.load.actions))

        def play(rounds: list[Any]) -> None:
            for context, label in rounds:
                action = model.pull(actions, context=context)
                model.update(action, context, float(action == label))

        rounds = zip(load.flat, load.labels, strict=True)
        return None if load.matrix is None else _sliced(play, rounds)
