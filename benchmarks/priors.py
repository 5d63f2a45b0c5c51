"""Regret with a prior from a dozen past logs, over regret without one.

python -m benchmarks.priors [--draws 8] [--targets 3] [--likeness 0.9] [--data DATA]

Each draw makes two families of one kind, with the same actions and features. A new task of each is
played three times: with no prior, with its own family's, and with the other's, which is unrelated.
`--data` adds Upworthy's headline tests, with a prior from tests that are not played.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import feint

from .regret import measured
from .regret.play import choices
from .regret.task import Task

PAST_TASKS, ROUNDS = 12, 6000
PLANS, TOPICS = ["free", "basic", "pro"], ["news", "sport", "food", "travel", "money"]


class Family:
    """Each effect in a task is part the family's and part its own. `likeness` is the family's share
    of its variance. A task's base rate, and which customers respond at all, are wholly its own."""

    def __init__(self, kind, shape, seed, likeness):
        self.kind, self.shape, self.seed, self.likeness = kind, shape, seed, likeness

    def task(self, number):
        self.shared = np.random.default_rng(self.seed)
        self.random = random = np.random.default_rng([*self.seed, 1 + number])
        self.customers = customers = pd.DataFrame(
            {
                "age": random.integers(18, 80, ROUNDS),
                "spend": random.lognormal(3, 0.8, ROUNDS).round(2),
                "visits": random.poisson(4, ROUNDS),
                "plan": random.choice(PLANS, ROUNDS),
                "likes": random.choice(TOPICS, ROUNDS),
            }
        )
        traits = [customers.age, np.log(customers.spend), customers.visits > 4]
        traits = np.column_stack([*traits, customers.plan == "pro"]).astype(float)
        self.traits = (traits - traits.mean(axis=0)) / traits.std(axis=0) / 2
        self.keenness = 0.5 * self.traits @ random.normal(size=(4, 1))
        return getattr(self, self.kind)(np.random.default_rng(self.shape))

    def _effects(self, *shape):
        shared, own = self.shared.normal(size=shape), self.random.normal(size=shape)
        return np.sqrt(self.likeness) * shared + np.sqrt(1 - self.likeness) * own

    def _clicks(self, effects, items=None):
        chances = expit(logit(self.random.uniform(0.03, 0.1)) + self.keenness + effects)
        clicks = self.random.random((ROUNDS, 1)) < chances
        return Task(self.customers, chances, clicks.astype(float), items)

    def appeal(self, shape):
        """The same 4 to 20 actions, with like appeal."""
        return self._clicks(0.35 * self._effects(shape.integers(4, 21)))

    def personal(self, shape):
        """The same 3 to 8 actions, which suit like customers."""
        actions = shape.integers(3, 9)
        tastes = self.traits @ self._effects(4, actions)
        return self._clicks(0.15 * self._effects(actions) + 0.4 * tastes)

    def features(self, shape):
        """15 to 30 new actions. Their topic, length and match with the customer matter alike."""
        actions = shape.integers(15, 31)
        topics, lengths = self.random.integers(5, size=actions), self.random.normal(size=actions)
        names = np.array(TOPICS)[topics]
        by_topic = self._effects(5) + self.traits @ self._effects(4, 5)
        length, match = self._effects(2)
        effects = 0.3 * by_topic[:, topics] + 0.2 * length * lengths
        effects += 0.4 * match * (self.customers.likes.to_numpy(str)[:, None] == names)
        items = pd.DataFrame({"topic": names, "words": (600 + 150 * lengths).round()})
        return self._clicks(effects + 0.1 * self.random.normal(size=actions), items)

    def ratings(self, shape):
        """5 to 15 actions. The reward is a noisy number, in units of each task's own."""
        actions = shape.integers(5, 16)
        tastes = self.traits @ self._effects(4, actions)
        means = self.keenness + 0.1 * self._effects(actions) + 0.1 * tastes
        rewards, unit = means + self.random.normal(size=(ROUNDS, 1)), self.random.lognormal()
        return Task(self.customers, unit * (3 + means), unit * (3 + rewards), has_zero=False)

    def prices(self, shape):
        """8 to 16 prices, with like demand. The reward is the revenue."""
        prices = np.linspace(5, 50, shape.integers(8, 17)).round(2)
        worth = 20 * np.exp(0.45 * self._effects(1) + 0.25 * self.traits @ self._effects(4, 1))
        chances = self.random.uniform(0.1, 0.3) * expit(3 * (1 - prices / worth))
        bought = self.random.random((ROUNDS, 1)) < chances
        return Task(self.customers, prices * chances, prices * bought)

    def log(self, number):
        """A past task, played uniformly. Actions that have features never recur."""
        task = self.task(number)
        chosen = self.random.integers(task.means.shape[1], size=ROUNDS)
        table = task.contexts.assign(action=chosen, reward=task.rewards[range(ROUNDS), chosen])
        if task.items is None:
            return feint.read_log(table, probability=None)
        first = 100 * (1 + number)
        items = task.items.set_axis(task.items.index + first).to_dict("index")
        return feint.read_log(table.assign(action=first + chosen), probability=None, actions=items)


KINDS = ["appeal", "personal", "features", "ratings", "prices"]


def regrets(task, seed, priors):
    return [task.regret(choices(task, seed=seed, prior=prior)) for prior in priors]


def ratio(regrets, column):
    """Of the mean regrets, with a standard error from the rows, which are independent."""
    value = regrets[:, column].mean() / regrets[:, 0].mean()
    errors = (regrets[:, column] - value * regrets[:, 0]) / regrets[:, 0].mean()
    return f"{value:.2f} ± {errors.std(ddof=1) / np.sqrt(len(errors)):.2f}"


def families(kind, options):
    rows, spent = [], 0.0
    for draw in range(options.first, options.first + options.draws):
        shape = [KINDS.index(kind), draw]
        pair = [Family(kind, shape, [*shape, side], options.likeness) for side in (1, 2)]
        logs = [[family.log(number) for number in range(PAST_TASKS)] for family in pair]
        start = time.process_time()
        priors = list(map(feint.learn_prior, logs))
        spent += time.process_time() - start
        for family, own, other in zip(pair, priors, priors[::-1], strict=True):
            tasks = map(family.task, range(PAST_TASKS, PAST_TASKS + options.targets))
            rows.append(np.mean([regrets(task, draw, [None, own, other]) for task in tasks], 0))
    rows = np.array(rows)
    print(
        f"| {kind} | {rows[:, 0].mean():.3f} | {ratio(rows, 1)} | {ratio(rows, 2)} "
        f"| {spent / len(rows):.1f} s |",
        flush=True,
    )


def headlines(data, past, every):
    """The file has no headlines' texts, so only the size of their differences can carry over."""
    tests, names = pd.read_csv(data / "rewards/upworthy.csv.gz"), measured.names(data, "headlines")
    played = [np.random.default_rng(int(name)).choice(tests.test.unique()) for name in names]
    others = np.random.default_rng(0).permutation(np.setdiff1d(tests.test, played))[:past]
    logs = [
        pd.DataFrame(
            {
                "action": [f"{test} {action}" for action in rows.action],
                "reward": rows.clicks.to_numpy(),
                "impressions": rows.impressions.to_numpy(),
            }
        )
        for test, rows in tests[tests.test.isin(others)].groupby("test")
    ]
    prior = feint.learn_prior(logs, count="impressions", probability=None)
    rows = np.array(
        [regrets(measured.headlines(data, name), 0, [None, prior]) for name in names[::every]]
    )
    print(f"| headlines, {len(rows)} tests | {rows[:, 0].mean():.3f} | {ratio(rows, 1)} | | |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kind", nargs="*", choices=KINDS, default=KINDS)
    parser.add_argument("--draws", type=int, default=8, help="pairs of families of each kind")
    parser.add_argument("--first", type=int, default=0, help="the first draw's seed")
    parser.add_argument("--targets", type=int, default=3, help="new tasks of each family")
    parser.add_argument("--likeness", type=float, default=0.9)
    parser.add_argument("--data", type=Path, help="from `python -m benchmarks.regret fetch`")
    parser.add_argument("--past", type=int, default=100, help="headline tests in the prior")
    parser.add_argument("--every", type=int, default=1, help="play every n-th headline test")
    options = parser.parse_args()
    print("| family | regret with no prior | related | unrelated | learning the prior |")
    print("| --- | --- | --- | --- | --- |")
    for kind in options.kind:
        families(kind, options)
    if options.data:
        headlines(options.data, options.past, options.every)


if __name__ == "__main__":
    main()
