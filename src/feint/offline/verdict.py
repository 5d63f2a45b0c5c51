"""Whether a lift is real, how many rows would tell, and what a whole survey comes to."""

import math
from statistics import NormalDist
from typing import NamedTuple

from feint.offline.evaluation import Evaluation, decimals
from feint.offline.intervals import CONFIDENCE
from feint.offline.judgement import FEW_ROWS, Judgement

BETTER, WORSE, UNCLEAR = "better", "worse", "cannot tell"
_POWER = 0.8
_SMALLEST_LIFT = 0.01  # as a share of what the log earned


class Finding(NamedTuple):
    """One policy of a survey."""

    name: str
    result: Evaluation
    verdict: str
    trusted: bool  # whether the probabilities can be believed
    rows_needed: int | None  # to settle an unclear verdict; None if more of the same would not
    heaviest_share: float
    hides_gaps: bool

    @property
    def is_informative(self) -> bool:
        """Whether the log says enough of it for its estimate to be worth reading."""
        return self.verdict != UNCLEAR or self.result.effective_rows >= FEW_ROWS

    def rank(self) -> tuple[int, float]:
        """The surest gains come first, then the highest estimates, and guesses last."""
        if self.verdict == BETTER:
            return 0, -self.result.lift_low
        return (1, -self.result.lift) if self.is_informative else (2, -self.result.effective_rows)


def finding(name: str, judgement: Judgement, compared: int) -> Finding:
    """The verdict holds with 95% confidence for all the `compared` policies at once."""
    result, intervals, share, (least, most), hides_gaps = judgement
    if intervals is None:
        return Finding(name, result, UNCLEAR, False, None, share, hides_gaps)
    confidence = 1 - (1 - CONFIDENCE) / compared
    _, low, high = intervals.lift(confidence)
    if (low > 0 and result.lift_low > 0) or (high < 0 and result.lift_high < 0):
        return Finding(name, result, BETTER if low > 0 else WORSE, True, None, share, hides_gaps)

    # Noise shrinks with the root of the rows, but the doubt about unsupported choices stays.
    if result.lift >= 0:
        doubt, lasting = result.lift - result.lift_low, result.unsupported * (result.value - least)
    else:
        doubt, lasting = result.lift_high - result.lift, result.unsupported * (most - result.value)
    room, needed = _lift_to_settle(result) - lasting, None
    if room > 0 and result.effective_rows:
        z = NormalDist().inv_cdf
        errors = (z((1 + confidence) / 2) + z(_POWER)) / z((1 + CONFIDENCE) / 2)
        growth = max((errors * (doubt - lasting) / room) ** 2, 1.5)
        needed = int(float(f"{result.rows * growth:.2g}"))
    return Finding(name, result, UNCLEAR, True, needed, share, hides_gaps)


def _lift_to_settle(result: Evaluation) -> float:
    return max(abs(result.lift), _SMALLEST_LIFT * abs(result.logged))


def advice(findings: list[Finding]) -> str:
    """What to do next. `findings` come in the order of their `rank`."""
    if findings[0].verdict == BETTER:
        return f"Try “{findings[0].name}” on live traffic, with a hold-out to confirm the gain."
    if not any(each.trusted for each in findings):
        return "Correct the logged probabilities before you rely on this log."
    unclear = [each for each in findings if each.verdict == UNCLEAR]
    if not unclear:
        return "Keep the logged policy."
    if any(each.hides_gaps for each in unclear if each.is_informative):
        return (
            "If the logger gave every action a chance in every context, run again with "
            "--full-support, which narrows the intervals. Until then, keep the logged policy."
        )
    if any(each.rows_needed for each in unclear if each.is_informative):
        return "Keep the logged policy for now, and log more rows."
    return "Keep the logged policy for now, and have it explore more."


def conclusion(findings: list[Finding]) -> str:
    """`findings` come in the order of their `rank`."""
    better = [each for each in findings if each.verdict == BETTER]
    if better:
        return _on_a_gain(better)
    if not any(each.trusted for each in findings):
        return "The log cannot tell, because its probabilities disagree with its actions."
    unclear = [each for each in findings if each.verdict == UNCLEAR]
    if not unclear:
        return "Every policy tried would have earned less than the logged one, beyond chance."
    opening = "The log cannot tell whether any policy tried would beat the logged one"
    unclear = [each for each in unclear if each.is_informative] or unclear
    hopeful = [each for each in unclear if each.rows_needed and each.result.lift > 0]
    if not hopeful and (
        max(each.result.unsupported for each in findings if each.verdict == UNCLEAR)
        > _SMALLEST_LIFT
    ):
        return (
            f"{opening}, and more rows will not help until the logger gives every action a "
            "chance in every context."
        )
    settled = hopeful or [each for each in unclear if each.rows_needed]
    if not settled:
        rows = 10 * unclear[0].result.rows
        return f"{opening}: its rewards show no difference yet, so try {rows:,} rows or more."
    nearest = min(settled, key=lambda each: each.rows_needed or math.inf)
    size = _lift_to_settle(nearest.result)
    return (
        f"{opening}; about {nearest.rows_needed:,} rows would show whether “{nearest.name}” "
        f"differs from it by {size:,.{decimals(size)}f} a {nearest.result.per}."
    )


def _on_a_gain(better: list[Finding]) -> str:
    name, result = better[0].name, better[0].result
    form = f",.{decimals(result.lift_high - result.lift_low)}f"
    others = {1: "", 2: ", and one other policy is better too"}.get(
        len(better), f", and {len(better) - 1} other policies are better too"
    )
    caveat = " if the estimated probabilities are right" if result.estimated_probabilities else ""
    return (
        f"“{name}” would have earned {result.lift:{form}} more a {result.per} than the logged "
        f"policy ({result.lift_low:{form}} to {result.lift_high:{form}}), which is more than chance"
        f"{caveat}{others}."
    )
