"""Oracle calls against the size of the class, and RandomizedUCB's time on real tables.

    python benchmarks/policy_oracles.py DATA

The classes are random tables from 16 kinds of context to 4 actions. The first table's action pays
with probability 0.8, and the others 0.2.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl

import feint
from feint import explorers
from feint.policies import Lookup
from feint.simulation import Task

CELLS, ACTIONS, ROUNDS = 16, "abcd", 5000
SIZES = (100, 1000, 10_000, 100_000)
PLAYERS = {
    "randomized-ucb": explorers.RandomizedUCB,
    "randomized-ucb:scale=0.001": lambda tables: explorers.RandomizedUCB(tables, scale=0.001),
    "iltcb": explorers.ILTCB,
    "epoch-greedy": explorers.EpochGreedy,
}
TIMED = {
    "magic": ["randomized-ucb", "randomized-ucb:scale=0.001"],
    "pendigits": ["randomized-ucb", "randomized-ucb:scale=0.001"],
}


def count_calls():
    random = np.random.default_rng(0)
    choices = random.choice(list(ACTIONS), (max(SIZES), CELLS))
    cells = random.integers(CELLS, size=ROUNDS)
    means = {action: np.where(choices[0, cells] == action, 0.8, 0.2) for action in ACTIONS}
    paid = {action: 1.0 * (random.random(ROUNDS) < mean) for action, mean in means.items()}
    task = Task(feint.read_table(pl.DataFrame({"cell": cells, **paid}), rewards=list(ACTIONS)))
    tables = [dict(enumerate(table)) for table in choices.tolist()]
    classes = [Lookup("cell", tables[:size]) for size in SIZES]
    print("| oracle calls a round |", *(f"{size:,} policies |" for size in SIZES))
    print("| --- " * (1 + len(SIZES)) + "|")
    for name, player in PLAYERS.items():
        played = [task.play(player(policies)).bandit.explorer for policies in classes]
        print(f"| `{name}` |", *(f"{e.policies.oracle_calls / ROUNDS:.3f} |" for e in played))


def time_tables(folder):
    print(
        "\n| table | explorer | CPU seconds | oracle calls | mean reward |\n" + "| --- " * 5 + "|"
    )
    feint.simulate("iris", explorer="randomized-ucb")  # Compiles.
    for name, recipes in TIMED.items():
        task = Task(feint.read_table(folder / f"{name}.csv.gz", label="target"))
        for recipe in recipes:
            start = time.process_time()
            run = task.play(recipe, rounds=ROUNDS)
            seconds, calls = time.process_time() - start, run.bandit.explorer.policies.oracle_calls
            print(f"| {name} | `{recipe}` | {seconds:.1f} | {calls:,} | {run.mean_reward:.3f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data / "classification"
    count_calls()
    time_tables(folder)
