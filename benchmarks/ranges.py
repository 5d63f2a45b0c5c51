"""`Range` against Vowpal Wabbit's `--cats`, both called from Python, on unlike reward shapes.

Usage: python benchmarks/ranges.py [ROUNDS [SEEDS]]

The peer is tuned for each shape, on a seed of its own. Regret is the best action's expected reward
less the chosen one's, as a share of what uniform play loses.
"""

import sys
from itertools import product
from time import process_time

import numpy as np
import vowpalwabbit
from scipy.special import expit

import feint

GRID = np.linspace(0, 1, 501)
TUNING_SEED = 1000


def _peak(x):
    return expit(0.9 * x[..., 0] - 0.6 * x[..., 1])


def _demand(x, a):
    return expit(10 * (0.25 + 0.5 * _peak(x) - a))


def _bump(a, centre, width):
    return np.exp(-(((a - centre) / width) ** 2) / 2)


# Each shape's expected reward and, where the reward is an event, that event's size.
SHAPES = {
    "parabola": (lambda x, a: 1 - 2 * (a - _peak(x)) ** 2, None),
    "distance": (lambda x, a: 1 - abs(a - _peak(x)), None),
    "price": (lambda x, a: a * _demand(x, a), lambda a: a),
    "bid with a cliff": (lambda x, a: (1 - a) * (a > 0.2 + 0.4 * _peak(x)), None),
    "two peaks": (
        lambda x, a: _peak(x) * _bump(a, 0.2, 0.08) + (1 - _peak(x)) * _bump(a, 0.75, 0.08),
        None,
    ),
    "narrow peak": (lambda x, a: _bump(a, 0.63 + 0 * _peak(x), 0.03), None),
    "clicks": (lambda x, a: 0.02 + 0.2 * _bump(a, _peak(x), 0.2), lambda a: 1.0),
}
PEER_SETTINGS = [
    f"--cats {leaves} --bandwidth {reach / leaves} --epsilon {epsilon} {rate}"
    for leaves, reach, epsilon, rate in product(
        (4, 8, 32), (0.5, 2), (0.05, 0.2), ("-l 0.05", "-l 0.5", "--coin")
    )
    if reach / leaves < 0.5
]


def play(make, shape, rounds, seed):
    """Returns the regret, and the player's CPU time a round in microseconds."""
    (mean, size), random = SHAPES[shape], np.random.default_rng(seed)
    contexts = random.normal(size=(rounds, 4))
    noises, draws = 0.1 * random.normal(size=rounds), random.random(rounds)
    decide, learn = make(seed)
    earned, seconds = 0.0, 0.0
    for x, noise, draw in zip(contexts, noises, draws, strict=True):
        context = dict(zip("wxyz", x.tolist(), strict=True))
        started = process_time()
        action, state = decide(context)
        seconds += process_time() - started
        earned += (expected := float(mean(x, action)))
        reward = size(action) * (draw * size(action) < expected) if size else expected + noise
        started = process_time()
        learn(state, float(reward))
        seconds += process_time() - started
    table = mean(contexts[:, None], GRID)
    best = table.max(axis=1).mean()
    return (best - earned / rounds) / (best - table.mean()), 1e6 * seconds / rounds


def ours(seed):
    bandit = feint.Bandit(feint.Range(0, 1), seed=seed)

    def decide(context):
        decision = bandit.decide(context)
        return decision.action, decision

    return decide, bandit.learn


def peer(setting):
    def make(seed):
        options = f"{setting} --min_value 0 --max_value 1 --random_seed {seed} --quiet"
        learner = vowpalwabbit.Workspace(options)

        def decide(context):
            features = " ".join(f"{name}:{value:.4g}" for name, value in context.items())
            action, density = learner.predict(f"| {features}")
            return action, (action, density, features)

        def learn(state, reward):
            learner.learn(f"ca {state[0]}:{-reward}:{state[1]} | {state[2]}")

        return decide, learn

    return make


def main(rounds=5000, seeds=3):
    play(ours, "price", 1500, 0)  # Compiles.
    print("| shape | the peer's best setting | its regret | feint's | its µs | feint's |")
    print("| --- | --- | --- | --- | --- | --- |")
    for shape in SHAPES:
        best = min(PEER_SETTINGS, key=lambda one: play(peer(one), shape, rounds, TUNING_SEED)[0])
        theirs, own = (
            np.mean([play(make, shape, rounds, seed) for seed in range(seeds)], axis=0)
            for make in (peer(best), ours)
        )
        figures = f"{theirs[0]:.3f} | {own[0]:.3f} | {theirs[1]:.0f} | {own[1]:.0f}"
        print(f"| {shape} | `{best}` | {figures} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
