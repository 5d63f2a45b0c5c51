"""How often `feint.evaluate`'s intervals hold the true value, beside those of vw-estimators.

Usage: python benchmarks/evaluation_coverage.py [RUNS]

Users fall into segments, and each segment has its own reward rate for each action, so the truth is
known exactly. Both sides get the chosen action's probability only. The peer also gets the true
range of a click, and infers the range of revenue as feint does.
"""

import sys
from functools import partial
from itertools import product

import numpy as np
import polars as pl
from estimators.bandits import clopper_pearson, cressieread, cs, gaussian

import feint
from feint.formats import Batch, Log

ROWS, ACTIONS, SEGMENTS = 2000, 4, 5
REWARDS = {"0.5% clicks": 0.005, "5% clicks": 0.05, "50% clicks": 0.5, "revenue": 0.05}
SPEND_SIGMA = 1.5
UPDATE_EVERY = 50
# Each peer is run on this many of the runs at most, since two are slow.
PEERS = {"gaussian": 500, "clopper_pearson": 500, "cressieread": 50, "cs": 20}

# Relative to the case's rate. The target takes each segment's best action, or always the last one.
PATTERN = np.array([np.roll([1.5, 1.1, 0.8, 0.5], segment) for segment in range(SEGMENTS)])
TARGETS = {"best": PATTERN.argmax(axis=1), "fixed": np.full(SEGMENTS, ACTIONS - 1)}


def fixed_logger(table):
    def play(rng, segments, outcomes):
        chances = table[segments]
        actions = (rng.random((*segments.shape, 1)) > chances.cumsum(axis=-1)[..., :-1]).sum(-1)
        return actions, np.take_along_axis(chances, actions[..., None], -1)[..., 0]

    return play


def adaptive_logger(rng, segments, outcomes):
    """Thompson-like sampling in each segment, whose floor sinks as it learns."""
    runs = np.arange(len(segments))[:, None]
    plays, wins = np.zeros((2, len(segments), SEGMENTS, ACTIONS))
    actions, probabilities = np.zeros(segments.shape, int), np.zeros(segments.shape)
    for start in range(0, ROWS, UPDATE_EVERY):
        now = np.s_[:, start : start + UPDATE_EVERY]
        means = (wins + 0.5) / (plays + 1)
        gaps = (means - means.max(-1, keepdims=True)) / np.sqrt(means / (plays + 1))
        chances = np.exp(-(gaps**2) / 2) + (start + 1) ** -0.6
        chances = (chances / chances.sum(-1, keepdims=True))[runs, segments[now]]
        taken = (rng.random((*chances.shape[:2], 1)) > chances.cumsum(-1)[..., :-1]).sum(-1)
        actions[now] = taken
        probabilities[now] = np.take_along_axis(chances, taken[..., None], -1)[..., 0]
        paid = np.take_along_axis(outcomes[now], taken[..., None], -1)[..., 0] > 0
        np.add.at(plays, (runs, segments[now], taken), 1)
        np.add.at(wins, (runs, segments[now], taken), paid)
    return actions, probabilities


def loggers():
    even = np.full((SEGMENTS, ACTIONS), 1 / ACTIONS)
    skewed = np.array([np.roll([0.02, 0.08, 0.2, 0.7], 2 * s + s // 3) for s in range(SEGMENTS)])
    holes = even.copy()
    # Both targets want the last action here, where it pays most.
    holes[3] = [1 / 3, 1 / 3, 1 / 3, 0]
    return {
        "uniform": fixed_logger(even),
        "skewed": fixed_logger(skewed),
        "adaptive": adaptive_logger,
        "unsupported": fixed_logger(holes),
    }


def peer_interval(name, examples, top):
    peer = {
        "gaussian": gaussian.Interval,
        "clopper_pearson": partial(clopper_pearson.Interval, 0, top),
        "cressieread": partial(cressieread.Interval, rmin=0, rmax=top),
        "cs": partial(cs.Interval, 0, top),
    }[name]()
    for example in examples:
        peer.add_example(*example)
    return peer.get()


def case(logger, rate, clicks, target, runs, seed):
    """Each method's intervals in each run, feint's lift intervals, and the two truths."""
    rng = np.random.default_rng(seed)
    segments = rng.integers(SEGMENTS, size=(runs, ROWS))
    means = rate * PATTERN
    outcomes = rng.random((runs, ROWS, 1), np.float32) < means.astype(np.float32)[segments]
    actions, probabilities = logger(rng, segments, outcomes)
    rewards = np.take_along_axis(outcomes, actions[..., None], -1)[..., 0].astype(float)
    if not clicks:
        rewards *= rng.lognormal(-(SPEND_SIGMA**2) / 2, SPEND_SIGMA, rewards.shape)
    truth = means[np.arange(SEGMENTS), target].mean()
    lifts = (means[segments, target[segments]] - means[segments, actions]).mean(axis=1)

    names = pl.Series("segment", list("abcde"))
    by_name = dict(zip(names, target.tolist(), strict=True))
    policy = int(target[0]) if len(set(target)) == 1 else lambda c, _: by_name[c["segment"]]
    ours, covered_lifts, theirs = [], [], {peer: [] for peer in PEERS}
    for run in range(runs):
        columns = actions[run], rewards[run], probabilities[run]
        batch = Batch(names[segments[run]].to_frame(), list(range(ACTIONS)), *columns)
        result = feint.evaluate(Log([batch]), policy)
        ours.append((result.low, result.high))
        covered_lifts.append(result.lift_low <= lifts[run] <= result.lift_high)
        wanted = (actions[run] == target[segments[run]]).astype(float)
        examples = np.column_stack([probabilities[run], rewards[run], wanted]).tolist()
        for peer, most in PEERS.items():
            if run < most:
                theirs[peer].append(peer_interval(peer, examples, max(rewards[run].max(), 1.0)))
    return np.array(ours), np.mean(covered_lifts), theirs, truth


def coverage(ends, truth):
    return np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1]))


def hidden_rule(runs):
    """An action is barred in some rows that no column marks, where it would always pay."""
    print("\n| logger | barred share | covers | width | with `full_support` | its width |")
    print("| --- " * 6 + "|")
    for smooth, share in product((False, True), (0.0, 0.02, 0.05, 0.1)):
        rng, ends = np.random.default_rng(0), []
        for _ in range(runs):
            chances = np.tile([0.1, 0.1, 0.1, 0.7], (ROWS, 1))
            if smooth:
                chances = rng.dirichlet([8] * ACTIONS, ROWS)
            chances[rng.random(ROWS) < share, 0] = 0
            chances /= chances.sum(axis=1, keepdims=True)
            actions, probabilities = fixed_logger(chances)(rng, np.arange(ROWS), None)
            columns = actions, 1.0 * (rng.random(ROWS) < 0.01), probabilities
            log = Log([Batch(pl.DataFrame(height=ROWS), list(range(ACTIONS)), *columns)])
            results = (feint.evaluate(log, 0, full_support=trust) for trust in (False, True))
            ends.append([(result.low, result.high) for result in results])
        truth = share + (1 - share) * 0.01
        cells = " | ".join(
            f"{coverage(some, truth):.1%} | {np.diff(some).mean():.3f}"
            for some in np.swapaxes(ends, 0, 1)
        )
        print(f"| {'smooth' if smooth else 'ε-greedy'} | {share:.0%} | {cells} |", flush=True)


def many_barred(runs):
    """The uniform policy, where unmarked rows bar half the actions, which would always pay."""
    print("\n| actions | barred share of rows | covers | width |\n" + "| --- " * 4 + "|")
    for (actions, evenness), share in product(((40, 2.0), (80, 1.0)), (0.0, 0.1, 0.3)):
        rng, ends = np.random.default_rng(0), []
        for _ in range(runs):
            chances = rng.gamma(evenness, size=(ROWS, actions))
            chances[rng.random(ROWS) < share, : actions // 2] = 0
            chances /= chances.sum(axis=1, keepdims=True)
            chosen, probabilities = fixed_logger(chances)(rng, np.arange(ROWS), None)
            columns = chosen, 1.0 * (rng.random(ROWS) < 0.01), probabilities
            log = Log([Batch(pl.DataFrame(height=ROWS), list(range(actions)), *columns)])
            result = feint.evaluate(log, "uniform")
            ends.append((result.low, result.high))
        covers = coverage(np.array(ends), share / 2 + (1 - share / 2) * 0.01)
        print(f"| {actions} | {share:.0%} | {covers:.1%} | {np.diff(ends).mean():.3f} |")


def main(runs=500):
    print("Coverage, and after each peer's, feint's mean width over the peer's.\n")
    print("| log | reward | target | feint | its lift | " + " | ".join(PEERS) + " |")
    print("| --- " * 9 + "|")
    ratios = {(peer, kind): [] for peer in PEERS for kind in ("supported", "unsupported")}
    cases = product(loggers().items(), REWARDS.items(), TARGETS.items())
    for seed, ((log, logger), (reward, rate), (name, target)) in enumerate(cases):
        more = 2 if log == "uniform" else 1  # Coverage lies closest to 95% there.
        ours, lift, theirs, truth = case(
            logger, rate, reward != "revenue", target, more * runs, seed
        )
        cells = [log, reward, name, f"{coverage(ours, truth):.1%}", f"{lift:.1%}"]
        for peer, found in theirs.items():
            ends = np.array(found, float)
            ratio = np.diff(ours[: len(ends)]).mean() / np.diff(ends).mean()
            cells.append(f"{coverage(ends, truth):.1%}, {ratio:.2f}")
            if min(coverage(ends, truth), coverage(ours, truth)) >= 0.94:
                ratios[peer, "unsupported" if log == "unsupported" else "supported"].append(ratio)
        print("|", " | ".join(cells), "|", flush=True)
    print(
        "\n| peer | logs | cases where both cover | mean ratio of widths |\n" + "| --- " * 4 + "|"
    )
    for (peer, kind), found in ratios.items():
        print(f"| {peer} | {kind} | {len(found)} | {f'{np.mean(found):.2f}' if found else ''} |")
    hidden_rule(runs)
    many_barred(runs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
