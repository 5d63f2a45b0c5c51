"""The latest rounds, unscaled, from which the bank's members are refitted."""

from typing import Any

import numpy as np

from feint.compiled import Floats, Ints, Part, Singles2, grown, kernel
from feint.features import Encoder
from feint.models._turn import Turn

MOST_ROUNDS = 8192
_ENTRIES_FOR_NARROW = 1_250_000  # Wide contexts get more, to keep up to 2,048 rounds.
_MOST_ENTRIES = 4_000_000


class RecentRounds(Part):
    """Two rings: one of rounds, and one of their contexts' entries.

    Rounds from `first` to `end` are held, and round `t` is at `t % MOST_ROUNDS`.
    """

    first: int
    end: int
    starts: Ints  # Each round's first entry, counted without wrapping.
    rows: Ints
    rewards: Floats
    matches: Floats  # What action features predicted, in the reward's units, or NaN.
    entries: int
    slots: Ints
    values: Floats

    def __init__(self) -> None:
        self.starts, self.rows, self.slots = (np.zeros(16, np.int64) for _ in range(3))
        self.rewards, self.matches, self.values = np.zeros((3, 16))

    def held(self, since: int = 0) -> Ints:
        """The places of the rounds held, oldest first."""
        return np.arange(max(self.first, since), self.end) % MOST_ROUNDS

    @kernel
    def _entry_budget(self, count: int) -> int:
        wanted = 2048 * count if 2048 * count > _ENTRIES_FOR_NARROW else _ENTRIES_FOR_NARROW
        return wanted if wanted < _MOST_ENTRIES else _MOST_ENTRIES

    @kernel
    def has_room(self, count: int) -> bool:
        """If not, call `grow` before `add`."""
        wanted = self.entries - self.starts[self.first % MOST_ROUNDS] + count
        fits = wanted <= len(self.slots) or len(self.slots) >= self._entry_budget(count)
        return fits and (self.end < len(self.rows) or len(self.rows) == MOST_ROUNDS)

    def grow(self, count: int) -> None:
        if self.end == len(self.rows) < MOST_ROUNDS:
            for name in ("starts", "rows", "rewards", "matches"):
                setattr(self, name, grown(getattr(self, name), min(MOST_ROUNDS, 4 * self.end)))
        if not self.has_room(count):
            slots, values = self._entries_of(self.slots), self._entries_of(self.values)
            size = min(self._entry_budget(count), 3 * (len(slots) + count) // 2)
            self.slots, self.values = grown(slots, size), grown(values, size)
            self.starts -= self.entries - len(slots)
            self.entries = len(slots)

    def _entries_of(self, ring: Any) -> Any:
        """Those held, oldest first."""
        first = self.starts[self.first % MOST_ROUNDS]
        return np.roll(ring, -(first % len(ring)))[: self.entries - first]

    @kernel
    def add(self, turn: Turn, match: float) -> None:
        features, slots, values, place = (
            turn.features,
            self.slots,
            self.values,
            self.end % MOST_ROUNDS,
        )
        self.starts[place], self.rows[place] = self.entries, turn.rows[turn.chosen]
        self.rewards[place], self.matches[place] = turn.raw_reward, match
        at = self.entries % len(slots)
        for i in range(1, features.count):
            slots[at], values[at] = features.slots[i], features.raw[i]
            at = at + 1 if at + 1 < len(slots) else 0
        self.entries += features.count - 1
        self.end += 1
        if self.end - self.first > MOST_ROUNDS:
            self.first += 1
        while self.entries - self.starts[self.first % MOST_ROUNDS] > len(slots):
            self.first += 1

    def forget(self, slots: Ints, rows: Ints) -> None:
        if len(slots):
            self.slots[np.isin(self.slots, slots, kind="table")] = 0
        self.rows[np.isin(self.rows, rows)] = 0

    def uses(self, slots: int) -> Ints:
        """How many of the rounds held have each slot."""
        counts = np.bincount(self._entries_of(self.slots), minlength=slots)
        counts[0] = 0
        return counts

    @kernel
    def spread_out(self, features: Encoder, places: Ints, column_of: Ints, dense: Singles2) -> None:
        """Write these rounds' contexts, at today's scales, into rows of zeros."""
        slots, values, scaler = self.slots, self.values, features.scaler
        for i in range(len(places)):
            place, row = places[i], dense[i]
            newest = place == (self.end - 1) % MOST_ROUNDS
            last = self.entries if newest else self.starts[(place + 1) % MOST_ROUNDS]
            at = self.starts[place] % len(slots)
            for _ in range(last - self.starts[place]):
                if column_of[slots[at]] >= 0:
                    row[column_of[slots[at]]] = scaler.scaled(slots[at], values[at])
                at = at + 1 if at + 1 < len(slots) else 0
