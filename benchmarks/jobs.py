"""Three of the manual's jobs on measured rewards. benchmarks/budget.py has routing.

Usage: python benchmarks/jobs.py DATA [SEEDS]
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import feint

ATTENTION = (1.0, 0.5)


def campaign(trial, seed):
    """Eight mailings. Only a customer whom the trial gave the same e-mail has a known outcome."""
    actions = sorted(trial["action"].unique())
    bandit = feint.Bandit(actions, holdout=0.2, baseline="none", seed=seed)
    for wave in trial.sample(fraction=1, shuffle=True, seed=seed).iter_slices(len(trial) // 8):
        decisions = bandit.decide_many(wave.drop("action", "reward"))
        known = (decisions.to_frame()["action"] == wave["action"]).arg_true()
        bandit.learn_many([decisions[row] for row in known], wave["reward"].gather(known))
    return bandit.lift()[:3]


def warm_start(trial, seed):
    """The lift over the trial in 8,000 rows, of a new bandit and of one fitted on the others."""
    trial = trial.sample(fraction=1, shuffle=True, seed=seed)
    new = feint.read_log(trial[:8000], probability=1 / 3)
    fitted = feint.Bandit(seed=seed).fit(trial[8000:], probability=1 / 3)
    return [feint.evaluate(new, one).lift for one in (feint.Bandit(seed=seed), fitted)]


def front_page(headlines, seed, views=10_000):
    """Clicks a page over uniform play's, and the best page's. The rates are measured, and the
    second slot is taken to get half the attention."""
    random = np.random.default_rng(seed)
    rates = random.choice((headlines["clicks"] / headlines["impressions"]).to_numpy(), 20, False)
    bandit, earned = feint.Bandit(range(20), wait=100, seed=seed), 0.0
    for view in range(views):
        for decision in bandit.rank(None, 2, time=view):
            earned += (chance := rates[decision.action] * ATTENTION[decision.slot])
            if random.random() < chance:
                bandit.reward(decision.id, 1)
    uniform = rates.mean() * sum(ATTENTION)
    return earned / views / uniform, np.sort(rates)[:-3:-1] @ ATTENTION / uniform


def main(data, seeds=3):
    folder = Path(data, "rewards")
    trial = pl.read_csv(folder / "trial-hillstrom.csv.gz")
    trial = trial.select(pl.exclude("probability", "^aux_.*$"))
    headlines = pl.read_csv(folder / "upworthy.csv.gz")
    print("Visits by e-mail:", dict(trial.group_by("action").agg(pl.mean("reward")).rows()))
    for job, source in [(campaign, trial), (warm_start, trial), (front_page, headlines)]:
        runs = np.array([job(source, seed) for seed in range(int(seeds))])
        print(f"{job.__name__}: mean {runs.mean(axis=0).round(4)} of\n{runs.round(4)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
