"""The reward model's view of one policy, for the direct and doubly robust estimates."""

from typing import NamedTuple

import numpy as np

from feint.formats.table import Floats
from feint.offline.choices import Choices
from feint.offline.reward_model import TRAINING_ROWS, RewardModel
from feint.offline.rows import Rows
from feint.offline.tally import Sample

_PRIOR = np.array([0.0, 1.0, 0.0])  # the model's prediction, as it stands
_WORTHWHILE = 0.97
_UNLIKELY_ERRORS = 3.5


class Predictor(NamedTuple):
    """A reward model, refitted on earlier rows with the policy's own chance as a further input.

    A policy that reads the context often knows what a linear model misses.
    """

    model: RewardModel
    coefficients: Floats  # of 1, the model's prediction and the policy's chance

    @classmethod
    def fitted(
        cls, sample: Sample, model: RewardModel, supported: Choices, rows: Rows
    ) -> tuple[Sample, "Predictor"]:
        """The sample with its predictions, and the means to predict further rows."""
        predicted, expected, coefficients = model.predicted, model.expected(supported), _PRIOR
        if supported.which is not None:
            clues, mean_clues = _clues(predicted, expected, supported, rows)
            gram, moments, (predicted, expected) = np.eye(3), _PRIOR, np.empty((2, len(rows)))
            for block in model.blocks:
                coefficients = np.linalg.solve(gram, moments)
                predicted[block] = clues[block] @ coefficients
                expected[block] = mean_clues[block] @ coefficients
                if block.start < TRAINING_ROWS:
                    weighted = clues[block].T * np.minimum(sample.weights[block], len(rows)) ** 0.5
                    gram = gram + weighted @ clues[block]
                    moments = moments + weighted @ sample.rewards[block]
        return _with(sample, predicted, expected, rows), cls(model, coefficients)

    def without_rows(self) -> "Predictor":
        """Small enough to send to a worker."""
        return self._replace(model=self.model.on([], np.empty(0, int)))

    def applied(self, sample: Sample, supported: Choices, rows: Rows, model: RewardModel) -> Sample:
        """`model` is this one's, on `rows`."""
        predicted, expected = model.predicted, model.expected(supported)
        if not np.array_equal(self.coefficients, _PRIOR):
            clues, mean_clues = _clues(predicted, expected, supported, rows)
            predicted, expected = clues @ self.coefficients, mean_clues @ self.coefficients
        return _with(sample, predicted, expected, rows)


def _clues(
    predicted: Floats, expected: Floats, choices: Choices, rows: Rows
) -> tuple[Floats, Floats]:
    """For the logged action, and summed by the policy's chances."""
    table, chances = choices.table, choices.of_actions(rows.batch.chosen)
    totals = choices.per_row(table.sum(axis=1)), choices.per_row(table.power(2).sum(axis=1))
    return (
        np.column_stack([np.ones(len(rows)), predicted, chances]),
        np.column_stack(np.broadcast_arrays(totals[0], expected, totals[1])),
    )


def _with(sample: Sample, predicted: Floats, expected: Floats, rows: Rows) -> Sample:
    # Where the logger had one choice, only that action is supported.
    expected[rows.certain] = sample.weights[rows.certain] * predicted[rows.certain]
    return sample._replace(predicted=predicted, expected=expected)


def knows_the_outcome(modelled: Sample) -> bool:
    """Whether the predictions change with the action that was drawn, beyond chance.

    From a context fixed before the decision, reweighted predictions average the expected ones.
    """
    weights, _, predicted, expected, blind, counts, _ = modelled
    gains = weights * predicted
    level = gains.sum() / (weights.sum() or 1)
    gaps = (expected - gains + level * (weights - (1 - blind))) * counts
    return bool(abs(gaps.sum()) > _UNLIKELY_ERRORS * np.sqrt(gaps @ gaps))


def narrows(modelled: Sample) -> bool:
    """Whether the predictions take a clear part of the noise out of the reweighted rewards."""
    weights, rewards = modelled.weights, modelled.rewards

    def noise(residuals: Floats) -> float:
        level, terms = weights @ residuals / (weights.sum() or 1), weights * residuals
        return float(terms @ terms - level * (2 * (terms @ weights) - level * (weights @ weights)))

    return noise(rewards - modelled.predicted) < _WORTHWHILE * noise(rewards)
