"""The result of judging one policy on a log."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from feint.bandit.lift import Lift
from feint.offline.intervals import Estimate


@dataclass(frozen=True)
class Evaluation:
    """A policy's mean reward per decision, and its lift over the logged policy, with 95% intervals.

    `effective_rows` is how many rows of the policy's own would tell about as much. `unsupported`
    is the share of its choices that the log says nothing about. Read the `notes`.

    For rankings the figures are per page, and `slots` has each slot's mean reward. `holdout` is
    what the logged policy itself gained over the log's hold-out group, as `Bandit.lift` gives it.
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
    slots: tuple[Estimate, ...] = ()
    holdout: Lift | None = None

    @property
    def per(self) -> str:
        """What the figures are means over."""
        return "page" if self.slots else "decision"

    def to_dict(self) -> dict[str, Any]:
        slots = [slot._asdict() for slot in self.slots]
        return asdict(self) | {"slots": slots, "holdout": holdout_dict(self.holdout)}

    def __str__(self) -> str:
        width = self.high - self.low  # It may dwarf the value, which must still show.
        places = decimals(min(width, max(abs(self.value), width / 100)))
        summary = (
            f"value {self.value:,.{places}f} ({self.low:,.{places}f} to {self.high:,.{places}f}), "
            f"lift {self.lift:+,.{places}f} ({self.lift_low:+,.{places}f} to "
            f"{self.lift_high:+,.{places}f}), {self.effective_rows:,.0f} effective rows of "
            f"{self.rows:,}"
        )
        holdout = [holdout_text(self.holdout)] if self.holdout else []
        return "\n".join([summary, *holdout, *self.notes])


def holdout_dict(lift: Lift | None) -> dict[str, float | None] | None:
    """Fit for JSON: what is not yet known is None."""
    if lift is None:
        return None
    return {name: each if math.isfinite(each) else None for name, each in lift._asdict().items()}


def holdout_text(lift: Lift) -> str:
    size = f"{lift.held_out:,} of {lift.decisions:,} decisions"
    if not math.isfinite(lift.high - lift.low):
        return f"The hold-out, with {size}, cannot tell the logged policy's lift yet."
    form = f"+,.{decimals(lift.high - lift.low)}f"
    return (
        f"Against its hold-out ({size}), the logged policy's lift is {lift.value:{form}} a "
        f"decision ({lift.low:{form}} to {lift.high:{form}})."
    )


def interval_text(estimate: Estimate) -> str:
    form = f",.{decimals(estimate.high - estimate.low)}f"
    return f"{estimate.low:{form}} to {estimate.high:{form}}"


def decimals(width: float) -> int:
    """Enough decimals to show an interval's width to two figures."""
    return max(0, 1 - math.floor(math.log10(width))) if 0 < width < math.inf else 2
