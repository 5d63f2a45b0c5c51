"""RandomizedUCB's program over a whole class, which it reaches through the oracle alone.

The paper bounds the variance of every mixture of policies. That is the same as a bound on each
policy, V ≤ 4K·(1 + σ·(Δ / d − 1)), for some σ from 0 to 1. The program is solved on a working set.
One oracle call then finds the policy most over its bound. Another finds the policy whose weight
would lower the regret fastest, and so proves how near the regret is to the least possible.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from feint.compiled import Floats
from feint.explorers.parts.interior_point import Program, minimise
from feint.explorers.parts.low_variance import descend, smoothed
from feint.models.policies import Examples, Policy, PolicyClass

_MOST_PASSES = 100
_MOST_POLICIES = 1000
_MOST_CELLS = 1 << 25  # Policies × pairs.
_CALLS_PER_PASS = 8
_NEGLIGIBLE = 1e-3


class Optimum(NamedTuple):
    mixture: dict[Policy, float]
    gap: float  # No mixture within the bounds has a regret lower by more than this.
    active: list[int]  # The places of the policies that have weight, or whose bounds bind.


class RegretProgram:
    """`allowance` is d: the regret past which a policy's bound is looser than 4K."""

    def __init__(
        self, policies: PolicyClass, examples: Examples, uniform_share: float, allowance: float
    ) -> None:
        self.policies, self.examples, self.rewards = policies, examples, examples.rewards
        self.uniform_share, self.allowance = uniform_share, allowance
        self.masses = examples.frequencies / (4 * examples.mean_offered)
        self.plays: dict[Policy, Floats] = {}
        self.best = -math.inf
        self._ask(self.rewards)

    def _admit(self, policy: Policy) -> Floats:
        if policy not in self.plays:
            play = self.plays[policy] = self.policies.play(policy, self.examples)
            self.best = max(self.best, float(play @ self.rewards))
        return self.plays[policy]

    def _ask(self, rewards: Floats) -> Floats:
        return self._admit(self.policies.ask(self.examples, rewards))

    def _chances(self, mixed: Floats) -> Floats:
        return smoothed(self.examples, mixed, self.uniform_share)

    def solve(self, guesses: Iterable[Policy], tolerance: float) -> Optimum:
        """A mixture within the bounds, whose regret is within `tolerance` of the least."""
        most = min(_MOST_POLICIES, _MOST_CELLS // len(self.rewards))
        for _, policy in zip(range(most // 2), guesses, strict=False):
            self._admit(policy)
        kept = 1 - self.uniform_share
        floors = self.uniform_share * self.examples.uniform / kept
        # Bounds a little tighter on the working set let the cuts end with the true ones met.
        margin, optimum = tolerance / 2, None
        for _ in range(_MOST_PASSES):
            held, plays = list(self.plays), np.array(list(self.plays.values()))
            regrets = self.best - plays @ self.rewards
            slopes, masses = regrets / self.allowance - 1, self.masses * (1 + margin) / kept
            program = Program(plays, floors, masses, regrets, slopes)
            weights, sigma, prices = minimise(program, margin / 25)
            mixed, pressure = weights @ plays, (1 + margin) * prices @ plays
            saving = self._price(mixed, pressure, tolerance / 2)
            if self._cut(mixed, sigma) <= 0:
                paid = (1 + margin) * (prices.sum() + max(prices @ slopes, 0))
                gap = float(saving + paid - pressure @ (self.masses / self._chances(mixed)))
                active = np.flatnonzero(np.maximum(weights, prices) > _NEGLIGIBLE).tolist()
                optimum = Optimum(dict(zip(held, weights.tolist(), strict=True)), gap, active)
                if gap <= tolerance:
                    break
                margin /= 2 if saving <= tolerance / 2 else 1
            if len(self.plays) > most:
                break
        return optimum or self._feasible()

    def _cut(self, mixed: Floats, sigma: float) -> float:
        """Admit policies that are over their bounds. Returns by how much the worst is."""
        slope, excesses = sigma / self.allowance, []
        for _ in range(_CALLS_PER_PASS):
            chances = self._chances(mixed)
            variances = self.masses / chances
            play = self._ask(variances + slope * self.rewards)
            limit = 1 - sigma + slope * (self.best - play @ self.rewards)
            excesses.append(float(play @ variances - limit))
            if excesses[-1] <= 0:
                break
            # Cover it, so that the next call finds another.
            fall = (1 - self.uniform_share) * play @ (variances / chances)
            mixed = mixed + 1.5 * excesses[-1] / fall * play
        return excesses[0]

    def _price(self, mixed: Floats, pressure: Floats, enough: float) -> float:
        """Admit policies by Frank-Wolfe steps on the Lagrangian. Returns the most it could fall."""
        kept, savings = 1 - self.uniform_share, []
        for _ in range(_CALLS_PER_PASS):
            chances = self._chances(mixed)
            relief = kept * pressure * self.masses / chances**2
            worth = self.rewards + relief
            move = self._ask(worth) - mixed
            savings.append(float(move @ worth))
            if savings[-1] <= enough:
                break
            curvature = 2 * kept * float(move**2 @ (relief / chances))
            mixed = mixed + move * savings[-1] / max(curvature, 2 * savings[-1])
        return savings[0]

    def _feasible(self) -> Optimum:
        """For a working set that outgrew its budget: a mixture within the bounds at σ = 1/2."""
        oracle, leader = partial(self.policies.ask, self.examples), next(iter(self.plays))
        price = 2 * self.examples.mean_offered / self.allowance
        mixture = descend(self.policies, self.examples, oracle, leader, self.uniform_share, price)
        plays = (w * self.policies.play(policy, self.examples) for policy, w in mixture.items())
        return Optimum(mixture, self.best - sum(float(play @ self.rewards) for play in plays), [])
