"""How often the 95% intervals of `estimates` hold the true mean, on the generated field suites.

    python benchmarks/learned_intervals.py DATA [--every N]

Each task is played by the default, and every offered action's interval is checked at 40 rounds.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from regret import generated, score

import feint
from feint.simulation.executors import open_workers

CHECKS = 40


def coverage(source):
    (task,) = source.tasks().values()
    actions = range(task.means.shape[1]) if task.items is None else task.items.to_dict("index")
    bandit, table = feint.Bandit(actions, seed=0), task.contexts
    contexts = table.astype(object).where(table.notna(), None).to_dict("records")
    covered, pending, changing = [], [], not task.offered.all()
    for t, context in enumerate(contexts):
        offer = np.flatnonzero(task.offered[t]).tolist() if changing else None
        if bandit.rounds and t % (len(task) // CHECKS) == 0:
            found = bandit.estimates(context, offer).items()
            covered += [one.low <= task.means[t, action] <= one.high for action, one in found]
        pending.append(((one := bandit.decide(context, offer)), task.rewards[t, one.action]))
        if len(pending) == task.batch:
            bandit.learn_many(*zip(*pending, strict=True))
            pending.clear()
    return source.suite, np.mean(covered)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=4, help="take every n-th task")
    options = parser.parse_args()
    sources = score.sources("field", options.data, generated.COUNTS)[:: options.every]
    with open_workers() as pool:
        results = pd.DataFrame(pool.map(coverage, zip(sources)), columns=["suite", "covered"])
    table = results.groupby("suite", sort=False).covered.agg(["size", "mean", "sem"])
    print(f"{table.round(3).to_string()}\nMean of the suites: {table['mean'].mean():.3f}")


if __name__ == "__main__":
    main()
