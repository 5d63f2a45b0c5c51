"""Small random tasks whose actions have features, and come and go."""

from typing import Any, NamedTuple

import numpy as np

from feint.bandit import Stream, read_offer
from feint.compiled import Floats, Floats2, Ints
from feint.features import read_block


class CatalogueTask(NamedTuple):
    """`expected[t, position]` is the mean reward of the action at that position in round `t`."""

    stream: Stream
    expected: Floats2

    def regrets(self, played: Stream) -> Floats:
        """By round, for `stream` or a replay of it that has been played."""
        expected = self.expected[played.order]
        earned = np.take_along_axis(expected, played.positions[:, None], 1)[:, 0]
        return expected.max(1) - earned  # type: ignore[no-any-return]


class _Population(NamedTuple):
    features: list[dict[str, Any]]
    traits: Floats2


def catalogue_task(random: np.random.Generator, rounds: int) -> CatalogueTask:
    """Rewards mix the match of the two sides, what an action's features say alone, and what they
    leave unsaid. The mix, the kind of features, the turnover and the noise are all drawn."""
    live = int(np.exp(random.uniform(np.log(4), np.log(40))))
    offered = _turnover(random, rounds, live)
    size, comparable = int(random.integers(2, 13)), random.random() < 0.5
    categorical = random.random(1 if comparable else 2) < 0.5
    contexts = _population(random, rounds, size, categorical[0])
    actions = _population(random, int(offered.max()) + 1, size, categorical[-1])

    link = np.eye(size) if comparable else random.normal(size=(size, size))
    effects = (
        np.take_along_axis(contexts.traits @ link @ actions.traits.T, offered, 1),
        (actions.traits @ random.normal(size=size))[offered],
        random.normal(size=len(actions.traits))[offered],
        contexts.traits @ random.normal(size=(size, 1)),
    )
    shares = random.dirichlet([2.0, 1.0, 0.7, 0.5])
    scores = sum(
        np.sqrt(share) * (effect - effect.mean()) / (effect.std() + 1e-9)
        for share, effect in zip(shares, effects, strict=True)
    )
    expected, rewards = _rewards(random, np.asarray(scores))

    offers = [
        read_offer({name: actions.features[name] for name in names}) for names in offered.tolist()
    ]
    stream = Stream.queries(read_block(contexts.features), offers, list(rewards))
    return CatalogueTask(stream, np.take_along_axis(expected, stream.columns.reshape(-1, live), 1))


def _turnover(random: np.random.Generator, rounds: int, live: int) -> Ints:
    """By round, the names on offer. Each place is refilled at its own random times."""
    lifetime = np.exp(random.uniform(0.0, np.log(20 * rounds)))
    arrivals = random.random((live, rounds)) < 1 / lifetime
    arrivals[:, 0] = True
    names: Ints = arrivals.cumsum() - 1
    return names.reshape(live, rounds).T


def _population(
    random: np.random.Generator, count: int, size: int, categorical: bool
) -> _Population:
    """Each member shows its traits, as a category or a vector, beside one that means nothing."""
    if categorical:
        levels = random.integers(size, size=count)
        traits, shown = np.eye(size)[levels], [f"kind {level}" for level in levels]
    else:
        traits = random.normal(size=(count, size))
        shown = list(traits + random.uniform(0.0, 0.5) * random.normal(size=traits.shape))
    idle = random.normal(size=count).tolist()
    pairs = zip(shown, idle, strict=True)
    return _Population([{"traits": one, "idle": other} for one, other in pairs], traits)


def _rewards(random: np.random.Generator, scores: Floats2) -> tuple[Floats2, Floats2]:
    """Expected and drawn rewards: clicks, or numbers with Gaussian noise."""
    if random.random() < 0.6:
        odds = random.uniform(0.5, 2.5) * scores + random.uniform(-3.5, 0.5)
        expected = 1 / (1 + np.exp(-odds))
        return expected, (random.random(scores.shape) < expected).astype(float)
    noise = np.exp(random.uniform(np.log(0.1), np.log(3.0)))
    return scores, scores + noise * random.normal(size=scores.shape)
