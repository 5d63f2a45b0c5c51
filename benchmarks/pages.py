"""`rank` against Vowpal Wabbit's `--ccb_explore_adf`, both called from Python.

Usage: python benchmarks/pages.py [PAGES [SEEDS]]

A page has 3 slots and 300 items, one of which is replaced every 5 pages. 200 users return, some
far more than others. A click's chance is the item's appeal to the user times the slot's share of
attention. The peer is tuned on a seed of its own. Regret is the best page's expected clicks less
those of the page shown, as a share of what uniform play loses.
"""

import sys
from time import process_time

import numpy as np
import vowpalwabbit
from scipy.special import expit

import feint

ITEMS, USERS, TOPICS, SEGMENTS = 300, 200, 8, 4
ATTENTION = np.array([1.0, 0.6, 0.35])
TUNING_SEED = 1000
PEER_SETTINGS = [
    f"{explorer} -l {rate}"
    for explorer in ("--epsilon 0.02", "--epsilon 0.1", "--squarecb --gamma_scale 1000")
    for rate in (0.005, 0.05, 0.5)
]


def play(player, pages, seed):
    """Returns the regret, and the player's CPU time a page in microseconds."""
    random, total = np.random.default_rng(seed), ITEMS + pages // 5 + 1
    segments, visits = random.integers(SEGMENTS, size=USERS), 1 / np.arange(1, USERS + 1)
    tastes = 0.8 * random.normal(size=(SEGMENTS, TOPICS))[segments]
    tastes += 0.4 * random.normal(size=(USERS, TOPICS))
    topics, scores = random.integers(TOPICS, size=total), random.normal(size=total).round(2)
    qualities = 0.4 * scores + 0.3 * random.normal(size=total) - 3
    items = [
        (f"item{item}", {"topic": f"t{topics[item]}", "score": float(scores[item])})
        for item in range(total)
    ]
    users, draws = random.choice(USERS, pages, p=visits / visits.sum()), random.random((pages, 3))
    sums, seconds = np.zeros(3), 0.0
    for page, user in enumerate(users):
        live = slice(page // 5, page // 5 + ITEMS)
        appeal = expit(qualities[live] + tastes[user, topics[live]])
        context, offer = {"user": f"u{user}", "segment": f"s{segments[user]}"}, dict(items[live])
        started = process_time()
        shown = player.rank(context, offer)
        chances = appeal[shown] * ATTENTION
        player.learn((1.0 * (draws[page] < chances)).tolist())
        seconds += process_time() - started
        best = np.sort(appeal)[:-4:-1] @ ATTENTION
        sums += best, chances.sum(), appeal.mean() * ATTENTION.sum()
    return (sums[0] - sums[1]) / (sums[0] - sums[2]), 1e6 * seconds / pages


class Ours:
    def __init__(self, seed):
        self._bandit = feint.Bandit(seed=seed)

    def rank(self, context, offer):
        self._page = self._bandit.rank(context, 3, offer)
        return [list(offer).index(decision.action) for decision in self._page]

    def learn(self, rewards):
        self._bandit.learn_many(self._page, rewards)


class Peer:
    def __init__(self, setting, seed):
        options = f"--ccb_explore_adf -q UA -b 20 {setting} --random_seed {seed} --quiet"
        self._learner, self._texts = vowpalwabbit.Workspace(options), {}

    def rank(self, context, offer):
        for name in offer.keys() - self._texts.keys():
            features = offer[name]
            self._texts[name] = (
                f"ccb action |A {features['topic']} score:{features['score']} |I {name}"
            )
        self._lines = [f"ccb shared |U {' '.join(context.values())}", *map(self._texts.get, offer)]
        slots = self._learner.predict([*self._lines, *["ccb slot |"] * 3])
        self._drawn = [slot[0] for slot in slots]
        return [action for action, _ in self._drawn]

    def learn(self, rewards):
        pairs = zip(self._drawn, rewards, strict=True)
        labels = [f"ccb slot {action}:{-reward}:{chance} |" for (action, chance), reward in pairs]
        self._learner.learn([*self._lines, *labels])


def main(pages=3000, seeds=3):
    play(Ours(0), 300, 0)  # Compiles.
    best = min(PEER_SETTINGS, key=lambda one: play(Peer(one, 0), pages, TUNING_SEED)[0])
    for name, make in {best: lambda seed: Peer(best, seed), "feint": Ours}.items():
        regrets, times = np.array([play(make(seed), pages, seed) for seed in range(seeds)]).T
        print(
            f"{name}: regret {regrets.mean():.3f} {regrets.round(3)}, {times.mean():.0f} µs a page"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
