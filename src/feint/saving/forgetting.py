"""Replace stored rounds by synthetic ones that teach a model the same.

This is data swapping within microaggregation groups. Rounds with the same action and like rewards
are sorted into small groups of neighbours. Each field is then passed round its group by a different
number of places, and numbers get noise, so no context is left whole and sums barely change.
"""

import hashlib
from typing import Any

import numpy as np

from feint.compiled import Floats, Floats2, Ints
from feint.models import Turn
from feint.models._history import CONTEXT, LEARNED
from feint.saving.rounds import Entries, scaled

GROUP = 5  # The fewest rounds in one. A group has fewer than twice as many.
SYNTHETIC = np.inf  # The time of a round that is nobody's, and so is never forgotten.
_SKETCH, _POWER_STEPS = 16, 3
_KEPT = 0.9  # Of a number's distance from its group's mean. Noise makes up the variance.
_FEW_CATEGORIES = 24


def swap_rounds(turn: Turn, before: float) -> bool:
    """Returns whether any round was decided before that time."""
    history, entries = turn.history, Entries.of(turn.history)
    is_old = ~(history.times[: history.size] >= before)
    if not len(places := np.flatnonzero(is_old)):
        return False
    old = entries.take(is_old[entries.rounds] & _is_common(turn, entries))
    old = old._replace(rounds=np.searchsorted(places, old.rounds))
    # Seeded by what is about to be lost, so the swap repeats but cannot be undone.
    secret = hashlib.sha256(entries.values.tobytes() + history.times.tobytes()).digest()
    random = np.random.default_rng(int.from_bytes(secret))
    groups = _groups(turn, places, old, random)
    old = old.take(np.bincount(groups)[groups][old.rounds] >= GROUP)
    old = _swapped(old, old.fields(turn), groups, random)
    kept = entries.take(~is_old[entries.rounds])
    Entries.joined(kept, old._replace(rounds=places[old.rounds])).store(turn)
    learned = places[history.states[places] == LEARNED]  # A held round needs its place in line.
    history.times[places], history.streams[learned], history.serials[learned] = SYNTHETIC, -1, 0
    return True


def _is_common(turn: Turn, entries: Entries) -> Any:
    """A rare category, or one of many whose names are withheld, may itself be somebody."""
    encoder, names, own = turn.features, turn.features.names, entries.parts == CONTEXT
    _, field, sizes = np.unique(encoder.field_keys, return_inverse=True, return_counts=True)
    withheld = np.array([name is not None and name.endswith("=…") for name in names])
    named = np.array([name is not None for name in names]) & ~withheld
    few = (sizes[field] <= _FEW_CATEGORIES) & ~np.isin(field, field[withheld])
    is_number, common = encoder.vocabulary.keys & 1 == 0, entries.slots != 0
    common[own] &= (is_number | named | few & (encoder.uses >= GROUP))[entries.slots[own]]
    return common


def _groups(turn: Turn, places: Ints, entries: Entries, random: Any) -> Ints:
    """The leaves of a tree over a sketch of each round, grown within each stratum."""
    history = turn.history
    rows, rewards = history.rows[places], turn.all_to_unit(history.rewards[places])
    weights = history.weights[places]
    means = np.bincount(rows, weights * rewards) / np.bincount(rows, weights).clip(1e-300)
    groups = 2 * (rows + 1) + (rewards > means[rows])
    rare = np.bincount(groups)[groups] < GROUP
    groups[rare] = (rewards > rewards.mean())[rare]
    groups[np.bincount(groups)[groups] < GROUP] = 0

    scores = entries.values.copy()
    for encoder, own in entries.by_encoder(turn):
        scores[own] = scaled(encoder, entries.slots[own], scores[own])
    features = 3 * entries.slots + entries.parts
    scores *= random.choice([-1.0, 1.0], features.max(initial=0) + 1)[features]
    cells = _SKETCH * entries.rounds + features % _SKETCH
    sketch = np.bincount(cells, scores, _SKETCH * len(places)).reshape(-1, _SKETCH)
    ages = history.orders[places] - history.orders[places].mean()
    width = np.sqrt(sketch.var(axis=0).max()) or 1.0
    extra = [width * one / (one.std() or 1.0) for one in (2 * rewards, ages)]
    return _split(np.unique(groups, return_inverse=True)[1], np.vstack([sketch.T, *extra]))


def _split(groups: Ints, columns: Floats2) -> Ints:
    """Halve each group along its principal axis, which a few steps of the power method find."""
    while (sizes := np.bincount(groups)).max() >= 2 * GROUP:
        columns = np.array([_centred(groups, column) for column in columns])
        spreads = [np.bincount(groups, column**2) for column in columns]
        scores = columns[np.argmax(spreads, axis=0)[groups], np.arange(len(groups))]
        for _ in range(_POWER_STEPS):
            scores = sum(one * np.bincount(groups, one * scores)[groups] for one in columns)
        upper = (_ranks(groups, scores) >= sizes[groups] // 2) & (sizes[groups] >= 2 * GROUP)
        groups = np.unique(2 * groups + upper, return_inverse=True)[1]
    return groups


def _centred(groups: Ints, values: Floats) -> Floats:
    return values - np.bincount(groups, values / np.bincount(groups)[groups])[groups]


def _ranks(groups: Ints, values: Any) -> Ints:
    """Within each one's group."""
    order, sizes, ranks = np.lexsort((values, groups)), np.bincount(groups), np.empty_like(groups)
    ranks[order] = np.arange(len(groups)) - (sizes.cumsum() - sizes)[groups[order]]
    return ranks


def _swapped(entries: Entries, fields: Ints, groups: Ints, random: Any) -> Entries:
    features, group = 3 * entries.slots + entries.parts, groups[entries.rounds]
    _, cell = np.unique(group << 32 | features, return_inverse=True)
    apart = np.nan_to_num(_centred(cell, entries.values)).clip(-1e150, 1e150)
    deviations = np.sqrt(np.bincount(cell, apart**2) / np.bincount(cell))[cell]
    noise = np.sqrt(1 - _KEPT**2) * deviations * _centred(cell, random.standard_normal(len(cell)))
    values = np.where(fields & 1, entries.values, entries.values - (1 - _KEPT) * apart + noise)

    # A field moves as one, so that a round still has one city. Words and tags each go their way.
    field = np.unique(fields, return_inverse=True)[1] * 3 + entries.parts
    pairs, counts = np.unique(entries.rounds << 32 | field, return_counts=True)
    several = np.isin(field, pairs[counts > 1] & 0xFFFFFFFF)
    movers, mover = np.unique(
        group << 32 | np.where(several, 2 * features + 1, 2 * field), return_inverse=True
    )
    steps = 1 + _ranks(movers >> 32, random.random(len(movers)))[mover]
    seats, sizes = _ranks(groups, random.random(len(groups))), np.bincount(groups)
    seated = np.lexsort((seats, groups))
    to = (sizes.cumsum() - sizes)[group] + (seats[entries.rounds] + steps) % sizes[group]
    return entries._replace(rounds=seated[to], values=values)
