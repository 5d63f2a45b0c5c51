"""The peers on field tasks. They get the whole table's scales and topics, and the rewards'."""

from itertools import product

import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_predict

from . import learners, vowpal
from .task import centred, one_hot, z_scores

_PLAIN = (1.0, 1.0)
_COVER = "--cover 4 --psi 0.1 --nounif --cb_type dr -l 0.02"
_SLOW, _FAST = (f"--squarecb --gamma_scale 300 -l {rate}" for rate in (0.02, 0.2))
_RULES = (("ucb", 0.5), ("ucb", 1.0), ("ucb", 2.0), ("ucb", 3.0), ("sample", 0.5))

# What `--tune` found: Thompson sampling's width, the linear model, and Vowpal Wabbit's options.
_BEST = {
    "variants": (0.7, ("hybrid", "ucb", 1.0, 1e5), _FAST),
    "segments": (0.35, ("hybrid", "ucb", 1.0, 1e3), _FAST),
    "many": (0.35, ("hybrid", "ucb", 2.0, 1e5), _FAST),
    "campaigns": (0.5, ("hybrid", "ucb", 0.5, 1e3), None),
    "seasons": (0.5, ("hybrid", "ucb", 3.0, 1e4), _SLOW),
    "catalogue": (0.35, ("crosses", "ucb", 1.0, 1e2), _FAST),
    "prices": (0.5, ("hybrid", "sample", 0.5, 1e4), _FAST),
    "headlines": (0.35, ("hybrid", "ucb", 1.0, 1e1), _FAST),
    "trials": (0.7, ("hybrid", "ucb", 0.5, 1e5), _FAST),
    "matrices": (0.5, ("hybrid", "ucb", 1.0, 1e3), _COVER),
}
BEST = {
    suite: {"plain": _PLAIN, "thompson": (width, 1.0), "linear": model} | ({"vw": vw} if vw else {})
    for suite, (width, model, vw) in _BEST.items()
}


def grid(suite, peer):
    if peer == "plain":
        return [_PLAIN]
    if peer == "thompson":
        return [_PLAIN, (0.7, 1.0), (0.5, 1.0), (0.35, 1.0), (0.5, 0.9998)]
    if peer == "vw":
        return [
            "--epsilon 0.05 -l 0.02",
            _COVER,
            "--squarecb --gamma_scale 10 -l 0.02",
            _SLOW,
            _FAST,
        ]
    models = {"catalogue": ["crosses"], "prices": ["hybrid", "crosses"]}.get(suite, ["hybrid"])
    return [
        (model, *rule, penalty)
        for model, rule, penalty in product(models, _RULES, (1e1, 1e2, 1e3, 1e4, 1e5))
        if model == "hybrid" or penalty < 1e5
    ]


def _features(task):
    """A text becomes 32 components of the whole table's TF-IDF."""
    if "text" not in task.contexts:
        return centred(task.contexts)
    counts = TfidfVectorizer(sublinear_tf=True, min_df=2).fit_transform(
        task.contexts.text.fillna("")
    )
    topics = TruncatedSVD(32, random_state=0).fit_transform(counts)
    return np.c_[centred(task.contexts), (topics - topics.mean(axis=0)) / topics.std()]


def _rewards(task, standardise=True):
    rewards = np.where(task.offered, task.rewards.astype(float), np.nan)
    return (rewards - np.nanmean(rewards)) / np.nanstd(rewards) if standardise else rewards


def thompson(task, setting):
    binary = bool(np.isin(task.rewards, (0, 1)).all())
    return learners.thompson(_rewards(task, not binary), binary, task.batch, *setting)


def linear(task, setting):
    (model, rule, *numbers), items = setting, task.items
    features = np.ascontiguousarray(np.c_[np.ones(len(task)), _features(task)])
    if model == "hybrid":
        return learners.hybrid(features, _rewards(task), task.batch, rule == "sample", *numbers)
    sizes, kinds = z_scores(items), one_hot(items)
    traits = np.c_[sizes, kinds] if kinds.size else np.c_[sizes, np.ones(len(items)), sizes**2 - 1]
    users = pd.factorize(task.contexts.get("user", np.zeros(len(task))))[0]
    traits = np.ascontiguousarray(traits)
    return learners.crosses(features, users, traits, _rewards(task), rule == "sample", *numbers)


def vw(task, options):
    contexts = vowpal.spelled(_features(task), 4)
    costs = -(task.rewards - task.rewards.min()) / np.ptp(np.quantile(task.rewards, [0, 0.999]))
    if task.items is None:
        options = f"--loss0 -1 --loss1 0 -b 20 {options}"
        return vowpal.simulated(contexts, 1 + costs.astype(float), 3, options)
    users = task.contexts.get("user", [""] * len(task))
    contexts = list(map(" ".join, zip(contexts, users, strict=True)))
    return vowpal.with_items(contexts, centred(task.items), task.offered, costs, options)


def floors(tasks):
    return {suite: _floor(task) if suite == "matrices" else 0.0 for suite, task in tasks.items()}


def _floor(task):
    """The regret of the best policy that is fitted to every action's reward."""
    features, leads = _features(task), task.means - task.means.mean(axis=1, keepdims=True)
    trees = ExtraTreesRegressor(60, min_samples_leaf=10, max_features=0.3, random_state=0)
    line, forest = (
        cross_val_predict(model, features, leads, cv=KFold(5))
        for model in (RidgeCV(np.logspace(0, 5, 11)), trees)
    )
    constant = np.broadcast_to(task.means.mean(axis=0), leads.shape)
    return min(task.regret(fit.argmax(axis=1)) for fit in (constant, line, forest, line + forest))


PEERS = {"plain": thompson, "thompson": thompson, "linear": linear, "vw": vw}
