"""The default against Vowpal Wabbit from Python over whole runs, at sizes drawn at random.

    python benchmarks/learned_speed.py [--sizes 6] [--seed 0]

Rewards are labels or 5% clicks. The peer runs its quickest reduction, on text made beforehand.
"""

import argparse
import time

import numpy as np
import pandas as pd
import vowpalwabbit

import feint

EARLY, LATE, END = 5000, 6000, 12_000


def timed(play):
    """CPU µs a round over the first rounds and over the last, and the slowest round in seconds."""
    stamps = [time.process_time()]
    for t in range(END):
        play(t)
        stamps.append(time.process_time())
    spans = np.diff(stamps)
    return 1e6 * spans[:EARLY].mean(), 1e6 * spans[LATE:].mean(), spans.max()


def compare(random, width, actions, clicks):
    contexts = random.normal(size=(END, width))
    scores = contexts @ random.normal(size=(width, actions)) / np.sqrt(width)
    chances = 0.05 * np.exp(0.3 * scores) if clicks else scores == scores.max(axis=1, keepdims=True)
    rewards = (1.0 * (random.random(scores.shape) < chances)).tolist()
    rows = [{f"x{i}": value for i, value in enumerate(row)} for row in contexts.tolist()]
    lines = ["| " + " ".join(f"{key}:{value:.4f}" for key, value in row.items()) for row in rows]
    bandit = feint.Bandit(range(actions), seed=0)
    peer, draws = (
        vowpalwabbit.Workspace(f"--cb_explore {actions} --quiet"),
        random.random(END).tolist(),
    )

    def ours(t):
        decision = bandit.decide(rows[t])
        bandit.learn(decision, rewards[t][decision.action])

    def theirs(t):
        left = draws[t]
        for action, chance in enumerate(peer.predict(lines[t])):  # noqa: B007
            if (left := left - chance) < 0:
                break
        peer.learn(f"{action + 1}:{-rewards[t][action]}:{chance} {lines[t]}")

    (early, late, slowest), (peer_early, peer_late, _) = timed(ours), timed(theirs)
    return {
        "size": f"{width}x{actions}",
        "rewards": "clicks" if clicks else "labels",
        "first 5,000, µs": early,
        "times VW": peer_early / early,
        "from 6,000, µs": late,
        "times VW then": peer_late / late,
        "slowest, s": slowest,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    for clicks in (False, True):  # Compiling is not what is timed.
        compare(random, 4, 2, clicks)
    sizes = np.exp(random.uniform(np.log([10, 2]), np.log([201, 27]), (options.sizes, 2))).astype(
        int
    )
    rows = [
        compare(random, *size, clicks)
        for size in sorted(sizes.tolist())
        for clicks in (False, True)
    ]
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
