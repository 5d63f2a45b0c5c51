"""Predicted rewards for a log, each from a ridge regression on other rows.

A logger that learns lets a reward shape the later actions, so a model that had seen later rows
would bias the doubly robust estimate. Only a logger known to be fixed has its rows cross-fitted.
"""

import copy
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from feint.formats.table import Contexts, Floats, Integers
from feint.offline.choices import Choices
from feint.offline.design import Matrix
from feint.offline.rows import Rows

TRAINING_ROWS = 20_000
_GROUPS = 128  # the rarest actions share the last one
_FOLDS = 8
LARGEST_BLOCK = 32_768
_PENALTIES = np.geomspace(0.3, 1e5, 12)
_ROWS_OF_PRIOR = 2.0


def _growing_blocks(rows: int, first: int, growth: float = 1.3) -> list[slice]:
    """Runs of rows: `first` long at least, and then short beside all that came before."""
    edges = [0, min(first, rows)]
    while edges[-1] < rows:
        step = max(min(int(edges[-1] * (growth - 1)), LARGEST_BLOCK), first)
        edges.append(min(edges[-1] + step, rows))
    return [slice(*pair) for pair in pairwise(edges)]


class RewardModel:
    """For each block of rows, a linear model of each action's reward. Rewards must be centred."""

    def __init__(self, rows: Rows, cross_fit: bool) -> None:
        rank = np.argsort(np.argsort(-rows.times_chosen, kind="stable"))
        self._group_of = np.minimum(rank, _GROUPS - 1)
        self._design, self._chosen = rows.design, rows.batch.chosen
        size = min(len(rows), TRAINING_ROWS)
        if cross_fit:
            early = _growing_blocks(size, size // _FOLDS + 1, growth=1)
        else:
            early = _growing_blocks(size, max(16, len(rows) // 500))
        late = range(size, len(rows), LARGEST_BLOCK)
        self.blocks = early + [slice(start, start + LARGEST_BLOCK) for start in late]

        head = _with_intercept(self._design[:size])
        groups, rewards = self._group_of[self._chosen[:size]], rows.rewards[:size]
        stacked, count = np.column_stack([head, rewards]), self._group_of.max() + 1
        grams = np.array([_grams(stacked[block], groups[block], count) for block in early])
        others = grams.sum(axis=0) - grams if cross_fit else grams.cumsum(axis=0) - grams
        self._matrices = [head[block] for block in early]
        *fitted, final = _fit(np.concatenate([others, grams.sum(axis=0, keepdims=True)]))
        self._coefficients, self._final = fitted + [final] * len(late), final

        guesses = map(self._logged, early, self._matrices, self._coefficients)
        errors = (rewards - np.concatenate(list(guesses)))[size // 2 :]
        spread = float(rewards[size // 2 :].var())
        total = grams.sum(axis=(0, 1))
        unexplained = (rewards - head @ _ridge(total[None, None])[0, 0]).var()
        # A context that gives the reward whatever the action is almost surely a copy of it.
        self.copies_reward = bool(size > 4 * len(total) and unexplained < 0.01 * rewards.var())
        self.explained = 1 - float(errors.var()) / spread if spread else 0.0

    def on(self, contexts: Contexts, chosen: Integers) -> "RewardModel":
        """The last model, for other rows of the same log."""
        other = copy.copy(self)
        vars(other).pop("predicted", None)
        other._design, other._chosen, other._matrices = self._design.on(contexts), chosen, []
        other.blocks = [
            slice(at, at + LARGEST_BLOCK) for at in range(0, len(chosen), LARGEST_BLOCK)
        ]
        other._coefficients = [self._final] * len(other.blocks)
        return other

    def _logged(self, block: slice, matrix: Matrix, coefficients: Matrix) -> Matrix:
        own = np.take(coefficients, self._group_of[self._chosen[block]], axis=0)
        return np.asarray(np.einsum("ij,ij->i", matrix, own))

    def _each_block(self) -> Iterator[tuple[slice, Matrix, Matrix]]:
        for block in self.blocks[len(self._matrices) :]:
            self._matrices.append(_with_intercept(self._design[block]))
        return zip(self.blocks, self._matrices, self._coefficients, strict=True)

    @cached_property
    def predicted(self) -> Floats:
        """The reward of each row's logged action."""
        return np.concatenate([self._logged(*each) for each in self._each_block()], dtype=float)

    def expected(self, choices: Choices) -> Floats:
        """The reward of each row's actions, summed by the policy's chances."""
        actions = np.arange(len(self._group_of))
        grouping = csr_array((np.ones(len(actions), np.float32), (actions, self._group_of)))
        shares = (choices.table @ grouping).astype(np.float32).toarray()
        expected = np.empty(len(self._chosen))
        for block, matrix, coefficients in self._each_block():
            if choices.which is None:
                expected[block] = matrix @ (shares[0] @ coefficients)
            else:
                mixed = shares[choices.which[block]] @ coefficients
                expected[block] = np.einsum("ij,ij->i", matrix, mixed)
        return expected


def _with_intercept(matrix: Matrix) -> Matrix:
    return np.column_stack([np.ones(len(matrix), np.float32), matrix])


def _grams(stacked: Floats, groups: Integers, count: int) -> Floats:
    """Each group's sums of products of the columns."""
    edges = [0, *np.bincount(groups, minlength=count).cumsum().tolist()]
    ordered = stacked[groups.astype(np.uint8).argsort(kind="stable")]
    return np.array([ordered[a:b].T @ ordered[a:b] for a, b in pairwise(edges)])


def _fit(grams: Floats) -> Matrix:
    """Coefficients for each block and group, from the products of (1, features, reward).

    One regression is shared by the groups, and each group's own then fits what that leaves.
    """
    shared = _ridge(grams.sum(axis=1, keepdims=True))
    to_residual = np.tile(np.eye(grams.shape[-1]), (len(grams), 1, 1, 1))
    to_residual[..., :-1, -1] = -shared
    return np.asarray(shared + _ridge(to_residual.mT @ grams @ to_residual), np.float32)


def _ridge(grams: Floats) -> Floats:
    """Ridge regressions, with a penalty for each block chosen by generalised cross-validation."""
    rows = grams[..., 0, 0]
    means = grams[..., 0, 1:] / (rows + _ROWS_OF_PRIOR)[..., None]
    centred = grams[..., 1:, 1:] - means[..., None] * grams[..., None, 0, 1:]
    sizes, axes = np.linalg.eigh(centred[..., :-1, :-1])
    sizes = np.maximum(sizes, 0)
    aligned = np.einsum("bgij,bgi->bgj", axes, centred[..., :-1, -1])

    inverse = 1 / (sizes + _PENALTIES[:, None, None, None])
    fitted = (aligned**2 * inverse * (2 - sizes * inverse)).sum(axis=(2, 3))
    # Counting each parameter 1.4 times keeps the choice from overfitting few rows.
    freedom = np.maximum(rows.sum(axis=1) - 1.4 * (sizes * inverse).sum(axis=(2, 3)), 1e-9)
    best = np.argmin((centred[..., -1, -1].sum(axis=1) - fitted) / freedom**2, axis=0)
    slopes = np.einsum("bgij,bgj->bgi", axes, aligned * inverse[best, np.arange(len(grams))])
    intercepts = means[..., -1:] - (slopes * means[..., :-1]).sum(axis=-1, keepdims=True)
    return np.concatenate([intercepts, slopes], axis=-1)
