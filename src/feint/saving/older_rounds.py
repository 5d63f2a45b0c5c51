"""Synthetic rounds that tell what a model of format 1 knew of the rounds that it no longer held.

Each action gets the weight of its older rounds, mostly in contexts where the model would have
played it, with rewards whose mean is the model's prediction.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feint.compiled import Floats, Floats2, Ints
from feint.features.scaler import CENTRE, VARIANCE
from feint.models import Turn
from feint.models._history import CONTEXT
from feint.saving.rounds import Entries

_MOST_SLOTS, _MOST_ENTRIES, _MOST_CELLS = 4096, 1_000_000, 4_000_000
_LEAST_SHARE = 1e-3  # Of the rounds, for a feature to appear.
_GREEDY_SHARE = 0.7

Predict = Callable[[Entries, int, Ints], Floats2]
"""From some contexts, their number and some rows, to the mean of each pair on the unit scale."""


class Rounds(NamedTuple):
    entries: Entries
    rows: Ints
    rewards: Floats
    weights: Floats
    probabilities: Floats


def synthetic(turn: Turn, recent: Rounds, counts: Floats, predict: Predict, most: int) -> Rounds:
    """Up to `most` rounds that stand for `counts` by row, and come before the `recent` ones."""
    random, rows = np.random.default_rng(0), np.flatnonzero(counts[1:] >= 0.5) + 1
    width = turn.features.uses.sum() // max(turn.features.rounds, 1) + 1
    size = int(
        min(most, counts[rows].sum(), _MOST_ENTRIES // width, _MOST_CELLS // (len(rows) or 1))
    )
    entries = _contexts(turn, recent, size, random)
    if not size:
        return Rounds(entries, rows[:0], *np.zeros((3, 0)))
    means = np.nan_to_num(predict(entries, size, rows)).clip(0, 1)
    chances = np.tile(np.sqrt(counts[rows]), (size, 1))
    chances *= (1 - _GREEDY_SHARE) / chances[0].sum()
    chances[np.arange(size), means.argmax(axis=1)] += _GREEDY_SHARE
    drawn = (chances.cumsum(axis=1)[:, :-1] < random.random((size, 1))).sum(axis=1)
    played = np.arange(size), drawn
    weights = counts[rows][drawn] / np.bincount(drawn)[drawn]
    return Rounds(
        entries, rows[drawn], rewards_for(turn, drawn, means[played]), weights, chances[played]
    )


def _contexts(turn: Turn, recent: Rounds, size: int, random: Any) -> Entries:
    """Recent contexts, with each field drawn anew if they lack a feature that older ones had."""
    encoder, held, count = turn.features, recent.entries, len(recent.rows)
    older = max(encoder.rounds - count, 1)
    uses = np.bincount(held.slots[held.parts == CONTEXT], minlength=len(encoder.uses))
    shares = ((encoder.uses - uses) / older).clip(0, 1)
    slots = np.argsort(-shares, kind="stable")[: min(np.sum(shares >= _LEAST_SHARE), _MOST_SLOTS)]
    lacking = slots[shares[slots] * count >= 4 * uses[slots]]
    fields = np.unique(encoder.field_keys[lacking])

    pieces = [held.take(slice(0))]
    if count:
        kept = held.take(~np.isin(encoder.field_keys[held.slots], fields))
        lengths = np.bincount(kept.rounds, minlength=count)
        donors = random.integers(count, size=size)
        ends = lengths.cumsum()[donors] - lengths[donors].cumsum()
        rounds = np.repeat(np.arange(size), lengths[donors])
        pieces.append(kept.take(np.arange(len(rounds)) + ends[rounds])._replace(rounds=rounds))
    for field in fields:
        own = slots[encoder.field_keys[slots] == field]
        if shares[own].sum() < 1.01:  # One at most, where tags and words come together.
            which = np.searchsorted(shares[own].cumsum(), random.random(size))
            (rounds,) = np.nonzero(which < len(own))
            drawn = own[which[rounds]]
        else:
            rounds, which = np.nonzero(random.random((size, len(own)), np.float32) < shares[own])
            drawn = own[which]
        centres, variances = encoder.scaler.scales[drawn][:, [CENTRE, VARIANCE]].T
        values = centres + np.sqrt(variances) * random.standard_normal(len(drawn))
        pieces.append(Entries(rounds, 0 * rounds + CONTEXT, drawn, values))
    return Entries.joined(*pieces)


def rewards_for(turn: Turn, groups: Ints, means: Floats) -> Floats:
    """Each is one of two values, in the style of the tallies: events, or numbers with noise.

    Systematic sampling within each group keeps nearly all the noise out of their sums.
    """
    total = turn.plays.sum() or 1.0
    mean, square = turn.plays @ turn.reward_means / total, turn.plays @ turn.reward_means**2 / total
    noise = turn.reward_squares.sum() / total
    size = (square + noise) / (mean or 1.0)  # Of an event, if all other rewards are the lowest.
    if size > 0.999 or mean**2 < noise:
        low, high = 0 * means, np.maximum(means, size if size < 0.999 else 1.0)
    else:
        reach = np.minimum(np.sqrt(noise), np.minimum(means, 1 - means))
        low, high = means - reach, means + reach
    order, up = np.lexsort((means, groups)), np.empty(len(means), bool)
    chances = (means - low) / np.where(high > low, high - low, 1.0)
    up[order] = np.diff(np.floor(chances[order].cumsum() + 0.5), prepend=0.0) > 0
    units = np.where(up, high, low)
    return np.where(units == 1, turn.high, turn.from_unit(units))
