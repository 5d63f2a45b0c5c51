"""Play a table as a bandit task: only the reward of the action drawn is revealed."""

from typing import Any

import numpy as np

from feint import explorers
from feint.api import Bandit
from feint.bandit import Range, Stream, read_offer
from feint.bandit.driver import Progress
from feint.compiled import Ints
from feint.features import read_block
from feint.formats import Table, read_table
from feint.formats.table import columns_of
from feint.models._checks import whole
from feint.simulation.ranges import RangeTask
from feint.simulation.result import Simulation


class Task:
    """A table laid out for the engine once, to be played any number of times.

    >>> task = Task(read_table("iris"))
    >>> [task.play("linucb", seed=seed).mean_reward > 0.5 for seed in range(2)]
    [True, True]
    """

    def __init__(self, table: Table) -> None:
        if not len(table):
            raise ValueError(f"{table.name} has no rows, so there is nothing to play.")
        if table.queries is None and len(table.actions) < 2:
            raise ValueError(
                f"{table.name} has one class only, {table.actions[0]!r}, so there is nothing to "
                "choose. Name a label column with two or more."
            )
        self.table = table
        contexts = read_block(table.contexts, lambda row: f"{table.name}, row {row + 1}: ")
        if table.queries is None:
            answers = table.rewards if table.labels is None else table.labels
            offers = [read_offer(table.actions)]
            self._stream = Stream.task(contexts, table.actions, answers, offers)
        else:
            offers = [
                read_offer(dict(zip(query.actions, query.features, strict=True)))
                for query in table.queries
            ]
            self._stream = Stream.queries(contexts, offers, [q.rewards for q in table.queries])
        paid = (self._stream.payoffs, self._stream.offer_payoffs)
        if not all(np.isfinite(rewards).all() for rewards in paid):
            raise ValueError(f"{table.name} has a reward that is missing or infinite. Mend it.")

    def __len__(self) -> int:
        return len(self.table)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.table,)

    def stream(
        self, seed: int = 0, shuffle: bool = True, batch: int = 1, rounds: int | None = None
    ) -> Stream:
        """The rounds, not yet played, for `Learner.run`. The order depends on `seed` alone."""
        return self._stream.replay(_order(len(self), seed, shuffle, rounds), whole("batch", batch))

    def play(
        self,
        explorer: str | explorers.Explorer = explorers.DEFAULT,
        *,
        seed: int = 0,
        shuffle: bool = True,
        batch: int = 1,
        rounds: int | None = None,
        min_exploration: float = 0.0,
        progress: Progress | None = None,
    ) -> Simulation:
        """Play with a fresh bandit. The options are those of `simulate`."""
        actions = self.table.actions or None
        bandit = Bandit(actions, explorer=explorer, min_exploration=min_exploration, seed=seed)
        stream = self.stream(seed, shuffle, batch, rounds)
        bandit.run(stream, progress)
        return Simulation(self.table.name, bandit, stream)


def _order(count: int, seed: int, shuffle: bool, rounds: int | None) -> Ints:
    rows = np.arange(count)
    if shuffle:
        np.random.default_rng(seed).shuffle(rows)
    return rows if rounds is None else rows[: whole("rounds", rounds)]


def simulate(
    table: Any,
    *,
    label: str | None = None,
    actions: Range | None = None,
    explorer: str | explorers.Explorer = explorers.DEFAULT,
    seed: int = 0,
    shuffle: bool = True,
    batch: int = 1,
    rounds: int | None = None,
    min_exploration: float = 0.0,
    progress: Progress | None = None,
    **options: Any,
) -> Simulation:
    """Play a path, a data frame, a list of mappings or a built-in table, one row a round.

    The actions are the sorted values of the column `label`, and the right one pays 1. Other
    `options` go to `read_table`, such as `rewards` for a column of rewards for each action.
    Rewards arrive together after each `batch` rounds, `rounds` stops early, and `progress` is
    called with the rounds done and their total.

    With a `Range` as `actions`, `rewards` is a function of a context and a number. Or else `label`
    names a column of numbers, and an action pays 1 less its distance, as a share of the range.

    >>> simulate("digits", explorer="linucb").mean_reward > 0.5
    True
    """
    explorers.make(explorer)  # A mistaken name should not wait for a large file.
    if actions is not None:
        task = RangeTask(table, actions, label, options)
        bandit = Bandit(actions, explorer=explorer, min_exploration=min_exploration, seed=seed)
        rows = _order(len(task), seed, shuffle, rounds)
        return task.play(bandit, rows, whole("batch", batch), progress)
    table = read_table(table, label=label, **options)
    result = Task(table).play(
        explorer,
        seed=seed,
        shuffle=shuffle,
        batch=batch,
        rounds=rounds,
        min_exploration=min_exploration,
        progress=progress,
    )
    result.bandit.expect_columns(columns_of(table.contexts))
    return result
