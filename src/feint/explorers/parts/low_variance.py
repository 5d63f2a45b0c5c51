"""Mixtures under which every policy's reward can be estimated with low variance.

The coordinate descent is that of Agarwal, Hsu, Kale, Langford, Li and Schapire (2014), "Taming the
Monster", arXiv:1402.0555.
"""

import math
from collections.abc import Callable

import numpy as np

from feint.compiled import Floats
from feint.models.policies import Examples, Policy, PolicyClass

_ROUNDING = 1e-9
_MOST_UPDATES = 5000


def smoothed(examples: Examples, play: Floats, uniform_share: float) -> Floats:
    """The chances played. A policy's variance V is its play times `frequencies / chances`."""
    return (1 - uniform_share) * play + uniform_share * examples.uniform


def descend(
    policies: PolicyClass,
    examples: Examples,
    oracle: Callable[[Floats], Policy],
    leader: Policy,
    uniform_share: float,
    price: float,
) -> dict[Policy, float]:
    """A mixture in which every policy that `oracle` can name has V ≤ 2K + `price` × its regret,
    and whose own regret is at most 2K / `price`. Spare weight goes to the `leader`."""
    actions, rewards = examples.mean_offered, examples.rewards
    best = policies.play(leader, examples) @ rewards
    floor = uniform_share / actions
    places, weights, limits = {leader: 0}, np.zeros(1), np.array([2 * actions])
    mixed = np.zeros(len(rewards))
    for _ in range(math.ceil(min(4 * math.log(1 / uniform_share) / floor, _MOST_UPDATES)) + 1):
        if (excess := weights @ limits / (2 * actions)) > 1:
            weights, mixed = weights / excess, mixed / excess
        chances = smoothed(examples, mixed, uniform_share)
        variances = examples.frequencies / chances
        policy = oracle(variances + price * rewards)
        play = policies.play(policy, examples)
        # An inexact oracle may come upon a policy that is ahead of its leader.
        limit = 2 * actions + price * max(float(best - play @ rewards), 0.0)
        if (variance := play @ variances) <= limit * (1 + _ROUNDING):
            break
        step = (2 * variance - limit) / (2 * (1 - uniform_share) * play @ (variances / chances))
        if places.setdefault(policy, len(places)) == len(weights):
            weights, limits = np.append(weights, 0.0), np.append(limits, limit)
        weights[places[policy]] += step
        mixed += step * play
    weights[0] += max(1 - weights.sum(), 0.0)
    return dict(zip(places, (weights / weights.sum()).tolist(), strict=True))
