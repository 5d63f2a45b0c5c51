"""A reorder buffer: rewards wait in the history until the decisions before theirs are complete."""

import numpy as np

from feint.bandit.lateness import LARGEST, LEARNED, POSITIVE, UNBROKEN, Lateness
from feint.bandit.sequence import NEXT, OWN, REPLACED_AT, TICK_BITS, UNORDERED, UNSEEN, Streams
from feint.compiled import Ints, Part, grown, kernel
from feint.models import _history
from feint.models._history import CONTEXT, END, HELD, History

MOST_HELD, _MOST_HELD_ENTRIES = 131_072, 4_000_000
NEVER = -(2**62)
_WORTH_UNDOING = 0.02  # Of all rounds. Fewer that were learned too soon do less harm than a replay.
_FEWEST_UNDONE = 8


@kernel
def _precedes(history: History, one: int, other: int) -> bool:
    """Within a tick the order is unsure, but each stream's must be kept."""
    ticks = history.orders[one] >> TICK_BITS, history.orders[other] >> TICK_BITS
    serials = history.serials[one], history.serials[other]
    if ticks[0] != ticks[1]:
        return ticks[0] < ticks[1]  # type: ignore[no-any-return]
    return serials[0] < serials[1] if serials[0] != serials[1] else one < other


class ReorderBuffer(Part):
    streams: Streams
    lateness: Lateness
    heap: Ints  # The places of the held rounds, with the earliest decision first.
    held: int
    held_entries: int
    undo_from: int  # An order, from which on rewards have proved to have been learned too soon.
    undone_lag: int  # The lag that last proved it.

    def __init__(self) -> None:
        self.streams, self.lateness, self.heap = Streams(), Lateness(), np.zeros(0, np.int64)
        self.undo_from = NEVER

    @kernel
    def arrive(self, stream: int, serial: int, time: float, reward: float) -> int:
        """Take note of a reward, and return the order of its decision."""
        streams, lateness = self.streams, self.lateness
        before, expected = streams.clock, lateness.longest_lag()
        order = streams.order_of(stream, serial, time)
        lag, was_informative = streams.clock - 1 - order, lateness.is_informative()
        if lag > 0 or streams.clock == before:
            lateness.note_late(reward, lag)
            if lateness.is_informative() and self._was_passed(stream, serial):
                lateness.long_windows |= was_informative and lag > 2 * expected
                if lag > 2 * self.undone_lag or lag > 2 * expected or not was_informative:
                    self.undone_lag = lateness.longest_lag()
                    # As far back as a lag could reach that would not be undone again.
                    self.undo_from = streams.clock - 1 - 2 * self.undone_lag
        elif stream != UNORDERED:
            lateness.note_prompt(reward, order - before)
        self.undone_lag = self.undone_lag if lateness.is_informative() else 0
        return order

    @kernel
    def _was_passed(self, stream: int, serial: int) -> bool:
        """Whether later decisions may have been learned without this one."""
        return self.streams.gap(stream, serial) < 0 or self._hides_gaps(stream, self.streams.clock)

    @kernel
    def _hides_gaps(self, stream: int, order: int) -> bool:
        """The first rewards of a short stream, or of a forgotten one, only seem to be in order."""
        if stream <= OWN or self.streams.others < 2:
            return False
        entry = self.streams.table[stream]
        return entry[UNSEEN] < UNBROKEN or order < entry[REPLACED_AT]  # type: ignore[no-any-return]

    @kernel
    def is_next(self, stream: int, serial: int, order: int) -> bool:
        """Whether no reward is known to be missing before this one."""
        if self.streams.gap(stream, serial) > 0:
            return False
        age = self.streams.clock - 1 - order
        return not (self._hides_gaps(stream, order) and self.lateness.may_still_come(age))

    @kernel
    def _must_wait(self, history: History, place: int, rounds: int) -> bool:
        streams, lateness = self.streams, self.lateness
        stream, serial, order = (
            history.streams[place],
            history.serials[place],
            history.orders[place],
        )
        if self.is_next(stream, serial, order):
            return False
        # With none missing, a gap is only a round that was thinned away or is further down.
        if streams.missing == 0 and not self._hides_gaps(stream, order):
            return False
        age = streams.clock - 1 - order
        missing = streams.gap(stream, serial) + age + 1 - self.held
        return lateness.may_still_come(age) or lateness.look_selected(missing, self.held, rounds)

    @kernel
    def pass_on(self, stream: int, serial: int, reward: float) -> None:
        """Take note that a reward is being learned."""
        self.streams.advance(stream, serial)
        self.lateness.note_learned(reward)

    @kernel
    def push(self, history: History, place: int) -> None:
        heap, at = self.heap, self.held
        while at > 0 and _precedes(history, place, heap[(at - 1) >> 1]):
            heap[at], at = heap[(at - 1) >> 1], (at - 1) >> 1
        heap[at] = place
        self.held += 1
        self.held_entries += history.spans[place, END] - history.spans[place, CONTEXT]
        self.lateness.hold(history.rewards[place], 1)

    @kernel
    def pop(self, history: History, rounds: int) -> int:
        """The place of a round that can be learned now, or -1."""
        if self.held == 0:
            return -1
        heap = self.heap
        place: int = heap[0]
        has_room = self.held < MOST_HELD and self.held_entries < _MOST_HELD_ENTRIES
        if has_room and self._must_wait(history, place, rounds):
            return -1
        self.held -= 1
        last, at = heap[self.held], 0
        while 2 * at + 1 < self.held:
            child = 2 * at + 1
            child += child + 1 < self.held and _precedes(history, heap[child + 1], heap[child])
            if _precedes(history, last, heap[child]):
                break
            heap[at], at = heap[child], child
        heap[at] = last
        self.held_entries -= history.spans[place, END] - history.spans[place, CONTEXT]
        self.lateness.hold(history.rewards[place], -1)
        if self.held == 0:
            self.lateness.held_total = 0.0  # Of its rounding.
        self.pass_on(history.streams[place], history.serials[place], history.rewards[place])
        return place

    def index(self, history: History) -> None:
        """Find the held rounds again, after the history has moved or grown."""
        places = np.flatnonzero(history.states[: history.size] == HELD)
        places = places[np.lexsort((history.serials[places], history.orders[places] >> TICK_BITS))]
        self.heap, self.held = grown(places, len(history.rows)), len(places)
        self.held_entries = int((history.spans[places, END] - history.spans[places, CONTEXT]).sum())
        rewards = history.rewards[places].clip(-LARGEST, LARGEST)
        self.lateness.held_total, self.lateness.held_positive = rewards.sum(), (rewards > 0).sum()

    def take_back(self, history: History, rounds: int) -> Ints:
        """Hold again the rounds that were learned too soon, if they matter. Returns them."""
        size, first, self.undo_from = history.size, self.undo_from, NEVER
        places = np.flatnonzero(
            (history.orders[:size] >= first)
            & (history.states[:size] == _history.LEARNED)
            & (history.streams[:size] != UNORDERED)
        )
        if history.counts[places].sum() < max(_WORTH_UNDOING * rounds, _FEWEST_UNDONE):
            return places[:0]
        history.states[places] = HELD
        self.index(history)
        held = self.heap[: self.held]
        np.minimum.at(self.streams.table[:, NEXT], history.streams[held], history.serials[held])
        self.lateness.skips, self.lateness.moments[[LEARNED, POSITIVE]] = 0, 0.0
        return places
