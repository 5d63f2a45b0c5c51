"""The result of judging one policy on a log."""

import math
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Evaluation:
    """A policy's mean reward per decision, and its lift over the logged policy, with 95% intervals.

    `effective_rows` is how many rows of the policy's own would tell about as much. `unsupported`
    is the share of its choices that the log says nothing about. Read the `notes`.
    """

    value: float
    low: float
    high: float
    lift: float
    lift_low: float
    lift_high: float
    logged: float
    rows: int
    effective_rows: float
    unsupported: float
    mean_weight: float
    largest_weight: float
    estimator: str
    estimated_probabilities: bool
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        places = decimals(self.high - self.low)
        summary = (
            f"value {self.value:,.{places}f} ({self.low:,.{places}f} to {self.high:,.{places}f}), "
            f"lift {self.lift:+,.{places}f} ({self.lift_low:+,.{places}f} to "
            f"{self.lift_high:+,.{places}f}), {self.effective_rows:,.0f} effective rows of "
            f"{self.rows:,}"
        )
        return "\n".join([summary, *self.notes])


def decimals(width: float) -> int:
    """Enough decimals to show an interval's width to two figures."""
    return max(0, 1 - math.floor(math.log10(width))) if 0 < width < math.inf else 2
