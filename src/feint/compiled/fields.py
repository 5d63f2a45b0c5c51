"""The annotations that make an attribute of a part visible to kernels."""

import ctypes
import math
import mmap
from collections.abc import Sequence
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
Indices = Annotated[NDArray[Any], ArrayKind("int32", 1)]

_CACHE_LINE = 64
_WORTH_MAPPING = 1 << 19
_Field = TypeVar("_Field")
SCRATCH = "scratch"
Scratch = Annotated[_Field, SCRATCH]
"""Working space: it is saved as its shape alone, and comes back as zeros."""


def data_address(array: NDArray[Any]) -> int:
    """The address of a writeable, contiguous array: much quicker than `array.ctypes.data`."""
    return (
        ctypes.addressof(ctypes.c_char.from_buffer(array.data)) if array.size else array.ctypes.data
    )


def aligned_zeros(shape: Sequence[int], dtype: Any) -> NDArray[Any]:
    """A load of eight lanes is slower where it straddles two of the processor's cache lines."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -data_address(memory) % _CACHE_LINE)


def scratch_zeros(shape: Sequence[int], dtype: Any) -> NDArray[Any]:
    """Most working space is sized for a limit and never touched, so it is not cleared up front."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _WORTH_MAPPING:
        return aligned_zeros(shape, dtype)
    return np.ndarray(shape, dtype, mmap.mmap(-1, size, access=mmap.ACCESS_COPY))


def grown(array: NDArray[Any], *shape: int, fill: float = 0) -> NDArray[Any]:
    """A copy with its leading axes resized to `shape`, padded with `fill`."""
    resized = aligned_zeros(shape + array.shape[len(shape) :], array.dtype)
    if fill:
        resized.fill(fill)
    common = tuple(map(slice, map(min, array.shape, shape))) or ...
    resized[common] = array[common]
    return resized
