"""The peers on labelled tables. They get the whole table's scales, and the rewards' range."""

from itertools import product

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.svm import SVC

from . import learners, vowpal
from .labelled import MOST_ROUNDS, WIDE_FEATURES, features

_COVER = "--cover 4 --psi 0.1 --nounif --cb_type dr"
_RULES = (
    *("--epsilon 0", "--epsilon 0.02", "--bag 4 --greedify", _COVER),
    "--regcbopt --mellowness 0.001",
    *("--squarecb --gamma_scale 10", "--squarecb --gamma_scale 1000"),
)
_RATES = ("-l 0.02", "-l 0.1", "-l 0.5", "--coin")
_COSTS, _GAINS = "--loss0 0 --loss1 1", "--loss0 -1 --loss1 0"

# What `--tune` found. LinUCB's settings are alpha, the penalty, and the rounds between restarts.
BEST = {
    "labels": {"vw": f"{_COVER} -l 0.5 {_GAINS}", "linucb": (0.5, 10.0, MOST_ROUNDS)},
    "wide": {"vw": f"{_COVER} -l 0.1 {_GAINS}", "linucb": (0.25, 10.0, MOST_ROUNDS)},
    "clicks": {"vw": f"{_COVER} -l 0.1 {_GAINS}", "linucb": (0.25, 100.0, MOST_ROUNDS)},
    "revenue": {"vw": f"{_COVER} -l 0.1 {_GAINS}", "linucb": (0.25, 1000.0, MOST_ROUNDS)},
    "delayed": {"linucb": (0.1, 10.0, MOST_ROUNDS)},
    "drift": {"vw": f"{_COVER} -l 0.1 {_COSTS}", "linucb": (1.0, 100.0, 1000)},
}


def grid(suite, peer):
    if peer == "vw":
        return list(map(" ".join, product(_RULES, _RATES, (_COSTS, _GAINS))))
    restarts = (MOST_ROUNDS, 1500, 1000, 500) if suite == "drift" else (MOST_ROUNDS,)
    return list(product((0.05, 0.1, 0.25, 0.5, 1.0, 2.0), (1.0, 10.0, 100.0, 1000.0), restarts))


def _unit_rewards(task):
    top = max(np.quantile(task.rewards, 0.99), task.rewards.max() / 20)
    return np.minimum(task.rewards / top, 1)


def vw(task, options):
    contexts = vowpal.spelled(features(task.contexts), 5)
    return vowpal.simulated(contexts, 1 - _unit_rewards(task), 4, f"-b 22 {options}")


def linucb(task, setting):
    """Its cost is quadratic in the features, so a wide table is cut to 64 principal components."""
    (alpha, penalty, restart), numeric = setting, features(task.contexts)
    if numeric.shape[1] > WIDE_FEATURES:
        numeric = PCA(64, random_state=0).fit_transform(numeric)
        numeric /= numeric.std()
    numeric = np.ascontiguousarray(np.c_[numeric, np.full(len(task), penalty**0.5)])
    return learners.linucb(numeric, _unit_rewards(task), task.batch, alpha, penalty, restart)


def floors(tasks):
    """For all of a table's tasks: the least error of four classifiers that see every label."""
    task = next(iter(tasks.values()))
    numeric, labels = features(task.contexts), task.means.argmax(axis=1)
    classifiers = (
        LogisticRegression(max_iter=200),
        SVC(C=3.0),
        ExtraTreesClassifier(60, random_state=0),
        RandomForestClassifier(60, min_samples_leaf=3, random_state=0),
    )
    folds = KFold(5, shuffle=True, random_state=0)
    guesses = (cross_val_predict(one, numeric, labels, cv=folds) for one in classifiers)
    return dict.fromkeys(tasks, min(map(task.regret, guesses)))


PEERS = {"vw": vw, "linucb": linucb}
