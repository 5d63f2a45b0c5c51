"""Limits on a number, without numba's `min` and `max`, which are slow to compile."""

from feint.compiled import kernel


@kernel
def clamp(value: float, limit: float) -> float:
    return limit if value > limit else value if value > -limit else -limit


@kernel
def at_least(value: float, least: float) -> float:
    """NaN becomes the limit, here and in `at_most`."""
    return value if value > least else least


@kernel
def at_most(value: float, most: float) -> float:
    return value if value < most else most
