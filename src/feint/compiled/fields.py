"""The annotations that make an attribute of a part visible to kernels."""

import math
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray


class ArrayKind(NamedTuple):
    dtype: str
    dimensions: int


Floats = Annotated[NDArray[np.float64], ArrayKind("float64", 1)]
Floats2 = Annotated[NDArray[np.float64], ArrayKind("float64", 2)]
Floats3 = Annotated[NDArray[np.float64], ArrayKind("float64", 3)]
# Typed loosely, because a part converts what it is given to single precision.
Singles = Annotated[NDArray[Any], ArrayKind("float32", 1)]
Singles2 = Annotated[NDArray[Any], ArrayKind("float32", 2)]
Singles3 = Annotated[NDArray[Any], ArrayKind("float32", 3)]
Ints = Annotated[NDArray[np.int64], ArrayKind("int64", 1)]
Ints2 = Annotated[NDArray[np.int64], ArrayKind("int64", 2)]

_CACHE_LINE = 64
_Field = TypeVar("_Field")
SCRATCH = "scratch"
Scratch = Annotated[_Field, SCRATCH]
"""Working space: it is saved as its shape alone, and comes back as zeros."""


def grown(array: NDArray[Any], *shape: int, fill: float = 0) -> NDArray[Any]:
    """A copy with its leading axes resized to `shape`, padded with `fill`."""
    shape += array.shape[len(shape) :]
    memory = np.zeros(math.prod(shape) * array.itemsize + _CACHE_LINE, np.uint8)
    # A load of eight lanes is slower where it straddles two of the processor's cache lines.
    resized = np.ndarray(shape, array.dtype, memory, -memory.ctypes.data % _CACHE_LINE)
    if fill:
        resized.fill(fill)
    common = tuple(slice(min(old, new)) for old, new in zip(array.shape, shape, strict=False))
    resized[common] = array[common]
    return resized
