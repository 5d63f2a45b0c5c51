"""Platt scaling: a logistic curve from a model's score to the chance of a reward.

Platt (1999), "Probabilistic Outputs for Support Vector Machines", with its smoothed targets, solved
by damped Newton steps as in Lin, Lin and Weng (2007), "A Note on Platt's Probabilistic Outputs".
Unlike the papers, rewards may be fractions, and a prior keeps the fit defined on any data.
On labelled examples each action has its own intercept, so calibration can change which is ranked
first. With two actions, that is Platt's fit of the margin between them.
"""

import math

import numpy as np

from feint.compiled import Floats, Floats2, Ints, Scratch, grown, kernel
from feint.models import Trainable, Turn
from feint.models._turn import PRIOR_MEAN

WINDOW = 256
PRIOR_SLOPE = 4.0  # The curve then leaves a score near the middle as it is.
FIRM, FAINT = 0.25, 1e-4  # The prior's precision, on observed rewards and on labelled examples.
OFFSET_PRECISION = 1.0  # Thirty examples say little about each of many actions.
LEAST_SLOPE = 1e-3
_MOST_STEPS = 50
# What a fit keeps of each action: its offset now and at the lowest loss, and Newton's terms.
_OFFSET, _BEST, _STEP, _GRADIENT, _ONES, _PRODUCTS, _COLUMNS = range(7)


@kernel
def logistic(logit: float) -> float:
    # Never exactly 0, so that chances can be normalised.
    return 1.0 / (1.0 + math.exp(-logit if logit > -600.0 else 600.0))


class Platt(Trainable):
    """Fits pairs of a score and a reward from 0 to 1: labelled ones, or else the latest observed.

    Observed pairs cover only the actions played, and the model has fitted its own intercepts to
    them. They cannot show that it ranks actions wrongly, so on them all actions share one rising
    curve.
    """

    slope: float
    intercept: float
    offsets: Floats  # By row: an action's intercept less the shared one.
    labelled: bool
    scores: Floats
    rewards: Floats
    seen: int
    no_actions: Scratch[Ints]  # Empty: a kernel cannot make an array.
    no_work: Scratch[Floats2]

    def __init__(self) -> None:
        self.slope, self.offsets = PRIOR_SLOPE, np.zeros(1)
        self.scores, self.rewards = np.zeros((2, WINDOW))
        self.no_actions, self.no_work = np.zeros(0, np.int64), np.zeros((0, _COLUMNS))

    @kernel
    def centre(self, scores: Floats, count: int) -> float:
        """What a round's scores are measured from."""
        if not self.labelled:
            return PRIOR_MEAN
        total = 0.0
        for position in range(count):
            total += scores[position]
        return total / count

    @kernel
    def chance(self, margin: float, row: int) -> float:
        """`margin` is the score less the round's `centre`."""
        return logistic(self.slope * margin + self.intercept + self.offsets[row])

    @kernel
    def observe(self, score: float, reward: float) -> None:
        self.scores[self.seen % WINDOW], self.rewards[self.seen % WINDOW] = score, reward
        self.seen += 1

    def fit_labelled(self, scores: Floats2, rewards: Floats2, rows: Ints) -> None:
        """By example and action. A reward of NaN is unknown."""
        known = ~np.isnan(rewards)
        margins = scores - scores.mean(axis=1, keepdims=True)
        actions, work = np.nonzero(known)[1].copy(), np.zeros((len(rows), _COLUMNS))
        self.labelled = True
        self._solve(margins[known], rewards[known], len(actions), 0.0, actions, work)
        self.offsets[rows] = work[:, _BEST]

    def resize(self, features: int, actions: int) -> None:
        self.offsets = grown(self.offsets, actions)

    def forget(self, slots: Ints, rows: Ints) -> None:
        self.offsets[rows] = 0.0

    def rescale(self, turn: Turn, factor: float, shift: float) -> None:
        self.scores, self.rewards = factor * self.scores + shift, factor * self.rewards + shift

    @kernel
    def fit_observed(self) -> None:
        count = self.seen if self.seen < WINDOW else WINDOW
        self._solve(self.scores, self.rewards, count, PRIOR_MEAN, self.no_actions, self.no_work)
        if self.slope < LEAST_SLOPE:
            self.slope = LEAST_SLOPE

    @kernel
    def _solve(
        self,
        scores: Floats,
        rewards: Floats,
        count: int,
        centre: float,
        actions: Ints,
        work: Floats2,
    ) -> None:
        """`work` has a row for each action with an offset, and `actions` names each pair's."""
        wins = 0.0
        for i in range(count):
            wins += rewards[i]
        low = 1.0 / (count - wins + 2.0)
        span = (wins + 1.0) / (wins + 2.0) - low
        precision = FAINT if self.labelled else FIRM

        # From a flat curve: one that starts too steep gives Newton's method nothing to go by.
        slope, intercept, best = 0.0, 0.0, math.inf
        slope_step = intercept_step = length = 0.0
        for _ in range(_MOST_STEPS):
            loss = 0.5 * precision * ((slope - PRIOR_SLOPE) ** 2 + intercept**2)
            by_slope, by_intercept = precision * (slope - PRIOR_SLOPE), precision * intercept
            squares, products, ones = precision, 0.0, precision
            for action in range(len(work)):
                own = work[action]
                own[_OFFSET] = own[_BEST] - length * own[_STEP]
                loss += 0.5 * OFFSET_PRECISION * own[_OFFSET] ** 2
                own[_GRADIENT], own[_ONES], own[_PRODUCTS] = OFFSET_PRECISION * own[_OFFSET], 0, 0
            for i in range(count):
                score, target = scores[i] - centre, low + span * rewards[i]
                logit = slope * score + intercept + (work[actions[i], _OFFSET] if len(work) else 0)
                likelier = logistic(abs(logit))
                error = (likelier if logit > 0.0 else 1.0 - likelier) - target
                loss += logit * (1.0 - target if logit > 0.0 else -target) - math.log(likelier)
                by_slope, by_intercept = by_slope + error * score, by_intercept + error
                weight = likelier * (1.0 - likelier)
                squares, products = squares + weight * score * score, products + weight * score
                ones += weight
                if len(work):
                    work[actions[i], _GRADIENT] += error
                    work[actions[i], _ONES] += weight
                    work[actions[i], _PRODUCTS] += weight * score
            if loss <= best:
                best, self.slope, self.intercept, length, gain = loss, slope, intercept, 1.0, 0.0
                # Offsets do not interact, so eliminating them leaves two equations.
                for action in range(len(work)):
                    own = work[action]
                    own[_BEST], inverse = own[_OFFSET], 1.0 / (own[_ONES] + OFFSET_PRECISION)
                    by_slope -= inverse * own[_PRODUCTS] * own[_GRADIENT]
                    by_intercept -= inverse * own[_ONES] * own[_GRADIENT]
                    squares -= inverse * own[_PRODUCTS] ** 2
                    products -= inverse * own[_PRODUCTS] * own[_ONES]
                    ones -= inverse * own[_ONES] ** 2
                    gain += inverse * own[_GRADIENT] ** 2
                determinant = squares * ones - products * products
                slope_step = (ones * by_slope - products * by_intercept) / determinant
                intercept_step = (squares * by_intercept - products * by_slope) / determinant
                gain += slope_step * by_slope + intercept_step * by_intercept
                if not 1e-6 < gain < math.inf:
                    break
                for action in range(len(work)):
                    own = work[action]
                    shared = slope_step * own[_PRODUCTS] + intercept_step * own[_ONES]
                    own[_STEP] = (own[_GRADIENT] - shared) / (own[_ONES] + OFFSET_PRECISION)
            else:
                length *= 0.25
            slope = self.slope - length * slope_step
            intercept = self.intercept - length * intercept_step
