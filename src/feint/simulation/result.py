"""What happened in each round of a task that was played."""

from functools import cached_property
from typing import Any

import numpy as np

from feint.api import Bandit
from feint.bandit import Stream
from feint.compiled import Floats, Ints


class Simulation:
    """`rows`, `actions`, `probabilities` and `rewards` are by round, in the order played.

    `rows` counts from 0 in the table, and `bandit` is the player as the last round left it.
    """

    def __init__(self, name: str, bandit: Bandit, played: Stream) -> None:
        self.name, self.bandit = name, bandit
        self.rows: Ints = played.order
        self.probabilities: Floats = played.probabilities
        self.rewards: Floats = played.rewards
        self._played = played

    @cached_property
    def actions(self) -> list[Any]:
        """The action drawn in each round."""
        played = self._played
        offered = [action for offer in played.offers for action in offer.actions]
        return list(map(offered.__getitem__, played.chosen_places().tolist()))

    @property
    def rounds(self) -> int:
        return len(self.rewards)

    @property
    def mean_reward(self) -> float:
        return float(self.rewards.mean())

    @property
    def uniform_reward(self) -> float:
        """The mean reward that uniform play expects in the same rounds."""
        played = self._played
        counts = np.diff(played.offer_starts)
        if len(played.labels):
            return float(1 / counts[0])
        if len(played.payoffs):
            return float(played.payoffs[self.rows].mean())
        totals = np.add.reduceat(played.offer_payoffs, played.offer_starts[:-1])
        return float((totals / counts)[self.rows].mean())

    def curve(self, points: int = 20) -> tuple[Ints, Floats]:
        """Cut the rounds into equal spans. Returns each one's last round, and its mean reward."""
        edges = np.unique(np.linspace(0, self.rounds, points + 1).round().astype(np.int64))
        return edges[1:], np.add.reduceat(self.rewards, edges[:-1]) / np.diff(edges)

    def __repr__(self) -> str:
        return (
            f"Simulation({self.name!r}, rounds={self.rounds}, mean_reward={self.mean_reward:.4g})"
        )
