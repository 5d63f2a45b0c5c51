"""The default where simpler learners are at home: no signal, long tables, and linear rewards.

    python benchmarks/learned_beyond.py DATA

LinUCB has whole-table scaling, and is at the best setting of a grid for each task.
"""

import argparse
import itertools
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import polars as pl
from regret import labelled, labelled_peers, learners

from feint.bandit import Learner, Stream, read_offer
from feint.features import read_block
from feint.simulation.executors import open_workers

LINUCB_GRID = list(itertools.product((0.1, 0.25, 0.5, 1.0), (1.0, 10.0, 100.0)))


def play(contexts, rewards, seed):
    actions = range(rewards.shape[1])
    stream = Stream.task(read_block(contexts), actions, rewards, [read_offer(actions)])
    Learner(seed=seed).run(stream)
    return stream.columns[stream.chosen_places()]


@numba.njit
def beta_thompson(clicks, seed):
    np.random.seed(seed)
    counts, chosen = np.ones((clicks.shape[1], 2)), np.empty(len(clicks), np.int64)
    for t in range(len(clicks)):
        action = chosen[t] = np.array([np.random.beta(won, lost) for lost, won in counts]).argmax()
        counts[action, int(clicks[t, action])] += 1
    return chosen


def noise(seed):
    random = np.random.default_rng(seed)
    rates = random.uniform(0.01, 0.05, (2, 5, 10)[seed % 3])
    clicks = (random.random((100_000, len(rates))) < rates).astype(float)
    runs = play(random.normal(size=(len(clicks), 10)), clicks, seed), beta_thompson(clicks, seed)
    return [(rates.max() - rates[chosen]).sum() for chosen in runs]


def long_table(data, name):
    task = labelled.tasks(data, name, 20_000)["labels"]
    ours = task.regret(play(pl.from_pandas(task.contexts), task.rewards, 0))
    runs = (labelled_peers.linucb(task, (*setting, len(task))) for setting in LINUCB_GRID)
    return ours, min(map(task.regret, runs))


def linear(seed):
    """Regret of ours, then of LinUCB at each setting."""
    random, (width, actions) = np.random.default_rng(seed), [(5, 3), (10, 5), (20, 10)][seed % 3]
    contexts = random.normal(size=(10_000, width))
    means = 0.5 + contexts @ random.normal(size=(width, actions)) * 0.1 / np.sqrt(width)
    rewards = means + 0.2 * random.normal(size=means.shape)
    runs = [play(contexts, rewards, seed)]
    for alpha, penalty in LINUCB_GRID:
        features = np.c_[contexts, np.full(len(contexts), penalty**0.5)]
        runs.append(learners.linucb(features, rewards, 1, alpha, penalty, len(rewards)))
    return [(means.max(axis=1) - means[np.arange(len(means)), run]).sum() for run in runs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, rows = parser.parse_args().data, {}
    with open_workers() as pool:
        regrets = pool.map(noise, [(seed,) for seed in range(24)])
        rows["noise, 100,000 rounds (Beta Thompson): clicks lost"] = np.mean(regrets, axis=0)
        names = ("adult", "shuttle", "magic")
        for name, rates in zip(
            names, pool.map(long_table, [(data, n) for n in names]), strict=True
        ):
            rows[f"{name}, all rows (LinUCB): mistake rate"] = rates
        ours, *theirs = np.mean(pool.map(linear, [(seed,) for seed in range(12)]), axis=0)
        rows["linear, 10,000 rounds (LinUCB): regret"] = ours, min(theirs)
    table = pd.DataFrame(rows, index=["feint", "peer"]).T
    print(table.assign(ratio=table.feint / table.peer).round(4).to_string())


if __name__ == "__main__":
    main()
