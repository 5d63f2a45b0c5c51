"""Ratios of mean regrets on the same tasks."""

import numpy as np


def ratio_of_means(ours, theirs):
    """With its standard error."""
    ratio = ours.mean() / theirs.mean()
    return ratio, (ours - ratio * theirs).sem() / theirs.mean()


def against(tasks, earlier):
    """Feint's regret over that of an earlier run, both above the floor: the mean over the suites,
    and its standard error."""
    both = tasks.merge(
        earlier[["suite", "name", "feint"]], on=["suite", "name"], suffixes=("", "0")
    )
    ratios, errors = np.transpose(
        [
            ratio_of_means(own.feint - own.floor, own.feint0 - own.floor)
            for _, own in both.groupby("suite")
        ]
    )
    return ratios.mean(), np.linalg.norm(errors) / len(errors)
