"""`Decider`: the calls that make decisions, on a `Learner`."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from numbers import Real
from time import time as now
from typing import Any

import numpy as np

from feint.bandit import Action, Actions, Decision, Learner, Offer
from feint.bandit.decisions import Decisions
from feint.bandit.driver import Driver
from feint.bandit.engine import DRAW, DRAW_BEST, LOOK
from feint.bandit.lift import Lift
from feint.bandit.offer import is_frame
from feint.bandit.ranges import Range
from feint.bandit.rewards import column
from feint.bandit.waiting import seconds_of
from feint.features import Context, Row, read_context, read_rows
from feint.features.reader import read_unusual
from feint.production import draws
from feint.production.controls import Controls, Request
from feint.production.costs import check_explorer
from feint.production.holdout import Unit
from feint.production.pacing import Pacer
from feint.production.slots import read_slots

GivenCosts = Mapping[Any, float] | Sequence[float] | None


class Decider(Learner):
    def _start(self, *given: Any, controls: Any = None, **named: Any) -> None:
        super()._start(*given, **named)
        self._use(Controls() if controls is None else Controls.from_data(controls))

    def _use(self, controls: Controls) -> None:
        self._controls = controls
        self._notes_rewards = self._waiting is not None or controls.holdout is not None
        self._usual = self._waiting is None and not controls.in_use

    def _state(self) -> dict[str, Any]:
        in_use = self._controls.in_use
        return super()._state() | ({"controls": self._controls.to_data()} if in_use else {})

    def configure(
        self,
        *,
        holdout: float = 0.0,
        baseline: Any = None,
        costs: Mapping[Any, float] | None = None,
        budget: float | None = None,
    ) -> None:
        """Replace all four settings. Another hold-out starts the lift again, and another budget
        the record of spending."""
        with self._lock:
            controls = Controls(self._controls.range, holdout, baseline, costs, budget)
            controls.check_against(self._offer)
            if controls.costs or controls.pacer:
                check_explorer(self.explorer)
            controls.carry_on_from(self._controls)
            self._use(controls)

    @property
    def range(self) -> Range | None:
        return self._controls.range

    @property
    def actions(self) -> Any:
        """The default offer: the actions or range first given, or else those remembered."""
        return self._controls.range or super().actions

    @property
    def holdout(self) -> float:
        return self._controls.holdout.share if self._controls.holdout else 0.0

    @property
    def baseline(self) -> Any:
        listed = self._controls.holdout.baseline if self._controls.holdout else ()
        return list(listed) if len(listed) > 1 else next(iter(listed), None)

    @property
    def costs(self) -> dict[Action, float]:
        return dict(self._controls.costs)

    @costs.setter
    def costs(self, costs: Mapping[Any, float] | None) -> None:
        self._change(costs=costs)

    @property
    def budget(self) -> float | None:
        return self._controls.pacer.budget if self._controls.pacer else None

    @budget.setter
    def budget(self, budget: float | None) -> None:
        self._change(budget=budget)

    def _change(self, **changed: Any) -> None:
        with self._lock:
            kept = {
                name: getattr(self, name) for name in ("holdout", "baseline", "costs", "budget")
            }
            self.configure(**kept | changed)

    @property
    def pacing(self) -> Pacer | None:
        """Under a budget, the `decisions` made and what they `spent`. A copy can take it over."""
        return self._controls.pacer

    @pacing.setter
    def pacing(self, pacer: Pacer | None) -> None:
        with self._lock:
            if pacer and pacer.budget == self.budget:
                self._controls.pacer = pacer

    def _offered(self, actions: Any) -> Offer:
        if actions is None or not (isinstance(actions, Range) or self._controls.range):
            return super()._offered(actions)
        if actions == self._controls.range:
            return super()._offered(None)
        raise ValueError(
            f"actions is {reprlib.repr(actions)}, but a Range is fixed when the bandit is made. "
            "Give it to Bandit(), and no actions to this call."
        )

    def _request(self, row: Any, offer: Offer, unit: Any, costs: Any) -> Request:
        if costs is not None:
            check_explorer(self.explorer)
        return self._controls.request(row, offer, unit, costs)

    def _drawn(
        self, requests: list[Request], when: float, draw: Callable[[Driver], Sequence[Decision]]
    ) -> Sequence[Decision]:
        """What `draw` makes, or if it fails, no change."""

        def whole(driver: Driver) -> Sequence[Decision]:
            undo, pacer = driver.undoing_draws(), self._controls.pacer
            try:
                return draw(driver)
            except BaseException:
                undo()
                self._controls.pacer = pacer
                raise

        with self._lock:
            self._controls.check_budget(requests)
            return self._made([one.row for one in requests], when, whole)

    def decide(
        self,
        context: Context = None,
        actions: Actions | Offer | None = None,
        *,
        explore: bool = True,
        time: float | datetime | None = None,
        unit: Unit | None = None,
        costs: GivenCosts = None,
    ) -> Decision:
        """Draw an action. With `explore=False`, take the one with the highest expected reward.

        `unit` is whom it is for, which a hold-out goes by. `costs` override the bandit's.
        """
        offer = self._offer
        if actions is not None or offer is None:
            offer = self._offered(actions)
        # This and `learn` spell out the usual case of the calls they fall back on, and take the
        # lock by hand, because each frame or `with` costs a tenth of a small round. Python also
        # calls a function in a local sooner than one in an attribute.
        read = self._walk
        row = read(context, False)
        if row[2] is None:
            row = read_unusual(context)
        lock, mode = self._lock, DRAW if explore else DRAW_BEST
        when = now() if time is None else seconds_of(time)
        if not self._usual or unit is not None or costs is not None:
            return self._decide(self._request(row, offer, unit, costs), mode, when)
        try:
            lock.acquire()
            driver = self._driver
            if not driver.direct:
                self._latest = decision = driver.decide(row, offer, mode, when)
                return decision
            kernel = driver.decide_kernel
            at, chances, serial = kernel(row, offer.keys, mode)
            if at < 0:
                self._latest = decision = driver.decide(row, offer, mode, when)
                return decision
            self._latest = decision = Decision(
                offer.actions[at], when, None, row, offer, at, chances, driver.stream, serial
            )
            return decision
        finally:
            lock.release()

    def _decide(self, request: Request, mode: int, when: float) -> Decision:
        with self._lock:
            controls, driver = self._controls, self._driver
            if self._waiting is not None:
                return self._drawn(
                    [request], when, lambda d: [controls.decide(d, request, mode, when)]
                )[0]
            # `_drawn` for one decision, which the engine refuses before it counts it.
            controls.check_budget([request])
            self._latest, before = None, driver.engine.sampler.draws
            try:
                decision = controls.decide(driver, request, mode, when)
            except ValueError:
                driver.engine.sampler.draws = before
                raise
            if not request.costs:  # With costs, the turn's estimates are not the model's.
                self._latest = decision
            return decision

    def decide_many(
        self,
        contexts: Any,
        actions: Actions | None = None,
        *,
        explore: bool = True,
        time: float | datetime | None = None,
        units: Any = None,
        costs: Any = None,
    ) -> Decisions:
        """`decide` on each row of a 2-D array, a data frame or a list of contexts.

        `units` has one for each row. `costs` is one mapping for all, or has an entry for each row.
        """
        offer, rows = self._offered(actions), read_rows(contexts)
        mode, when = DRAW if explore else DRAW_BEST, now() if time is None else seconds_of(time)
        return self._decide_rows(rows, offer, mode, when, units, costs)

    def replay(self, rows: list[Row], actions: Actions | None, costs: Any) -> Decisions:
        """`decide_many` for `evaluate`, whose contexts are read and marked with their slots."""
        return self._decide_rows(rows, self._offered(actions), DRAW, now(), None, costs)

    def _decide_rows(
        self, rows: list[Row], offer: Offer, mode: int, when: float, units: Any, costs: Any
    ) -> Decisions:
        if units is None and costs is None and not self._controls.in_use:
            return self._made(rows, when, lambda d: d.decide_many(rows, offer, mode, when))
        same = costs is None or isinstance(costs, Mapping)
        costs = [costs] * len(rows) if same else _each("costs", costs, len(rows))
        units = [None] * len(rows) if units is None else _each("units", units, len(rows))
        requests = _by_row(self._request, rows, [offer] * len(rows), units, costs)

        def draw(driver: Driver) -> list[Decision]:
            return _by_row(lambda one: self._controls.decide(driver, one, mode, when), requests)

        return Decisions(self._drawn(requests, when, draw))

    def rank(
        self,
        context: Context = None,
        k: int | None = None,
        actions: Actions | None = None,
        *,
        slots: Sequence[Mapping[str, Any]] | None = None,
        time: float | datetime | None = None,
        unit: Unit | None = None,
        costs: GivenCosts = None,
    ) -> Decisions:
        """Fill `k` slots without repeats. Each probability is given the slots before it.

        In place of `k`, `slots` has each slot's features, and under "barred" what it cannot show.
        """
        if self.range:
            raise ValueError(f"rank needs a list of actions, not {self.range}. Use decide.")
        row, offer = read_context(context), self._offered(actions)
        page, request = read_slots(k, slots, offer), self._request(row, offer, unit, costs)
        when = now() if time is None else seconds_of(time)
        each = [request._replace(row=slot.row(row)) if slot.features else request for slot in page]
        if known := request.costs:  # No two slots can both have the cheapest action.
            cheapest = np.sort(known.values)[: len(page)].tolist()
            each = [
                one._replace(costs=known._replace(least=least))
                for one, least in zip(each, cheapest, strict=True)
            ]
        return Decisions(
            self._drawn(each, when, lambda d: self._controls.rank(d, request, page, when))
        )

    def probabilities(
        self, context: Context = None, actions: Any = None, *, costs: GivenCosts = None
    ) -> dict[Any, float]:
        """The distribution that `decide` would draw from, outside any hold-out.

        For a continuous range it is the density, at the numbers in `actions` or at even steps.
        """
        row, controls = read_context(context), self._controls
        if (span := controls.range) and costs is None:
            values = span.listed(actions)
            with self._lock:
                return dict(
                    zip(values, draws.densities(self._driver, row, span, values), strict=True)
                )
        offer = self._offered(actions)
        with self._lock:
            if (known := controls.costs_of(offer, costs)) is None:
                return self._driver.decide(row, offer, LOOK).probabilities
            check_explorer(self.explorer)
            looked = draws.with_costs(
                self._driver, row, offer, LOOK, 0, None, known, controls.pacer
            )
            return looked.probabilities

    def _note(self, decision: Decision, reward: float) -> None:
        super()._note(decision, reward)
        if (group := self._controls.holdout) and decision.in_holdout is not None:
            group.sums.add(decision.cluster, decision.in_holdout, reward)

    def lift(self) -> Lift:
        """The mean reward less the hold-out's, with a 95% interval that holds at every look."""
        with self._lock:
            if self._controls.holdout is None:
                raise ValueError(
                    "This bandit has no hold-out to measure a lift against. Make it with one, as "
                    "in Bandit(actions, holdout=0.1, baseline=action)."
                )
            return self._controls.holdout.sums.lift()


def refuse_bounds(actions: Any) -> None:
    """One action whose features are two rising numbers was meant as a range."""
    if isinstance(actions, Mapping) and len(actions) == 1:
        ((name, ends),) = actions.items()
        pair = isinstance(ends, tuple | list) and len(ends) == 2
        if pair and all(isinstance(end, Real) for end in ends) and ends[0] < ends[1]:
            raise ValueError(
                f"{actions!r} would be one action, {name!r}, with two features. For any number "
                f"between the two, use Bandit(feint.Range({ends[0]!r}, {ends[1]!r}))."
            )


def _each(name: str, given: Any, count: int) -> list[Any]:
    entries = [row[2] for row in read_rows(given)] if is_frame(given) else column(name, given)
    if len(entries) != count:
        raise ValueError(f"There are {count} contexts but {len(entries)} {name}. Give one each.")
    return entries


def _by_row(call: Callable[..., Any], *columns: Sequence[Any]) -> list[Any]:
    done: list[Any] = []
    try:
        done.extend(map(call, *columns))
    except (TypeError, ValueError) as error:
        raise type(error)(f"Row {len(done)}: {error}") from None
    return done
