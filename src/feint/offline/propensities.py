"""Probabilities for a log that has none, estimated from its contexts."""

import warnings
from typing import Self

import numpy as np

from feint.formats import Batch
from feint.formats.table import Action, Floats, Integers
from feint.offline.design import Design, Matrix

_FOLDS = 5
_TRAINING_ROWS = 20_000
_MOST_ACTIONS = 1000
_CERTAIN = 0.995


def estimated_probabilities(batch: Batch) -> Floats:
    """Each logged action's chance under a logistic regression fitted on other rows."""
    design = Design(batch.contexts)
    matrix = design[:]
    order = np.random.default_rng(0).permutation(len(batch))
    folds = np.array_split(order, min(_FOLDS, len(batch)))
    probabilities = np.empty(len(batch))
    for held_out, fold in enumerate(folds):
        training = np.concatenate(folds[:held_out] + folds[held_out + 1 :])[:_TRAINING_ROWS]
        model = ProbabilityModel(batch, design, matrix[training], training)
        probabilities[fold] = model.of_rows(batch, matrix[fold], fold)
    return probabilities


class ProbabilityModel:
    """A logistic regression of the action on the context, fitted on the rows `training`."""

    def __init__(self, batch: Batch, design: Design, matrix: Matrix, training: Integers) -> None:
        from sklearn.dummy import DummyClassifier
        from sklearn.linear_model import LogisticRegression

        if batch.interval or len(batch.actions) > _MOST_ACTIONS:
            found = "continuous" if batch.interval else f"{len(batch.actions):,}"
            raise ValueError(
                f"{batch.source} has {found} actions, but probabilities can be estimated for at "
                f"most {_MOST_ACTIONS:,}. Log the probability that each action was drawn with."
            )
        chosen = batch.chosen[training]
        learnable = matrix.shape[1] and len(np.unique(chosen)) > 1
        self._model = LogisticRegression(max_iter=200) if learnable else DummyClassifier()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # slow convergence, or many classes
            self._model.fit(matrix, chosen)
        self._design, self._actions, self._floor = design.on([]), batch.actions, 0.5 / len(chosen)

    @classmethod
    def of_sample(cls, sample: Batch) -> Self:
        design = Design(sample.contexts)
        training = np.random.default_rng(0).permutation(len(sample))[:_TRAINING_ROWS]
        return cls(sample, design, design[:][training], training)

    def __call__(self, batch: Batch) -> Floats:
        """For other rows of the same log."""
        return self.of_rows(batch, self._design.on(batch.contexts)[:], np.arange(len(batch)))

    def of_rows(self, batch: Batch, matrix: Matrix, rows: Integers) -> Floats:
        actions = list(dict.fromkeys([*self._actions, *batch.actions]))
        columns = np.array(list(map(actions.index, batch.actions)))[batch.chosen[rows]]
        probabilities = np.empty(len(rows))
        for some in np.array_split(np.arange(len(rows)), len(rows) // _TRAINING_ROWS + 1):
            chances = np.full((len(some), len(actions)), self._floor)
            chances[:, self._model.classes_] += self._model.predict_proba(matrix[some])
            chances *= _offered(batch, rows[some].tolist(), actions)
            probabilities[some] = chances[np.arange(len(some)), columns[some]] / chances.sum(axis=1)
        # Where the context all but fixes the action, the logger may never have tried another.
        return np.where(probabilities > _CERTAIN, 1.0, probabilities)


def _offered(batch: Batch, rows: list[int], actions: list[Action]) -> Floats | float:
    if not isinstance(batch.offers, list):
        return 1.0
    offers = (set(batch.offers[row].actions) for row in rows)
    return np.array([[action in offer for action in actions] for offer in offers], float)
