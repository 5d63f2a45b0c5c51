"""Rewards to targets: centred, of unit size, and with their heavy tails drawn in."""

import math

import numpy as np

from feint.compiled import Floats, Ints, Part, Singles2, grown, kernel
from feint.models.bank.bounds import clamp

_LEAST_SCALE = 1e-100  # Its square is still a float.


class Gauge(Part):
    """It works on the unit scale. Far rewards are clipped, ever further out as rounds add up.

    Where most rewards are the lowest one, as in sales, the rest have a *size*. The part of a size
    that neither the action nor the context explains is only noise, so `trust` in it starts low.
    """

    centre: float
    scale: float
    lowest: float
    highest: float
    nothing: float  # The reward of no sale, or -1 if rewards have no sizes.
    trust: float
    sizes: Floats  # By row.

    def __init__(self) -> None:
        self.centre, self.scale, self.highest, self.nothing = 0.5, 1.0, 1.0, -1.0
        self.sizes = np.zeros(0)

    def resize(self, actions: int) -> None:
        self.sizes = grown(self.sizes, actions, fill=self.sizes[0] if len(self.sizes) else 0.0)

    def rescale(self, factor: float, shift: float) -> None:
        self.centre = factor * self.centre + shift
        self.scale = max(factor * self.scale, _LEAST_SCALE) if factor else 1.0
        self.lowest, self.highest = factor * self.lowest + shift, factor * self.highest + shift
        self.nothing = -1.0 if self.nothing < 0 else factor * self.nothing + shift
        self.sizes = factor * self.sizes + shift

    @kernel
    def standard(self, reward: float) -> float:
        return clamp((reward - self.centre) / self.scale, 1e6)

    @kernel
    def target(self, reward: float, row: int) -> float:
        calm = reward if reward < self.highest else self.highest
        calm = calm if calm > self.lowest else self.lowest
        if 0.0 <= self.nothing < reward:
            calm = self.sizes[row] + self.trust * (calm - self.sizes[row])
        return self.standard(calm)

    @kernel
    def _fill_targets(self, rewards: Floats, rows: Ints, out: Floats) -> None:
        for i in range(len(rewards)):
            out[i] = self.target(rewards[i], rows[i])

    def targets(self, rewards: Floats, rows: Ints) -> Floats:
        self._fill_targets(rewards, rows, targets := np.empty(len(rewards)))
        return targets

    def refit(
        self, rounds: int, rewards: Floats, rows: Ints, features: Singles2, keep_units: bool
    ) -> None:
        ordered = np.sort(rewards)
        if ordered[0] == ordered[-1]:
            self.lowest, self.highest, self.nothing = 0.0, 1.0, -1.0
            self.centre = self.centre if keep_units else ordered[0]
            return
        middle = ordered[len(ordered) // 2]
        distances = np.abs(rewards - middle)
        reach = np.quantile(distances[distances > 0], 0.75) * (3 + math.sqrt(rounds) / 8)
        self.lowest, self.highest = middle - reach, middle + reach
        calm = rewards.clip(self.lowest, self.highest)
        nothing = ordered[len(ordered) // 10]
        sold = rewards > nothing
        has_sizes = np.mean(rewards == nothing) > 0.2 and sold.any() and np.ptp(calm[sold]) > 0
        self.nothing = nothing if has_sizes else -1.0
        if has_sizes:
            self._fit_sizes(calm[sold], rows[sold], features[sold], rounds * sold.mean())
        if not keep_units:
            self.centre, self.scale = 0.0, 1.0
            targets = self.targets(rewards, rows)
            self.centre, self.scale = (
                targets.mean(),
                max(targets.std(), calm.std() / 10, _LEAST_SCALE),
            )

    def _fit_sizes(self, sizes: Floats, rows: Ints, features: Singles2, sales: float) -> None:
        counts = np.bincount(rows, minlength=len(self.sizes))
        means = np.bincount(rows, sizes, len(self.sizes)) / counts.clip(1)
        residuals, sellers = sizes - means[rows], np.count_nonzero(counts)
        noise = (residuals @ residuals + sizes.var()) / (len(sizes) - sellers + 1)
        noise = max(float(noise), _LEAST_SCALE**2)
        # Empirical Bayes, with a standard error's benefit of the doubt to "all alike".
        apart = counts @ (means - sizes.mean()) ** 2
        excess = apart - noise * (sellers - 1 + 2 * math.sqrt(2 * (sellers - 1)))
        variance = max(float(excess), 0.0) / max(
            len(sizes) - int(counts @ counts) / len(sizes), 1.0
        )
        own = counts * variance / (counts * variance + noise)
        self.sizes = sizes.mean() + own * (means - sizes.mean())
        evidence = _dependence(residuals, rows, features[:, 1:17])
        self.trust = min(1.0, max(sales / (sales + 10_000), (evidence - 2) / 3))


def _dependence(residuals: Floats, rows: Ints, features: Singles2) -> float:
    """How far, in standard errors, each action's residuals follow the context beyond chance."""
    ranks = np.argsort(np.argsort(residuals, kind="stable")) / len(residuals) - 0.5
    ranks[residuals == 0] = 0.0
    squares = []
    for row in np.flatnonzero(np.bincount(rows) >= 8):
        own, columns = ranks[rows == row], features[rows == row].astype(float)
        own, columns = own - own.mean(), columns - columns.mean(axis=0)
        chance = own**2 @ columns**2
        squares.extend((own @ columns)[chance > 0] ** 2 / chance[chance > 0])
    return (sum(squares) - len(squares)) / math.sqrt(4 * len(squares) or 1)
