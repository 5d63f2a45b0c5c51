"""A reorder buffer: rewards wait in the history until the decisions before theirs are complete."""

import numpy as np

from feint.bandit.lateness import LEARNED, Lateness
from feint.bandit.sequence import NEXT, UNORDERED, Streams
from feint.compiled import Ints, Part, grown, kernel
from feint.models import _history
from feint.models._history import CONTEXT, END, HELD, History

MOST_HELD, _MOST_HELD_ENTRIES = 131_072, 4_000_000
NEVER = -(2**62)
_WORTH_UNDOING = 0.02  # Of all rounds. Fewer that were learned too soon do less harm than a replay.


class ReorderBuffer(Part):
    streams: Streams
    lateness: Lateness
    heap: Ints  # The places of the held rounds, with the earliest decision first.
    held: int
    held_entries: int
    undo_from: (
        int  # The order of a late reward that shows later ones to have been learned too soon.
    )
    undone_lag: int  # The lag of the last such reward.

    def __init__(self) -> None:
        self.streams, self.lateness, self.heap = Streams(), Lateness(), np.zeros(0, np.int64)
        self.undo_from = NEVER

    @kernel
    def arrive(self, stream: int, serial: int, reward: float) -> int:
        """Take note of a reward, and return the order of its decision."""
        streams, lateness = self.streams, self.lateness
        before = streams.clock
        order, late = streams.order_of(stream, serial)
        if late:
            lag = streams.clock - 1 - order
            lateness.note_late(reward, lag)
            if (
                lateness.informative
                and streams.gap(stream, serial) < 0
                and lag > 2 * self.undone_lag
            ):
                self.undo_from, self.undone_lag = order, lag
        elif stream != UNORDERED:
            lateness.note_prompt(reward, order > before)
            self.undone_lag = self.undone_lag if lateness.informative else 0
        return order

    @kernel
    def pass_on(self, stream: int, serial: int, reward: float) -> None:
        """Take note that a reward is being learned."""
        self.streams.advance(stream, serial)
        self.lateness.count(LEARNED, reward)

    @kernel
    def push(self, history: History, place: int) -> None:
        heap, orders, at = self.heap, history.orders, self.held
        while at > 0 and orders[heap[(at - 1) >> 1]] > orders[place]:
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
        heap, orders, streams = self.heap, history.orders, self.streams
        place: int = heap[0]
        gap = streams.gap(history.streams[place], history.serials[place])
        has_room = self.held < MOST_HELD and self.held_entries < _MOST_HELD_ENTRIES
        age = streams.clock - 1 - orders[place]
        if gap > 0 and has_room and self.lateness.should_wait(age, gap, self.held, rounds):
            return -1
        self.held -= 1
        last, at = heap[self.held], 0
        while 2 * at + 1 < self.held:
            child = 2 * at + 1
            child += child + 1 < self.held and orders[heap[child + 1]] < orders[heap[child]]
            if orders[heap[child]] >= orders[last]:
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
        places = places[np.argsort(history.orders[places], kind="stable")]
        self.heap, self.held = grown(places, len(history.rows)), len(places)
        self.held_entries = int((history.spans[places, END] - history.spans[places, CONTEXT]).sum())
        rewards = history.rewards[places].clip(-1e150, 1e150)
        self.lateness.held_total, self.lateness.held_positive = rewards.sum(), (rewards > 0).sum()

    def take_back(self, history: History, rounds: int) -> Ints:
        """Hold again the rounds that were learned too soon, if they matter. Returns their places."""
        size, first, self.undo_from = history.size, self.undo_from, NEVER
        places = np.flatnonzero(
            (history.orders[:size] >= first)
            & (history.states[:size] == _history.LEARNED)
            & (history.streams[:size] != UNORDERED)
        )
        if history.counts[places].sum() < max(_WORTH_UNDOING * rounds, 8):
            return places[:0]
        history.states[places] = HELD
        self.index(history)
        held = self.heap[: self.held]
        np.minimum.at(self.streams.table[:, NEXT], history.streams[held], history.serials[held])
        self.lateness.skips, self.lateness.moments[LEARNED] = 0, 0.0
        return places
