"""What the learned policy, and each member of its bank, is worth on labelled tables.

    python benchmarks/learned_ablation.py DATA [--every N]

The hand-made rules run on the shipped bank, trained settings included, at every setting
of a small grid. The last column is the standard error of the mean's difference from `learned`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from regret import labelled, labelled_peers

from feint import explorers
from feint.bandit import Learner, Stream, read_offer
from feint.explorers.parts.network import SHIPPED, read_weights, upper_confidence_weights
from feint.features import read_block
from feint.models.ensemble import Ensemble
from feint.simulation.executors import open_workers

GRIDS = {"LinUCB": (0.6, 1.0, 1.5), "Thompson": (0.25, 0.5), "SquareCB": (300.0, 3000.0)}
MEMBERS = ("contest", "forest", "sgd")


def entrants():
    yield ("learned", ""), explorers.Learned()
    for member in MEMBERS:
        yield (f"learned without {member}", ""), explorers.Learned(without=member)
    yield ("learned before training", ""), explorers.Learned(upper_confidence_weights())
    settings = read_weights(SHIPPED).settings
    for rule, grid in GRIDS.items():
        for value in grid:
            model = Ensemble(settings=settings)
            yield (f"{rule} on the bank", value), getattr(explorers, rule)(value, model)


def play_table(data, name):
    tasks, rows = labelled.tasks(data, name), []
    floors = labelled_peers.floors(tasks)
    for suite, task in tasks.items():
        peer = task.regret(labelled_peers.linucb(task, labelled_peers.BEST[suite]["linucb"]))
        actions, contexts = range(task.rewards.shape[1]), read_block(pl.from_pandas(task.contexts))
        for (entrant, setting), explorer in entrants():
            stream = Stream.task(
                contexts, actions, task.rewards, [read_offer(actions)], batch=task.batch
            )
            Learner(explorer=explorer, seed=0).run(stream)
            rate = task.regret(stream.chosen_columns())
            rows.append((entrant, setting, name, suite, rate, floors[suite], peer))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=3, help="take every n-th table")
    arguments = parser.parse_args()
    names = labelled.names(arguments.data)[:: arguments.every]
    with open_workers() as pool:
        rows = pool.map(play_table, [(arguments.data, name) for name in names])
    columns = ["entrant", "setting", "name", "suite", "rate", "floor", "linucb"]
    results = pd.DataFrame([row for table in rows for row in table], columns=columns)
    means = results.groupby(["entrant", "setting", "suite"])[["rate", "floor", "linucb"]].mean()
    table = ((means.rate - means.floor) / (means.linucb - means.floor)).unstack()
    table = table[["labels", "wide", "clicks", "revenue", "delayed", "drift"]]
    table["mean"] = table.mean(axis=1)
    rates = results.pivot(index=["suite", "name"], columns=["entrant", "setting"], values="rate")
    gaps = rates.sub(rates["learned", ""], axis=0).groupby("suite").sem()
    unit = (means.linucb - means.floor)["learned", ""]
    table["error"] = (gaps.div(unit, axis=0) ** 2).sum() ** 0.5 / len(unit)
    print(results[results.entrant == "learned"].groupby("suite").size().to_string(), end="\n\n")
    print(np.round(table.sort_values("mean"), 3).to_string())


if __name__ == "__main__":
    main()
