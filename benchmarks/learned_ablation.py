"""What training, the learned rule and each member of the ensemble are worth, on both benchmarks.

    python benchmarks/learned_ablation.py DATA [--every N]

Each figure is a geometric mean over suites of regret above the floor, as a share of the default's,
with a bootstrap interval over tasks. The rules set by hand run on the trained models.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from regret import field_peers, score
from regret.play import choices

from feint.explorers.learned import Learned
from feint.explorers.parts.learned_weights import SHIPPED, read_weights, starting_weights
from feint.explorers.parts.rule import upper_confidence
from feint.simulation.executors import open_workers

HAND_SET = [(1.0, 0.2), (1.2, 0.1)]  # A bonus in deviations, and a temperature.
RESAMPLES = 1000


def entrants():
    trained = read_weights(SHIPPED)
    return {
        "default": Learned(),
        "before training": Learned(starting_weights()),
        **{
            f"UCB, {bonus} deviations": Learned(
                trained._replace(rule=upper_confidence(bonus, heat))
            )
            for bonus, heat in HAND_SET
        },
        "without the classifier": Learned(without="classifier"),
        "without the forest": Learned(without="forest"),
    }


def play(source, wanted):
    tasks = source.tasks()
    floors = source.peers.floors(tasks)
    return [
        {"benchmark": "field" if source.suite else "labelled", "suite": suite}
        | {
            name: task.regret(choices(task, explorer)) - floors[suite]
            for name, explorer in entrants().items()
            if name == "default" or not wanted or any(word in name for word in wanted)
        }
        for suite, task in tasks.items()
    ]


def ratios(results):
    means = results.groupby("suite").mean(numeric_only=True).clip(lower=1e-3)
    return np.exp(np.log(means.div(means["default"], axis=0)).mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=5, help="take every n-th table or task")
    parser.add_argument("--only", nargs="*", default=[], help="words in the entrants' names")
    options = parser.parse_args()
    sources = [
        source
        for benchmark in score.PEERS
        for source in score.sources(benchmark, options.data, field_peers.BEST)[:: options.every]
    ]
    with open_workers() as pool:
        parts = pool.map(play, [(source, options.only) for source in sources])
    results = pd.DataFrame([row for part in parts for row in part])
    table = results.groupby("benchmark").apply(ratios).T.assign(both=ratios(results))
    by_suite, random = results.groupby("suite"), np.random.default_rng(0)
    draws = [
        ratios(by_suite.sample(frac=1, replace=True, random_state=random)) for _ in range(RESAMPLES)
    ]
    table[["low", "high"]] = pd.DataFrame(draws).quantile([0.025, 0.975]).T
    print(f"{len(results)} tasks\n{table.round(3).to_string()}")


if __name__ == "__main__":
    main()
