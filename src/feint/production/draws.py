"""One decision from the engine, with costs, from a range, or for the hold-out."""

import numpy as np
from msgspec.structs import replace

from feint.bandit.decision import Decision
from feint.bandit.driver import Driver
from feint.bandit.engine import DRAW, DRAW_BEST, ESTIMATE, LOOK
from feint.bandit.offer import Action, Offer
from feint.bandit.ranges import PHASES, Range
from feint.features import Row
from feint.production.costs import Costs
from feint.production.pacing import Pacer

_PHASES_SEARCHED = range(PHASES // 16, PHASES, PHASES // 8)


def price_of(driver: Driver, costs: Costs, pacer: Pacer | None) -> float:
    return pacer.price if pacer else costs.in_reward_units(driver.engine.turn)


def with_costs(
    driver: Driver,
    row: Row,
    offer: Offer,
    mode: int,
    time: float,
    slot: int | None,
    costs: Costs,
    pacer: Pacer | None,
) -> Decision:
    turn, some, charged = driver.engine.turn, offer, costs
    if pacer and costs.most > (limit := max(pacer.affordable, costs.least)):
        some = offer.without([offer.actions[at] for at in np.flatnonzero(costs.values > limit)])
        charged = costs.among(offer, some)
    turn.costs[: len(some.actions)] = charged.charges(price_of(driver, costs, pacer))
    try:
        # An action that looks hopeless may lead once costs are off, so each needs its variance.
        turn.has_costs = turn.diagnostics.thorough = True
        decision = driver.decide(row, some, mode, time, slot)
    finally:
        turn.has_costs = turn.diagnostics.thorough = False
    return decision if some is offer else _among(offer, decision)


def _among(offer: Offer, decision: Decision) -> Decision:
    """A decision among some of `offer`, as one in which the others had no chance."""
    chances = np.zeros(len(offer.actions))
    chances[list(map(offer.positions.__getitem__, decision.offer.actions))] = np.frombuffer(
        decision.chances
    )
    position = offer.positions[decision.action]
    return replace(decision, offer=offer, position=position, chances=chances.tobytes())


def held_out(
    driver: Driver, row: Row, offer: Offer, time: float, slot: int | None, baseline: Action | None
) -> Decision:
    """The `baseline`, or else an even draw. The engine still checks and numbers the decision."""
    count = len(offer.actions)
    at = driver.engine.sampler.below(count) if baseline is None else offer.positions[baseline]
    decision = driver.decide(row, offer.only(at), DRAW_BEST, time, slot)
    if baseline is None:
        return replace(
            decision, offer=offer, position=at, chances=np.full(count, 1 / count).tobytes()
        )
    # An explorer that reweights would credit the baseline with rounds that had no alternative.
    return decision if driver.engine.explorer.needs_probabilities else _among(offer, decision)


def from_range(driver: Driver, row: Row, span: Range, mode: int, time: float) -> Decision:
    if mode == DRAW:
        phase, within = divmod(driver.engine.sampler.uniform() * PHASES, 1.0)
        decision = driver.decide(row, span.offer(int(phase)), DRAW, time)
        action = span.value(decision.action, int(phase), within)
        return replace(decision, action=action, range=span, bin_width=span.bin_width)

    def peak(phase: int) -> float:
        driver.decide(row, span.offer(phase), ESTIMATE)
        return float(driver.engine.turn.means[: span.size].max())

    best = 0 if span.step else max(_PHASES_SEARCHED, key=peak)
    decision = driver.decide(row, span.offer(best), DRAW_BEST, time)
    return replace(decision, action=span.value(decision.action, best), range=span)


def held_out_of_range(
    driver: Driver, row: Row, span: Range, time: float, baseline: float | None
) -> Decision:
    if baseline is not None:
        name, phase = span.cell(baseline)
        decision = held_out(driver, row, span.offer(phase), time, None, name)
        if len(decision.offer.actions) == 1:  # A range's offer is not written down, so it is whole.
            decision = _among(span.offer(phase), decision)
        return replace(decision, action=baseline, range=span)
    share, within = divmod(driver.engine.sampler.uniform() * PHASES, 1.0)
    decision = held_out(driver, row, span.offer(int(share)), time, None, None)
    action = span.value(decision.action, int(share), within)
    return replace(decision, action=action, range=span, bin_width=span.bin_width)


def densities(driver: Driver, row: Row, span: Range, values: list[float]) -> list[float]:
    """Of exploring at each of `values`. On a grid they are probabilities."""
    cells, by_phase = list(map(span.cell, values)), {}
    for phase in {phase for _, phase in cells}:
        by_phase[phase] = driver.decide(row, span.offer(phase), LOOK).probabilities
    return [
        by_phase[phase][name] / (span.bin_width or 1.0) if value in span else 0.0
        for value, (name, phase) in zip(values, cells, strict=True)
    ]
