"""Field tasks whose rewards were measured: headline tests, randomised trials and full matrices."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from .task import Task, centred

_TRIAL_ROUNDS = 2 * (5000, 10_000, 15_000, 20_000, 30_000, 40_000)
_MATRIX_ROUNDS = 8000
_FILES_AND_RUNS = {"trials": ("trial", len(_TRIAL_ROUNDS)), "matrices": ("matrix", 3)}


def names(data, suite):
    if suite == "headlines":
        return list(map(str, range(120)))
    prefix, runs = _FILES_AND_RUNS[suite]
    paths = sorted(data.glob(f"rewards/{prefix}-*.csv.gz"))
    return [f"{path.name[: -len('.csv.gz')]} {run}" for path in paths for run in range(runs)]


def _read(data, name):
    stem, run = name.split()
    table = pd.read_csv(data / "rewards" / f"{stem}.csv.gz", low_memory=False)
    outcomes = [
        column
        for column in table
        if column.startswith(("r_", "aux_")) or column in ("action", "reward", "probability")
    ]
    return table[outcomes], table.drop(columns=outcomes), int(run)


def headlines(data, name):
    """One of Upworthy's tests, for as long as it ran, at the click rates that it observed."""
    random, tests = np.random.default_rng(int(name)), pd.read_csv(data / "rewards/upworthy.csv.gz")
    test = tests[tests.test == random.choice(tests.test.unique())]
    rounds = test.impressions.sum()
    rates = np.tile(
        random.permutation(test.clicks.to_numpy() / test.impressions.values), (rounds, 1)
    )
    clicks = random.random((rounds, 1)) < rates
    return Task(pd.DataFrame(index=range(rounds)), rates, clicks.astype(float))


def trials(data, name):
    """The truth is a logistic regression on the whole trial, with the arms' slopes pooled."""
    outcomes, contexts, run = _read(data, name)
    arms, labels = pd.factorize(outcomes.action, sort=True)
    success, features = outcomes.reward > outcomes.reward.mean(), centred(contexts)
    # Scaling a column down penalises its weight more, so an arm's own slopes stay small.
    own = 0.05 * np.c_[np.full(len(features), 20.0), features]

    def design(played):
        return np.hstack([features, *(own * np.c_[played == arm] for arm in range(len(labels)))])

    model = LogisticRegression(max_iter=500, tol=1e-6).fit(design(arms), success)
    odds = [model.decision_function(design(np.full_like(arms, arm))) for arm in range(len(labels))]
    random = np.random.default_rng(run)
    rows = random.integers(len(contexts), size=_TRIAL_ROUNDS[run])
    chances = expit(np.transpose(odds)[rows])
    lost, won = (
        outcomes.reward[side].groupby(arms[side]).first().values for side in (~success, success)
    )
    rewards = np.where(random.random((len(rows), 1)) < chances, won, lost)
    customers = contexts.take(rows).reset_index(drop=True)
    return Task(customers, lost + (won - lost) * chances, rewards, has_zero=False)


def matrices(data, name):
    """Every action's reward is known, but not its mean, so no policy can reach a regret of 0."""
    outcomes, contexts, run = _read(data, name)
    rows = np.random.default_rng(run).permutation(len(contexts))[:_MATRIX_ROUNDS]
    rewards = outcomes.filter(regex="^r_").to_numpy(float)[rows]
    return Task(contexts.take(rows).reset_index(drop=True), rewards, rewards, has_zero=False)


SUITES = {"headlines": headlines, "trials": trials, "matrices": matrices}
