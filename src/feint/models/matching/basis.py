"""The directions of one side that get an exact posterior: all its columns, or the leading ones."""

from typing import Any, NamedTuple

import numpy as np

from feint.compiled import Floats, Floats2, Ints, Ints2, Part, Singles, Singles2, kernel
from feint.compiled.lanes import LANES, load, multiply_add, padded, spread, total

_MOST_LONE_NUMBERS = 16  # More are pooled into one field.
_POOLED = 2
_POWER_STEPS = 4


class Directions(NamedTuple):
    """The intercept, and then directions within one field each, by falling mean square."""

    vectors: Floats2
    fields: Ints
    energies: Floats
    field_energies: Floats


class Basis(Part):
    vectors: Singles2
    spans: Ints2  # Each vector is 0 outside these whole lanes.
    field_keys: Ints
    field_energies: Floats

    def __init__(self, found: Directions, count: int) -> None:
        """Keep the first `count`. A field that is kept whole keeps its own columns: it is quick."""
        width = found.vectors.shape[1]
        vectors = np.zeros((count, padded(width)), np.float32)
        vectors[:, :width] = found.vectors[:count]
        self.field_keys, self.field_energies = found.fields[:count], found.field_energies[:count]
        for field in np.unique(self.field_keys):
            rows = np.flatnonzero(self.field_keys == field)
            if len(columns := np.flatnonzero(vectors[rows].any(0))) == len(rows):
                vectors[rows] = 0.0
                vectors[rows, columns] = 1.0
        used = vectors != 0
        self.vectors = vectors
        self.spans = np.c_[used.argmax(1) & -LANES, used.shape[1] - used[:, ::-1].argmax(1)]

    def reduce(self, rows: Any) -> Floats2:
        """`project`, for many rows."""
        width = min(rows.shape[1], self.vectors.shape[1])
        return (rows[:, :width] @ self.vectors[:, :width].T).astype(float)  # type: ignore[no-any-return]

    @kernel
    def project(self, dense: Singles, reduced: Floats) -> None:
        vectors, spans = self.vectors, self.spans
        for row in range(len(vectors)):
            vector, sums = vectors[row], spread(0.0, dense)
            for i in range(spans[row, 0], spans[row, 1], LANES):
                sums = multiply_add(load(vector, i), load(dense, i), sums)
            reduced[row] = total(sums)


def directions(moments: Floats2, fields: Ints, most: int) -> Directions:
    """Principal components, field by field, of columns with these second moments."""
    _, which, sizes = np.unique(fields, return_inverse=True, return_counts=True)
    lone = (sizes[which] == 1) & (fields & 1 == 0) & (fields != 0)
    if lone.sum() > _MOST_LONE_NUMBERS:
        fields = np.where(lone, _POOLED, fields)
    energies, vectors = moments.diagonal().copy(), np.eye(len(fields))
    _, which, sizes = np.unique(fields, return_inverse=True, return_counts=True)
    field_energies = np.bincount(which, energies).astype(float)[which]
    for field in np.unique(fields[(sizes[which] > 1) & (fields & 1 == 0)]):
        columns = np.flatnonzero(fields == field)
        if len(fields) > most:
            block = np.ix_(columns, columns)
            energies[columns], vectors[block] = _components(moments[block], most)
    order = np.r_[0, 1 + np.argsort(-energies[1:], kind="stable")]
    order = order[energies[order] >= 0]
    return Directions(vectors[order], fields[order], energies[order], field_energies[order])


def _components(moments: Floats2, most: int) -> tuple[Floats, Floats2]:
    """At least the `most` leading ones, as rows. Those not computed have an energy of -1."""
    size = len(moments)
    span = np.eye(size)
    if size > 2 * most:
        span = np.random.default_rng(0).standard_normal((size, most))
        for _ in range(_POWER_STEPS):
            span = np.linalg.qr(moments @ span + 1e-9 * span).Q
    values, rotation = np.linalg.eigh(span.T @ moments @ span)
    energies, vectors = np.full(size, -1.0), np.zeros((size, size))
    energies[: len(values)], vectors[: len(values)] = values.clip(0), (span @ rotation).T
    return energies, vectors


def share_budget(context: Floats, action: Floats, budget: int) -> tuple[int, int]:
    """How many directions of each side, with these energies, cover the most of their crosses."""
    rows = np.arange(1, min(len(context), budget) + 1)
    columns = np.minimum(budget // rows, len(action))
    best = np.argmax(context.cumsum()[rows - 1] * action.cumsum()[columns - 1] + 1e-9 * rows)
    return int(rows[best]), int(columns[best])
