"""One stream of rounds, with the truth that its regret is measured against."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd


@dataclass
class Task:
    """`means` and `rewards` are rounds by actions. A mean of NaN marks an action not on offer."""

    contexts: pd.DataFrame
    means: np.ndarray
    rewards: np.ndarray
    items: pd.DataFrame | None = None  # The actions' features.
    batch: int = 1  # Rewards arrive together after this many rounds.
    has_zero: bool = True  # If not, the mean of uniform play stands for no reward.

    def __len__(self):
        return len(self.means)

    @cached_property
    def offered(self):
        return ~np.isnan(self.means)

    def regret(self, chosen):
        """The share of the best mean reward that was lost."""
        best = np.nanmax(self.means, axis=1).mean(dtype=float)
        earned = self.means[np.arange(len(self)), np.asarray(chosen)].mean(dtype=float)
        nothing = 0.0 if self.has_zero else self.means.mean(dtype=float)
        return float((best - earned) / (best - nothing))


def z_scores(table):
    """Of the numeric columns, over the whole table. A gap is 0, and an outlier at most 5."""
    numbers = table.select_dtypes("number")
    scores = (numbers - numbers.mean()) / numbers.std().replace(0, 1)
    return scores.fillna(0).clip(-5, 5).to_numpy(float)


def one_hot(table):
    """Of the other columns."""
    categories = table.drop(columns=table.select_dtypes("number").columns)
    if not categories.shape[1]:
        return np.zeros((len(table), 0))
    return pd.get_dummies(categories.astype(object)).to_numpy(float)


def centred(table):
    """The field tasks' numeric form of a table. Users' ids and texts are left out."""
    flags = one_hot(table.drop(columns=["user", "text"], errors="ignore"))
    return np.hstack([z_scores(table), 2 * (flags - flags.mean(axis=0))])
