"""The reward model's view of one policy, for the direct and doubly robust estimates."""

import numpy as np

from feint.formats.table import Floats, Integers
from feint.offline.choices import Choices
from feint.offline.reward_model import TRAINING_ROWS, RewardModel
from feint.offline.tally import Sample

_PRIOR = np.array([0.0, 1.0, 0.0])  # the model's prediction, as it stands
_WORTHWHILE = 0.97
_UNLIKELY_ERRORS = 3.5


def with_predictions(
    sample: Sample, model: RewardModel, supported: Choices, chosen: Integers, certain: Integers
) -> Sample:
    """In the `certain` rows the logger had one choice, so only that action is supported."""
    sample = sample._replace(predicted=model.predicted, expected=model.expected(supported))
    if supported.which is not None:
        sample = _recalibrated(sample, model.blocks, supported, chosen)
    predicted, expected = np.asarray(sample.predicted), np.asarray(sample.expected)
    expected[certain] = sample.weights[certain] * predicted[certain]
    return sample


def _recalibrated(
    sample: Sample, blocks: list[slice], choices: Choices, chosen: Integers
) -> Sample:
    """Refit on earlier rows, with the policy's own chance as a clue to the reward.

    A policy that reads the context often knows what a linear model misses.
    """
    table, rows = choices.table, len(chosen)
    clues = np.column_stack([np.ones(rows), sample.predicted, choices.of_actions(chosen)])
    totals = (choices.per_row(table.sum(axis=1)), choices.per_row(table.power(2).sum(axis=1)))
    mean_clues = np.column_stack([totals[0], sample.expected, totals[1]])
    gram, moments = np.eye(3), _PRIOR
    predicted, expected = np.empty((2, rows))
    for block in blocks:
        coefficients = np.linalg.solve(gram, moments)
        predicted[block] = clues[block] @ coefficients
        expected[block] = mean_clues[block] @ coefficients
        if block.start < TRAINING_ROWS:
            weighted = clues[block].T * np.minimum(sample.weights[block], rows) ** 0.5
            gram = gram + weighted @ clues[block]
            moments = moments + weighted @ sample.rewards[block]
    return sample._replace(predicted=predicted, expected=expected)


def knows_the_outcome(modelled: Sample) -> bool:
    """Whether the predictions change with the action that was drawn, beyond chance.

    From a context fixed before the decision, reweighted predictions average the expected ones.
    """
    weights, _, predicted, expected, blind, counts = modelled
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
