"""Keys to small slots, within a budget."""

import numpy as np

from feint.compiled import Ints, Part, grown, kernel
from feint.compiled.bits import mix

_SMALLEST = 16


class Vocabulary(Part):
    """Slots count from 1; an unknown key has slot 0. `end` is one past the highest ever used.

    The capacity doubles up to `budget`, or to twice the most keys of one round. After that, the
    quarter of the keys that have been idle longest make way.
    """

    keys: Ints
    last_used: Ints  # The round, counted from 1; 0 marks a free slot.
    table: Ints  # Slots, by open addressing.
    free: Ints
    room: int
    end: int
    budget: int

    def __init__(self, budget: int) -> None:
        self.budget, self.end = budget, 1
        self.keys, self.last_used = np.zeros(_SMALLEST, np.int64), np.zeros(_SMALLEST, np.int64)
        self._index()

    @property
    def capacity(self) -> int:
        return len(self.keys)

    @kernel
    def _place(self, key: int) -> int:
        table, keys = self.table, self.keys
        place = mix(key) & (len(table) - 1)
        while table[place] != 0 and keys[table[place]] != key:
            place = (place + 1) & (len(table) - 1)
        return place

    @kernel
    def find(self, key: int) -> int:
        return self.table[self._place(key)]  # type: ignore[no-any-return]

    @kernel
    def admit(self, key: int, round_number: int) -> int:
        """The key's slot, a new one if need be. The caller has checked `room`."""
        place = self._place(key)
        if self.table[place] == 0:
            self.room -= 1
            slot = self.table[place] = self.free[self.room]
            self.keys[slot] = key
            self.last_used[slot] = round_number
            if slot >= self.end:
                self.end = slot + 1
        return self.table[place]  # type: ignore[no-any-return]

    def make_room(self, newcomers: int, present: Ints) -> Ints:
        """Make room for `newcomers`, keeping the slots `present`. Returns the slots emptied."""
        evicted = np.zeros(0, np.int64)
        if newcomers <= self.room:
            return evicted
        used, capacity = self.capacity - self.room, self.capacity
        while capacity < used + newcomers and capacity < max(self.budget, 2 * len(present)):
            capacity *= 2
        self.keys, self.last_used = grown(self.keys, capacity), grown(self.last_used, capacity)
        if capacity < used + newcomers:
            idle = np.setdiff1d(np.flatnonzero(self.last_used), present)
            count = max(used + newcomers - capacity, capacity // 4)
            evicted = idle[np.argsort(self.last_used[idle], kind="stable")[:count]]
            self.keys[evicted] = self.last_used[evicted] = 0
        self._index()
        return evicted

    def _index(self) -> None:
        self.free = np.flatnonzero(self.last_used[1:] == 0)[::-1] + 1
        self.room = len(self.free)
        self.table = np.zeros(4 * self.capacity, np.int64)
        if self.end > 1:
            self._fill_table()

    @kernel
    def _fill_table(self) -> None:
        for slot in range(self.end):
            if self.last_used[slot] != 0:
                self.table[self._place(self.keys[slot])] = slot
