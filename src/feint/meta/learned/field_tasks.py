"""Training tasks like users' own: rare rewards, weak effects, many actions and long runs."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.signal import lfilter
from scipy.special import expit, ndtr

from feint.compiled import Floats, Floats2, Ints
from feint.meta.learned.worlds import Random, draw_world, log_uniform, standardised

LONGEST = 100_000
_MOST_CELLS = 2_000_000
_POPULATION = 4000


class Market(NamedTuple):
    """`expected` and `rewards` are by round and action; `offered` lists each round's actions."""

    contexts: Any
    expected: Floats2
    rewards: Floats2
    features: list[dict[str, Any]] | None = None
    offered: Ints | None = None


def _visitors(random: Random, rounds: int, traits: int) -> tuple[pl.DataFrame, Floats2, Ints]:
    """Each round's context, some standardised traits that it reveals, and who came."""
    people, scores = draw_world(random, _POPULATION, traits + 1)
    scores = np.maximum(scores - scores.mean(axis=1, keepdims=True), -12)[:, :traits]
    scores = np.column_stack([standardised(np.tanh(standardised(one) / 2)) for one in scores.T])
    frequent = random.lognormal(0, random.choice([0.0, 1.0, 2.0]), _POPULATION)
    who = random.choice(_POPULATION, rounds, p=frequent / frequent.sum())
    return people[:, :30][who], scores[who], who


def _length(random: Random, rate: float, actions: int, longest: int) -> int:
    """Teams run a test until it has had some dozens to some thousands of successes."""
    successes = log_uniform(random, 60, 4000) * max(1.0, actions / 30) ** 0.5
    return int(np.clip(successes / rate, 500, min(longest, _MOST_CELLS // actions)))


def _wandering(random: Random, rounds: int, count: int) -> Floats2:
    """Standardised series that forget their past at some random pace."""
    keep = np.exp(-log_uniform(random, 0.3, 30) / rounds)
    steps = random.normal(size=(rounds, count)) * np.sqrt(1 - keep**2)
    return lfilter([1.0], [1.0, -keep], steps, axis=0) + 0.0  # type: ignore[no-any-return]


def _calendar(random: Random, rounds: int, actions: int) -> Floats2:
    """What time does to the log-odds: days and trends for all, and sometimes fashions."""
    effect = np.zeros((rounds, 1))
    if random.random() < 0.25:
        day = (
            np.arange(rounds)[:, None] * log_uniform(random, 1, 20) / rounds + random.random()
        ) % 1
        shape = (
            standardised(np.abs(day - 0.5))
            if random.random() < 0.5
            else _wandering(random, rounds, 1)
        )
        effect = log_uniform(random, 0.1, 0.7) * shape
        if random.random() < 0.4:
            effect = effect + log_uniform(random, 0.1, 0.5) * _wandering(random, rounds, actions)
    return effect


def _appeal(random: Random, actions: int) -> Floats:
    return log_uniform(random, 0.12, 0.8) * random.standard_t(10, actions)


def _tastes(random: Random, traits: Floats2, actions: int, chance: float) -> Floats2:
    """Who responds at all and, with some `chance`, who prefers what."""
    keenness = random.choice([0.0, log_uniform(random, 0.15, 1.2)], p=[0.15, 0.85]) * traits[:, :1]
    if random.random() > chance:
        return keenness  # type: ignore[no-any-return]
    rank = random.integers(1, traits.shape[1])
    loadings = random.normal(size=(rank, actions)) / np.sqrt(rank)
    return keenness + log_uniform(random, 0.15, 1.0) * traits[:, 1 : 1 + rank] @ loadings  # type: ignore[no-any-return]


def _outcomes(random: Random, chances: Floats2, traits: Floats2) -> tuple[Floats2, Floats2]:
    """Clicks, or sales whose size may depend on the action and the buyer, less any costs."""
    actions, won = chances.shape[1], random.random(chances.shape) < chances
    if random.random() < 0.65:
        costs = (random.random() < 0.15) * chances.mean() * random.uniform(0, 0.5, actions)
        return chances - costs, won - costs
    by_action, by_buyer = random.choice([0, 0, 0.1, 0.4], 2)
    sizes = np.exp(by_action * random.normal(size=actions) + by_buyer * traits[:, -1:])
    shape = log_uniform(random, 0.7, 20)
    return chances * sizes, won * sizes * random.gamma(shape, 1 / shape, (len(chances), 1))


def experiment(random: Random, longest: int) -> Market:
    """Variants of a page, a subject line or an offer, with or without a context."""
    actions = int(log_uniform(random, *((2.3, 15) if random.random() < 0.82 else (15, 220))))
    rate = log_uniform(random, 0.005, 0.5)
    rounds = _length(random, rate, actions, longest)
    contexts: Any
    contexts, traits, _ = _visitors(random, rounds, 5)
    odds = np.log(rate / (1 - rate)) + _appeal(random, actions) + _calendar(random, rounds, actions)
    if random.random() < 0.2:
        contexts, traits = np.zeros((rounds, 0)), 0 * traits
    return Market(
        contexts, *_outcomes(random, expit(odds + _tastes(random, traits, actions, 0.45)), traits)
    )


def pricing(random: Random, longest: int) -> Market:
    """Buyers have a log-normal or exponential willingness to pay, and most never buy."""
    actions, interest = int(log_uniform(random, 4, 30)), log_uniform(random, 0.05, 1)
    rounds = _length(random, interest / 2, actions, min(longest, 15_000))
    contexts, traits, _ = _visitors(random, rounds, 2)
    ladder = np.geomspace if random.random() < 0.4 else np.linspace
    prices = ladder(random.uniform(0.2, 0.7), random.uniform(1.3, 4), actions)
    means = np.exp(random.choice([0, 0.15, 0.4]) * traits[:, :1] + random.normal(0, 0.25))
    if random.random() < 0.7:
        chances = interest * ndtr(np.log(means / prices) / log_uniform(random, 0.15, 0.9))
    else:
        chances = interest * np.exp(-((prices / means) ** random.uniform(1, 3.5)))
    margins = prices - random.choice([0, 0.5 * prices[0]])
    won = random.random(chances.shape) < chances
    return Market(
        contexts, margins * chances, margins * won, [{"price": p} for p in prices.tolist()]
    )


def tuning(random: Random, longest: int) -> Market:
    """A dose, a delay or a discount: some settings on a scale, with a smooth hump or two."""
    actions, rate = int(log_uniform(random, 5, 40)), log_uniform(random, 0.02, 0.5)
    rounds = _length(random, rate, actions, min(longest, 10_000))
    contexts, traits, _ = _visitors(random, rounds, 3)
    levels = np.linspace(0, 1, actions)
    apart = levels - random.choice([0, 0.1, 0.2]) * traits[:, 1:2]
    humps = sum(
        log_uniform(random, 0.3, 3)
        * np.exp(-(((apart - random.random()) / log_uniform(random, 0.12, 0.7)) ** 2))
        for _ in range(random.integers(1, 3))
    )
    odds = np.log(rate / (1 - rate)) + humps - np.max(humps) + _tastes(random, traits, actions, 0)
    features = [{"level": level} for level in levels.tolist()]
    if random.random() < 0.3:
        noise = log_uniform(random, 0.5, 4) * random.normal(size=odds.shape)
        return Market(contexts, odds, odds + noise, features)
    return Market(contexts, expit(odds), 1.0 * (random.random(odds.shape) < expit(odds)), features)


def storefront(random: Random, longest: int) -> Market:
    """Items of a few kinds are replaced at random, and visitors with hidden tastes come back."""
    live, kinds = int(log_uniform(random, 5, 40)), int(random.integers(3, 13))
    rate, count = log_uniform(random, 0.02, 0.3), int(live * log_uniform(random, 1, 6))
    rounds = _length(random, rate, count, min(longest, 12_000))
    contexts, traits, who = _visitors(random, rounds, 4)
    kind, quality = random.integers(kinds, size=count), random.normal(size=(count, 2))
    by_kind = _appeal(random, kinds) + _tastes(random, traits, kinds, 0.8)
    if random.random() < 0.7:
        contexts = contexts.with_columns(visitor=pl.Series(who).cast(pl.String))
        by_kind = by_kind + random.uniform(0, 0.9) * random.normal(size=(_POPULATION, kinds))[who]
    odds = np.log(rate / (1 - rate)) + by_kind[:, kind] + _appeal(random, count)
    odds = odds + quality @ (random.choice([0, 0.15, 0.4], 2) * random.normal(size=2))
    offered = np.tile(np.arange(live), (rounds, 1))
    for item, start in enumerate(np.sort(random.integers(rounds, size=count - live)), live):
        offered[start:, random.integers(live)] = item
    features = [
        {"kind": f"k{one}", "stars": stars, "weight": np.exp(weight / 2)}
        for one, (stars, weight) in zip(kind.tolist(), quality.tolist(), strict=True)
    ]
    return Market(contexts, *_outcomes(random, expit(odds), 0 * traits), features, offered)


def _prompts(random: Random, rounds: int, traits: int) -> tuple[list[dict[str, Any]], Floats2]:
    """Texts from a mixture of topics, and traits that follow the topic."""
    topics, words = int(log_uniform(random, 3, 30)), int(log_uniform(random, 300, 5000))
    topic = random.integers(topics, size=rounds)
    ranks = (words ** random.random((rounds, int(log_uniform(random, 6, 40))))).astype(int)
    own = random.random(ranks.shape) < random.uniform(0.1, 0.5)
    codes = np.where(own, (ranks * 7919 + 104_729 * (1 + topic[:, None])) % words, ranks)
    texts = [{"text": " ".join(f"w{code}" for code in row)} for row in codes.tolist()]
    return texts, standardised(random.normal(size=(topics, traits)))[topic]


def scoring(random: Random, longest: int) -> Market:
    """Ratings, grades and run times: a number each round, whose noise is most of it."""
    actions = int(log_uniform(random, 2.3, 50))
    rounds = min(int(log_uniform(random, 600, 10_000)), longest)
    contexts, traits = (_prompts if random.random() < 0.4 else _visitors)(random, rounds, 5)[:2]
    scores = (1 + random.random()) * (
        _appeal(random, actions) + _tastes(random, traits, actions, 0.8)
    )
    scores = scores + np.zeros((rounds, 1)) + _calendar(random, rounds, actions)
    noise = random.normal(size=scores.shape)
    form = random.integers(4)
    if form == 0:
        return Market(contexts, scores, scores + 1.5 * noise)
    if form == 1:  # A time, where less is better.
        return Market(contexts, -np.exp(scores / 2 + 0.32), -np.exp(scores / 2 + 0.8 * noise))
    scores += random.normal()
    if form == 2:  # A grade from 0 to 1, which is often near an end.
        return Market(contexts, ndtr(scores / np.sqrt(1 + 1.5**2)), ndtr(scores + 1.5 * noise))
    return Market(contexts, expit(scores), 1.0 * (random.random(scores.shape) < expit(scores)))


MARKETS = {
    "experiment": experiment,
    "pricing": pricing,
    "tuning": tuning,
    "storefront": storefront,
    "scoring": scoring,
}
