"""Hashing, random numbers, and bytes seen as arrays."""

from typing import Any

import numpy as np
from numba.core import types

from feint.compiled.fields import Floats, Ints
from feint.compiled.kernels import kernel, primitive
from feint.compiled.layout import array_at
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


def _view(element: Any) -> Any:
    kind = types.Array(element, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        raw = context.make_array(signature.args[0])(context, builder, values[0])
        data = builder.bitcast(raw.data, context.get_data_type(element).as_pointer())
        return array_at(
            context, builder, kind, data, [builder.lshr(raw.nitems, raw.nitems.type(3))]
        )

    return primitive(kind, emit)


@_view(types.float64)  # type: ignore[untyped-decorator]
def as_floats(data: bytes) -> Floats:
    return np.frombuffer(data, np.float64)


@_view(types.int64)  # type: ignore[untyped-decorator]
def as_ints(data: bytes) -> Ints:
    return np.frombuffer(data, np.int64)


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
