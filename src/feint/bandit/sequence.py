"""Put the decisions of many processes into one order.

Serial numbers order a stream. Times are only compared, to interleave the streams.
"""

import secrets

import numpy as np

from feint.compiled import Floats, Ints2, Part, Scratch, kernel

MOST_STREAMS = 256
OWN, UNORDERED = 0, -1
# A stream's id; the stream that it continues, and from which serial number; the first serial
# number not yet learned, and the first not yet seen; the clock when it replaced another stream, at
# its latest decision, and when it was last heard from.
ID, CONTINUES, BASE, NEXT, UNSEEN, REPLACED_AT, LAST_AT, HEARD_AT = range(8)
TICK_BITS, _TICKS = 7, 1024  # Streams are interleaved to within a tick of the clock.
_STALE = 16_384  # A time that so many later decisions have not reached was a mistake.


class Streams(Part):
    """Each bandit in each process numbers its decisions from 0, in a stream with a random id.

    The streams that this bandit drew before it was saved or copied all continue stream OWN.
    """

    table: Ints2
    count: int
    others: int  # How many streams came from other bandits.
    clock: int  # How many decisions are known to have been made, in all streams.
    decided: int  # In stream OWN.
    missing: int  # How many of all those have had no reward.
    times: Floats  # By tick, in a ring: the latest time known by its end.
    newest_at: int  # The clock when that last rose.
    id: Scratch[int]
    drawn: Scratch[int]  # Under `id`.
    latest: Scratch[int]

    def __init__(self) -> None:
        self.table, self.count = np.zeros((MOST_STREAMS, 8), np.int64), 1
        self.times = np.zeros(_TICKS)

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
        table, at, full = self.table, self.count, self.count == len(self.table)
        if full:
            at = 1
            for other in range(2, len(table)):
                at = other if table[other, HEARD_AT] < table[at, HEARD_AT] else at
        else:
            self.count += 1
        entry = table[at]
        entry[ID], entry[CONTINUES], entry[BASE], entry[NEXT], entry[UNSEEN] = id, at, 0, 0, 0
        entry[LAST_AT] = entry[HEARD_AT] = self.clock
        entry[REPLACED_AT] = self.clock if full else 0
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
    def order_of(self, stream: int, serial: int, time: float) -> int:
        """A decision's place among all. The clock moves on if it was not known."""
        before = self.clock
        if stream == UNORDERED:
            self.clock += 1
            self._stamp(before, 0.0)
            return before
        entry = self.table[stream]
        if serial >= entry[UNSEEN]:
            self.clock += serial + 1 - entry[UNSEEN]
            self.missing += serial + 1 - entry[UNSEEN]
            entry[UNSEEN], entry[LAST_AT] = serial + 1, self.clock
        self.missing -= 1
        order: int = entry[LAST_AT] - entry[UNSEEN] + serial
        self._stamp(before, time)
        return self._no_later_than(order, time) if self.others + (self.decided > 0) > 1 else order

    @kernel
    def _stamp(self, before: int, time: float) -> None:
        """Note the latest time in the ticks that the clock has been in since `before`."""
        if self.others == 0:
            return
        times, first, last = self.times, before >> TICK_BITS, self.clock >> TICK_BITS
        newest = times[first % _TICKS]
        if time >= newest:
            newest, self.newest_at = time, self.clock
        elif time > 0.0 and before - self.newest_at > _STALE:
            newest, self.newest_at = time, self.clock
            for at in range(_TICKS):
                times[at] = time if times[at] > time else times[at]
        for tick in range(first if last - first < _TICKS else last - _TICKS, last + 1):
            times[tick % _TICKS] = newest

    @kernel
    def _no_later_than(self, order: int, time: float) -> int:
        """It came before the end of the first tick in which a later time was known."""
        high, oldest = order >> TICK_BITS, (self.clock >> TICK_BITS) - _TICKS + 1
        low = oldest if oldest > 0 else 0
        while low < high:
            middle = (low + high) >> 1
            if self.times[middle % _TICKS] > time:
                high = middle
            else:
                low = middle + 1
        end = ((high + 1) << TICK_BITS) - 1
        return end if end < order else order

    @kernel
    def gap(self, stream: int, serial: int) -> int:
        """How many of the stream's decisions just before this one have not been learned."""
        return 0 if stream == UNORDERED else serial - self.table[stream, NEXT]

    @kernel
    def advance(self, stream: int, serial: int) -> None:
        if stream != UNORDERED and serial >= self.table[stream, NEXT]:
            self.table[stream, NEXT] = serial + 1
