"""The jobs of `speed.py` that are called round by round from Python, with each library."""

import itertools
import math
import pickle
import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import action_players
import action_tasks
import gittins
import numpy as np
import vowpalwabbit
from mabwiser.mab import MAB, LearningPolicy
from river.bandit import LinUCBDisjoint
from speed_workloads import Case, Player, timed

import feint

BATCH, SLOTS = 250, 3
_SLICE_SECONDS = 0.02


def _queries(count: int) -> Iterator[action_tasks.Round]:
    """A short run, like a sample of search results: no action comes twice."""
    random, names = np.random.default_rng(0), [f"x{i}" for i in range(46)]
    for query in range(count):
        features = random.random((20, len(names))).round(4)
        rows = [dict(zip(names, row, strict=True)) for row in features.tolist()]
        offer = {f"{query}/{at}": row for at, row in enumerate(rows)}
        yield action_tasks.Round({}, offer, features[:, 0], features[:, 0])


CATALOGUES = {
    "20 new actions, 46 numbers, 200 rounds": partial(_queries, 200),
    "20 actions, categories": partial(action_tasks.categories, 0, 5000),
    "200 actions, 32 numbers": partial(action_tasks.embeddings, 0, 2000, size=32),
    "200 actions, 384 numbers": partial(action_tasks.embeddings, 0, 500),
}


def _sliced(play: Callable[[list[Any]], None], rounds: Any, each: int = 1, warm: int = 0) -> Player:
    """Go round and round the workload, a fiftieth of a second at a time."""
    stream = itertools.cycle(rounds)

    def take(count: int) -> float:
        part = list(itertools.islice(stream, count))
        return timed(lambda: play(part), count * each)()

    take(max(2, warm // each))
    count = math.ceil(_SLICE_SECONDS / each / take(max(1, 5 // each)))
    return lambda: take(count)


def _batches(case: Case, rows: Any, size: int) -> list[tuple[Any, list[int]]]:
    labels = case.load.labels
    return [(rows[i : i + size], labels[i : i + size]) for i in range(0, len(labels), size)]


class Feint:
    name = "feint"

    def __init__(self, case: Case, folder: Path) -> None:
        self.case, self.load, self.path = case, case.load, folder / "model.feint"
        self.bandit = feint.Bandit(range(self.load.actions), explorer=case.explorer, seed=0)

    def call(self) -> Player:
        bandit, load = self.bandit, self.load

        def play(rounds: list[Any]) -> None:
            for context, label in rounds:
                decision = bandit.decide(context)
                bandit.learn(decision, 1.0 if decision.action == label else 0.0)

        return _sliced(play, zip(load.contexts, load.labels, strict=True), warm=load.rounds)

    def batch(self) -> Player:
        bandit, load, size = self.bandit, self.load, self.case.rows or BATCH

        def play(batches: list[Any]) -> None:
            for contexts, labels in batches:
                decisions = bandit.decide_many(contexts)
                pairs = zip(decisions, labels, strict=True)
                bandit.learn_many(decisions, [1.0 if d.action == y else 0.0 for d, y in pairs])

        rows = load.contexts if load.matrix is None else load.matrix
        return _sliced(play, _batches(self.case, rows, size), size, warm=load.rounds)

    def rank(self) -> Player:
        bandit, load = self.bandit, self.load

        def play(rounds: list[Any]) -> None:
            for context, label in rounds:
                page = bandit.rank(context, SLOTS)
                bandit.learn_many(page, [1.0 if d.action == label else 0.0 for d in page])

        return _sliced(play, zip(load.contexts, load.labels, strict=True), warm=load.rounds)

    def save(self) -> Player:
        self.batch()
        return timed(lambda: (self.bandit.save(self.path), feint.load(self.path)))


class VowpalWabbit:
    """From Python it is always the quickest reduction, ε-greedy with no action features."""

    name = "VW"

    def __init__(self, case: Case, folder: Path) -> None:
        self.load, self.path = case.load, folder / "model.vw"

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

    def rank(self) -> Player:
        load, model = self.load, vowpalwabbit.Workspace("--ccb_explore_adf -q ca --quiet")
        offer = [f"ccb action |a {action}" for action in range(load.actions)]

        def play(rounds: list[Any]) -> None:
            for line, label in rounds:
                lines = [f"ccb shared |c{line[1:]}", *offer]
                page = [slot[0] for slot in model.predict([*lines, *["ccb slot |"] * SLOTS])]
                model.learn([*lines, *(f"ccb slot {a}:{-(a == label)}:{p} |" for a, p in page)])

        return _sliced(play, zip(load.lines, load.labels, strict=True))

    def save(self) -> Player:
        def work() -> None:
            self.model.save(self.path)
            vowpalwabbit.Workspace(f"-i {self.path} --quiet").finish()

        self.call()
        return timed(work)


class Gittins:
    name = "gittins"

    def __init__(self, case: Case, folder: Path) -> None:
        self.load, self.path = case.load, folder / "model.txt"
        bits = max(8, math.ceil(math.log2(len(self.load.flat[0]) * self.load.actions)))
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
        return timed(work)


class Mabwiser:
    name = "MABWiser"

    def __init__(self, case: Case, folder: Path) -> None:
        self.case, self.path = case, folder / "model.pickle"
        self.model = MAB(list(range(case.load.actions)), LearningPolicy.LinUCB(alpha=1.0), seed=0)

    def _play(self, size: int) -> Player:
        model, matrix = self.model, self.case.load.matrix
        model.fit([0], [0.0], matrix[:1])

        def play(batches: list[Any]) -> None:
            for contexts, right in batches:
                actions = np.atleast_1d(model.predict(contexts))
                model.partial_fit(actions, 1.0 * (actions == right), contexts)

        batches = [(rows, np.array(right)) for rows, right in _batches(self.case, matrix, size)]
        return _sliced(play, batches, size)

    def call(self) -> Player:
        return self._play(1)

    def batch(self) -> Player:
        return self._play(self.case.rows or BATCH)

    def save(self) -> Player:
        def work() -> None:
            self.path.write_bytes(pickle.dumps(self.model))
            pickle.loads(self.path.read_bytes())

        self.batch()
        return timed(work)


class River:
    name = "river"

    def __init__(self, case: Case, folder: Path) -> None:
        self.load, self.model = case.load, LinUCBDisjoint(seed=0)

    def call(self) -> Player:
        model, load, actions = self.model, self.load, list(range(self.load.actions))

        def play(rounds: list[Any]) -> None:
            for context, label in rounds:
                action = model.pull(actions, context=context)
                model.update(action, context, float(action == label))

        return _sliced(play, zip(load.flat, load.labels, strict=True))


def _players(case: Case, folder: Path) -> dict[str, Player]:
    peers: list[Any] = [VowpalWabbit]
    if case.explorer == "epsilon-greedy":
        peers = [VowpalWabbit, Gittins]
    elif case.explorer == "linucb" and case.load.matrix is not None:
        peers = [Mabwiser, River]
    able = [library for library in (Feint, *peers) if hasattr(library, case.job)]
    return {library.name: getattr(library(case, folder), case.job)() for library in able}


call = batch = rank = save = _players


def actions(case: Case, folder: Path) -> dict[str, Player]:
    """feint plays a whole task, its early refits included. The peer's cost a round is flat."""
    rounds = list(CATALOGUES[case.input]())
    sample = list(action_players.as_text(rounds[: 10 if len(rounds[0].actions) > 20 else 1000]))
    action_players.play_feint(rounds[:100], case.explorer, 0)
    return {
        "feint": lambda: action_players.play_feint(rounds, case.explorer, 0).microseconds / 1e6,
        "VW": lambda: action_players.play_vw(sample, ("--epsilon 0.05", 0), 0).microseconds / 1e6,
    }
