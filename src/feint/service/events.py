"""A decision with what was later reported about it, and the reward that follows from both."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from feint.service.settings import Mode, Rules

PORTION_BYTES, PORTION_EVENTS = 16 * 2**20, 1000


class Signal(NamedTuple):
    """A reward, or without one an activation."""

    event: str
    reward: float | None


class Outcome(NamedTuple):
    """When an event's reward became final. One that was never activated has no reward."""

    time: int
    reward: float | None


class Event(Struct, gc=False):
    """One answered rank request. Positions count among the actions that were not excluded."""

    id: str
    mode: Mode
    deferred: bool
    shown: str
    drawn: int  # the model's pick, which is the one shown only in Online mode
    packed_probabilities: bytes
    time: int = 0  # given by the ledger, where no two entries share one
    request_size: int = 0
    request: bytes = b""  # read from the ledger only on demand, as it may take megabytes
    signals: Sequence[tuple[int, float | None]] = ()  # times and rewards, oldest first

    @property
    def probabilities(self) -> tuple[float, ...]:
        return struct.unpack(f"<{len(self.packed_probabilities) // 8}d", self.packed_probabilities)

    @property
    def served(self) -> tuple[int, Sequence[float]]:
        """The position of the action that was shown, and every action's chance of that."""
        if self.mode == "Online":
            return self.drawn, self.probabilities
        return 0, [1.0] + [0.0] * (len(self.probabilities) - 1)

    def outcome(self, rules: Rules) -> Outcome:
        """What the signals so far lead to. No later signal changes an outcome that is past."""
        deadline = self.time + rules.wait
        active, total = not self.deferred, None
        for time, reward in self.signals:
            if time > deadline:
                break
            if reward is None:
                active = True
            elif total is None:
                total = reward
            elif rules.aggregation == "sum":
                total += reward
            if active and total is not None and rules.aggregation == "earliest":
                return Outcome(time, total)
        if not active:
            return Outcome(deadline, None)
        return Outcome(deadline, rules.default if total is None else total)


def pack(probabilities: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(probabilities)}d", *probabilities)


def in_portions(events: Iterable[Event]) -> Iterator[list[Event]]:
    """Split events so that the requests of a portion can be held in memory together."""
    portion: list[Event] = []
    size = 0
    for event in events:
        if portion and (
            size + event.request_size > PORTION_BYTES or len(portion) == PORTION_EVENTS
        ):
            yield portion
            portion, size = [], 0
        portion.append(event)
        size += event.request_size
    if portion:
        yield portion
