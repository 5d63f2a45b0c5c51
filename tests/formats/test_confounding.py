"""Weights are given to the logs that need them, and to no others."""

import numpy as np
import polars as pl
import pytest

from feint.formats import read_log
from feint.formats.confounding import correcting_weights
from feint.formats.joining import joined
from feint.formats.streams import context_block


def logged(rng, chance, means, **context):
    """Action 1 has this chance, and `means` gives each row's rate for the chosen action."""
    action = 1 * (rng.random(len(chance)) < chance)
    reward = rng.random(len(chance)) < means(action)
    columns = {
        "action": action,
        "reward": reward,
        "probability": np.where(action, chance, 1 - chance),
    }
    return pl.DataFrame(context | columns)


def weights_of(source):
    batch = joined(list(read_log(source)))
    weigh = correcting_weights(batch, context_block)
    return batch, weigh and weigh(batch)


def keen_users(seed, rows=6000, scale=1.0):
    rng = np.random.default_rng(seed)
    keen = rng.random(rows) < 0.5
    return logged(
        rng,
        np.where(keen, 0.15, 0.85),
        lambda action: scale * (0.15 + 0.5 * keen + 0.15 * action),
        keen=keen,
        noise=rng.normal(size=rows),
    )


@pytest.mark.parametrize(("rows", "scale"), [(6000, 1), (30_000, 0.05)])
def test_a_hidden_cause_is_corrected(rows, scale):
    batch, weights = weights_of(keen_users(0, rows, scale).drop("keen"))
    for action, truth in ((0, 0.40), (1, 0.55)):
        own = batch.chosen == batch.actions.index(action)
        mean = np.average(batch.rewards[own], weights=weights[own])
        assert mean == pytest.approx(scale * truth, rel=0.15)
        inverse = 1 / batch.probabilities[own]
        assert weights[own].sum() == pytest.approx(inverse.sum() ** 2 / (inverse @ inverse))


def test_one_tiny_probability_does_not_outweigh_the_log():
    log = keen_users(0).drop("keen")
    log[0, "probability"] = 1e-12
    _, weights = weights_of(log)
    assert weights.sum() > 2000 and weights[0] < 0.02 * weights.sum()


def good_log(kind, seed, rows=5000):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, rows))
    if kind == "the cause is in the context":
        return keen_users(seed)
    if kind == "rare clicks and wild probabilities":
        return logged(rng, rng.beta(0.4, 0.4, rows).clip(1e-3, 0.999), lambda _: 0.004, x=x)
    if kind == "a curve":
        chance = np.where(abs(x) > 1, 0.9, 0.1)
        return logged(rng, chance, lambda action: 0.2 + 0.2 * action * np.minimum(abs(x), 3), x=x)
    if kind == "an interaction":
        match = (x > 0) == (y > 0)
        chance = np.where(match, 0.9, 0.1)
        return logged(rng, chance, lambda action: 0.2 + 0.5 * action * match, x=x > 0, y=y > 0)
    city = rng.integers(60, size=rows)
    rates = rng.uniform(0.1, 0.9, 60)[city]
    return logged(rng, rates, lambda action: np.where(action, rates, 0.5), city=city.astype(str))


@pytest.mark.parametrize(
    "kind",
    [
        "the cause is in the context",
        "rare clicks and wild probabilities",
        "a curve",
        "an interaction",
        "many categories",
    ],
)
def test_a_good_log_gets_no_weights(kind):
    assert all(weights_of(good_log(kind, seed))[1] is None for seed in range(8))


def test_the_features_of_actions_count_as_known():
    rng, rows = np.random.default_rng(0), []
    for liked, topic in rng.integers(2, size=(2000, 2)).tolist():
        chance = 0.8 if liked == topic else 0.2
        action = int(rng.random() >= chance)
        rows.append(
            {
                "liked": f"t{liked}",
                "actions": {0: {"topic": f"t{topic}"}, 1: {"topic": f"t{1 - topic}"}},
                "action": action,
                "probability": 1 - chance if action else chance,
                "reward": rng.normal(liked == topic ^ action),
            }
        )
    assert weights_of(rows)[1] is None
    assert weights_of([row | {"liked": None} for row in rows])[1] is not None
