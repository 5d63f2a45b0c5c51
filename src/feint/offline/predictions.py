"""The reward model's view of one policy, for the direct and doubly robust estimates."""

import numpy as np

from feint.formats.table import Floats
from feint.offline.choices import Choices
from feint.offline.logger import Logger, Reach
from feint.offline.reward_model import TRAINING_ROWS
from feint.offline.rows import Rows
from feint.offline.tally import Sample

_PRIOR = np.array([0.0, 1.0, 0.0])  # the model's prediction, as it stands
_PRIOR_ROWS = np.array([1.0, 1.0, 1.0])
_WORTHWHILE = 0.97


def with_predictions(sample: Sample, rows: Rows, logger: Logger, reach: Reach) -> Sample:
    predicted, expected = rows.model.predicted, rows.model.expected(reach.supported)
    if reach.supported.which is not None:
        predicted, expected = _recalibrated(sample, rows, reach.supported, predicted, expected)
    certain = logger.certain
    expected[certain] = sample.weights[certain] * predicted[certain]
    return sample._replace(predicted=predicted, expected=expected)


def _recalibrated(
    sample: Sample, rows: Rows, choices: Choices, predicted: Floats, expected: Floats
) -> tuple[Floats, Floats]:
    """Refit on earlier rows, with the policy's own chance as a clue to the reward.

    A policy that reads the context often knows what a linear model misses.
    """
    table = choices.table
    clues = np.column_stack([np.ones(len(rows)), predicted, choices.of_actions(rows.batch.chosen)])
    totals = (choices.per_row(table.sum(axis=1)), choices.per_row(table.power(2).sum(axis=1)))
    mean_clues = np.column_stack([totals[0], expected, totals[1]])
    gram, moments = np.diag(_PRIOR_ROWS), _PRIOR_ROWS * _PRIOR
    predicted, expected = np.empty((2, len(rows)))
    for block in rows.model.blocks:
        coefficients = np.linalg.solve(gram, moments)
        predicted[block] = clues[block] @ coefficients
        expected[block] = mean_clues[block] @ coefficients
        if block.start < TRAINING_ROWS:
            weighted = clues[block].T * np.minimum(sample.weights[block], len(rows)) ** 0.5
            gram, moments = gram + weighted @ clues[block], moments + weighted @ rows.rewards[block]
    return predicted, expected


def narrows(modelled: Sample) -> bool:
    """Whether the predictions take a clear part of the noise out of the reweighted rewards."""
    weights, rewards = modelled.weights, modelled.rewards

    def noise(residuals: Floats) -> float:
        terms = weights * (residuals - weights @ residuals / (weights.sum() or 1))
        return float(terms @ terms)

    return noise(rewards - modelled.predicted) < _WORTHWHILE * noise(rewards)
