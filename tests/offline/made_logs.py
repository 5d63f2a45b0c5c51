"""Logs with a known truth."""

import numpy as np
import polars as pl

from feint.formats import Batch, Log

ACTIONS = ["a", "b", "c"]
# Click rates by segment and action.
RATES = np.array([[0.6, 0.2, 0.1], [0.1, 0.7, 0.2]])
EVEN = np.full((2, 3), 1 / 3)
SKEWED = np.array([[0.1, 0.2, 0.7], [0.6, 0.3, 0.1]])


def best(context, actions):
    return ACTIONS[context["segment"]]


def frame(rows=2000, seed=0, logger=EVEN, rates=RATES, continuous=False):
    rng = np.random.default_rng(seed)
    segments = rng.integers(2, size=rows)
    chosen = (rng.random((rows, 1)) > logger[segments].cumsum(axis=1)[:, :-1]).sum(axis=1)
    columns = {"segment": segments} | ({"age": rng.random(rows)} if continuous else {})
    return pl.DataFrame(columns).with_columns(
        action=np.array(ACTIONS)[chosen],
        reward=(rng.random(rows) < rates[segments, chosen]).astype(float),
        probability=logger[segments, chosen],
    )


def batch(rows, **columns):
    """A frame from `frame` as a batch, with any of its optional columns."""
    chosen = np.searchsorted(ACTIONS, rows["action"].to_numpy())
    contexts = rows.drop("action", "reward", "probability")
    numbers = rows["reward"].to_numpy(), rows["probability"].to_numpy()
    return Batch(contexts, ACTIONS, chosen, *numbers, **columns)


def log(rows, **columns):
    return Log([batch(rows, **columns)])


def covers(result, truth):
    return result.low <= truth <= result.high
