"""The CPU time of an estimate and its interval, beside vw-estimators on the same rows.

Usage: python benchmarks/evaluation_speed.py

Both sides start from rows in memory: a `Log` for feint, and for the peer a list of tuples that
already holds the policy's probabilities.
"""

import time
from functools import partial

import numpy as np
import polars as pl
from estimators.bandits import cressieread, gaussian, ips

import feint
from feint.formats import Batch, Log

ACTIONS, FEATURES = 10, 10
SLOW_PEER_ROWS = 100_000  # Its cost per row is flat, so it is timed on these and scaled up.


def cpu_seconds(job, repeats=3):
    def once():
        start = time.process_time()
        job()
        return time.process_time() - start

    return min(once() for _ in range(repeats))


def make_batch(rows, contexts):
    """A skewed logger, and clicks that depend on the action and, if asked, on the context."""
    rng = np.random.default_rng(0)
    chances = np.arange(1, ACTIONS + 1) / np.arange(1, ACTIONS + 1).sum()
    chosen = rng.choice(ACTIONS, rows, p=chances)
    features = rng.random((rows, 0 if contexts == "none" else FEATURES), np.float32)
    rates = 0.02 + 0.005 * chosen
    if contexts == "telling":
        rates = features[np.arange(rows), chosen] ** 4
    frame = pl.from_numpy(features) if features.size else pl.DataFrame(height=rows)
    rewards = (rng.random(rows) < rates).astype(float)
    return Batch(frame, list(range(ACTIONS)), chosen, rewards, chances[chosen])


def run_peer(estimator, interval, examples):
    estimator, interval = estimator(), interval()
    for logged, reward, wanted in examples:
        estimator.add_example(logged, reward, wanted)
        interval.add_example(logged, reward, wanted)
    return estimator.get(), interval.get()


def main():
    rows = 1_000_000
    print("| contexts | policy | feint | IPS and Gaussian | Cressie-Read |\n" + "| --- " * 5 + "|")
    for contexts in ("none", "noise", "telling"):
        batch = make_batch(rows, contexts)
        always = (batch.chosen == 3) * 1.0
        policies = {
            "fixed action": (3, always),
            "uniform": ("uniform", np.full(rows, 1 / ACTIONS)),
            "function": (lambda context, actions: 3, always),
        }
        for name, (policy, wanted) in policies.items():
            columns = batch.probabilities, batch.rewards, wanted
            examples = list(zip(*(column.tolist() for column in columns), strict=True))
            ours = cpu_seconds(partial(feint.evaluate, Log([batch]), policy))
            fast = cpu_seconds(partial(run_peer, ips.Estimator, gaussian.Interval, examples), 1)
            few = examples[:SLOW_PEER_ROWS]
            slow = cpu_seconds(
                partial(run_peer, cressieread.Estimator, cressieread.Interval, few), 1
            )
            slow *= rows / len(few)
            print(
                f"| {contexts} | {name} | {ours:.3f} s | {fast:.2f} s, {fast / ours:.1f}× "
                f"| {slow:.1f} s, {slow / ours:.0f}× |",
                flush=True,
            )
    for size in (1000, 100_000, 1_000_000, 10_000_000):
        seconds = cpu_seconds(partial(feint.evaluate, Log([make_batch(size, "none")]), 3))
        print(f"{size:,} rows: {seconds:.4f} s")


if __name__ == "__main__":
    main()
