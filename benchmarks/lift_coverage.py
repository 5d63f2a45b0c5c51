"""How often the hold-out's interval holds the true lift at all of 50 looks, and how wide it is.

Usage: python benchmarks/lift_coverage.py [RUNS [SEED]]

Units differ in how often they return and in how much they buy. The one-look interval is the usual
one: 1.96 cluster-robust standard errors, from exact totals by unit. Widths are at the last look.
"""

import sys
from typing import NamedTuple

import numpy as np

from feint.bandit.lift import LiftAccumulator

LOOKS, GAIN = 50, 0.2


class Case(NamedTuple):
    rate: float
    decisions: int
    units: int  # 0: no unit returns
    holdout: float
    spend_sigma: float = 0.0  # of a sale's lognormal amount


CASES = {
    "1% clicks": Case(0.01, 100_000, 10_000, 0.1),
    "1% clicks, short": Case(0.01, 20_000, 2000, 0.2),
    "1% clicks, no units": Case(0.01, 50_000, 0, 0.1),
    "30% clicks, few units": Case(0.3, 20_000, 1000, 0.2),
    "5% sales, σ = 1.5": Case(0.05, 50_000, 5000, 0.2, 1.5),
    "1% sales, σ = 1.5": Case(0.01, 100_000, 10_000, 0.1, 1.5),
    "5% sales, σ = 2, even split": Case(0.05, 50_000, 5000, 0.5, 2.0),
}


def stream(case, rng):
    """Each decision's unit, group and reward. The true lift is `GAIN` times the rate."""
    units = case.units or case.decisions
    visits = rng.exponential(size=units) if case.units else np.ones(units)
    who = rng.permutation(
        np.repeat(np.arange(units), rng.multinomial(case.decisions, visits / visits.sum()))
    )
    appetite = rng.beta(1, 1 / (case.rate * (1 + GAIN)) - 1, units)
    held_out = (rng.random(units) < case.holdout)[who]
    rewards = 1.0 * (rng.random(len(who)) < appetite[who] / (1 + GAIN * held_out))
    sigma = case.spend_sigma
    rewards[rewards > 0] = rng.lognormal(-(sigma**2) / 2, sigma, int(rewards.sum()))
    return who, held_out, rewards


def one_look_width(who, held_out, rewards):
    variance = 0.0
    for group in (held_out, ~held_out):
        residuals = np.bincount(who[group], rewards[group] - rewards[group].mean())
        variance += residuals @ residuals / group.sum() ** 2
    return 2 * 1.96 * np.sqrt(variance)


def run(case, rng):
    """Whether every look covered, whether the one-look interval did, and the ratio of widths."""
    who, held_out, rewards = stream(case, rng)
    hashes = rng.integers(2**63, size=who.max() + 1)[who] * bool(case.units)
    sums, truth, covered = LiftAccumulator(), GAIN * case.rate, True
    for part in zip(*(np.split(each, LOOKS) for each in (hashes, held_out, rewards)), strict=True):
        sums.add_many(*part)
        lift = sums.lift()
        covered &= lift.low <= truth <= lift.high
    width = one_look_width(who, held_out, rewards)
    return covered, abs(lift.value - truth) <= width / 2, (lift.high - lift.low) / width


def main(runs=1000, seed=0):
    print("| rewards | decisions | units | hold-out | covers at all looks ", end="")
    print("| one-look interval covers once | mean ratio of widths |\n" + "| --- " * 7 + "|")
    for name, case in CASES.items():
        rng = np.random.default_rng(seed)
        covers, once, ratio = np.mean([run(case, rng) for _ in range(runs)], axis=0)
        print(
            f"| {name} | {case.decisions:,} | {case.units:,} | {case.holdout:.0%} "
            f"| {covers:.1%} | {once:.1%} | {ratio:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
