"""How feint's algorithms are compiled: kernels, the parts that hold their state, and SIMD."""

from feint.compiled.fields import (
    Floats,
    Floats2,
    Floats3,
    Indices,
    Ints,
    Ints2,
    Scratch,
    Singles,
    Singles2,
    Singles3,
    grown,
)
from feint.compiled.kernels import kernel
from feint.compiled.part import Part

__all__ = [
    "Floats",
    "Floats2",
    "Floats3",
    "Indices",
    "Ints",
    "Ints2",
    "Part",
    "Scratch",
    "Singles",
    "Singles2",
    "Singles3",
    "grown",
    "kernel",
]
