"""Limits on a number, without numba's `min` and `max`, which are slow to compile."""

from feint.compiled import kernel


@kernel
def clamp(value: float, limit: float) -> float:
    return limit if value > limit else value if value > -limit else -limit
