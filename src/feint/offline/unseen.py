"""Find the rows of a log that a bandit has not learned from.

Equal rows prove nothing, since discrete contexts repeat. But in a fresh log each action was drawn
with its logged probability, so nothing remembered can foretell it better than that. We bet that
the bandit's marks can: by Markov's inequality, the bet rarely pays on a fresh log.
"""

import math
from collections.abc import Iterable

import numpy as np
from scipy.special import gammaln

from feint.bandit import Range
from feint.bandit.provenance import ACTION_BITS, CHECKSUM_MASK, KEY_BITS, Provenance
from feint.formats import Batch
from feint.formats.ranges import action_keys
from feint.formats.streams import context_block
from feint.formats.table import Floats, Integers
from feint.offline.rows import probabilities_of

_STAKES = (0.1, 0.5, 0.95)
_FALSE_ALARM = 1e-5
_PROOF = math.log(2 * len(_STAKES) / _FALSE_ALARM)
_MARGIN = 10.0  # the evidence that the rows left out after the last learned one would have given


def first_unseen_row(
    batches: Iterable[Batch], learned: Provenance, span: Range | None = None
) -> tuple[int, int]:
    """The row from which on the log is new to the bandit, perhaps past the end, and its length."""
    tracer, remembered, start = Provenance(), learned.marks[learned.marks != 0], 0
    bets = [_Bet(shift) for shift in (ACTION_BITS, ACTION_BITS + KEY_BITS)]
    unmet, log_chance, same_start = remembered, 0.0, False
    for batch in batches:
        keys = action_keys(batch, span)
        marks, checksums = np.zeros((2, len(batch)), np.int64)
        before, rewards = tracer.checksum, np.array(batch.rewards)
        tracer.trace(context_block(batch), keys[batch.chosen], rewards, marks, checksums)
        if (size := learned.rows - start) > 0:
            unmet = unmet[~np.isin(unmet, marks[:size])]
            if size <= len(batch) and checksums[size - 1] == learned.checksum:
                # The same rows, and either in the same order or too varied to be so by chance.
                log_chance += _log_chance_of(np.diff(checksums[:size], prepend=before))
                same_start = not len(unmet) or log_chance < math.log(_FALSE_ALARM)
            elif not start:
                log_chance = _log_chance_of(np.diff(checksums, prepend=0)) * (size > len(batch))
        codes = keys % 2**ACTION_BITS
        chances = np.bincount(codes)[codes][batch.chosen] * probabilities_of(batch)
        if span and span.bin_width:  # A density in a bin gives that bin's chance.
            chances = span.bin_width * probabilities_of(batch)
        for bet in bets:
            bet.place(marks, remembered, chances, start)
        start += len(batch)
    return learned.rows if same_start else max(bet.first_unseen() for bet in bets), start


def _log_chance_of(hashes: Integers) -> float:
    """The most likely that fresh rows could be to come in exactly these numbers."""
    size, counts = len(hashes), np.unique(hashes & CHECKSUM_MASK, return_counts=True)[1]
    return float(gammaln(size + 1) + np.sum(counts * np.log(counts / size) - gammaln(counts + 1)))


class _Bet:
    """For each stake, the evidence so far, and where it was highest."""

    def __init__(self, shift: int) -> None:
        self._shift = shift
        self._evidence, self._highest, self._end = np.zeros((3, len(_STAKES)))

    def place(self, marks: Integers, remembered: Integers, chances: Floats, start: int) -> None:
        rows, foretold = _foretold(marks, remembered, self._shift)
        for at, stake in enumerate(_STAKES if len(rows) else ()):
            path = self._evidence[at] + np.log1p(stake * (foretold / chances[rows] - 1)).cumsum()
            self._evidence[at], peak = path[-1], len(rows) - 1 - path[::-1].argmax()
            if path[peak] >= self._highest[at]:
                self._highest[at], self._end[at] = path[peak], start + rows[peak] + 1

    def first_unseen(self) -> int:
        best = self._evidence.argmax()
        if self._evidence[best] <= _PROOF:
            return 0
        return math.ceil(float(self._end[best] * (1 + _MARGIN / self._highest[best])))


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
