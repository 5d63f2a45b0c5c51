"""A weighted sample of rounds that says nearly as much as all of them."""

import numpy as np

from feint.compiled import Floats, Ints

_EVEN_SHARE = 0.5  # Of a deviation: how much a round of no surprise counts toward being kept.


def thin(
    rows: Ints, rewards: Floats, priorities: Floats, weights: Floats, most: int
) -> tuple[Ints, Floats]:
    """Which rounds to keep, about `most`, and the factor on each one's weight.

    Rare rewards and rare actions are kept first. Each action's rewards above its mean, and those
    below, are sampled evenly through time and keep their exact total weight, so that a rate of
    clicks is not changed at all.
    """
    if len(rows) <= most:
        return np.arange(len(rows)), np.ones(len(rows))
    totals = np.bincount(rows, priorities).clip(1e-300)
    errors = rewards - (np.bincount(rows, priorities * rewards) / totals)[rows]
    deviations = np.sqrt(np.bincount(rows, priorities * errors**2) / totals).clip(1e-150)
    scores = priorities * (np.abs(errors) / deviations[rows] + _EVEN_SHARE) / totals[rows] ** 0.75
    chances = scores.clip(1e-12 * scores.max()) * (most / scores.sum())
    for _ in range(4):
        sure = chances >= 1
        chances[~sure] *= max(most - sure.sum(), 1) / (chances[~sure].sum() or 1.0)
    strata = 2 * rows + (errors > 0)
    order = np.argsort(strata.astype(np.uint16), kind="stable")
    chances = chances.clip(max=1.0)
    taken = np.diff(np.floor(chances[order].cumsum() + 0.5), prepend=0.0) > 0
    last = np.diff(strata[order], append=-1) != 0
    empty = np.bincount(strata[order], taken) == 0
    kept = np.sort(order[taken | (last & empty[strata[order]])])
    wanted = np.bincount(strata, weights)
    found = np.bincount(strata[kept], weights[kept] / chances[kept], len(wanted))
    return kept, (wanted / found.clip(1e-300))[strata[kept]] / chances[kept]
