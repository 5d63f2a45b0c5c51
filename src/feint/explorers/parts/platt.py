"""Platt scaling: a logistic curve from a model's score to the chance of a reward.

Platt (1999), "Probabilistic Outputs for Support Vector Machines", with its smoothed targets, solved
by damped Newton steps as in Lin, Lin and Weng (2007), "A Note on Platt's Probabilistic Outputs".
Unlike the papers, rewards may be fractions, and a prior keeps the fit defined on any data.
"""

import math

import numpy as np

from feint.compiled import Floats, Part, kernel
from feint.models._turn import PRIOR_MEAN

WINDOW = 256
PRIOR_SLOPE = 4.0  # The curve then leaves a score near the middle as it is.
FIRM, FAINT = 0.25, 1e-4  # The prior's precision, on observed rewards and on labelled examples.
LEAST_SLOPE = 1e-3
_MOST_STEPS = 50


@kernel
def logistic(logit: float) -> float:
    # Never exactly 0, so that chances can be normalised.
    return 1.0 / (1.0 + math.exp(-logit if logit > -600.0 else 600.0))


class Platt(Part):
    """Fits pairs of a score and a reward from 0 to 1: labelled ones, or else the latest observed.

    Observed pairs cover only the actions played. They cannot show that the model ranks actions
    backwards, so on them the slope stays positive.
    """

    slope: float
    intercept: float
    labelled: bool
    scores: Floats
    rewards: Floats
    seen: int

    def __init__(self) -> None:
        self.slope = PRIOR_SLOPE
        self.scores, self.rewards = np.zeros((2, WINDOW))

    @kernel
    def chance(self, score: float) -> float:
        return logistic(self.slope * (score - PRIOR_MEAN) + self.intercept)

    @kernel
    def observe(self, score: float, reward: float) -> None:
        self.scores[self.seen % WINDOW], self.rewards[self.seen % WINDOW] = score, reward
        self.seen += 1

    def fit_labelled(self, scores: Floats, rewards: Floats) -> None:
        self.scores, self.rewards, self.seen, self.labelled = scores, rewards, len(scores), True
        self.fit()

    def rescale(self, factor: float, shift: float) -> None:
        """Follow a change in the rewards' unit scale. Labelled pairs have a scale of their own."""
        if not self.labelled:
            self.scores, self.rewards = factor * self.scores + shift, factor * self.rewards + shift

    @kernel
    def fit(self) -> None:
        scores, rewards = self.scores, self.rewards
        count = self.seen if self.seen < len(scores) else len(scores)
        wins = 0.0
        for i in range(count):
            wins += rewards[i]
        low = 1.0 / (count - wins + 2.0)
        span = (wins + 1.0) / (wins + 2.0) - low
        precision = FAINT if self.labelled else FIRM

        # From a flat curve: one that starts too steep gives Newton's method nothing to go by.
        slope, intercept, best = 0.0, 0.0, math.inf
        slope_step = intercept_step = 0.0
        for _ in range(_MOST_STEPS):
            loss = 0.5 * precision * ((slope - PRIOR_SLOPE) ** 2 + intercept**2)
            by_slope, by_intercept = precision * (slope - PRIOR_SLOPE), precision * intercept
            squares, products, ones = precision, 0.0, precision
            for i in range(count):
                score, target = scores[i] - PRIOR_MEAN, low + span * rewards[i]
                logit = slope * score + intercept
                likelier = logistic(abs(logit))
                error = (likelier if logit > 0.0 else 1.0 - likelier) - target
                loss += logit * (1.0 - target if logit > 0.0 else -target) - math.log(likelier)
                by_slope, by_intercept = by_slope + error * score, by_intercept + error
                weight = likelier * (1.0 - likelier)
                squares, products = squares + weight * score * score, products + weight * score
                ones += weight
            if loss <= best:
                best, self.slope, self.intercept = loss, slope, intercept
                determinant = squares * ones - products * products
                slope_step = (ones * by_slope - products * by_intercept) / determinant
                intercept_step = (squares * by_intercept - products * by_slope) / determinant
                if not 1e-6 < slope_step * by_slope + intercept_step * by_intercept < math.inf:
                    break
            else:
                slope_step, intercept_step = 0.25 * slope_step, 0.25 * intercept_step
            slope, intercept = self.slope - slope_step, self.intercept - intercept_step
        if not self.labelled and self.slope < LEAST_SLOPE:
            self.slope = LEAST_SLOPE
