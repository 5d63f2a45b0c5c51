"""Predicted rewards for a log, each from a ridge regression on earlier rows only.

A logger that learns lets a reward shape the later actions, so a model that had seen later rows
would bias the doubly robust estimate.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from feint.formats.table import Floats, Integers
from feint.offline.choices import Choices
from feint.offline.design import Design, Matrix

TRAINING_ROWS = 20_000
_GROUPS = 128  # the rarest actions share the last one
_LARGEST_BLOCK = 32_768
_PENALTIES = np.geomspace(0.3, 1e5, 12)
_ROWS_OF_PRIOR = 2.0


def growing_blocks(rows: int, first: int = 16, growth: float = 1.3) -> list[slice]:
    """Consecutive runs of rows, each short beside all that came before it."""
    edges = [0, min(first, rows)]
    while edges[-1] < rows:
        step = min(int(edges[-1] * (growth - 1)) + 1, _LARGEST_BLOCK)
        edges.append(min(edges[-1] + step, rows))
    return [slice(*pair) for pair in pairwise(edges)]


class RewardModel:
    """For each block of rows, a linear model of each action's reward. Rewards must be centred."""

    def __init__(
        self, design: Design, chosen: Integers, rewards: Floats, times_chosen: Integers
    ) -> None:
        rank = np.argsort(np.argsort(-times_chosen, kind="stable"))
        self._group_of = np.minimum(rank, _GROUPS - 1)
        self._design, self._chosen = design, chosen
        self.blocks = growing_blocks(len(rewards))
        self._matrices: list[Matrix] = []
        self._coefficients: list[Matrix] = []

        early = [block for block in self.blocks if block.start < TRAINING_ROWS]
        head = _with_intercept(design[: early[-1].stop]).astype(np.float64)
        groups = self._group_of[chosen[: len(head)]]
        size = head.shape[1] + 1
        grams = np.zeros((self._group_of.max() + 1, size, size))
        errors = np.zeros(len(head))
        for block in early:
            self._coefficients.append(_fit(grams).astype(np.float32))
            self._matrices.append(head[block].astype(np.float32))
            guesses = np.einsum("ij,ij->i", head[block], self._coefficients[-1][groups[block]])
            errors[block] = rewards[block] - guesses
            stacked = np.column_stack([head[block], rewards[block]])
            for group in np.unique(groups[block]):
                own = stacked[groups[block] == group]
                grams[group] += own.T @ own
        self._coefficients += [_fit(grams).astype(np.float32)] * (len(self.blocks) - len(early))

        later = slice(len(head) // 2, len(head))
        spread = float(rewards[later].var())
        self.explained = 1 - float(errors[later].var()) / spread if spread else 0.0

    def _each_block(self) -> Iterator[tuple[slice, Matrix, Matrix]]:
        for block in self.blocks[len(self._matrices) :]:
            self._matrices.append(_with_intercept(self._design[block]))
        return zip(self.blocks, self._matrices, self._coefficients, strict=True)

    @cached_property
    def predicted(self) -> Floats:
        """The reward of each row's logged action."""
        predicted = np.empty(len(self._chosen))
        for block, matrix, coefficients in self._each_block():
            own = np.take(coefficients, self._group_of[self._chosen[block]], axis=0)
            predicted[block] = np.einsum("ij,ij->i", matrix, own)
        return predicted

    def expected(self, choices: Choices) -> Floats:
        """The reward of each row's actions, summed by the policy's chances."""
        actions = np.arange(len(self._group_of))
        shares = choices.table @ csr_array((np.ones(len(actions)), (actions, self._group_of)))
        expected = np.empty(len(self._chosen))
        for block, matrix, coefficients in self._each_block():
            if choices.which is None:
                expected[block] = matrix @ (shares @ coefficients)[0].astype(np.float32)
            else:
                mixed = shares[choices.which[block]] @ coefficients
                expected[block] = np.einsum("ij,ij->i", matrix, mixed)
        return expected


def _with_intercept(matrix: Matrix) -> Matrix:
    return np.column_stack([np.ones(len(matrix), np.float32), matrix])


def _fit(grams: Floats) -> Floats:
    """Coefficients for each group, from its products of (1, features, reward).

    One regression is shared, and each group's own then fits what that leaves.
    """
    shared = _ridge(grams.sum(axis=0, keepdims=True))[0]
    to_residual = np.eye(grams.shape[1])
    to_residual[:-1, -1] = -shared
    return np.asarray(shared + _ridge(to_residual.T @ grams @ to_residual))


def _ridge(grams: Floats) -> Floats:
    """Ridge regressions with one penalty, chosen by generalised cross-validation."""
    rows = grams[:, 0, 0]
    means = grams[:, 0, 1:] / (rows + _ROWS_OF_PRIOR)[:, None]
    centred = grams[:, 1:, 1:] - means[:, :, None] * grams[:, None, 0, 1:]
    sizes, axes = np.linalg.eigh(centred[:, :-1, :-1])
    sizes = np.maximum(sizes, 0)
    aligned = np.einsum("gij,gi->gj", axes, centred[:, :-1, -1])

    inverse = 1 / (sizes + _PENALTIES[:, None, None])
    error = centred[:, -1, -1].sum() - (aligned**2 * inverse * (2 - sizes * inverse)).sum((1, 2))
    # Counting each parameter 1.4 times keeps the choice from overfitting few rows.
    freedom = np.maximum(rows.sum() - 1.4 * (sizes * inverse).sum((1, 2)), 1e-9)
    slopes = np.einsum("gij,gj->gi", axes, aligned * inverse[np.argmin(error / freedom**2)])
    return np.column_stack([means[:, -1] - (slopes * means[:, :-1]).sum(axis=1), slopes])
