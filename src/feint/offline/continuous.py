"""Logs whose actions are numbers in a range, and whose probabilities are densities.

No logged action equals a policy's exactly, so a policy that names one number is judged as an even
draw from a narrow window about it (Kallus and Zhou, 2018, "Policy Evaluation and Optimization with
Continuous Treatments").
"""

import math
import reprlib
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from feint.formats.table import Floats
from feint.offline.contexts import each_context
from feint.offline.intervals import Support
from feint.offline.logger import ROUNDING, Reach
from feint.offline.policies import is_uniform
from feint.offline.rows import IMPLAUSIBLE, Rows, standard_errors_above


class Densities(NamedTuple):
    """A policy's density at each row's logged action."""

    values: Floats
    notes: tuple[str, ...] = ()


def logged_actions(rows: Rows) -> Floats:
    return np.array(rows.batch.actions, float)[rows.batch.chosen]


def densities_of(rows: Rows, policy: Any, bandwidth: float | None) -> Densities:
    """For "uniform", a number, or a function `(context, (low, high))` that returns a number."""
    assert rows.batch.interval
    low, high = rows.batch.interval
    if is_uniform(policy, rows):
        return Densities(np.full(len(rows), 1 / (high - low)))
    answers = _answers(rows, policy) if callable(policy) else [policy]
    for row, answer in enumerate(answers):
        if (
            isinstance(answer, bool)
            or not isinstance(answer, Real)
            or not low <= float(answer) <= high
        ):
            raise ValueError(
                f"{rows.batch.where(row)}: the policy chose {reprlib.repr(answer)}, but the log's "
                f"actions are numbers from {low:g} to {high:g}. Choose one of those."
            )
    # At this rate the window's bias shrinks as fast as the noise, even where rewards have a kink.
    reach = bandwidth or float(f"{(high - low) / 2 * rows.total ** (-1 / 3):.2g}")
    centres, actions = np.array(answers, float), logged_actions(rows)
    # A window that an end cuts off is biased by the reward's slope, so it narrows there.
    reaches = bandwidth or np.minimum(centres - low, high - centres).clip(reach / 2, reach)
    starts, ends = np.maximum(centres - reaches, low), np.minimum(centres + reaches, high)
    note = (
        f"The estimate is for an even draw within {reach:g} of the policy's action, or less "
        "near an end of the range. Set that distance with bandwidth (--bandwidth)."
    )
    return Densities(((starts <= actions) & (actions <= ends)) / (ends - starts), (note,))


def _answers(rows: Rows, policy: Callable[[Any, Any], Any]) -> list[Any]:
    return [policy(context, rows.batch.interval) for context in each_context(rows.batch.contexts)]


def checked_bandwidth(bandwidth: Any, rows: Rows) -> float | None:
    if bandwidth is None:
        return None
    if not rows.batch.interval:
        raise ValueError(
            f"bandwidth is for continuous actions, which {rows.batch.source} lacks. Leave it out."
        )
    if not isinstance(bandwidth, Real) or not 0 < float(bandwidth) < math.inf:
        raise ValueError(
            f"bandwidth is {bandwidth!r}. Give a distance above 0, in the actions' units."
        )
    return float(bandwidth)


class RangeLogger:
    """What the densities show of the logging policy: the counterpart of `Logger`."""

    def __init__(self, rows: Rows, full_support: bool) -> None:
        assert rows.batch.interval
        self._densities, (low, high) = rows.probabilities, rows.batch.interval
        # They average 1 if the logger could go anywhere, and can average no more.
        weights = 1 / (self._densities * (high - low))
        self.support = Support.THIN if full_support else Support.UNKNOWN
        if np.abs(weights - 1).max() < ROUNDING:
            self.support = Support.FULL
        errors = standard_errors_above(weights.sum(), weights @ weights, len(rows))
        self.contradiction = None
        if errors > IMPLAUSIBLE and weights.mean() > 1 + 2 * ROUNDING:
            self.contradiction = (
                f"their inverses add up to {weights.mean():.2f} times the range's width, as "
                "happens when they are not densities"
            )

    def reach(self, policy: Densities) -> Reach:
        return Reach(policy.values / self._densities, 0.0)
