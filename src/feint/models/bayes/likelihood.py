"""How a score becomes a reward: as a plain number, or as the log-odds of an event with a size.

Rewards are events if most of them are each action's *base*, such as 0 or the cost of a send. A
click is an event whose size never varies, and a sale one whose size has a regression of its own.
"""

import math

import numpy as np
from numpy.typing import NDArray

from feint.compiled import Floats, Ints, Part, grown, kernel
from feint.compiled.bounds import at_least, at_most, clamp

_LEAST_SCALE = 1e-100  # Its square is still a float.
_LEAST_BASE_SHARE = 0.3
_TRUSTED_SIZES = 10_000  # With this many events, half of each one's size is believed as it is.


@kernel
def logistic(score: float) -> float:
    return 1.0 / (1.0 + math.exp(-clamp(score, 30.0)))


class Likelihood(Part):
    """It works in standard units, in which rewards have a mean of 0 and a deviation of 1."""

    centre: float  # On the unit scale, as are the next five.
    scale: float
    lowest: float
    highest: float
    events: bool
    threshold: float  # A reward from here up is an event.
    size: float  # Of the average event, in standard units.
    trust: float
    slope: float  # Standard units to a unit of score, in the average round.
    bases: Floats  # By row, in standard units.
    noises: Floats  # By row: the variance of a plain number.

    def __init__(self) -> None:
        self.centre, self.scale, self.highest, self.slope = 0.5, 1.0, 1.0, 1.0
        self.bases, self.noises = np.zeros(1), np.ones(1)

    def resize(self, actions: int) -> None:
        self.bases = grown(self.bases, actions, fill=self.bases[0])
        self.noises = grown(self.noises, actions, fill=self.noises[0])

    def forget(self, rows: Ints) -> None:
        self.bases[rows], self.noises[rows] = self.bases[0], self.noises[0]

    def rescale(self, factor: float, shift: float) -> None:
        self.scale = max(factor * self.scale, _LEAST_SCALE)
        for name in ("centre", "lowest", "highest", "threshold"):
            setattr(self, name, factor * getattr(self, name) + shift)

    @kernel
    def standard(self, reward: float) -> float:
        return (at_least(at_most(reward, self.highest), self.lowest) - self.centre) / self.scale

    @kernel
    def mean(self, row: int, score: float, size: float) -> float:
        return self.bases[row] + size * logistic(score) if self.events else score

    @kernel
    def variance(self, score: float, variance: float, size: float) -> float:
        """Of the mean, given that of the score."""
        if not self.events:
            return variance
        deviation = math.sqrt(variance)
        half = 0.5 * size * (logistic(score + deviation) - logistic(score - deviation))
        return half * half

    @kernel
    def noise(self, row: int, score: float, size: float) -> float:
        chance = logistic(score)
        return size * size * chance * (1.0 - chance) if self.events else self.noises[row]

    @kernel
    def denoised(self, row: int, reward: float, size: float) -> float:
        """The reward, without most of the chance in an event's size."""
        target = self.standard(reward)
        if self.events and reward >= self.threshold:
            return self.trust * target + (1.0 - self.trust) * (self.bases[row] + size)  # type: ignore[no-any-return]
        return target

    @kernel
    def is_unforeseen(self, row: int, reward: float) -> bool:
        """Whether the reward shows that the likelihood must be chosen again."""
        if not self.lowest <= reward <= self.highest:
            return True
        off_base = abs(self.standard(reward) - self.bases[row]) > 1e-6
        return self.events and reward < self.threshold and off_base

    @kernel
    def linearised(
        self, row: int, reward: float, weight: float, score: float, variance: float
    ) -> tuple[float, float]:
        """The error and the noise of a Gaussian observation that moves the score as this does."""
        if not self.events:
            return self.standard(reward) - score, self.noises[row] / weight
        event, moved, chance = 1.0 if reward >= self.threshold else 0.0, 0.0, 0.5
        for _ in range(3):
            chance = logistic(score + moved)
            pull = variance * weight * (event - chance) - moved
            moved += clamp(pull / (1.0 + variance * weight * chance * (1.0 - chance)), 2.0)
        chance = logistic(score + moved)
        information = at_least(chance * (1.0 - chance), 1e-4)
        return moved + (event - chance) / information, 1.0 / (weight * information)

    def refit(
        self, rewards: Floats, rows: Ints, weights: Floats, counts: Floats, most_bases: float
    ) -> None:
        """Choose the likelihood and the units, from rewards on the unit scale.

        They are events only if they have no more than `most_bases` different bases.
        """
        self.lowest, self.highest = _bounds(rewards, counts)
        rewards = rewards.clip(self.lowest, self.highest)
        self.centre = np.average(rewards, weights=weights)
        spread = math.sqrt(np.average((rewards - self.centre) ** 2, weights=weights))
        self.scale, self.slope = max(spread, _LEAST_SCALE) if spread else 1.0, 1.0
        bases = np.full(len(self.bases), np.inf)
        np.minimum.at(bases, rows, rewards)
        threshold = rewards[rewards > bases[rows]].min(initial=rewards.max())
        events = rewards >= threshold
        self.events = _are_events(rewards, events, weights, most_bases)
        if self.events:
            # Halfway down, so that no rounding in a change of scale can move a reward across it.
            self.threshold = (threshold + rewards[~events].max()) / 2
            bases[bases >= threshold] = np.median(bases[bases < threshold])
            rate = np.average(events, weights=weights)
            size = np.average((rewards - bases[rows])[events], weights=weights[events])
            self.bases, self.size = (bases - self.centre) / self.scale, size / self.scale
            self.trust = (found := weights[events].sum()) / (found + _TRUSTED_SIZES)
            self.slope = self.size * rate * (1 - rate)

    def standards(self, rewards: Floats) -> Floats:
        return (rewards.clip(self.lowest, self.highest) - self.centre) / self.scale  # type: ignore[no-any-return]


def _bounds(rewards: Floats, counts: Floats) -> tuple[float, float]:
    """Only a reward that has never recurred is drawn in, and ever less as rounds add up."""
    middle = float(np.median(rewards))
    distances = np.abs(rewards - middle)
    farthest = distances.argmax()
    if counts[farthest] < 2 and len(rewards) > 1:
        distances[farthest] = 0.0
    reach = distances.max() * max(3.0, math.sqrt(counts.sum())) or 1.0
    return middle - reach, middle + reach


def _are_events(rewards: Floats, events: NDArray[np.bool_], weights: Floats, most: float) -> bool:
    if events.all():
        return False
    bases, sizes = len(np.unique(rewards[~events])), len(np.unique(rewards[events]))
    if bases > min(max(1, np.count_nonzero(~events) / 4), most):
        return False
    # Bases may differ by a cost, but not by as much as an event is worth.
    if np.ptp(rewards[~events]) > np.median(rewards[events]) - np.median(rewards[~events]):
        return False
    return sizes <= bases or bool(np.average(~events, weights=weights) >= _LEAST_BASE_SHARE)
