"""Rows that stand for many decisions, cut into interleaved pieces of about equal weight.

A model that ignores weights then still sees each action and outcome as often as it should.
"""

import math
import zlib
from dataclasses import replace
from functools import partial

import numpy as np

from feint.formats.batch import Batch
from feint.formats.log import Log
from feint.formats.seeds import SHUFFLE_SEED
from feint.formats.table import Floats

MOST_PIECES = 300_000  # Beyond the log's own rows.


def with_clicks_apart(log: Log) -> Log:
    """If every total could be a number of clicks, the log as pieces with rewards of 0 or 1."""
    total, clicks = 0.0, True
    for batch in log:
        totals = batch.rewards * _counts(batch)
        total += _counts(batch).sum()
        whole = np.allclose(totals, totals.round(), rtol=1e-14, atol=0)
        clicks = clicks and whole and 0 <= batch.rewards.min() <= batch.rewards.max() <= 1
    if not total:
        raise ValueError(f"{log.name} has a count of 0 in every row, so there is nothing to read.")
    return log.map(partial(_clicks_apart, size=_piece_size(total))) if clicks else log


def in_pieces(log: Log) -> Log:
    """The log for `fit`, with each heavy row as several that have its mean reward.

    A piece weighs as one round in the models, whose online updates overshoot on a heavier one.
    """
    size = _piece_size(sum(_counts(batch).sum() for batch in log))

    def cut(batch: Batch) -> Batch:
        pieces = _cut(batch, np.arange(len(batch)), _counts(batch), batch.rewards, size)
        if size == 1:
            return pieces
        counts = _counts(pieces)
        return replace(pieces, weights=counts / size, counts=counts)

    return log.map(cut)


def _counts(batch: Batch) -> Floats:
    return np.ones(len(batch)) if batch.counts is None else batch.counts


def _piece_size(total: float) -> int:
    return max(1, math.ceil(total / MOST_PIECES))


def _clicks_apart(batch: Batch, size: int) -> Batch:
    counts = _counts(batch)
    clicks = (batch.rewards * counts).round()
    mostly_clicks = 2 * clicks > counts
    rare = np.where(mostly_clicks, counts - clicks, clicks)
    # An outcome too rare to fill half a piece shares one with the other.
    mixed = np.where((rare > 0) & (2 * rare < size), np.minimum(size, counts), rare)
    share = rare / np.maximum(mixed, 1)
    means = np.concatenate([np.where(mostly_clicks, 1 - share, share), mostly_clicks])
    rows = np.tile(np.arange(len(batch)), 2)
    return _cut(batch, rows, np.concatenate([mixed, counts - mixed]), means, size)


def _cut(batch: Batch, rows: np.ndarray, counts: Floats, means: Floats, size: int) -> Batch:
    """Group `i` is `counts[i]` decisions like the batch's `rows[i]`, with that mean reward."""
    pieces = np.maximum((counts / size).round(), counts > 0).astype(np.int64)
    group = np.repeat(np.arange(len(rows)), pieces)
    nth = np.arange(len(group)) - (pieces.cumsum() - pieces)[group]
    each, spare = np.divmod(counts[group], pieces[group])
    # A shuffle of heavy pieces would give any stretch of them chance differences that look sure.
    rng = np.random.default_rng(
        [SHUFFLE_SEED, zlib.crc32(batch.chosen.tobytes() + means.tobytes())]
    )
    offsets = rng.random(len(group)) if batch.phases is None else batch.phases[rows[group]]
    phases = (nth + offsets) / pieces[group]
    order = rng.permutation(len(group))
    group, weights = group[order], (each + (nth < spare))[order]
    stated = weights if (weights != 1).any() else None
    cut = batch.take(rows[group])
    return replace(cut, rewards=means[group], weights=stated, counts=stated, phases=phases[order])
