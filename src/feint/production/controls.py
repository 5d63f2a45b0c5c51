"""All that comes between the explorer and a decision: a range, a hold-out, costs and a budget."""

import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from msgspec.structs import replace

from feint.bandit.decision import Decision, in_slot
from feint.bandit.driver import Driver
from feint.bandit.engine import DRAW
from feint.bandit.lift import LiftAccumulator
from feint.bandit.offer import Action, Offer
from feint.bandit.ranges import Range
from feint.features import Row
from feint.models._checks import finite, non_negative, positive, whole
from feint.production import draws
from feint.production.costs import Costs, checked_table
from feint.production.holdout import Holdout, Unit, checked_unit
from feint.production.pacing import Pacer
from feint.production.slots import Slot, open_to


class Request(NamedTuple):
    """A call's input, checked."""

    row: Row
    offer: Offer
    unit: Unit | None
    costs: Costs | None


class Controls:
    """It holds no lock, and only `pacer` and the hold-out's sums change once it is made."""

    def __init__(
        self,
        span: Range | None = None,
        holdout: float = 0.0,
        baseline: Any = None,
        costs: Any = None,
        budget: float | None = None,
    ) -> None:
        group = Holdout(holdout, baseline, span)
        if group.baseline and not group.share:
            raise ValueError("baseline is what the hold-out gets. Give a holdout too, such as 0.1.")
        self.range, self.holdout = span, group if group.share else None
        self.costs: dict[Action, float] = {} if costs is None else checked_table(costs)
        self.pacer = None if budget is None else Pacer(positive("budget", budget))
        if span and (self.costs or self.pacer):
            raise _costs_in_range()
        self._last: tuple[bytes, Costs | None] = b"", None

    @property
    def in_use(self) -> bool:
        return bool(self.range or self.holdout or self.costs or self.pacer)

    def check_against(self, standing: Offer | None) -> None:
        """Refuse settings that no decision on the bandit's own actions could keep."""
        if self.range:
            return
        if standing and self.holdout:
            self.holdout.check(standing)
        if not self.costs:
            return
        costs = Costs.of(standing, self.costs).values.tolist() if standing else self.costs.values()
        least, name = min(costs), "the cheapest action costs"
        if self.pacer and self.pacer.budget >= least and (group := self.holdout):
            usual = [self.costs[action] for action in group.baseline if action in self.costs]
            least += group.share * ((usual[0] if usual else sum(costs) / len(costs)) - least)
            name = "the hold-out, with the cheapest action for all others, averages"
        if self.pacer and self.pacer.budget < least:
            raise ValueError(
                f"The budget is {self.pacer.budget:g} a decision, but {name} {least:g}. Raise the "
                "budget, or add a cheaper action."
            )

    def carry_on_from(self, earlier: "Controls") -> None:
        """Keep the lift's sums, and the record of spending, where their settings are the same."""
        ours, theirs = self.holdout, earlier.holdout
        if ours and theirs and (ours.share, ours.baseline) == (theirs.share, theirs.baseline):
            self.holdout = theirs
        if self.pacer and (pacer := earlier.pacer):
            same = pacer.budget == self.pacer.budget
            self.pacer = pacer if same else self.pacer._replace(level=pacer.level)

    def request(self, row: Row, offer: Offer, unit: Any, costs: Any) -> Request:
        if self.holdout and not self.range:
            self.holdout.check(offer)
        return Request(row, offer, checked_unit(unit), self.costs_of(offer, costs))

    def costs_of(self, offer: Offer, given: Any) -> Costs | None:
        if given is not None:
            if self.range:
                raise _costs_in_range()
            return Costs.of(offer, self.costs, given)
        if not (self.costs or self.pacer):
            return None
        if (last := self._last)[0] != offer.keys:
            last = self._last = offer.keys, Costs.of(offer, self.costs)
        return last[1]

    def check_budget(self, requests: Sequence[Request]) -> None:
        if self.pacer:
            self.pacer.check(len(requests), sum(one.costs.least for one in requests if one.costs))

    def _holds(self, driver: Driver, unit: Unit | None) -> bool | None:
        return self.holdout.holds(unit, driver.engine.sampler) if self.holdout else None

    def decide(self, driver: Driver, request: Request, mode: int, time: float) -> Decision:
        return self._draw(driver, request, mode, time, None, self._holds(driver, request.unit))

    def rank(
        self, driver: Driver, request: Request, slots: list[Slot], time: float
    ) -> list[Decision]:
        """A whole page is in one group."""
        page, offer, unit, costs = request
        held, left, decisions = self._holds(driver, unit), offer, list[Decision]()
        for index, slot in enumerate(slots):
            some = open_to(slots[index:], left)
            row = in_slot(slot.row(page), index)
            own = Request(row, some, unit, costs and costs.among(offer, some))
            decisions.append(last := self._draw(driver, own, DRAW, time, index, held))
            if not index and not slot.features:
                page = last.row  # In the form that the bandit knows.
            if index + 1 < len(slots):
                left = left.without([last.action])
        return decisions

    def _draw(
        self,
        driver: Driver,
        request: Request,
        mode: int,
        time: float,
        slot: int | None,
        held: bool | None,
    ) -> Decision:
        (row, offer, unit, costs), span = request, self.range
        if held and self.holdout and span:
            baseline = next(iter(self.holdout.baseline), None)
            decision = draws.held_out_of_range(driver, row, span, time, baseline)
        elif held and self.holdout:
            baseline = self.holdout.baseline_in(offer)
            decision = draws.held_out(driver, row, offer, time, slot, baseline)
        elif span:
            decision = draws.from_range(driver, row, span, mode, time)
        elif costs:
            decision = draws.with_costs(driver, row, offer, mode, time, slot, costs, self.pacer)
        else:
            decision = driver.decide(row, offer, mode, time, slot)
        if costs:
            own = costs if decision.offer is offer else costs.among(offer, decision.offer)
            decision = replace(decision, costs=own.values.tobytes())
            if self.pacer:
                cost = float(own.values[decision.position])
                self.pacer = self.pacer.after(cost, costs.least, costs.most)
        return decision if unit is None and held is None else decision.of_unit(unit, held)

    def to_data(self) -> dict[str, Any]:
        """As numbers, strings, lists, mappings and arrays."""
        span, group = self.range, self.holdout
        return {
            "range": span and [span.low, span.high, span.step],
            "holdout": group and [group.share, list(group.baseline)],
            "lift": group and group.sums.state(),
            "costs": [list(pair) for pair in self.costs.items()],
            "pacing": self.pacer and list(self.pacer),
        }

    @classmethod
    def from_data(cls, data: Any) -> Self:
        try:
            span, (share, baseline) = (
                data["range"] and Range(*data["range"]),
                data["holdout"] or (0, None),
            )
            controls = cls(span, share, baseline, dict(data["costs"]))
            if controls.holdout:
                controls.holdout.sums = LiftAccumulator.from_state(data["lift"])
            if data["pacing"]:
                budget, decisions, spent, least, debt, level = data["pacing"]
                controls.pacer = Pacer(
                    *(positive("budget", budget), whole("decisions", decisions, 0)),
                    *(non_negative("spent", spent), non_negative("least", least)),
                    *(finite("debt", debt), finite("level", level)),
                )
        except (KeyError, TypeError) as error:
            raise ValueError(f"its settings are damaged: {reprlib.repr(error)}") from None
        return controls


def _costs_in_range() -> ValueError:
    return ValueError(
        "Costs and budgets are by action, and a Range has no list of those. Take the cost off the "
        "reward."
    )
