"""CPU time and peak memory of `feint.evaluate` on a folder of Parquet files.

Usage: python benchmarks/evaluation_scale.py FOLDER [MILLIONS_OF_ROWS] [--cluster]

FOLDER gets a partition of a million rows for each day, unless it has them. With --cluster, two Dask
workers on this machine then repeat the estimate.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

import feint

ROWS_A_DAY, ACTIONS, POLICY = 1_000_000, 10, 3


def write_day(path, day):
    """An ε-greedy logger. Action `a` is clicked at (a + 1)% on average."""
    rng = np.random.default_rng(day)
    segment = rng.integers(ACTIONS, size=ROWS_A_DAY, dtype=np.int8)
    eagerness = rng.integers(3, size=ROWS_A_DAY, dtype=np.int8)
    explored = rng.integers(ACTIONS, size=ROWS_A_DAY, dtype=np.int8)
    action = np.where(rng.random(ROWS_A_DAY, np.float32) < 0.5, explored, segment)
    clicked = rng.random(ROWS_A_DAY, np.float32) < (action + 1) * eagerness / 100
    columns = {"segment": segment, "eagerness": eagerness, "action": action, "reward": clicked}
    path.parent.mkdir(parents=True, exist_ok=True)
    probability = np.where(action == segment, 0.55, 0.05)
    pl.DataFrame(columns | {"probability": probability}).write_parquet(path, compression="lz4")


def main(folder, millions=100, cluster=False):
    for day in range(millions):
        if not (path := folder / f"day={day:04}" / "part.parquet").exists():
            write_day(path, day)
    start = time.process_time()
    result = feint.evaluate(folder, POLICY)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{result}\nThe truth is {(POLICY + 1) / 100}. {seconds:.1f} s, {peak / 1024:.0f} MB.")
    if cluster:
        from distributed import LocalCluster

        with LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as workers:
            shared = feint.evaluate(folder, POLICY, cluster=workers.scheduler_address)
        print(f"A cluster gives {'the same' if shared == result else 'ANOTHER'} result.")


if __name__ == "__main__":
    given = [each for each in sys.argv[1:] if each != "--cluster"]
    main(Path(given[0]), *map(int, given[1:]), cluster="--cluster" in sys.argv)
