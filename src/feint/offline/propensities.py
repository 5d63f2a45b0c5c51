"""Probabilities for a log that has none, estimated from its contexts."""

import warnings
from collections.abc import Callable

import numpy as np

from feint.formats import Batch
from feint.formats.table import Floats, Integers
from feint.offline.design import Design, Matrix

_FOLDS = 5
_TRAINING_ROWS = 20_000
_MOST_ACTIONS = 1000
_CERTAIN = 0.995


def estimated_probabilities(batch: Batch) -> Floats:
    """Each logged action's chance under a logistic regression fitted on other rows."""
    count = len(batch.actions)
    if count > _MOST_ACTIONS:
        raise ValueError(
            f"{batch.source} has {count:,} actions, but probabilities can be estimated for at "
            f"most {_MOST_ACTIONS:,}. Log the probability that each action was drawn with."
        )
    matrix = Design(batch.contexts)[:]
    order = np.random.default_rng(0).permutation(len(batch))
    folds = np.array_split(order, min(_FOLDS, len(batch)))
    probabilities = np.empty(len(batch))
    for held_out, fold in enumerate(folds):
        training = np.concatenate(folds[:held_out] + folds[held_out + 1 :])[:_TRAINING_ROWS]
        predict = _classifier(matrix[training], batch.chosen[training], count)
        for rows in np.array_split(fold, len(fold) // _TRAINING_ROWS + 1):
            chances = predict(matrix[rows]) * _offered(batch, rows.tolist())
            taken = chances[np.arange(len(rows)), batch.chosen[rows]]
            probabilities[rows] = taken / chances.sum(axis=1)
    # Where the context all but fixes the action, the logger may never have tried another.
    return np.where(probabilities > _CERTAIN, 1.0, probabilities)


def _classifier(matrix: Matrix, chosen: Integers, count: int) -> Callable[[Matrix], Floats]:
    from sklearn.dummy import DummyClassifier
    from sklearn.linear_model import LogisticRegression

    learnable = matrix.shape[1] and len(np.unique(chosen)) > 1
    model = LogisticRegression(max_iter=200) if learnable else DummyClassifier()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # slow convergence, or many classes
        model.fit(matrix, chosen)

    def predict(rows: Matrix) -> Floats:
        chances = np.full((len(rows), count), 0.5 / len(chosen))
        chances[:, model.classes_] += model.predict_proba(rows)
        return chances

    return predict


def _offered(batch: Batch, rows: list[int]) -> Floats | float:
    if not isinstance(batch.offers, list):
        return 1.0
    offers = (set(batch.offers[row].actions) for row in rows)
    return np.array([[action in offer for action in batch.actions] for offer in offers], float)
