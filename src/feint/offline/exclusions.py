"""Stretches of context in which the logger never took an action, as a business rule leaves."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from feint.formats.table import Floats, Integers
from feint.offline.rows import Rows

_SAMPLE_ROWS = 8000
_MOST_COLUMNS = 128
_MOST_RULES = 256
_ROWS_AT_ONCE = 32_768
_SURPRISE = 5.0  # in nats, beyond what the number of stretches explains


class _Rule(NamedTuple):
    """`action` was not taken while `column` lay strictly between `low` and `high`."""

    action: int
    column: int
    low: float
    high: float


def excluded(rows: Rows) -> csr_array | None:
    """1 for each row and action in such a stretch, or None if there is no stretch."""
    rules = list(islice(_suspected_rules(rows), _MOST_RULES))
    if not rules:
        return None
    parts = [_inside(rules, rows, start) for start in range(0, len(rows), _ROWS_AT_ONCE)]
    closed: dict[int, Integers] = {}
    for rule, *pieces in zip(rules, *parts, strict=True):
        found = np.concatenate(pieces)
        # A sample's stretch reaches a little past the true one, so a few rows may defy it.
        obeyed = found[rows.batch.chosen[found] != rule.action]
        if len(found) - len(obeyed) <= len(rows) // _SAMPLE_ROWS * 10:
            closed[rule.action] = np.union1d(closed.get(rule.action, obeyed), obeyed)
    if not closed:
        return None
    places = np.concatenate(list(closed.values()))
    actions = np.repeat(list(closed), list(map(len, closed.values())))
    return csr_array((np.ones(len(places)), (places, actions)), (len(rows), len(rows.actions)))


def _inside(rules: list[_Rule], rows: Rows, start: int) -> list[Integers]:
    """For each rule, the rows that it covers, among some from `start` on."""
    columns = rows.design.columns(slice(start, start + _ROWS_AT_ONCE)).T
    return [
        start + np.flatnonzero((low < columns[column]) & (columns[column] < high))
        for _, column, low, high in rules
    ]


def _suspected_rules(rows: Rows) -> Iterator[_Rule]:
    sample = slice(0, None, len(rows) // _SAMPLE_ROWS + 1)
    matrix, chosen = rows.design.columns(sample)[:, :_MOST_COLUMNS], rows.batch.chosen[sample]
    least = np.ones(len(rows.actions))
    np.minimum.at(least, chosen, rows.probabilities[sample])
    for column, values in enumerate(matrix.T):
        for action, low, high in _empty_stretches(values, chosen, least, matrix.shape[1]):
            yield _Rule(action, column, low, high)


def _empty_stretches(
    values: Floats, chosen: Integers, least: Floats, columns: int
) -> Iterator[tuple[int, float, float]]:
    """Those where the action would have shown up even at its `least` logged probability."""
    levels, ranks, counts = np.unique(values, return_inverse=True, return_counts=True)
    edges, below = np.hstack([-np.inf, levels, np.inf]), np.hstack([0, 0, counts.cumsum()])
    span, present = len(edges), np.flatnonzero(np.bincount(chosen))
    stops = np.sort(
        np.hstack([chosen * span + ranks + 1, present * span, (present + 1) * span - 1])
    )
    actions, ranks = np.divmod(stops, span)
    between = below[ranks[1:]] - below[np.minimum(ranks[:-1] + 1, span - 1)]
    stretches = min(len(levels) * len(present), len(values)) * columns
    for at in np.flatnonzero(between * least[actions[1:]] > _SURPRISE + math.log(stretches)):
        yield int(actions[at]), edges[ranks[at]], edges[ranks[at + 1]]
