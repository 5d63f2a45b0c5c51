"""Prior variances from the evidence, under a hyperprior that meta-training has learned.

Weights come in groups, each with an unknown variance on a grid. What the data say about one weight,
with its own prior divided out, gives that variance a likelihood (Tipping and Faul, 2003). The
hyperprior is a mixture over kinds of task, so evidence of one kind of effect raises the odds of
those that tend to come with it. In some groups each feature's variance strays from the group's,
which lets a few features stand out.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from feint.compiled import Floats, Floats2, Floats3, Ints, kernel

GRID = np.exp(np.arange(-14, 10) * math.log(2))
GROUPS = [
    "own intercept", "own linear", "own curved",
    "own intercept beside features", "own linear beside features", "own curved beside features",
    "shared linear", "shared curved", "action linear", "action curved",
    "comparisons", "products", "crosses",
    "own drift", "shared drift", "own sparse", "shared sparse",
]  # fmt: skip
OWN, OWN_BESIDE_FEATURES = 0, 3  # Each is followed by its linear and its curved group,
SHARED, ACTION = 5, 7  # as are these two, which have no intercept.
COMPARISONS, PRODUCTS, CROSSES, OWN_DRIFT, SHARED_DRIFT, OWN_SPARSE, SHARED_SPARSE = range(10, 17)
FIXED, ABSENT = -1, -2  # Weights whose prior is always vague, and weights that are always 0.
PREFERENCES = np.array([not group.startswith("shared") for group in GROUPS])
_UNEVEN = np.array(
    [
        bool({"linear", "sparse", "comparisons", "crosses", "action"} & {*group.split()})
        for group in GROUPS
    ]
)


class Hyperprior(NamedTuple):
    shares: Floats  # By kind of task.
    chances: Floats3  # By kind of task, group and point of the grid.

    def given(self, likelihoods: Floats2) -> "Hyperprior":
        return Hyperprior(*kinds_of_task(self, likelihoods))

    def usual(self) -> Floats:
        """Each group's variance before any evidence."""
        return np.exp(np.tensordot(self.shares, self.chances, 1) @ np.log(GRID))  # type: ignore[no-any-return]


class Evidence(NamedTuple):
    """By weight: what the data alone say of it, and which feature it belongs to."""

    features: Ints
    precisions: Floats
    squares: Floats  # Of the precision times the mean.
    copies: Floats  # How many independent weights it counts for.

    @classmethod
    def of(
        cls, features: Ints, priors: Floats, means: Floats, variances: Floats, copies: float = 1.0
    ) -> "Evidence":
        """From a posterior. A weight that is one of several with a fixed sum has `copies` < 1."""
        variances = variances.clip(1e-12 * priors, copies * priors) / copies
        columns = features, 1 / variances - 1 / priors, means**2 / variances**2 / copies, copies
        return cls(*(column.ravel() for column in np.broadcast_arrays(*columns)))


@kernel
def _add_likelihoods(
    evidence: tuple[Ints, Floats, Floats, Floats], grid: Floats, logs: Floats2
) -> None:
    features, precisions, squares, copies = evidence
    for weight in range(len(features)):
        row, half = logs[features[weight]], 0.5 * copies[weight]
        for point in range(len(grid) if precisions[weight] > 0.0 else 0):
            wider = 1.0 + precisions[weight] * grid[point]
            row[point] += half * (squares[weight] * grid[point] / wider - math.log(wider))


@cache
def _straying(deviation: float) -> Floats2:
    """By the group's point of the grid, the chance of each for one feature, with the same mean."""
    logs = np.log(GRID)
    chances = np.exp(-((logs - logs[:, None] + deviation**2 / 2) ** 2) / (2 * deviation**2)) + 1e-12
    return chances / chances.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]


def _chances(logs: Floats2) -> Floats2:
    return np.exp((logs - logs.max(axis=-1, keepdims=True)).clip(-200))  # type: ignore[no-any-return]


def kinds_of_task(hyperprior: Hyperprior, likelihoods: Floats2) -> tuple[Floats, Floats3]:
    """The chance of each kind of task and, given the kind, of each group's variance."""
    joint = hyperprior.chances * likelihoods
    totals = joint.sum(axis=-1, keepdims=True)
    kinds = _chances(np.log(totals).sum(axis=(-1, -2)) + np.log(hyperprior.shares))
    return kinds / kinds.sum(axis=-1, keepdims=True), joint / totals


class Inference(NamedTuple):
    by_feature: Floats
    by_group: Floats  # The average, for a search to start from.
    likelihoods: Floats2  # By group and point of the grid. Meta-training collects these.


def infer(
    hyperprior: Hyperprior,
    groups: Ints,
    parts: list[Evidence],
    straying: float,
    optimism: float = 0.0,
) -> Inference:
    """For each feature, the variance that shrinks its weights as the whole posterior would."""
    evidence = Evidence(*map(np.concatenate, zip(*parts, strict=True)))
    logs = np.zeros((len(groups), len(GRID)))
    _add_likelihoods(evidence[:], GRID, logs)
    uneven, kernel_ = np.flatnonzero(_UNEVEN[groups] & (groups >= 0)), _straying(straying)
    own = _chances(logs[uneven])
    blurred = own @ kernel_.T
    logs[uneven] = np.log(blurred)
    members = groups == np.arange(len(GROUPS))[:, None]
    likelihoods = _chances(members @ logs)
    kinds, given_kind = kinds_of_task(hyperprior, likelihoods)
    # Much is at stake if actions differ much, and little if not, so large variances count for more.
    stakes = given_kind * GRID ** (optimism * PREFERENCES[:, None])
    stakes /= stakes.sum(axis=-1, keepdims=True)
    present = members.any(axis=1) & PREFERENCES
    kinds = kinds * (given_kind[:, present] @ np.sqrt(GRID)).sum(axis=1) ** optimism
    of_groups = np.einsum("k,kgp->gp", kinds / kinds.sum(), stakes)

    chances = of_groups[groups]
    chances[uneven] = (chances[uneven] / blurred) @ kernel_ * own
    counts = np.bincount(evidence.features, minlength=len(groups)).clip(1)
    precisions = np.bincount(evidence.features, evidence.precisions, len(groups)) / counts
    chances /= 1 + precisions[:, None] * GRID
    by_feature = chances @ GRID / chances.sum(axis=1)
    by_group = group_means(groups, by_feature, np.exp(of_groups @ np.log(GRID)))
    return Inference(by_feature, by_group, likelihoods)


def group_means(groups: Ints, by_feature: Floats, if_empty: Floats) -> Floats:
    members = groups == np.arange(len(GROUPS))[:, None]
    counts = members.sum(axis=1)
    return np.where(counts > 0, members @ by_feature / counts.clip(1), if_empty)
