"""Play a task whose actions are the numbers of a `Range`."""

import reprlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from feint.api import Bandit
from feint.bandit import Range
from feint.bandit.driver import Progress
from feint.compiled import Ints
from feint.features import context_of, read_rows
from feint.formats import read_table
from feint.simulation.result import Simulation

Pay = Callable[[int, float], float]
"""The reward of an action in a row."""


class RangeTask:
    def __init__(self, source: Any, span: Range, label: str | None, options: dict[str, Any]):
        if not isinstance(span, Range):
            raise TypeError(
                f"actions is {reprlib.repr(span)}, but must be a Range. A table's own actions are "
                "its labels, or the columns named in rewards."
            )
        self._pay: Pay
        if callable(rewards := options.get("rewards")):
            if label is not None or len(options) > 1:
                raise ValueError("A reward function takes whole contexts. Name no columns.")
            self.name, self._contexts = "contexts", list(map(context_of, read_rows(source)))
            self._pay = lambda row, action: rewards(self._contexts[row], action)
        else:
            table = read_table(source, label=label, **options)
            self.name, self._contexts = table.name, list(map(context_of, read_rows(table.contexts)))
            try:
                targets = np.array(table.actions, float)[table.labels].tolist()
            except ValueError:
                targets = []
            if table.labels is None or not targets:
                raise ValueError(
                    f"{span} needs a label that is a column of numbers in {table.name}, or as "
                    "rewards a function of a context and a number."
                )
            self._pay = lambda row, action: 1 - abs(action - targets[row]) / (span.high - span.low)
        if not self._contexts:
            raise ValueError("There are no contexts, so there is nothing to play.")

    def __len__(self) -> int:
        return len(self._contexts)

    def play(self, bandit: Bandit, rows: Ints, batch: int, progress: Progress | None) -> Simulation:
        played: list[tuple[float, float, float]] = []
        for start in range(0, len(rows), batch):
            some = rows[start : start + batch].tolist()
            decisions = [bandit.decide(self._contexts[row]) for row in some]
            for row, decision in zip(some, decisions, strict=True):
                bandit.learn(decision, reward := self._pay(row, decision.action))
                played.append((decision.action, decision.probability, reward))
            if progress:
                progress(len(played), len(rows))
        return RangeSimulation(self.name, bandit, rows, played, self._pay)


class RangeSimulation(Simulation):
    def __init__(self, name: str, bandit: Bandit, rows: Ints, played: Any, pay: Pay) -> None:
        self.name, self.bandit, self.rows, self._pay = name, bandit, rows, pay
        actions, self.probabilities, self.rewards = np.array(played, float).T
        self.actions = actions.tolist()

    @cached_property
    def uniform_reward(self) -> float:
        """An estimate, from one even draw in each of the same rounds."""
        points = np.random.default_rng(0).choice(self.bandit.actions.points(), self.rounds)
        return float(np.mean(list(map(self._pay, self.rows.tolist(), points.tolist()))))
