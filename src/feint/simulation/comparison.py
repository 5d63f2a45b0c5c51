"""The result of a comparison: scores by table, and what they add up to."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from feint.compiled import Floats2, Ints2
from feint.models._catalogue import unknown
from feint.simulation.scores import SIGNIFICANCE, Score, TableScores, verdict


class Record(NamedTuple):
    """On how many tables one explorer beat another, lost to it, and did neither."""

    wins: int
    losses: int
    ties: int


class Margin(NamedTuple):
    """How much more one explorer earned than another: overall, and on the tables by verdict.

    Its intervals have the test's level, so a tie is a margin whose interval holds 0.
    """

    overall: Score
    verdict: int  # on `overall`, by the test that decides a table
    won: list[tuple[str, Score]]
    lost: list[tuple[str, Score]]
    tied: list[tuple[str, Score]]


class Comparison:
    """`tables` were played by every explorer. `failures` says why each other table was not.

    A `pairing` is the t-test's unit: "seed", or "round", which takes rounds as independent and so
    finds too many differences. The default is "seed", unless there is only one.
    """

    def __init__(
        self,
        tables: Sequence[TableScores],
        failures: Mapping[str, str] | None = None,
        seeds: Sequence[int] | None = None,
    ) -> None:
        self.tables, self.failures = list(tables), dict(failures or {})
        self.explorers = tables[0].explorers
        self.seeds = list(seeds or range(tables[0].rewards.shape[1]))
        self.pairing = "seed" if len(self.seeds) > 1 else "round"

    def scores(self) -> dict[str, Score]:
        """Each explorer's reward averaged over the tables, best first."""
        by_seed = np.mean([table.rewards for table in self.tables], axis=0)
        scores = zip(self.explorers, map(Score.of, by_seed), strict=True)
        return dict(sorted(scores, key=lambda item: -item[1].mean))

    def means(self) -> Floats2:
        """The mean reward by table and explorer."""
        return np.array([table.rewards.mean(axis=1) for table in self.tables])

    def verdicts(self, pairing: str | None = None) -> Ints2:
        """By table, explorer and rival: 1 for a win, -1 for a loss and 0 for a tie."""
        return np.array([table.verdicts(pairing or self.pairing) for table in self.tables])

    def win_matrix(self, pairing: str | None = None) -> Ints2:
        """The row's wins less its losses against the column, in the order of `explorers`."""
        return self.verdicts(pairing).sum(axis=0)  # type: ignore[no-any-return]

    def record(self, explorer: str, rival: str, pairing: str | None = None) -> Record:
        verdicts = self.verdicts(pairing)[:, self.index(explorer), self.index(rival)]
        return Record(*(int((verdicts == outcome).sum()) for outcome in (1, -1, 0)))

    def margin(self, explorer: str, rival: str) -> Margin:
        """With one seed, only the verdicts of single tables can tell a lead from chance."""
        one, other = self.index(explorer), self.index(rival)
        gaps = np.array([table.rewards[one] - table.rewards[other] for table in self.tables])
        verdicts, by_seed = self.verdicts()[:, one, other], gaps.mean(axis=0)
        order = np.argsort(-np.abs(gaps.mean(axis=1)), kind="stable").tolist()
        score = partial(Score.of, confidence=1 - SIGNIFICANCE)
        won, lost, tied = (
            [(self.tables[at].name, score(gaps[at])) for at in order if verdicts[at] == outcome]
            for outcome in (1, -1, 0)
        )
        overall = verdict(by_seed) if len(self.seeds) > 1 else bool(won) - bool(lost)
        return Margin(score(by_seed), overall, won, lost, tied)

    def leaders(self) -> list[str]:
        """The explorer that earned the most, and then those that tie with it."""
        first, *rest = self.scores()
        return [first, *(rival for rival in rest if self.margin(first, rival).verdict <= 0)]

    def conclusion(self) -> str:
        """Who leads and by how much, or who ties for the lead."""
        scores = self.scores()
        first, *rest = scores
        if not rest:
            return f"{first} earned {scores[first]} a round."
        tied = self.leaders()[1:]
        if tied:
            return (
                f"{', '.join([first, *tied[:-1]])} and {tied[-1]} tie for first place. {first} "
                f"earned {scores[first]} a round, and its lead over {tied[0]}, "
                f"{self.margin(first, tied[0]).overall}, could be chance. More seeds may settle it."
            )
        return (
            f"{first} earned the most: {scores[first]} a round, which is "
            f"{self.margin(first, rest[0]).overall} more than {rest[0]}, beyond chance."
        )

    def index(self, explorer: str) -> int:
        """Where an explorer stands in the arrays."""
        if explorer not in self.explorers:
            raise unknown("explorer in this comparison called", explorer, self.explorers)
        return self.explorers.index(explorer)

    def runs(self) -> pl.DataFrame:
        """One row for each table, explorer and seed."""
        rows = [
            (table.name, explorer, seed, table.rounds, reward)
            for table in self.tables
            for explorer, rewards in zip(self.explorers, table.rewards.tolist(), strict=True)
            for seed, reward in zip(self.seeds, rewards, strict=True)
        ]
        return _frame(rows, "table", "explorer", "seed", "rounds", "mean_reward")

    def table_scores(self) -> pl.DataFrame:
        """One row for each table and explorer, with the mean over seeds and its interval."""
        rows = [
            (table.name, explorer, *score)
            for table in self.tables
            for explorer, score in table.scores().items()
        ]
        return _frame(rows, "table", "explorer", "mean_reward", "low", "high")

    def records(self, pairing: str | None = None) -> pl.DataFrame:
        """One row for each explorer and rival."""
        rows = [(*pair, *self.record(*pair, pairing)) for pair in permutations(self.explorers, 2)]
        return _frame(rows, "explorer", "rival", *Record._fields)

    def __repr__(self) -> str:
        width = max(map(len, self.explorers))
        lines = [f"{name:{width}}  {score}" for name, score in self.scores().items()]
        lines += [f"{name} failed: {reason}" for name, reason in self.failures.items()]
        return "\n".join(lines)


def _frame(rows: Sequence[tuple[Any, ...]], *columns: str) -> pl.DataFrame:
    return pl.DataFrame(rows, schema=columns, orient="row")
