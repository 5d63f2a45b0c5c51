"""Play a benchmark's tasks with feint and the peers, and compare their regrets."""

import time
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd

from . import field_peers, generated, labelled, labelled_peers, measured
from .play import choices
from .ratios import ratio_of_means

PEERS = {"labelled": labelled_peers, "field": field_peers}


class Source(NamedTuple):
    """A labelled table, with all of its tasks, or one field task."""

    data: Path
    suite: str | None
    name: str

    @property
    def peers(self):
        return field_peers if self.suite else labelled_peers

    def tasks(self):
        if not self.suite:
            return labelled.tasks(self.data, self.name)
        if self.suite in generated.COUNTS:
            return {self.suite: generated.task(self.data, self.suite, int(self.name))}
        return {self.suite: measured.SUITES[self.suite](self.data, self.name)}


def sources(benchmark, data, suites):
    if benchmark == "labelled":
        return [Source(data, None, name) for name in labelled.names(data)]
    return [
        Source(data, suite, str(name))
        for suite in suites
        for name in range(generated.COUNTS.get(suite, 0)) or measured.names(data, suite)
    ]


def _peer_regret(source, suite, peer, setting, task):
    return task.regret(source.peers.PEERS[peer](task, setting))


def _floors(source, tasks):
    return source.peers.floors(tasks)


def _grid_rows(source, suites, memory):
    regret = memory.cache(_peer_regret, ignore=["task"])
    return [
        (suite, peer, setting, regret(source, suite, peer, setting, task))
        for suite, task in source.tasks().items()
        if suite in suites
        for peer in source.peers.BEST[suite]
        for setting in source.peers.grid(suite, peer)
    ]


def tune(some, suites, memory, workers):
    """Each peer's best setting for each suite, on these sources."""
    parts = workers(joblib.delayed(_grid_rows)(source, suites, memory) for source in some)
    rows = [row for part in parts for row in part]
    grid, best = pd.DataFrame(rows, columns=["suite", "peer", "setting", "regret"]), {}
    for (suite, peer), runs in grid.groupby(["suite", "peer"], sort=False):
        means = runs.groupby("setting", sort=False).regret.mean()
        best.setdefault(suite, {})[peer] = means.idxmin()
    return best


def _rows(source, settings, explorer, seeds, condition, memory):
    tasks, rows = source.tasks(), []
    regret = memory.cache(_peer_regret, ignore=["task"])
    for suite in (suite for suite in tasks if suite in settings):
        task, row = tasks[suite], {"suite": suite, "name": source.name}
        row["floor"] = memory.cache(_floors, ignore=["tasks"])(source, tasks)[suite]
        for peer, setting in settings[suite].items():
            row[peer] = regret(source, suite, peer, setting, task)
        start, options = time.process_time(), {"batch_calls": bool(source.suite)}
        runs = [choices(task, explorer, seed, condition, **options) for seed in seeds]
        row["µs"] = 1e6 * (time.process_time() - start) / (len(task) * len(runs))
        rows.append(row | {"feint": np.mean(list(map(task.regret, runs)))})
    return rows


def results(some, settings, explorer, seeds, condition, memory, workers):
    """A row for each task. `memory` keeps the peers' results, and never feint's."""
    job = joblib.delayed(_rows)
    parts = workers(job(source, settings, explorer, seeds, condition, memory) for source in some)
    return pd.DataFrame([row for part in parts for row in part])


def summary(tasks, settings):
    """By suite: the mean regrets, and feint's over the best peer's, both above the floor."""
    rows = {}
    for suite in (suite for suite in settings if suite in set(tasks.suite)):
        own = tasks[tasks.suite == suite]
        means = own[["floor", *settings[suite], "feint"]].mean()
        ours, theirs = own.feint - own.floor, own[means[list(settings[suite])].idxmin()] - own.floor
        ratio, error = ratio_of_means(ours, theirs)
        rows[suite] = {"tasks": len(own), **means, "ratio": ratio, "error": error}
        rows[suite]["median µs"] = own["µs"].median()
    return pd.DataFrame.from_dict(rows, orient="index")


def overall(table, peers):
    """Geometric means over the suites, of feint's regret over each peer's."""
    above = table[[*peers, "feint"]].sub(table.floor, axis=0)
    ratios = {"the best peer": table.ratio} | {peer: above.feint / above[peer] for peer in peers}
    # A suite in which feint passes the floor would otherwise have no logarithm.
    return {peer: np.exp(np.log(ratio.clip(0.05)).mean()) for peer, ratio in ratios.items()}


def plot(table, peers, path):
    import matplotlib.pyplot as plt

    names = {"vw": "Vowpal Wabbit, tuned", "linucb": "LinUCB, tuned", "plain": "Thompson, plain"}
    names |= {"thompson": "Thompson, tuned", "linear": "linear, tuned"}
    regrets = table[[*peers, "feint"]].sub(table.floor, axis=0).rename(columns=names)
    colours = [*plt.get_cmap("Greys")(np.linspace(0.3, 0.65, len(peers))), "#1f6feb"]
    axes = regrets.plot.bar(color=colours, figsize=(4 + 0.7 * len(table), 3), rot=0)
    axes.set(xlabel="", ylabel="regret (lower is better)")
    axes.legend(frameon=False, ncols=5, loc="lower center", bbox_to_anchor=(0.5, 1.0))
    axes.spines[["top", "right"]].set_visible(False)
    plt.savefig(path, dpi=110, bbox_inches="tight")
