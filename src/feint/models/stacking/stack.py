"""Weights for an ensemble's members, from the errors that each made before seeing a reward."""

import numpy as np

from feint.compiled import Floats, Floats2, Part, kernel

_NOISE_ROUNDS = 30  # Of unit noise, or a first run of failures would make any error seem huge.


class Stack(Part):
    """The blend with the least squared error so far (Breiman, 1996), pulled toward `usual`.

    Early errors fade, since members improve at different speeds.
    """

    usual: Floats
    active: Floats
    weights: Floats
    products: Floats2  # Of the members' errors.
    mass: float
    rounds: float
    pull: float
    fade: float

    def __init__(self, usual: Floats, pull: float, fade: float) -> None:
        self.usual, self.active, self.weights = usual, np.zeros(len(usual)), np.zeros(len(usual))
        self.products = np.zeros((len(usual), len(usual)))
        self.pull, self.fade = pull, fade
        self.set_active(0, True)

    def set_active(self, member: int, active: bool) -> None:
        if self.active[member] != active:
            self.active[member] = active
            self.weights = self.active * self.usual / (self.active @ self.usual)
            self._solve(20)

    def restart(self) -> None:
        self.products[:] = self.mass = self.rounds = 0.0

    def lead(self, member: int, rival: int, allowance: float) -> float:
        """By how many nats `member` has predicted better, given an `allowance` a round."""
        losses = np.diag(self.products)
        noise = (min(losses[rival], losses[member]) + _NOISE_ROUNDS) / (self.mass + _NOISE_ROUNDS)
        return float((losses[rival] - losses[member] + allowance * self.mass) / (2 * noise))

    @kernel
    def record(self, errors: Floats) -> None:
        products = self.products
        self.rounds += 1.0
        keep = 1.0 - self.fade / (self.rounds + 10.0 if self.rounds < 40_000.0 else 40_000.0)
        self.mass = keep * self.mass + 1.0
        for j in range(len(errors)):
            for k in range(len(errors)):
                products[j, k] = keep * products[j, k] + errors[j] * errors[k]
        self._solve(1)

    @kernel
    def _solve(self, sweeps: int) -> None:
        """Move weight between each pair in turn, as far as lowers the error."""
        products, weights, active, usual = self.products, self.weights, self.active, self.usual
        count, noise, share = len(weights), 1.0, 0.0
        for j in range(count):
            noise += weights[j] * products[j, j]
            share += active[j] * usual[j]
        pull = self.pull * noise / (self.mass + 1.0)
        for _ in range(sweeps):
            for j in range(count):
                for k in range(j if active[j] else 0):
                    if not active[k]:
                        continue
                    slope = pull * (weights[j] - weights[k] - (usual[j] - usual[k]) / share)
                    for m in range(count):
                        slope += (products[j, m] - products[k, m]) * weights[m]
                    move = slope / (
                        products[j, j] + products[k, k] - 2.0 * products[j, k] + 2.0 * pull
                    )
                    move = move if move < weights[j] else weights[j]
                    move = move if move > -weights[k] else -weights[k]
                    weights[j] -= move
                    weights[k] += move
