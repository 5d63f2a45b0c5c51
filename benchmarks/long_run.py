"""Play a long, hostile stream, and check that reward, time and memory stay level.

    python benchmarks/long_run.py --explorer linucb --rounds 10000000

The stream has drift, turnover of actions and categories, a fresh id and a timestamp in every
context, outliers in features and rewards, gaps, and nearly collinear features. It exits with
status 1 if a distribution was invalid, or if the last third is worse than the first.
"""

import argparse
import math
import sys
import time
from typing import Any

import numpy as np
import psutil

import feint

OFFERED, SPELL, SPANS = 5, 1000, 10
ACTION_LIFE, DRIFT_PERIOD = 10_000, 200_000


def spell(random: np.random.Generator, first: int) -> tuple[list[Any], list[str], Any]:
    """The contexts of some rounds, their actions, and each action's chance of paying."""
    x = random.normal(size=(SPELL, 4))
    eldest = first * OFFERED // ACTION_LIFE
    numbers = range(eldest, eldest + OFFERED)
    tastes = np.array([np.random.default_rng(number).normal(size=4) for number in numbers])
    angle = 2 * math.pi * first / DRIFT_PERIOD
    tastes = math.cos(angle) * tastes + math.sin(angle) * tastes[:, ::-1] * [1, 1, -1, -1]
    chances = 1 / (1 + np.exp(-x @ tastes.T))
    seen = np.c_[x, x[:, 0] + 1e-9 * random.normal(size=SPELL), 1e6 * x[:, 1] + 7]
    seen[random.random(seen.shape) < 1e-4] = 1e12
    seen[random.random(SPELL) < 0.05, 3] = np.nan
    contexts = [
        {"x": row, "user": f"user-{t}", "time": 1.8e9 + t, "page": f"page-{t // 20}"}
        for t, row in enumerate(seen.tolist(), first)
    ]
    return contexts, [f"item-{number}" for number in numbers], chances


def play(bandit: feint.Bandit, random: np.random.Generator, rounds: range) -> list[float]:
    """The share of the possible gain over uniform play, µs a round, the slowest round, and MB."""
    gained = possible = seconds = slowest = 0.0
    for first in rounds:
        contexts, actions, chances = spell(random, first)
        paid = (random.random(chances.shape) < chances) * np.where(
            random.random((SPELL, 1)) < 1e-4, 5.0, 1.0
        )
        decisions, column = [], {action: at for at, action in enumerate(actions)}
        for context, rewards in zip(contexts, paid.tolist(), strict=True):
            start = time.thread_time()
            decision = bandit.decide(context, actions)
            bandit.learn(decision, rewards[column[decision.action]])
            took = time.thread_time() - start
            seconds, slowest = seconds + took, max(slowest, took)
            decisions.append(decision)
        drawn = np.array([list(decision.probabilities.values()) for decision in decisions])
        if not ((drawn >= 0).all() and np.allclose(drawn.sum(axis=1), 1)):
            sys.exit(f"An invalid distribution came after round {first:,}.")
        gained += (drawn * chances).sum() - chances.mean(axis=1).sum()
        possible += chances.max(axis=1).sum() - chances.mean(axis=1).sum()
    megabytes = psutil.Process().memory_info().rss / 1e6
    return [gained / possible, 1e6 * seconds / (len(rounds) * SPELL), 1e3 * slowest, megabytes]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--explorer", default=feint.explorers.DEFAULT)
    parser.add_argument("--rounds", type=int, default=10_000_000)
    options = parser.parse_args()

    random, step = np.random.default_rng(0), math.ceil(options.rounds / SPANS / SPELL) * SPELL
    play(feint.Bandit(explorer=options.explorer), random, range(0, SPELL, SPELL))  # Compile.
    bandit, spans = feint.Bandit(explorer=options.explorer, seed=0), []
    print("| rounds | share of possible gain | µs a round | slowest round, ms | resident MB |")
    print("| --- | --- | --- | --- | --- |")
    for end in range(step, SPANS * step + 1, step):
        spans.append(play(bandit, random, range(end - step, end, SPELL)))
        print("| {:,} | {:.3f} | {:.1f} | {:.1f} | {:.1f} |".format(end, *spans[-1]), flush=True)

    # The first span is left out, since the bandit is still filling its budgets.
    gain, took, _, memory = np.mean(spans[-3:], axis=0) / np.mean(spans[1:4], axis=0)
    print(f"\nLast third over first: gain {gain:.2f}, time {took:.2f}, memory {memory:.2f}.")
    print(f"The saved bandit takes {len(bandit.to_bytes()) / 1e6:.1f} MB.")
    sys.exit(int(gain < 0.95 or took > 1.25 or memory > 1.1))


if __name__ == "__main__":
    main()
