"""The open decisions of a bandit with a `wait`, and the rewards that they have had so far."""

import heapq
import math
import reprlib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from numbers import Real
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from feint.bandit.decision import Decision
from feint.bandit.lift import BUCKETS
from feint.bandit.offer import Action, Offer, read_offer
from feint.features import Row, context_of
from feint.features.encoder import NOT_KEPT
from feint.features.identifiers import without_ids
from feint.models._checks import finite, positive

MOST_OPEN = 1_000_000


def seconds_of(time: Any) -> float:
    """A decision's time, in seconds since the epoch. A naive datetime is taken as UTC."""
    if isinstance(time, np.datetime64):
        time = (time - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif isinstance(time, datetime) and time == time:
        time = (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    elif not isinstance(time, Real):
        raise TypeError(
            f"time is {reprlib.repr(time)}, but must be a datetime, or seconds since the epoch."
        )
    return finite("time", time)


def _without_ids(row: Row) -> Row:
    """Large whole numbers lose their last digits at once, so that a saved copy learns the same."""
    values = np.frombuffer(row[1])
    kept = without_ids(np.frombuffer(row[0], np.int64), values)
    return row if kept is values else (row[0], kept.tobytes(), row[2])


class _Stored(msgspec.Struct):
    """By offer, the actions and their entries. By decision, its offer's index and its fields."""

    offers: list[tuple[list[Action], list[tuple[bytes, bytes]] | None]]
    decisions: list[tuple[int, float, int | None, bytes, bytes, int, bytes, int, int, float | None]]
    groups: list[tuple[bool | None, int]]  # Whether it is held out, and its cluster.


class Waiting:
    def __init__(self, wait: float | timedelta, default_reward: float) -> None:
        self.wait = positive("wait", wait.total_seconds() if isinstance(wait, timedelta) else wait)
        self.default_reward = finite("default_reward", default_reward)
        self._open: dict[str, list[Any]] = {}  # By id: the decision, and its total or None.
        self._deadlines: list[tuple[float, int, str]] = []
        self._opened = 0

    def __len__(self) -> int:
        return len(self._open)

    def open(self, decision: Decision, total: float | None = None) -> None:
        id, row = decision.id, _without_ids(decision.row)
        self._open[id] = [decision if row is decision.row else replace(decision, row=row), total]
        heapq.heappush(self._deadlines, (decision.time + self.wait, self._opened, id))
        self._opened += 1

    def close(self, decision: Decision) -> None:
        self._open.pop(decision.id, None)

    def add(self, id: str, reward: float) -> None:
        if not isinstance(id, str) or (entry := self._open.get(id)) is None:
            raise ValueError(
                f"No open decision has the id {reprlib.repr(id)}. Either its wait of {self.wait:g} "
                "seconds has ended and it was learned, or another bandit made it. Give the "
                "`id` of a decision of this one, or a longer wait."
            )
        if not math.isfinite(total := (entry[1] or 0.0) + reward):
            raise ValueError(f"The rewards of decision {id} sum to {total}. Use a larger unit.")
        entry[1] = total

    def is_due(self, now: float) -> bool:
        deadlines = self._deadlines
        return bool(deadlines) and (deadlines[0][0] <= now or len(deadlines) >= MOST_OPEN)

    def due(self, now: float) -> Iterator[tuple[Decision, float]]:
        """Close each decision whose wait has ended, and give it with its reward."""
        while self.is_due(now):
            if entry := self._open.pop(heapq.heappop(self._deadlines)[2], None):
                yield entry[0], self.default_reward if entry[1] is None else entry[1]

    def to_bytes(self) -> bytes:
        """The entries that learning needs, and none of the contexts' text."""
        stored, index = _Stored([], [], []), {}
        for one, total in self._open.values():
            offer = one.offer
            if (key := (offer.keys, *map(id, offer.features or ()))) not in index:
                index[key] = len(stored.offers)
                features = offer.features and [row[:2] for row in offer.features]
                stored.offers.append((list(offer.actions), features))
            fields = one.position, one.chances, one.stream, one.serial, total
            stored.decisions.append((index[key], one.time, one.slot, *one.row[:2], *fields))  # type: ignore[arg-type]
            # Of a unit's hash, only the bucket that the lift puts it in.
            stored.groups.append((one.in_holdout, one.cluster and one.cluster % BUCKETS + BUCKETS))
        return msgspec.msgpack.encode(stored)

    def contexts(self) -> list[Any]:
        return [context_of(one.row) for one, _ in self._open.values()]

    def restore(self, data: bytes, contexts: list[Any] | None = None) -> None:
        """`contexts` are for an explorer that reads them raw."""
        stored = msgspec.msgpack.decode(data, type=_Stored)
        offers = [_offer(*one) for one in stored.offers]
        for fields, (held, cluster) in zip(stored.decisions, stored.groups, strict=True):
            at, time, slot, keys, values, position, chances, stream, serial, total = fields
            offer = offers[at] if 0 <= at < len(offers) else None
            if not (offer and 0 <= position < len(offer.actions) == len(chances) / 8):
                raise ValueError("an open decision does not fit its offer")
            row, action = _row(keys, values), offer.actions[position]
            row = (keys, values, contexts[len(self)]) if contexts else row
            decision = Decision(action, time, slot, row, offer, position, chances, stream, serial)
            self.open(replace(decision, in_holdout=held, cluster=cluster), total)


def _row(keys: bytes, values: bytes) -> Row:
    if len(keys) != len(values) or len(keys) % 8 or len(keys) > 8 * 100_001:
        raise ValueError("an open decision's keys and values do not match")
    return keys, values, NOT_KEPT


def _offer(actions: list[Action], features: list[tuple[bytes, bytes]] | None) -> Offer:
    offer = read_offer(actions)
    if features is not None and len(features) != len(actions):
        raise ValueError("an open decision's actions and features do not match")
    return offer.with_features(features and tuple(_row(*one) for one in features))  # type: ignore[arg-type]
