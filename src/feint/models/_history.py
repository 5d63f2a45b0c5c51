"""The one record of decisions, from which any model can be rebuilt."""

import math
from typing import Any

import numpy as np

from feint.compiled import Floats, Indices, Ints, Ints2, Part, Singles2, grown, kernel
from feint.compiled.bits import unsigned
from feint.features import Encoder
from feint.features.action_features import ActionFeatures
from feint.features.comparisons import TERMS
from feint.features.scaler import GAIN, Scaler
from feint.models._thinning import thin

# The columns of `spans`. A round's entries run from CONTEXT through ACTION and COMPARISONS to END.
CONTEXT, ACTION, COMPARISONS, END, OFFER, OFFER_END = range(6)
LEARNED, HELD, UNSEEN = range(3)
WHOLE_COLUMNS = ("spans", "rows", "orders", "streams", "serials", "states")
REAL_COLUMNS = ("rewards", "probabilities", "times", "counts", "weights", "inflations", "offsets")
HALF_LIFE = 200_000  # Rounds.
RECENT = 8192  # A long history never thins this many of its latest rounds.
_SHORT, _LONG = 8192, 65_536
_ENTRIES_PER_ROUND, _MOST_ENTRIES = 24, 4_000_000
_LEAST_WIDE_ROUNDS = 2048
_MOST_OFFERED = 1 << 19
_LONGEST_STRIDE = 32


@kernel
def blurred(value: float, gain: float) -> float:
    """To 12 bits, or a 64th of the feature's deviation if that is finer: no id survives it."""
    if not abs(value) < 1e290:
        return value
    big = abs(value) * 2.0**40
    big = 2.0**46 / gain if big * gain > 2.0**46 else big
    return (value + big) - big


class History(Part):
    """Rounds lie in the order of their arrival, and `orders` gives that of their decisions.

    Past its budget, the record is thinned. A round that stays then has the `counts` and `weights`
    of those that it stands for, and `inflations` says by how much that raised them.
    """

    size: int
    entries: int
    offered: int
    budget: int
    stride: int  # A short history keeps only one in so many of the rounds that come in order.
    spans: Ints2
    rows: Ints  # The chosen action's; 0 once it is evicted.
    orders: Ints
    streams: Ints
    serials: Ints
    states: Ints
    rewards: Floats  # In the user's units.
    probabilities: Floats
    times: Floats
    counts: Floats
    weights: Floats
    inflations: Floats
    offsets: Floats  # The chosen action's score under the prior.
    slots: Indices  # 0 once the feature is evicted. A comparison has its term's number plus 1.
    values: Floats
    offers: Indices  # Rows. Rounds in a row share an offer that is the same.

    def __init__(self) -> None:
        self.budget, self.stride, self.spans = _SHORT, 1, np.zeros((0, 6), int)
        for name in (*WHOLE_COLUMNS[1:], *REAL_COLUMNS, "slots", "values", "offers"):
            setattr(self, name, np.zeros(0))

    def lengthen(self) -> None:
        """Keep enough for a model that is refitted from the history."""
        self.budget, self.stride = _LONG, 1

    def _lengths(self) -> dict[str, int]:
        by_round = dict.fromkeys((*WHOLE_COLUMNS, *REAL_COLUMNS), self.size)
        return by_round | {"slots": self.entries, "values": self.entries, "offers": self.offered}

    def __getstate__(self) -> dict[str, Any]:
        """The room is kept as numbers, since it decides when the record is next thinned."""
        used = {name: getattr(self, name)[:length] for name, length in self._lengths().items()}
        room = [len(self.rows), len(self.slots), len(self.offers)]
        return super().__getstate__() | used | {"room": room}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: state[name] for name in state if name != "room"})
        self._reserve(*state["room"])

    def _reserve(self, rounds: int, entries: int, offered: int) -> None:
        room = {"slots": entries, "values": entries, "offers": offered}
        for name, length in self._lengths().items():
            if (wanted := room.get(name, rounds)) != len(column := getattr(self, name)):
                setattr(self, name, grown(column[:length], wanted))

    @kernel
    def has_room(self, entries: int, offered: int) -> bool:
        fits = self.entries + entries <= len(self.slots)
        return fits and self.size < len(self.rows) and self.offered + offered <= len(self.offers)

    @kernel
    def _add_entries(self, scaler: Scaler, slots: Ints, raw: Floats) -> int:
        kept_slots, kept = self.slots[self.entries :], self.values[self.entries :]
        for i in range(len(slots)):
            kept_slots[i] = slots[i]
            kept[i] = blurred(raw[i], scaler.scales[unsigned(slots[i]), GAIN])
        self.entries += len(slots)
        return self.entries

    @kernel
    def add(self, context: Encoder, actions: ActionFeatures, offer: Ints, chosen: int) -> int:
        """Store a round's features and offer. Returns its place, whose other columns are unset."""
        place, span, count = self.size, self.spans[self.size], context.count
        span[CONTEXT] = self.entries
        self._add_entries(context.scaler, context.slots[1:count], context.raw[1:count])
        span[ACTION] = span[COMPARISONS] = self.entries
        if actions.present:
            own = slice(actions.starts[chosen], actions.starts[chosen + 1])
            scaler = actions.encoder.scaler
            span[COMPARISONS] = self._add_entries(scaler, actions.slots[own], actions.raw[own])
            for term in range(TERMS):
                if actions.terms[chosen, term] != 0.0:
                    self.slots[self.entries] = term + 1
                    self.values[self.entries] = blurred(float(actions.terms[chosen, term]), 0.0)
                    self.entries += 1
        span[END] = self.entries

        offers, start = self.offers, self.offered - len(offer)
        same = start >= 0
        for position in range(len(offer) if same else 0):
            same &= offers[start + position] == offer[position]
        if not same:
            for position in range(len(offer)):
                offers[self.offered + position] = offer[position]
            self.offered += len(offer)
        span[OFFER], span[OFFER_END] = self.offered - len(offer), self.offered
        self.rows[place] = offer[chosen]
        self.size += 1
        return place

    @kernel
    def read(self, place: int, part: int, scaler: Scaler, out: tuple[Ints, Floats, Floats]) -> int:
        """Write the slots, raw values and scaled values of a round's context or action."""
        count = 0
        for at in range(self.spans[place, part], self.spans[place, part + 1]):
            slot, value = int(self.slots[at]), self.values[at]
            if slot != 0:
                out[0][count], out[1][count] = slot, value
                out[2][count] = scaler.scaled(slot, value)
                count += 1
        return count

    @kernel
    def fill(
        self, places: Ints, part: int, scaler: Scaler, column_of: Ints, dense: Singles2
    ) -> None:
        """Write one part of these rounds, at today's scales, into rows of zeros."""
        slots, values = self.slots, self.values
        for i in range(len(places)):
            row, span = dense[i], self.spans[places[i]]
            for at in range(span[part], span[part + 1]):
                slot = int(slots[at])
                if column_of[slot] >= 0:
                    value = values[at] if part == COMPARISONS else scaler.scaled(slot, values[at])
                    row[column_of[slot]] = value

    def entries_of(self, places: Ints, first: int, last: int) -> Ints:
        """Where these rounds' entries lie, between two columns of `spans`."""
        return _ranges(self.spans[places, first], self.spans[places, last])

    def learned(self) -> Ints:
        """The places of the rounds that a model may use, in the order of their decisions."""
        places = self.informative()
        return places[self.rows[places] > 0]

    def informative(self) -> Ints:
        """`learned`, and the rounds whose action was evicted but has left its features."""
        rows, spans = self.rows[: self.size], self.spans[: self.size]
        described = (rows > 0) | (spans[:, END] > spans[:, ACTION])
        places = np.flatnonzero((self.states[: self.size] == LEARNED) & described)
        return places[np.argsort(self.orders[places], kind="stable")]

    def ages(self, places: Ints) -> Floats:
        """How many rounds came after each of these, which are in order. A counted row is one."""
        rounds = self.inflations[places]
        return rounds.sum() - rounds.cumsum()  # type: ignore[no-any-return]

    def forget_features(self, part: int, slots: Ints) -> None:
        if len(slots):
            where = self.entries_of(np.arange(self.size), part, part + 1)
            self.slots[where[np.isin(self.slots[where], slots, kind="table")]] = 0

    def forget_actions(self, rows: Ints) -> None:
        for column in (self.rows, self.offers) if len(rows) else ():
            column[np.isin(column, rows, kind="table")] = 0

    def make_room(self, entries: int, offered: int, unit_rewards: Floats) -> None:
        """Thin the record if it is over budget, and make room for a round of this size."""
        places = self.informative()
        lengths = self.spans[places, END] - self.spans[places, CONTEXT]
        most = min(
            max(
                _ENTRIES_PER_ROUND * self.budget,
                _LEAST_WIDE_ROUNDS * entries * self.budget // _LONG,
            ),
            _MOST_ENTRIES,
        )
        fullness = max(len(places) / self.budget, lengths.sum() / most)
        waiting = np.flatnonzero(self.states[: self.size] != LEARNED)
        if fullness >= 1:
            places = self._thinned(places, unit_rewards, math.ceil(0.6 * len(places) / fullness))
        if len(places) + len(waiting) < self.size or self.offered > _MOST_OFFERED:
            self.keep(np.sort(np.r_[places, waiting]))
        # Doubling, but never far past the budget.
        self._reserve(
            self.size + min(max(self.size, 256), max(self.budget * 2 // 5, len(waiting))),
            self.entries + entries + min(max(self.entries, 256 * entries), most * 2 // 5),
            2 * (self.offered + offered),
        )

    def _thinned(self, places: Ints, unit_rewards: Floats, most: int) -> Ints:
        """A short history is for models that may ignore weights, so it must not favour rewards."""
        short = self.budget == _SHORT
        recent = 0 if short else min(RECENT, most // 2)
        old = places[: len(places) - recent]
        priorities = self.weights[old] * 0.5 ** (self.ages(places)[: len(old)] / HALF_LIFE)
        rows, rewards = (
            (0 * old, np.zeros(len(old))) if short else (self.rows[old], unit_rewards[old])
        )
        kept, factors = thin(rows, rewards, priorities, self.weights[old], most - recent)
        for column in (self.counts, self.weights, self.inflations):
            column[old[kept]] *= factors
        if short:
            self.stride = min(4 * self.stride, _LONGEST_STRIDE)
        return np.append(old[kept], places[len(old) :])

    def keep(self, places: Ints) -> None:
        """Drop all other rounds. Past the budget of offers, older rounds lose theirs."""
        spans, where = self.spans[places], self.entries_of(places, CONTEXT, END)
        lengths = spans[:, END] - spans[:, CONTEXT]
        spans[:, : END + 1] += (lengths.cumsum() - spans[:, END])[:, None]
        pairs = spans[:, OFFER] << 32 | spans[:, OFFER_END]
        distinct, which = np.unique(pairs, return_inverse=True)
        starts, sizes = distinct >> 32, (distinct & 0xFFFFFFFF) - (distinct >> 32)
        sizes[sizes[::-1].cumsum()[::-1] > _MOST_OFFERED // 2] = 0
        spans[:, OFFER_END] = sizes.cumsum()[which]
        spans[:, OFFER] = spans[:, OFFER_END] - sizes[which]
        self.offers = self.offers[_ranges(starts, starts + sizes)]
        self.slots, self.values, self.spans = self.slots[where], self.values[where], spans
        for name in (*WHOLE_COLUMNS[1:], *REAL_COLUMNS):
            setattr(self, name, getattr(self, name)[places])
        self.size, self.entries, self.offered = len(places), len(where), len(self.offers)


def _ranges(starts: Ints, ends: Ints) -> Ints:
    lengths = ends - starts
    return np.arange(lengths.sum()) + np.repeat(ends - lengths.cumsum(), lengths)  # type: ignore[no-any-return]
