"""Importance weights for a log whose logger knew something that its contexts lack.

Given the context, an action's reward should not depend on the probability that it was drawn with.
If it does, plain estimates are biased, and weighting by the inverse probability corrects them.
Otherwise weights only add variance. The test is the generalised covariance measure of Shah and
Peters (2020), with least squares for both regressions.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from feint.features import Block, read_block
from feint.formats.batch import Batch
from feint.formats.table import Action, Floats, Integers

_FALSE_ALARM = 1e-3
_LEAST_ROWS = 20  # For one action to be tested.
_MOST_TESTED = 100  # Actions, the most frequent first.
_MOST_FEATURES = 256
_ROWS_PER_COLUMN = 4
_MOST_DERIVED = 96  # Columns of products and hinges, so that a curve is not taken for a secret.
_RIDGE = 1e-8


class _Scale(NamedTuple):
    cap: float
    factor: float


class ImportanceWeights:
    """Inverse probabilities, truncated as by Ionides (2008), and scaled within each action so
    that they add up to its effective sample size. `sample` is a uniform one of the log."""

    def __init__(self, sample: Batch) -> None:
        self._scales: dict[Action, _Scale] = {}
        inverse, counts = _inverse(sample), _counts(sample)
        for action, rows in _rows_by_action(sample).items():
            # Untruncated, an action's weights add up to the number of rows that offered it.
            mean = min(counts.sum(), counts[rows] @ inverse[rows]) / counts[rows].sum()
            cap = max(mean, np.median(inverse[rows])) * math.sqrt(counts[rows].sum())
            weights = np.minimum(inverse[rows], cap)
            self._scales[action] = _Scale(cap, counts[rows] @ weights / (counts[rows] @ weights**2))

    def __call__(self, batch: Batch) -> Floats:
        """An action too rare to be in the sample keeps weights of 1."""
        scales = [self._scales.get(action, _Scale(1.0, 1.0)) for action in batch.actions]
        caps, factors = np.array(scales)[batch.chosen].T
        return np.asarray(np.minimum(_inverse(batch), caps) * factors)


def correcting_weights(sample: Batch, encode: Callable[[Batch], Block]) -> ImportanceWeights | None:
    """Weights, if the sample shows that the log needs them."""
    inverse = _inverse(sample)
    groups = sorted(_rows_by_action(sample).values(), key=len, reverse=True)[:_MOST_TESTED]
    groups = [
        rows
        for rows in groups
        if len(rows) >= _LEAST_ROWS and np.ptp(inverse[rows]) and np.ptp(sample.rewards[rows])
    ]
    if not groups:
        return None
    weigh = ImportanceWeights(sample)
    weights, (known, of_context) = weigh(sample), _known_features(sample, encode(sample))
    scores = [
        _score(_design(known[rows], of_context), sample.rewards[rows], weights[rows])
        for rows in groups
    ]
    return weigh if _chance(np.array(scores)) < _FALSE_ALARM else None


def _inverse(batch: Batch) -> Floats:
    assert batch.probabilities is not None
    return 1 / np.maximum(batch.probabilities, 1e-100)


def _counts(batch: Batch) -> Floats:
    return np.ones(len(batch)) if batch.counts is None else batch.counts


def _rows_by_action(batch: Batch) -> dict[Action, Integers]:
    order = np.argsort(batch.chosen, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(batch.chosen[order])) + 1)
    return {batch.action(rows[0]): rows for rows in groups}


def _known_features(sample: Batch, contexts: Block) -> tuple[np.ndarray, int]:
    """All that the bandit is told of each row, and how many columns are the context's."""
    parts = [_matrix(contexts)]
    if sample.times is not None and np.isfinite(sample.times).all():
        parts[0] = np.column_stack([parts[0], _standardised(sample.times[:, None])])
    if isinstance(sample.offers, list):
        pairs = zip(sample.offers, sample.positions.tolist(), strict=True)
        parts.append(_matrix(read_block([o.features[at] if o.features else {} for o, at in pairs])))
    return np.hstack(parts, dtype=np.float32), parts[0].shape[1]


def _matrix(block: Block) -> np.ndarray:
    """The most frequent features: a standardised number, or an indicator of a category."""
    keys = np.tile(block.keys, len(block)) if block.shared else block.keys
    rows = np.repeat(np.arange(len(block)), np.diff(block.starts))
    present = ~np.isnan(block.values)
    keys, rows, values = keys[present], rows[present], block.values[present]
    is_category = keys & 1 == 1
    features = keys ^ np.where(is_category, values, 0).astype(np.int64) << 1
    distinct, counts = np.unique(features, return_counts=True)
    kept = np.argsort(-counts, kind="stable")[:_MOST_FEATURES]
    column_of = np.full(len(distinct), len(kept))
    column_of[kept] = np.arange(len(kept))
    matrix = np.zeros((len(block), len(kept) + 1))
    matrix[rows, column_of[np.searchsorted(distinct, features)]] = np.where(is_category, 1, values)
    return _standardised(matrix[:, :-1])


def _standardised(matrix: np.ndarray) -> np.ndarray:
    """A constant column becomes zeros."""
    matrix = matrix / np.maximum(np.maximum(matrix.max(0), -matrix.min(0)), 1e-300)
    matrix -= matrix.mean(0)
    matrix /= np.maximum(matrix.std(0), 1e-12)
    return np.asarray(matrix)


def _design(known: np.ndarray, of_context: int) -> Floats:
    """One action's regressors: the features that vary, and as many derived ones as fit."""
    varying = np.flatnonzero(np.ptp(known, axis=0))
    plain = known[:, varying].astype(float)
    own = (varying >= of_context).tolist()
    derived: list[Floats] = []
    room = min(_MOST_DERIVED, len(plain) // _ROWS_PER_COLUMN - len(varying))
    few = range(len(varying)) if len(varying) <= _MOST_DERIVED else range(0)
    pairs = [(i, j) for j in few for i in range(j)]
    curved = [i for i in few if len(np.unique(plain[:_LEAST_ROWS, i])) > 2]
    # Each kind is taken whole or not at all: context by action, hinges, the other products.
    crossed = [(i, j) for i, j in pairs if own[i] != own[j]]
    for products, knots in ((crossed, ()), ((), (-0.8, 0, 0.8)), (set(pairs) - set(crossed), ())):
        if len(derived) + len(products) + len(knots) * len(curved) <= room:
            derived += [plain[:, i] * plain[:, j] for i, j in sorted(products)]
            derived += [np.maximum(plain[:, i], knot) for i in curved for knot in knots]
    return np.column_stack([np.ones(len(plain)), plain, *derived])


def _score(design: Floats, rewards: Floats, weights: Floats) -> float:
    """The covariance of the two residuals in standard errors, or NaN if it cannot be told."""
    rows, columns = design.shape
    if rows < 2 * columns:
        return math.nan
    targets = _standardised(np.column_stack([rewards, weights]))
    gram = design.T @ design + _RIDGE * rows * np.eye(columns)
    errors, spare = (targets - design @ np.linalg.solve(gram, design.T @ targets)).T
    if min(errors.std(), spare.std()) < 1e-3:  # The context explains one of them.
        return math.nan
    products = errors * spare
    # With rare rewards, the heavy rows may all lack one, which hides their variance.
    variance = max(products @ products, (errors @ errors) * (spare @ spare) / rows)
    return float(products.sum() / math.sqrt(variance * rows / (rows - columns)))


def _chance(scores: Floats) -> float:
    """The p-value of the actions' scores: of the largest, of their sum or of their squares."""
    scores = scores[~np.isnan(scores)]
    if not (count := len(scores)):
        return 1.0
    # Wilson and Hilferty's cube root makes a chi-square about normal.
    squares = (np.mean(scores**2) ** (1 / 3) - 1 + 2 / (9 * count)) / math.sqrt(2 / (9 * count))
    return 3 * min(
        count * math.erfc(np.abs(scores).max() / math.sqrt(2)),
        math.erfc(abs(scores.sum()) / math.sqrt(2 * count)),
        math.erfc(squares / math.sqrt(2)) / 2,
    )
