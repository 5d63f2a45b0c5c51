"""RandomizedUCB's convex program on a short list of policies, by a primal-dual interior point.

The unknowns are the weights P, and σ ≥ 0. With Δ the regrets and V the variances over their limit,

    minimise P·Δ  subject to  ΣP = 1  and  V(P) ≤ 1 + σ·slopes  for each policy.

With the exact curvature it takes about a dozen steps, however long the list.
"""

from typing import NamedTuple

import numpy as np

from feint.compiled import Floats, Floats2

_MOST_STEPS = 80
_RIDGE = 1e-13


class Program(NamedTuple):
    plays: Floats2  # By policy and pair.
    floors: Floats  # With the next, V = plays @ (masses / (P @ plays + floors)).
    masses: Floats
    regrets: Floats
    slopes: Floats


class Solution(NamedTuple):
    weights: Floats
    sigma: float
    prices: Floats  # By policy: the Lagrange multiplier of its limit.


def minimise(program: Program, accuracy: float) -> Solution:
    from scipy.linalg.lapack import dpotrf, dpotrs

    plays, floors, masses, regrets, slopes = _merged(program)
    count = len(regrets)
    costs, simplex = np.append(regrets, 0.0), np.append(np.ones(count), 0.0)
    # The unknowns and then each limit's slack, with the multipliers that keep them positive.
    primal = np.r_[np.full(count, 1 / count), 0.1, np.full(count, 0.5)]
    dual = (regrets.mean() + accuracy) / count / primal
    point, slacks = np.split(primal, [count + 1])
    bounds, prices = np.split(dual, [count + 1])
    level = 0.0  # The multiplier of ΣP = 1.
    for _ in range(_MOST_STEPS):
        chances = point[:-1] @ plays + floors
        variances = masses / chances
        excess = plays @ variances - 1 - point[-1] * slopes + slacks
        jacobian = -np.column_stack([_gram(plays, variances / chances), slopes])
        gradient = costs + prices @ jacobian - bounds + level * simplex
        gap = primal @ dual
        if max(gap, np.abs(excess).max(), np.abs(gradient).max()) < accuracy:
            break
        system = _gram(jacobian.T, prices / slacks) + np.diag(bounds / point)
        system[:-1, :-1] += _gram(plays, 2 * (prices @ plays) * variances / chances**2)
        factor, failed = dpotrf(system + np.diag(_RIDGE * system.diagonal()))
        if failed:  # Rounding has swamped the step, so no more accuracy is to be had.
            break
        across = dpotrs(factor, simplex)[0]
        # Mehrotra's method: how far a bold step gets sets the aim of the real one.
        aim = np.zeros(len(primal))
        for bold in (True, False):
            pull = aim / primal - dual
            push = pull[count + 1 :] + prices / slacks * excess
            move = dpotrs(factor, pull[: count + 1] - gradient - push @ jacobian)[0]
            rise = (simplex @ move) / (simplex @ across)
            move -= rise * across
            primal_move = np.concatenate([move, -excess - jacobian @ move])
            dual_move = pull - dual / primal * primal_move
            length = 1 / max(1, -1.01 * min((primal_move / primal).min(), (dual_move / dual).min()))
            if bold:
                reached = (primal + length * primal_move) @ (dual + length * dual_move)
                centre = max((reached / gap) ** 3, 0.1) * gap / len(primal)
                aim = centre - length**2 * primal_move * dual_move
        # 1 / chances is far from linear once a chance has halved.
        length = min(length, 0.5 / max(0.5, (-(move[:-1] @ plays) / chances).max()))
        primal += length * primal_move
        dual += length * dual_move
        level += length * rise
    return Solution(point[:-1] / point[:-1].sum(), float(point[-1]), prices)


def _merged(program: Program) -> Program:
    """The same program, with one column for all the pairs that every policy plays alike."""
    plays, floors, masses, regrets, slopes = program
    marks = floors.copy()
    for play, factor in zip(plays, np.random.default_rng(0).random(len(plays)), strict=True):
        marks += factor * play
    _, firsts, groups = np.unique(marks, return_index=True, return_inverse=True)
    totals = np.bincount(groups, masses).astype(float)
    return Program(plays[:, firsts], floors[firsts], totals, regrets, slopes)


def _gram(rows: Floats2, weights: Floats) -> Floats2:
    scaled = rows * np.sqrt(weights)
    return scaled @ scaled.T
