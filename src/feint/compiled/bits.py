"""Hashing and random numbers."""

from typing import Any

import numpy as np
from numba.core import types

from feint.compiled.fields import Floats
from feint.compiled.kernels import kernel, primitive
from feint.compiled.objects import as_floats as as_floats
from feint.compiled.objects import as_ints as as_ints
from feint.compiled.part import Part

_MIXERS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def _emit_mix(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    bits = values[0]
    for shift, factor in _MIXERS:
        bits = builder.xor(bits, builder.lshr(bits, bits.type(shift)))
        bits = builder.mul(bits, bits.type(factor))
    return bits


@primitive(lambda bits: types.int64(types.int64), _emit_mix)
def mix(bits: int) -> int:
    """Scramble 64 bits one to one, with the finaliser of SplitMix64."""
    bits = int(bits) % 2**64
    for shift, factor in _MIXERS:
        bits = (bits ^ bits >> shift) * factor % 2**64
    return (bits + 2**63) % 2**64 - 2**63


class RandomStream(Part):
    """A counter-based generator, whose whole state is two integers."""

    key: int
    draws: int

    def __init__(self, seed: int | None, purpose: int = 0) -> None:
        words = np.random.SeedSequence(seed, spawn_key=(purpose,)).generate_state(1, np.uint64)
        self.key = int(words[0]) >> 1

    @kernel
    def uniform(self) -> float:
        """A draw from [0, 1)."""
        self.draws += 1
        return (mix(mix(self.draws) ^ self.key) & (2**53 - 1)) / 2**53

    @kernel
    def below(self, bound: int) -> int:
        return int(self.uniform() * bound)

    @kernel
    def choose(self, probabilities: Floats, count: int) -> int:
        """Draw one of the first `count` positions. One of probability 0 is never drawn."""
        remaining, chosen = self.uniform(), 0
        for position in range(count):
            if probabilities[position] > 0.0:
                chosen = position
                remaining -= probabilities[position]
                if remaining < 0.0:
                    break
        return chosen
