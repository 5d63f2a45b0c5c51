"""How several explorers fared on one table, and which differences are more than chance."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import stdtr, stdtrit

from feint.compiled import Floats, Floats2, Ints, Ints2
from feint.models._catalogue import unknown

SIGNIFICANCE = 0.01
CONFIDENCE = 0.95
PAIRINGS = ["seed", "round"]
CURVE_SHARES = np.geomspace(0.01, 1.0, 60)


class Score(NamedTuple):
    """A mean over seeds, and its interval. One seed gives no interval."""

    mean: float
    low: float | None
    high: float | None

    @classmethod
    def of(cls, by_seed: Floats, confidence: float = CONFIDENCE) -> Self:
        mean, count = float(by_seed.mean()), len(by_seed)
        if count < 2:
            return cls(mean, None, None)
        reach = float(stdtrit(count - 1, (1 + confidence) / 2) * _standard_error(by_seed))
        return cls(mean, mean - reach, mean + reach)

    def __str__(self) -> str:
        reach = 0.0 if self.high is None else self.high - self.mean
        size = max(abs(self.mean), reach) or 0.1
        form = f",.{max(0, 2 - math.floor(math.log10(size)))}f" if 1e-4 < size < 1e9 else ".3g"
        return f"{self.mean:{form}}" + ("" if self.high is None else f" ± {reach:{form}}")


def _standard_error(values: Any) -> float:
    unit = np.abs(values).max() or 1.0  # Squares of raw rewards could overflow.
    return float(unit * (values / unit).std(ddof=1) / np.sqrt(values.size))


def verdict(differences: Any, significance: float = SIGNIFICANCE) -> int:
    """A two-sided paired t-test: 1 if the mean difference is above 0, -1 if below, else 0.

    >>> verdict(np.array([0.10, 0.11, 0.12])), verdict(np.array([0.10, -0.05, 0.12]))
    (1, 0)
    """
    mean = differences.mean()
    if differences.size < 2 or mean == 0:
        return 0
    error = _standard_error(differences)
    chance = 2 * stdtr(differences.size - 1, -abs(mean) / error) if error else 0.0
    return int(np.sign(mean)) if chance < significance else 0


@dataclass(frozen=True, eq=False)
class TableScores:
    """Arrays run over `explorers` first. `rewards[explorer, seed]` is a run's mean reward.

    `curves[explorer, point]` is the mean reward of the first `curve_rounds[point]` rounds.
    """

    name: str
    explorers: list[str]
    rounds: int
    rewards: Floats2
    curve_rounds: Ints
    curves: Floats2
    _verdicts: dict[str, Ints2]

    @classmethod
    def of(cls, name: str, runs: Mapping[str, Any]) -> Self:
        """`runs` has each explorer's rewards by seed and round. A seed fixes the rows' order."""
        played = [np.atleast_2d(np.asarray(rewards, float)) for rewards in runs.values()]
        if len(shapes := {rewards.shape for rewards in played}) != 1:
            raise ValueError(f"The runs on {name} cannot be paired: their shapes are {shapes}.")
        rounds = played[0].shape[1]
        means = np.array([rewards.mean(axis=1) for rewards in played])
        verdicts = {pairing: np.zeros((len(played),) * 2, np.int64) for pairing in PAIRINGS}
        for a, b in combinations(range(len(played)), 2):
            verdicts["seed"][a, b] = verdict(means[a] - means[b])
            verdicts["round"][a, b] = verdict(played[a] - played[b])
        ends = np.ceil(CURVE_SHARES * rounds).astype(np.int64)
        curves = np.array([rewards.mean(axis=0).cumsum()[ends - 1] / ends for rewards in played])
        both_ways = {pairing: upper - upper.T for pairing, upper in verdicts.items()}
        return cls(name, list(runs), rounds, means, ends, curves, both_ways)

    def scores(self) -> dict[str, Score]:
        return dict(zip(self.explorers, map(Score.of, self.rewards), strict=True))

    def leaders(self, pairing: str) -> list[str]:
        """The explorer that earned the most, and those that it did not beat."""
        beaten = self.verdicts(pairing)[self.rewards.mean(axis=1).argmax()] > 0
        return [name for name, lost in zip(self.explorers, beaten, strict=True) if not lost]

    def verdicts(self, pairing: str) -> Ints2:
        """1 where the row's explorer beat the column's, -1 where it lost, and 0 for a tie."""
        if pairing not in PAIRINGS:
            raise unknown("pairing", pairing, PAIRINGS)
        return self._verdicts[pairing]
