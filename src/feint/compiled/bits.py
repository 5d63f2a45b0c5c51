"""Hashing and random numbers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from feint.compiled.arrays import member
from feint.compiled.fields import Floats
from feint.compiled.kernels import kernel, primitive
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


@primitive(lambda index: types.uint64(types.int64), lambda context, builder, _, values: values[0])
def unsigned(index: int) -> int:
    """An index that is not negative, which spares numba the test for counting from the end."""
    return index


def _emit_prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = member(context, builder, signature.args[0], values[0], "data")
    address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
    hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]  # Read, keep close, data.
    shape = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *hints)])
    function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
    builder.call(function, [address, *hints])
    return context.get_dummy_value()


@primitive(lambda array, index: types.none(array, types.int64), _emit_prefetch)
def prefetch(array: Any, index: int) -> None:
    """Start fetching an element into the processor's cache. Any index is safe."""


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
