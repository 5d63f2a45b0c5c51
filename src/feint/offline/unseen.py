"""Find the rows of a log that a bandit has not learned from.

Equal rows prove nothing, since discrete contexts repeat. But in a fresh log each action was drawn
with its logged probability, so nothing remembered can foretell it better than that. We bet that
the bandit's marks can: by Markov's inequality, the bet rarely pays on a fresh log.
"""

import math

import numpy as np
from scipy.special import gammaln

from feint.bandit.provenance import ACTION_BITS, CHECKSUM_MASK, KEY_BITS, Provenance
from feint.features.keys import action_key
from feint.formats import Batch
from feint.formats.streams import context_block
from feint.formats.table import Floats, Integers

_STAKES = (0.1, 0.5, 0.95)
_FALSE_ALARM = 1e-5
_PROOF = math.log(2 * len(_STAKES) / _FALSE_ALARM)
_MARGIN = 10.0  # the evidence that the rows left out after the last learned one would have given


def first_unseen_row(batch: Batch, probabilities: Floats, learned: Provenance) -> int:
    """The row from which on the log is new to the bandit. It may be past the end."""
    keys = np.array([action_key(action) for action in batch.actions])
    contexts = context_block(batch)
    marks, checksums = np.zeros((2, len(batch)), np.int64)
    Provenance().trace(contexts, keys[batch.chosen], np.array(batch.rewards), marks, checksums)
    if _starts_with_all(learned, marks, checksums):
        return learned.rows

    codes = keys % 2**ACTION_BITS
    sharing_code = np.bincount(codes)[codes][batch.chosen]
    first = 0
    for shift in (ACTION_BITS, ACTION_BITS + KEY_BITS):
        rows, chances = _foretold(marks, learned.marks[learned.marks != 0], shift)
        odds = chances / sharing_code[rows] / probabilities[rows]
        evidence = np.log1p(np.outer(_STAKES, odds - 1))
        best = evidence[evidence.sum(axis=1).argmax()].cumsum()
        if len(rows) and best[-1] > _PROOF:
            end = rows[len(rows) - 1 - best[::-1].argmax()] + 1
            first = max(first, math.ceil(end * (1 + _MARGIN / best.max())))
    return first


def _starts_with_all(learned: Provenance, marks: Integers, checksums: Integers) -> bool:
    """Whether the log's first rows are the learned ones, and not alike by coincidence."""
    size = learned.rows
    if size > len(marks) or checksums[size - 1] != learned.checksum:
        return False
    if np.isin(learned.marks[learned.marks != 0], marks[:size]).all():
        return True  # in the same order, too
    _, counts = np.unique(np.diff(checksums[:size], prepend=0) & CHECKSUM_MASK, return_counts=True)
    chance = gammaln(size + 1) + np.sum(counts * np.log(counts / size) - gammaln(counts + 1))
    return bool(chance < math.log(_FALSE_ALARM))


def _foretold(marks: Integers, remembered: Integers, shift: int) -> tuple[Integers, Floats]:
    """The rows whose key is remembered, and the share of those memories with the row's action."""

    def key(some: Integers) -> Integers:
        return some >> shift & ((1 << KEY_BITS) - 1)

    def key_and_action(some: Integers) -> Integers:
        return key(some) << ACTION_BITS | some % (1 << ACTION_BITS)

    alike = _occurrences(key(marks), key(remembered))
    rows = np.flatnonzero(alike)
    return rows, _occurrences(key_and_action(marks[rows]), key_and_action(remembered)) / alike[rows]


def _occurrences(values: Integers, among: Integers) -> Integers:
    among = np.sort(among)
    return np.searchsorted(among, values, "right") - np.searchsorted(among, values)
