"""The CPU time of an estimate and its interval, beside vw-estimators on the same rows.

Usage: python benchmarks/evaluation_speed.py [ROWS]

Both sides start from rows in memory. For a fixed action or the uniform policy, the peer's tuples
already hold the policy's probabilities. A function is called on every context by both sides.
"""

import sys
import time
from dataclasses import replace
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


def peer_with_function(policy, contexts, logged):
    """The least that a user of the peer must write."""
    estimator, interval, offer = ips.Estimator(), gaussian.Interval(), tuple(range(ACTIONS))
    rows = contexts if isinstance(contexts, list) else contexts.iter_rows(named=True)
    for context, (action, chance, reward) in zip(rows, logged, strict=True):
        wanted = 1.0 if policy(context, offer) == action else 0.0
        estimator.add_example(chance, reward, wanted)
        interval.add_example(chance, reward, wanted)
    return estimator.get(), interval.get()


def rows_of(*columns):
    return list(zip(*(column.tolist() for column in columns), strict=True))


def fixed_policies(rows):
    print("| contexts | policy | feint | IPS and Gaussian | Cressie-Read |\n" + "| --- " * 5 + "|")
    for contexts in ("none", "noise", "telling"):
        batch = make_batch(rows, contexts)
        policies = {
            "fixed action": (3, (batch.chosen == 3) * 1.0),
            "uniform": ("uniform", np.full(rows, 1 / ACTIONS)),
        }
        for name, (policy, wanted) in policies.items():
            examples = rows_of(batch.probabilities, batch.rewards, wanted)
            ours = cpu_seconds(partial(feint.evaluate, Log([batch]), policy))
            fast = cpu_seconds(partial(run_peer, ips.Estimator, gaussian.Interval, examples))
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


def functions(rows):
    def policy(context, actions):
        return 3 if context["column_3"] > context["column_7"] else 7

    def calls_alone(contexts):
        for context in contexts:
            policy(context, ())

    print("\n| contexts as | IPS and Gaussian | feint, `ips` | feint, `auto` |")
    print("| --- " * 4 + "|")
    batch = make_batch(rows, "telling")
    logged = rows_of(batch.chosen, batch.probabilities, batch.rewards)
    mappings = batch.contexts.to_dicts()
    for name, contexts in {"mappings": mappings, "a frame": batch.contexts}.items():
        ours = partial(feint.evaluate, Log([replace(batch, contexts=contexts)]), policy)
        peer = cpu_seconds(partial(peer_with_function, policy, contexts, logged))
        seconds = (cpu_seconds(partial(ours, estimator=name)) for name in ("ips", "auto"))
        cells = " | ".join(f"{taken:.2f} s, {peer / taken:.1f}×" for taken in seconds)
        print(f"| {name} | {peer:.2f} s | {cells} |", flush=True)
    print(
        f"\nThe function alone takes {cpu_seconds(partial(calls_alone, mappings)):.2f} s of each."
    )


def main(rows=1_000_000):
    fixed_policies(rows)
    functions(rows)
    print()
    for size in (rows // 1000, rows // 10, rows, rows * 10):
        seconds = cpu_seconds(partial(feint.evaluate, Log([make_batch(size, "none")]), 3))
        print(f"{size:,} rows: {seconds:.4f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
