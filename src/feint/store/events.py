"""A decision with what was later reported about it, and the rewards that follow from both."""

import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from feint.store.settings import Mode, Rules

PORTION_BYTES, PORTION_EVENTS = 16 * 2**20, 1000
WITHDRAWAL = ""  # in place of a signal's slot, since no slot has an empty id


class Signal(NamedTuple):
    """A reward, or without one an activation or a withdrawal."""

    loop: int
    event: str
    reward: float | None
    slot: str | None = None  # None is the first
    token: int | None = None  # the same for each try of one request, which is stored once


class Group(Struct, array_like=True, gc=False):
    """An event's place in a hold-out."""

    experiment: int
    held_out: bool
    cluster: int  # a hash of its unit


class Draw(Struct, array_like=True, omit_defaults=True, gc=False):
    """One slot's choice. Positions count among the actions that were open to it."""

    shown: str
    drawn: int  # the model's pick, which is the one shown only in Online mode
    packed_probabilities: bytes
    slot: str | None = None
    group: Group | None = None
    packed_costs: bytes | None = None

    @property
    def probabilities(self) -> tuple[float, ...]:
        return _unpack(self.packed_probabilities)

    @property
    def costs(self) -> tuple[float, ...] | None:
        return _unpack(self.packed_costs) if self.packed_costs else None

    @property
    def cost(self) -> float:
        return costs[self.drawn] if (costs := self.costs) else 0.0


class Outcome(NamedTuple):
    """When an event's rewards, one a slot, became final. One that was never shown has none."""

    time: int
    rewards: list[float]


class Event(Struct, gc=False):
    """One answered rank request."""

    loop: int
    id: str
    mode: Mode
    deferred: bool
    draws: list[Draw]
    request: bytes = b""  # read from the ledger only on demand, as it may take megabytes
    request_size: int = 0
    time: int = 0  # given by the ledger, where no two entries share one
    date: int = 0  # the same moment by the system's clock
    signals: Sequence[tuple[int, float | None, str | None]] = ()  # time, reward, slot; in order

    @property
    def is_multi_slot(self) -> bool:
        return self.draws[0].slot is not None

    def row_id(self, slot: int) -> str:
        """The id of one slot's row in a log."""
        return f"{self.id}/{slot}" if self.is_multi_slot else self.id

    def outcome(self, rules: Rules) -> Outcome:
        """What the signals so far lead to. No later signal changes an outcome that is past."""
        deadline, active, draws = self.time + rules.wait, not self.deferred, self.draws
        reported: dict[str | None, list[float]] = {}
        for time, reward, slot in self.signals:
            if time > deadline:
                break
            if slot == WITHDRAWAL:
                return Outcome(time, [])
            if reward is None:
                active = True
            else:
                reported.setdefault(slot or draws[0].slot, []).append(reward)
            if active and rules.aggregation == "earliest":
                firsts = [reported[draw.slot][0] for draw in draws if draw.slot in reported]
                if len(firsts) == len(draws):
                    return Outcome(time, firsts)
        if not active:
            return Outcome(deadline, [])
        return Outcome(deadline, [_aggregate(reported.get(draw.slot), rules) for draw in draws])


def _aggregate(rewards: list[float] | None, rules: Rules) -> float:
    if not rewards:
        return rules.default
    if rules.aggregation == "earliest":
        return rewards[0]
    return sum(rewards) / (len(rewards) if rules.aggregation == "average" else 1)


pack_draws = msgspec.msgpack.Encoder().encode
unpack_draws = msgspec.msgpack.Decoder(list[Draw]).decode


def pack(probabilities: Collection[float]) -> bytes:
    return struct.pack(f"<{len(probabilities)}d", *probabilities)


def _unpack(packed: bytes) -> tuple[float, ...]:
    return struct.unpack(f"<{len(packed) // 8}d", packed)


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
