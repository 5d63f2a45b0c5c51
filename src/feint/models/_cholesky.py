"""A covariance kept as its triangular square root, which no rounding can make indefinite.

For a precision `L L'`, the factor is the inverse of `L`, row after row, each padded to whole lanes.
Its first rows are the factor of the model that has only the first features. The update is that of
Carlson (1973), "Fast triangular formulation of the square root filter".
"""

import math
from typing import Any

import numpy as np

from feint.compiled import Floats2, Floats3, kernel
from feint.compiled.bounds import at_least
from feint.compiled.simd import (
    LANES,
    add_scaled,
    broadcast,
    clear,
    dot,
    load,
    multiply_add,
    padded,
    store,
    total,
)


def packing(size: int) -> Any:
    """Which cells of a square matrix of `padded(size)` rows a factor holds, in order."""
    blocks = np.arange(padded(size)) // LANES
    return blocks[:, None] >= blocks


def packed(lower: Any) -> Any:
    """Lower-triangular matrices as factors, in single precision."""
    size = lower.shape[-1]
    full = np.zeros((*lower.shape[:-2], padded(size), padded(size)), np.float32)
    full[..., :size, :size] = lower
    return full.reshape(*lower.shape[:-2], -1).take(np.flatnonzero(packing(size)), axis=-1)


def inverse_cholesky(precision: Any) -> Any:
    """The factors of one precision or a stack of them, unpacked."""
    size = precision.shape[-1]
    stack = np.ascontiguousarray(precision, float).reshape(-1, size, size)
    factors = np.zeros((len(stack), size, padded(size)))
    _invert(stack, np.empty((size, padded(size))), factors)
    return factors[..., :size].reshape(precision.shape)


@kernel
def _invert(precisions: Floats3, lower: Floats2, factors: Floats3) -> None:
    for at in range(len(precisions)):
        precision, factor = precisions[at], factors[at]
        for i in range(len(lower)):
            row = lower[i]
            clear(row, len(row))
            for j in range(i):
                row[j] = (precision[i, j] - dot(row, lower[j], j)) * factor[j, j]
                add_scaled(factor[i], factor[j], -row[j], j + 1)
            # Rounding may take a nearly singular matrix below zero.
            row[i] = math.sqrt(
                at_least(precision[i, i] - dot(row, row, i), 1e-12 * precision[i, i])
            )
            factor[i, i] = 1.0
            for j in range(i + 1):
                factor[i, j] /= row[i]


def diagonal_factor(deviations: Any) -> Any:
    return np.diag(deviations)[packing(len(deviations))]


@kernel
def whiten(factor: Any, features: Any, size: int, whitened: Any) -> float:
    """Write the factor times the features, and return its square: the prediction's variance."""
    start, variance = 0, 0.0
    for row in range(0, size, 4):
        length = padded(row + 1)
        first = second = third = fourth = broadcast(0.0, factor)
        for i in range(0, length, LANES):
            values = load(features, i)
            first = multiply_add(load(factor, start + i), values, first)
            second = multiply_add(load(factor, start + length + i), values, second)
            third = multiply_add(load(factor, start + 2 * length + i), values, third)
            fourth = multiply_add(load(factor, start + 3 * length + i), values, fourth)
        a, b, c, d = total(first), total(second), total(third), total(fourth)
        whitened[row], whitened[row + 1], whitened[row + 2], whitened[row + 3] = a, b, c, d
        variance += (a * a + b * b) + (c * c + d * d)
        start += 4 * length
    return variance


@kernel
def absorb(factor: Any, whitened: Any, size: int, noise: float, gain: Any) -> float:
    """Condition on one observation. Weights move by `gain * error` over the returned variance."""
    clear(gain, size)
    start, before = 0, noise
    for row in range(size):
        length, value = padded(row + 1), float(whitened[row])
        after = before + value * value
        shrink = math.sqrt(before / after)
        keep, take = broadcast(shrink, factor), broadcast(-shrink * value / before, factor)
        values = broadcast(value, factor)
        for i in range(0, length, LANES):
            cells, gains = load(factor, start + i), load(gain, i)
            store(factor, start + i, multiply_add(take, gains, keep * cells))
            store(gain, i, multiply_add(values, cells, gains))
        start, before = start + length, after
    return before
