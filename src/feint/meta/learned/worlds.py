"""Random contexts, and random scores of how well each action suits them."""

from typing import Any

import numpy as np
import polars as pl

from feint.compiled import Floats2

Random = np.random.Generator


def log_uniform(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def draw_world(random: Random, rounds: int, actions: int) -> tuple[pl.DataFrame, Floats2]:
    """Contexts, and by round and action the log-odds, up to a constant, of being the right one."""
    traits = int(log_uniform(random, 2, 30))
    skew = random.uniform(0, random.choice([0.0, 1.8, 4.0], p=[0.27, 0.5, 0.23]))
    popularity = -skew * np.log1p(random.permutation(actions)) * (1.5 if actions == 2 else 1)
    if random.random() < 0.5:
        hidden, scores = _clusters(random, rounds, traits, popularity)
    else:
        hidden = random.normal(size=(rounds, traits))
        shape = [_linear, _smooth, _rules, _ordered][random.choice(4, p=[0.25, 0.25, 0.35, 0.15])]
        strength = log_uniform(random, 0.5, 12)
        scores = strength * shape(random, hidden, actions) + popularity * (1 + strength / 4)
    return _observe(random, hidden), scores


def draw_lines(random: Random, rounds: int, actions: int) -> tuple[pl.DataFrame, Floats2]:
    """Contexts, and scores that are linear in them and unrelated between actions."""
    contexts = random.normal(size=(rounds, int(log_uniform(random, 2, 30))))
    offsets = random.choice([0.0, 0.7]) * random.normal(size=actions)
    return pl.DataFrame(contexts), _linear(random, contexts, actions) + offsets


def standardised(scores: Floats2) -> Floats2:
    centred = scores - scores.mean(axis=0)
    return centred / (centred.std() or 1.0)  # type: ignore[no-any-return]


def _relevance(random: Random, traits: int) -> Any:
    weights = random.exponential(size=traits) ** random.uniform(0, 2)
    return weights / np.linalg.norm(weights)


def _clusters(random: Random, rounds: int, traits: int, popularity: Any) -> tuple[Floats2, Floats2]:
    """Each action is right for a few Gaussian clusters of contexts."""
    actions, each = len(popularity), random.choice([1, 1, 2, 4])
    apart = log_uniform(random, 0.8, 9) * _relevance(random, traits)
    centres = apart * (
        random.normal(size=(actions, 1, traits)) + 0.6 * random.normal(size=(actions, each, traits))
    )
    widths = np.exp(random.uniform(0, 0.4) * random.normal(size=centres.shape))
    centres, widths = centres.reshape(-1, traits), widths.reshape(-1, traits)
    shares = np.repeat(np.exp(popularity), each)
    drawn = random.choice(len(shares), rounds, p=shares / shares.sum())
    hidden = centres[drawn] + widths[drawn] * random.normal(size=(rounds, traits))
    distances = (
        hidden**2 @ (widths**-2).T
        - 2 * hidden @ (centres / widths**2).T
        + ((centres / widths) ** 2).sum(1)
    )
    logs = np.log(shares) - np.log(widths).sum(1) - distances / 2
    return hidden, np.logaddexp.reduce(logs.reshape(rounds, actions, each), axis=2)


def _linear(random: Random, hidden: Floats2, outputs: int) -> Floats2:
    weights = random.normal(size=(hidden.shape[1], outputs))
    return standardised(hidden * _relevance(random, hidden.shape[1]) @ weights)


def _smooth(random: Random, hidden: Floats2, outputs: int) -> Floats2:
    angles = log_uniform(random, 0.6, 2.5) * _linear(random, hidden, 32) + random.uniform(0, 7, 32)
    return standardised(np.cos(angles) @ random.normal(size=(32, outputs)))


def _rules(random: Random, hidden: Floats2, outputs: int) -> Floats2:
    """A sum of conjunctions of thresholds."""
    count, chances = random.integers(2, 12) + outputs // 2, _relevance(random, hidden.shape[1]) ** 2
    holds = np.ones((len(hidden), count), bool)
    for depth in range(3):
        values = hidden[:, random.choice(len(chances), count, p=chances)] * random.choice(
            [-1, 1], count
        )
        holds &= (values > random.normal(-0.2, 0.6, count)) | (random.random(count) < 0.4 * depth)
    return standardised(holds @ random.normal(size=(count, outputs)))


def _ordered(random: Random, hidden: Floats2, outputs: int) -> Floats2:
    """The actions are grades of one quantity."""
    level = standardised(_linear(random, hidden, 1) + random.random() * _smooth(random, hidden, 1))
    return -((level - np.linspace(-1.5, 1.5, outputs)) ** 2) / 2


def _observe(random: Random, hidden: Floats2) -> pl.DataFrame:
    """What is recorded of the traits: mixed, skewed, rounded to categories, missing, and padded."""
    rounds, traits = hidden.shape
    seen = (hidden - hidden.mean(axis=0)) / hidden.std(axis=0)
    if random.random() < 0.35:
        width = int(traits * log_uniform(random, 1, 6 if rounds > 1000 else 20))
        seen = seen @ random.normal(size=(traits, width)) / np.sqrt(traits)
        seen += log_uniform(random, 0.05, 0.7) * random.normal(size=seen.shape)
    useless = int(log_uniform(random, 1, 40)) * (random.random() < 0.4)
    seen = np.c_[seen, random.normal(size=(rounds, useless))]
    skewed, categorical = random.choice([0, 0.3, 0.9], 2)
    missing, columns = random.choice([0, 0, 0, 0.1]), {}
    for i, values in enumerate(seen.T):
        if random.random() < categorical:
            levels = np.digitize(
                values, np.sort(random.normal(size=random.choice([1, 1, 2, 3, 6])))
            )
            columns[f"x{i}"] = pl.Series(levels).cast(pl.String if i % 3 else pl.Float64)
        else:
            shown = (
                np.exp(values * random.uniform(0.3, 1.3)) if random.random() < skewed else values
            )
            columns[f"x{i}"] = pl.Series(np.where(random.random(rounds) < missing, np.nan, shown))
    return pl.DataFrame(columns)
