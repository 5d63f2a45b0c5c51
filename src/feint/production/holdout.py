"""A hold-out group: the units that get the baseline, so that the bandit's lift can be measured."""

import reprlib
from collections.abc import Sequence
from numbers import Integral
from typing import Any
from uuid import UUID

from feint.bandit.decision import unit_hash
from feint.bandit.lift import LiftAccumulator
from feint.bandit.offer import Offer, read_offer
from feint.bandit.ranges import Range
from feint.compiled.bits import RandomStream
from feint.models import _checks

Unit = str | int


def checked_unit(unit: Any) -> Unit | None:
    if unit is None or (type(unit) is str and unit) or type(unit) is int:
        return unit
    if isinstance(unit, str | UUID) and unit:
        return str(unit)
    if isinstance(unit, Integral) and not isinstance(unit, bool):
        return int(unit)
    # A column of ids with gaps has NaN for those, and floats for integers.
    if isinstance(unit, float) and (unit != unit or (unit.is_integer() and abs(unit) < 2**53)):
        return int(unit) if unit == unit else None
    if type(unit).__name__ == "NAType":
        return None
    raise TypeError(
        f"unit is {reprlib.repr(unit)}, but must be an id: a string that is not empty, or an "
        "integer. If it is not known, give None."
    )


class Holdout:
    """`baseline` lists actions in order of preference. Without any, the group gets even draws."""

    def __init__(self, share: float, baseline: Any, span: Range | None = None) -> None:
        self.share = _checks.share("holdout", share)
        if self.share == 1:
            raise ValueError(f"holdout is {share!r}, which leaves the bandit nobody. Give less.")
        given = baseline if isinstance(baseline, list | tuple) else [baseline]
        self.baseline: Sequence[Any] = []
        if baseline is not None and len(given):
            self.baseline = (
                [span.checked("baseline", one) for one in given]
                if span
                else list(read_offer(given).positions)
            )
        self.sums = LiftAccumulator()

    def holds(self, unit: Unit | None, sampler: RandomStream) -> bool:
        """A larger share holds every unit that a smaller one does."""
        return (sampler.uniform() if unit is None else unit_hash(unit) / 2**64) < self.share

    def baseline_in(self, offer: Offer) -> Any:
        """The first that is offered, or None."""
        return next((action for action in self.baseline if action in offer.positions), None)

    def check(self, offer: Offer) -> None:
        """For every unit, so that a mistake does not wait for one that is held out."""
        if self.baseline and self.baseline_in(offer) is None:
            raise ValueError(
                f"The baseline {', '.join(map(repr, self.baseline[:5]))} is not among the offered "
                f"actions {reprlib.repr(list(offer.positions))}. Offer it, or name another."
            )
