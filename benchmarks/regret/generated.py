"""Field tasks whose customers are the rows of real tables, and whose responses are generated.

The order of the random draws is part of the protocol: changing it changes every task.
"""

import math
import zlib
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from .task import Task, centred

COUNTS = {
    "variants": 120,
    "segments": 72,
    "many": 24,
    "campaigns": 72,
    "seasons": 72,
    "catalogue": 16,
    "prices": 32,
}


@cache
def populations(data):
    """The tables that are long and narrow enough to stand for customers, without their labels."""
    folder = data / "classification"
    index = pd.read_csv(folder / "index.csv")
    chosen = index.name[(index.rows >= 4000) & index.features.between(4, 25)]
    tables = [pd.read_csv(folder / f"{name}.csv.gz").drop(columns="target") for name in chosen]
    return [table for table in tables if centred(table).shape[1] <= 60]


def task(data, suite, number):
    tables = populations(data)
    random = np.random.default_rng([zlib.crc32(f"{suite} {list(tables[0])}".encode()), number])
    return getattr(Market(random, tables[random.integers(len(tables))]), suite)()


class Market:
    """Draws one task. Each suite is a method."""

    def __init__(self, random, population):
        self.random, self.population = random, population

    def variants(self):
        """An A/B/n test: the context sways the rate of response, but not the best action."""
        return self._task(self._few_actions(personal=False))

    def segments(self):
        return self._task(self._few_actions(personal=True))

    def many(self):
        actions, rate = int(self._log_uniform(30, 200)), self._log_uniform(0.02, 0.15)
        self._draw_customers(self._log_uniform(8000, 50_000))
        taste = self.random.choice([0, self.random.uniform(0.1, 0.5)])
        return self._task(self._log_odds(actions, rate, self.random.uniform(0.3, 0.7), taste))

    def campaigns(self):
        task = self._task(self._few_actions(personal=self.random.random() < 0.5))
        task.batch = math.ceil(len(task) / self.random.integers(3, 11))
        return task

    def seasons(self):
        """All rates swing together, unseen. In half of the tasks they also wander apart."""
        random = self.random
        odds = self._few_actions(personal=random.random() < 0.5)
        angles = np.linspace(0, 2 * np.pi * self._log_uniform(1, 15), len(odds))
        swing = np.sin(angles + random.uniform(0, 7))[:, None]
        walks = random.normal(size=odds.shape).cumsum(axis=0) / np.sqrt(len(odds))
        return self._task(odds + random.uniform(0.3, 0.9) * swing + random.choice([0, 0.5]) * walks)

    def catalogue(self):
        """Items come and go. Users return, with tastes that only their id reveals."""
        random = self.random
        rounds, live = int(self._log_uniform(6000, 30_000)), int(random.integers(12, 41))
        count, topics = live * int(random.integers(2, 9)), int(random.integers(4, 11))
        self._draw_customers(self._log_uniform(100, 5000))
        activity = 1 / (10 + np.arange(len(self.customers)))
        users = random.choice(len(activity), rounds, p=activity / activity.sum())
        topic, length = random.integers(topics, size=count), random.lognormal(0, 0.5, count)
        rate = self._log_uniform(0.02, 0.15)
        tastes = self._log_odds(topics, rate, 0.3, random.uniform(0.1, 0.6))
        tastes += random.uniform(0, 0.8) * random.normal(size=tastes.shape)
        odds = tastes[np.ix_(users, topic)] + random.normal(0, 0.4) * np.log(length)
        odds += random.uniform(0.2, 0.5) * random.normal(size=count)
        oldest = np.arange(rounds)[:, None] * (count - live + 1) // rounds
        odds[(np.arange(count) < oldest) | (np.arange(count) >= oldest + live)] = np.nan
        self.customers = self.customers.take(users).reset_index(drop=True)
        self.customers["user"] = [f"u{user}" for user in users]
        task = self._task(odds, share_of_sales=0.0)
        task.items = pd.DataFrame(
            {"topic": [f"t{one}" for one in topic], "length": length.round(2)}
        )
        return task

    def prices(self):
        """The reward is the price, if the customer buys."""
        random = self.random
        self._draw_customers(self._log_uniform(2000, 20_000))
        levels = np.linspace(0.3, random.uniform(2, 3.5), random.integers(8, 26))
        worth = np.exp(random.normal(0, 0.2) + random.uniform(0, 0.4) * self._trait())
        ceiling, steepness = self._log_uniform(0.1, 0.9), random.uniform(2, 5)
        chances = ceiling * expit(steepness * (1 - levels / worth[:, None]))
        prices = (levels * self._log_uniform(5, 500)).round(2)
        bought = random.random((len(chances), 1)) < chances
        return Task(
            self.customers, prices * chances, prices * bought, pd.DataFrame({"price": prices})
        )

    def _log_uniform(self, low, high):
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def _draw_customers(self, count):
        rows = self.random.integers(len(self.population), size=int(count))
        self.customers = self.population.take(rows).reset_index(drop=True)
        self.features = centred(self.population)[rows]

    def _trait(self):
        """A standardised sum of one to three terms: slopes, thresholds, segments or blends."""
        random, (count, width) = self.random, self.features.shape
        total = np.zeros(count)
        while not total.std():
            total = np.zeros(count)
            for _ in range(random.integers(1, 4)):
                first, second = self.features.T[random.integers(width, size=2)]
                high = first >= np.quantile(first, random.uniform(0.25, 0.75))
                blend = self.features @ random.normal(size=width)
                segment = high & (second > np.median(second))
                kinds = np.array([np.tanh(first), high, segment, np.tanh(blend / blend.std())])
                term = kinds[random.integers(len(kinds))]
                total += random.normal() * (term - term.mean()) / (term.std() or 1)
        return total / total.std()

    def _log_odds(self, actions, rate, spread, taste):
        """The sum of who responds at all, which action is better, and which suits whom."""
        random = self.random
        traits = np.column_stack([self._trait() for _ in range(random.integers(1, 4))])
        fit = traits @ random.normal(size=(traits.shape[1], actions)) / np.sqrt(traits.shape[1])
        keenness = random.uniform(0.2, 1.0) * self._trait()[:, None]
        return logit(rate) + keenness + spread * random.normal(size=actions) + taste * fit

    def _few_actions(self, personal):
        rate, uniform = self._log_uniform(0.01, 0.25), self.random.uniform
        self._draw_customers(np.clip(self._log_uniform(150, 2500) / rate, 2000, 60_000))
        spread = uniform(0, 0.3) if personal else uniform(0.1, 0.4)
        taste = uniform(0.15, 0.6) if personal else 0
        return self._log_odds(int(self._log_uniform(2.5, 13)), rate, spread, taste)

    def _task(self, odds, share_of_sales=0.25):
        """A response pays 1 or, in some tasks, a log-normal amount in unknown units."""
        random, chances = self.random, expit(odds).astype(np.float32)
        responses = (random.random((len(odds), 1)) < chances).astype(np.float32)
        if random.random() >= share_of_sales:
            return Task(self.customers, chances, responses)
        mean = random.choice([0.4, 40.0])
        amounts = random.lognormal(-0.32, 0.8, (len(odds), 1))  # Their mean is 1.
        return Task(self.customers, mean * chances, responses * mean * amounts)
