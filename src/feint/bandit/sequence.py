"""Put the decisions of many processes into one order, from their serial numbers alone."""

import secrets

import numpy as np

from feint.compiled import Ints2, Part, Scratch, kernel
from feint.compiled.bounds import at_least, at_most

MOST_STREAMS = 256
OWN, UNORDERED = 0, -1
# A stream's id; the stream that it continues, and from which serial number; the first serial
# number not yet learned, and the first not yet seen; the clock at its first and latest decisions;
# and the clock when it was last heard from.
ID, CONTINUES, BASE, NEXT, UNSEEN, FIRST_AT, LAST_AT, HEARD_AT = range(8)


class Streams(Part):
    """Each bandit in each process numbers its decisions from 0, in a stream with a random id.

    The streams that this bandit drew before it was saved or copied all continue stream OWN.
    """

    table: Ints2
    count: int
    others: int  # How many streams came from other bandits.
    clock: int  # How many decisions are known to have been made, in all streams.
    decided: int  # In stream OWN.
    id: Scratch[int]
    drawn: Scratch[int]  # Under `id`.
    latest: Scratch[int]

    def __init__(self) -> None:
        self.table, self.count = np.zeros((MOST_STREAMS, 8), np.int64), 1

    def renew(self) -> int:
        """Start a stream of its own, so that no copy's decisions are taken for this one's."""
        self.id, self.drawn = secrets.randbits(63) | 1, 0
        return self.id

    @kernel
    def draw(self) -> int:
        """The serial number of a new decision."""
        if self.drawn == 0:
            entry = self.table[self._open(self.id)]
            entry[CONTINUES], entry[BASE] = OWN, self.decided
        self.drawn += 1
        self.decided += 1
        return self.drawn - 1

    @kernel
    def _open(self, id: int) -> int:
        """A new entry. When all are taken, it replaces the one that has been silent longest."""
        table, at = self.table, self.count
        if at == len(table):
            at = 1
            for other in range(2, len(table)):
                at = other if table[other, HEARD_AT] < table[at, HEARD_AT] else at
        else:
            self.count += 1
        entry = table[at]
        entry[ID], entry[CONTINUES], entry[BASE], entry[NEXT], entry[UNSEEN] = id, at, 0, 0, 0
        entry[FIRST_AT] = entry[LAST_AT] = entry[HEARD_AT] = self.clock
        return at

    @kernel
    def locate(self, id: int, serial: int) -> tuple[int, int]:
        """A decision's stream, as its place in the table, and its serial number there."""
        if id == 0:
            return UNORDERED, 0
        table = self.table
        if table[self.latest, ID] != id:
            self.latest = 0
            for at in range(1, self.count):
                self.latest = at if table[at, ID] == id else self.latest
            if self.latest == 0:
                self.latest = self._open(id)
                self.others += 1
        entry = table[self.latest]
        entry[HEARD_AT] = self.clock
        return entry[CONTINUES], entry[BASE] + serial

    @kernel
    def order_of(self, stream: int, serial: int) -> tuple[int, bool]:
        """A decision's place among all, and whether a later one of its stream came before it."""
        if stream == UNORDERED:
            self.clock += 1
            return self.clock - 1, False
        entry = self.table[stream]
        if serial >= entry[UNSEEN]:
            self.clock += serial + 1 - entry[UNSEEN]
            entry[UNSEEN], entry[LAST_AT] = serial + 1, self.clock
            return self.clock - 1, False
        # Streams are taken to run side by side, each at a steady pace.
        pace = (entry[LAST_AT] - entry[FIRST_AT]) / entry[UNSEEN]
        pace = at_least(at_most(pace, float(self.others + (self.decided > 0))), 1.0)
        return entry[LAST_AT] - 1 - int((entry[UNSEEN] - 1 - serial) * pace), True

    @kernel
    def gap(self, stream: int, serial: int) -> int:
        """How many of the stream's decisions just before this one have not been learned."""
        return 0 if stream == UNORDERED else serial - self.table[stream, NEXT]

    @kernel
    def advance(self, stream: int, serial: int) -> None:
        if stream != UNORDERED and serial >= self.table[stream, NEXT]:
            self.table[stream, NEXT] = serial + 1
