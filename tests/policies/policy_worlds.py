"""Small problems for the tests of policy classes, and dense twins of the papers' quantities."""

import itertools

import numpy as np

from feint.features.keys import action_key
from feint.policies import Examples, Lookup


def random_examples(random, contexts=12, features=3, actions=3, ragged=True):
    """Tied and missing values, repeated contexts and, if `ragged`, offers that differ."""
    values = random.integers(0, 5, (contexts, features)).astype(float)
    present = random.random(values.shape) < 0.8
    offered = random.random((contexts, actions)) < (0.7 if ragged else 1)
    offered[np.arange(contexts), random.integers(0, actions, contexts)] = True
    counts = random.integers(1, 4, contexts).astype(float)
    return Examples(
        counts,
        np.r_[0, present.sum(axis=1).cumsum()],
        2 * present.nonzero()[1] + 2,
        values[present],
        np.r_[0, offered.sum(axis=1).cumsum()],
        np.array([action_key(int(a)) for a in offered.nonzero()[1]]),
        random.random(offered.sum()) * counts[offered.nonzero()[0]],
    )


def every_stump(examples):
    """The distinct plays of all stumps, one to a row, worked out a context at a time."""
    rows = [
        (
            dict(zip(examples.keys[a:b], examples.values[a:b], strict=True)),
            examples.actions[c:d].tolist(),
        )
        for (a, b), (c, d) in zip(
            itertools.pairwise(examples.entry_starts),
            itertools.pairwise(examples.pair_starts),
            strict=True,
        )
    ]
    named = [None, *set(examples.actions.tolist())]
    plays = set()
    for key, threshold, low, high in itertools.product(
        {0, *examples.keys.tolist()}, np.arange(5) - 0.5, named, named
    ):
        play = []
        for context, offer in rows:
            choice = high if key in context and context[key] > threshold else low
            play += [a == choice if choice in offer else 1 / len(offer) for a in offer]
        plays.add(tuple(play))
    return np.array(sorted(plays), float)


def variances(examples, plays, mixed, uniform_share):
    """V for each row of `plays`, under the randomised policy `mixed`."""
    sizes = np.diff(examples.pair_starts)
    chances = (1 - uniform_share) * mixed + uniform_share / np.repeat(sizes, sizes)
    return plays @ (np.repeat(examples.counts, sizes) / chances) / examples.counts.sum()


class World:
    """Four kinds of context, three actions, and twenty tables, the first of which is the best."""

    cells, actions = 4, 3

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.tables = self.random.integers(0, self.actions, (20, self.cells))
        self.policies = Lookup("cell", [dict(enumerate(t)) for t in self.tables.tolist()])

    def advice(self, cell):
        return np.eye(self.actions)[self.tables[:, cell]]

    def play(self, bandit, rounds):
        """Yields each round's cell, probabilities, action and reward, once it is learned.

        The first two rewards are 0 and 1, so that from then on they are their own unit scale.
        """
        for t in range(rounds):
            cell = int(self.random.integers(self.cells))
            decision = bandit.decide({"cell": cell, "noise": self.random.random()})
            mean = 0.9 if decision.action == self.tables[0, cell] else 0.1
            reward = float(t if t < 2 else self.random.random() < mean)
            bandit.learn(decision, reward)
            chances = np.array([decision.probabilities[a] for a in range(self.actions)])
            assert decision.probability == chances[decision.action]
            yield cell, chances, decision.action, reward
