"""From one policy's sums to its evaluation: estimates in the log's units, and notes on them."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from feint.offline.estimator import Plan
from feint.offline.evaluation import Evaluation, interval_text
from feint.offline.intervals import (
    CONFIDENCE,
    Estimate,
    Intervals,
    Support,
    reward_range,
)
from feint.offline.rows import IMPLAUSIBLE, Scale
from feint.offline.tally import BLIND, REWARD, SLACK, TERM, Tally

_NOTABLE_SHARE = 0.001
_NOTABLY_WIDER = 1.5
HEAVIEST_ROWS = 10
FEW_ROWS = 30
_LEAK = (
    "Name the columns that were known before the decision as the context. It seems to hold "
    "something that was known only after the decision, which biases a reward model and misleads "
    "a bandit."
)
_DIRECT = (
    "The direct method is as biased as its model, so the interval is the doubly robust one, "
    "stretched to hold the estimate."
)


class Page:
    """Intervals for the sum over a page's slots. A log without rankings has one slot.

    The slots' ends are added up, which holds however their errors are correlated. A slate's lift is
    the sum of its slots' lifts: the pseudo-inverse estimator (Swaminathan and others, 2017).
    """

    def __init__(self, plan: Plan, tallies: list[Tally], setting: "Setting") -> None:
        everything, scale = reduce(Tally.merged, tallies), setting.scale
        stated = _checked(setting.reward_range, everything, scale)
        limits = stated or reward_range(everything, scale.own)
        level = scale.own(0.0) if plan.estimator == "ips" else None
        supports = plan.supports + [max(plan.supports[-1], Support.UNKNOWN)] * len(tallies)
        self.slots = [
            Intervals(tally, limits, support, level, plan.hidden_share)
            for tally, support in zip(tallies, supports, strict=False)
        ]
        # How often each slot was filled, and how often its reward counts.
        self.shares = np.array([tally.decisions / tallies[0].decisions for tally in tallies])
        counted = np.eye(len(tallies))[0] if setting.slate else self.shares
        self._slate, self._scale, self._rewards = setting.slate, scale, float(counted.sum())
        self.logged, least, most = self._in_units(
            counted @ [(tally.mean(REWARD), *limits) for tally in tallies], self._rewards
        )
        self.range, self.slot_range = (least, most), self._in_units((0.0, *limits), 1)[1:]

    def value(self) -> Estimate:
        if not self._slate:
            return self._in_units(
                self.shares @ [slot.value() for slot in self.slots], self._rewards
            )
        parts = [self.slots[0].value(), *(slot.lift() for slot in self.slots[1:])]
        return Estimate._make(np.clip(self._in_units(self.shares @ parts, 1), *self.range).tolist())

    def lift(self, confidence: float = CONFIDENCE) -> Estimate:
        lift = self._in_units(self.shares @ [slot.lift(confidence) for slot in self.slots], 0)
        if not self._slate:
            return lift
        span, value = self.range[1] - self.range[0], self.value().value - self.logged
        return _including(Estimate(value, max(lift.low, -span), min(lift.high, span)), value)

    def slot_values(self) -> tuple[Estimate, ...]:
        return tuple(self._in_units(slot.value(), 1) for slot in self.slots)

    def _in_units(self, ends: Iterable[float], rewards: float) -> Estimate:
        return _in_units(ends, self._scale, rewards)


def _in_units(ends: Iterable[float], scale: Scale, rewards: float) -> Estimate:
    """Undo the centring of a sum of so many `rewards`, and rounding that turns 0 into -1e-17."""
    scaled = Estimate._make(ends).scaled(scale.unit, rewards * scale.origin)
    return Estimate._make(0.0 if abs(end) < 1e-13 * scale.unit else end for end in scaled)


class Judgement(NamedTuple):
    """An evaluation, and the means to ask for its lift at a higher confidence."""

    evaluation: Evaluation
    page: Page | None  # None if the log's probabilities cannot be believed
    heaviest_share: float  # of the total weight, in the `HEAVIEST_ROWS`
    reward_range: tuple[float, float]
    hides_gaps: bool  # whether `full_support` would narrow it notably


class Setting(NamedTuple):
    """What holds for every policy on a log."""

    scale: Scale
    reward_range: tuple[float, float] | None
    contradiction: str | None
    estimated_probabilities: bool
    slate: bool
    notes: list[str]


def judgement(plan: Plan, tallies: list[Tally], setting: Setting, own: Sequence[str]) -> Judgement:
    """`own` are notes on the policy."""
    page = Page(plan, tallies, setting)
    value, lift, slots = page.value(), page.lift(), page.slot_values() if tallies[1:] else ()
    logged, (least, most) = page.logged, page.range
    missing = float(np.average([slot.shortfall for slot in page.slots], weights=page.shares))
    blind = float(np.average([tally.mean(BLIND) for tally in tallies], weights=page.shares))
    unsupported = min(blind + missing, 1.0)
    effective_rows = min(tally.effective_rows for tally in tallies)

    contradiction = setting.contradiction or next(filter(None, map(_excess, tallies)), None)
    advice = []
    if contradiction:
        value = _including(Estimate(value.value, least, most), value.value)
        lift = value.scaled(1.0, -logged)
        slots = tuple(_including(Estimate(s.value, *page.slot_range), s.value) for s in slots)
        advice.append(
            "Log the probability that each action was drawn with, keep every row, or have the "
            "probabilities estimated. The probabilities disagree with the logged actions: "
            f"{contradiction}. No estimate from them can be trusted, so the interval spans every "
            "possible reward."
        )
    elif trusting := _with_full_support(plan, tallies, setting, value):
        advice.append(
            "If the logger gave every action a chance in every context, say so with "
            f"full_support=True (--full-support): the interval is then {interval_text(trusting)}. "
            "The log cannot show that by itself."
        )
    notes = [*advice, *[_LEAK] * plan.leaks, *setting.notes, *own]
    notes += _notes_on_data(effective_rows, unsupported, missing)
    if plan.estimator == "dm":
        first = page.slots[0].value().value
        direct = value.value + setting.scale.unit * (_direct(tallies[0]) - first)
        value, lift = _including(value, direct), _including(lift, direct - logged)
        notes.append(_DIRECT)
    last = tallies[-1]
    evaluation = Evaluation(
        *value,
        *lift,
        logged=logged,
        rows=sum(tally.rows for tally in tallies),
        effective_rows=effective_rows,
        unsupported=unsupported,
        mean_weight=float(last.weighted[0]) / last.decisions,
        largest_weight=max(float(tally.heaviest[0]) for tally in tallies),
        estimator=plan.estimator,
        estimated_probabilities=setting.estimated_probabilities,
        notes=tuple(notes),
        slots=slots,
    )
    heaviest, trusted = (
        float(last.heaviest[:HEAVIEST_ROWS].sum() / (last.weighted[0] or 1)),
        not contradiction,
    )
    return Judgement(
        evaluation, page if trusted else None, heaviest, (least, most), trusted and bool(advice)
    )


def _with_full_support(
    plan: Plan, tallies: list[Tally], setting: Setting, wary: Estimate
) -> Estimate | None:
    if Support.UNKNOWN not in plan.supports:
        return None
    supports: list[Support] = [
        Support.THIN if each is Support.UNKNOWN else each for each in plan.supports
    ]
    page = Page(plan._replace(supports=supports), tallies, setting)
    value = page.value()
    return value if wary.high - wary.low > _NOTABLY_WIDER * (value.high - value.low) else None


def _checked(
    stated: tuple[float, float] | None, tally: Tally, scale: Scale
) -> tuple[float, float] | None:
    if stated is None:
        return None
    (low, high), worst, best = (
        map(scale.own, stated),
        -tally.negated_worst_rewards[0],
        tally.best_rewards[0],
    )
    if not (-np.inf < low <= worst and best <= high < np.inf and low < high):
        _, *seen = _in_units((0.0, worst, best), scale, 1)
        raise ValueError(
            f"The reward range is {stated[0]} to {stated[1]}, but must be finite, rising, and "
            f"hold the logged rewards, which run from {seen[0]:g} to {seen[1]:g}."
        )
    return low, high


def _direct(tally: Tally) -> float:
    """The model's value for the supported choices, and the log's own mean for the others."""
    correction = float(tally.weighted[2]) / tally.decisions
    return tally.mean(TERM) - correction + tally.mean(BLIND) * tally.mean(REWARD)


def _including(estimate: Estimate, value: float) -> Estimate:
    return Estimate(value, min(estimate.low, value), max(estimate.high, value))


def _excess(tally: Tally) -> str | None:
    excess = -tally.mean(SLACK) - tally.mean(BLIND)
    error = np.sqrt(tally.central_sums(SLACK + BLIND)[0] + 1) / tally.decisions
    if excess <= max(IMPLAUSIBLE * error, 0.05):
        return None
    return (
        f"the policy's choices were logged {1 + excess:.2f} times as often as they allow, which "
        "also happens when a policy was fitted on these rows"
    )


def _notes_on_data(effective_rows: float, unsupported: float, missing: float) -> list[str]:
    notes = []
    if unsupported >= _NOTABLE_SHARE:
        cause = ", or else its probabilities are logged too large" if missing else ""
        notes.append(
            f"{unsupported:.1%} of the policy's choices are ones that the logger never or hardly "
            f"ever made{cause}. The interval allows them any reward."
        )
    if effective_rows < FEW_ROWS:
        notes.append(f"The estimate rests on few effective rows: {effective_rows:.0f}.")
    return notes
