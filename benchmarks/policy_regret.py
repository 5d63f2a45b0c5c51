"""The worst regret over a grid of gaps, at each horizon up to a million rounds.

    python benchmarks/policy_regret.py [--rounds 1000000] [--seeds 4] [--plot FILE.svg]

There are two actions and three kinds of context, and the class is all eight tables. The right
action pays 1 with probability (1 + gap) / 2, the other (1 − gap) / 2. No explorer is told the
horizon, so one run serves them all. The exponent is fitted from a hundredth of the rounds on.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.ticker import StrMethodFormatter

import feint
from feint import explorers
from feint.policies import Lookup
from feint.reports.figures import inline_svg
from feint.simulation import Task

RIGHT = np.array([1, 0, 1])
TABLES = Lookup("cell", [dict(enumerate(t)) for t in itertools.product("ab", repeat=len(RIGHT))])
GAPS = 0.5 ** np.arange(10)
PLAYERS = {
    "epoch-greedy": explorers.EpochGreedy(TABLES),
    "exp4p": explorers.Exp4P(TABLES),
    "policy-elimination:scale=0.02": explorers.PolicyElimination(TABLES, scale=0.02),
    "randomized-ucb:scale=0.002": explorers.RandomizedUCB(TABLES, scale=0.002),
    "policy-elimination": explorers.PolicyElimination(TABLES),
    "randomized-ucb": explorers.RandomizedUCB(TABLES),
}


def regrets(gap, seed, horizons):
    """By player and horizon: the gap, times the chances so far of the wrong action."""
    random = np.random.default_rng(seed)
    cells = random.integers(len(RIGHT), size=horizons[-1])
    right = RIGHT[cells]
    paid = random.random((2, len(cells))) < np.where(right == [[0], [1]], 1 + gap, 1 - gap) / 2
    frame = pl.DataFrame({"cell": cells, "a": paid[0] * 1.0, "b": paid[1] * 1.0})
    task = Task(feint.read_table(frame, rewards=["a", "b"]))
    for player in PLAYERS.values():
        run = task.play(player, seed=seed, shuffle=False)
        took_right = np.fromiter(map("b".__eq__, run.actions), bool) == right
        wrong = np.where(took_right, 1 - run.probabilities, run.probabilities)
        yield gap * wrong.cumsum()[horizons - 1]


def plot(axes, horizons, worst, exponents):
    for name, curve, exponent in zip(PLAYERS, worst, exponents, strict=True):
        axes.loglog(horizons, curve, marker=".", label=f"{name}  ({exponent:.2f})")
    span = horizons[horizons >= horizons[-1] / 10]
    for power, label, end in (
        (1 / 2, "1/2", worst.min(0)[-1] / 1.8),
        (2 / 3, "2/3", worst[0, -1] * 1.4),
    ):
        axes.loglog(span, end * (span / span[-1]) ** power, "k:", linewidth=1)
        axes.annotate(f" slope {label}", (span[-1], end), va="center")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set(xlabel="rounds", ylabel="worst regret over the gaps")
    axes.legend(title="explorer (fitted exponent)", alignment="left")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1_000_000)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    horizons = np.geomspace(options.rounds / 1000, options.rounds, 13).round().astype(int)
    means = np.array(
        [np.mean([list(regrets(g, s, horizons)) for s in range(options.seeds)], 0) for g in GAPS]
    )
    worst, gaps = means.max(axis=0), GAPS[means.argmax(axis=0)]
    exponents = np.polyfit(np.log(horizons[4:]), np.log(worst[:, 4:].T), 1)[0]
    print("| explorer |", *(f"{h:,} |" for h in horizons[::4]), "worst gap at the end | exponent |")
    print("| --- " * 7 + "|")
    for name, curve, gap, exponent in zip(PLAYERS, worst, gaps[:, -1], exponents, strict=True):
        print(
            f"| `{name}` |", *(f"{r:,.0f} |" for r in curve[::4]), f"{gap:.2g} | {exponent:.2f} |"
        )
    print(f"{time.process_time():.0f} s of CPU")
    if options.plot:
        figure = inline_svg(lambda axes: plot(axes, horizons, worst, exponents), height=4.8)
        options.plot.write_text(figure, encoding="utf-8")


if __name__ == "__main__":
    main()
