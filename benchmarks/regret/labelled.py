"""Tasks from labelled tables: one shuffled pass, with an action for each class.

`means` is 1 for the right action and 0 for the others, so a task's regret is its mistake rate.
"""

import zlib

import numpy as np
import pandas as pd

from .task import Task, one_hot, z_scores

SUITES = ("labels", "wide", "clicks", "revenue", "delayed", "drift")
MOST_ROUNDS = 5000
WIDE_FEATURES, WIDE_ACTIONS = 300, 30
_ROUNDS_FOR_NOISE = 3000  # A shorter table has only the `labels` task.


def names(data):
    return [path.name[: -len(".csv.gz")] for path in sorted(data.glob("classification/*.csv.gz"))]


def features(table):
    return np.hstack([z_scores(table), one_hot(table)])


def tasks(data, name, most_rounds=MOST_ROUNDS):
    """A table's tasks by suite. The table's name seeds them."""
    random = np.random.default_rng(zlib.crc32(name.encode()))
    table = pd.read_csv(
        data / "classification" / f"{name}.csv.gz",
        dtype={"target": str},
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    )
    table = table.take(random.permutation(len(table))[:most_rounds]).reset_index(drop=True)
    labels, classes = pd.factorize(table.pop("target"), sort=True)
    right = np.eye(len(classes))[random.permutation(len(classes))[labels]]
    numeric, plain = features(table), Task(table, right, right)
    if len(classes) > WIDE_ACTIONS or numeric.shape[1] > WIDE_FEATURES:
        return {"wide": plain}
    if len(table) < _ROUNDS_FOR_NOISE:
        return {"labels": plain}

    def coins(chances):
        return (random.random(right.shape) < chances).astype(float)

    # How keen a customer is, whatever the action, varies sevenfold with the context.
    ranks = pd.Series(numeric @ random.normal(size=numeric.shape[1])).rank(pct=True)
    keenness = 0.25 + 1.5 * ranks.to_numpy()[:, None]
    clicks, sales = coins(keenness * (0.05 + 0.15 * right)), coins(keenness * (0.15 + 0.35 * right))
    prices = random.choice([0.01, 1.0, 100.0]) * random.lognormal(2.0, 0.75, right.shape)
    noisy = coins(0.2 + 0.6 * right)
    changed = np.arange(len(table))[:, None] >= random.uniform(0.35, 0.65) * len(table)
    drifting = [np.where(changed, np.roll(part, 1, axis=1), part) for part in (right, noisy)]
    return {
        "labels": plain,
        "clicks": Task(table, right, clicks),
        "revenue": Task(table, right, sales * prices),
        "delayed": Task(table, right, noisy, batch=250),
        "drift": Task(table, *drifting),
    }
