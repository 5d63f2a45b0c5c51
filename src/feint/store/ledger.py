"""The durable record of decisions and rewards.

Entries are only appended. Each commit first advances the clock in the head row, which locks out
other writers and gives every entry a time of its own. So a reader who sees the clock at some
time can see every entry up to it, and none will ever be added before it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, Self

from feint.store.clock import LEAST_SKEW, clock_of
from feint.store.database import database_at, marks
from feint.store.events import Draw, Event, Signal, pack_draws, unpack_draws
from feint.store.loops import Loop, Loops
from feint.store.snapshots import Snapshots, Written

ROWS_PER_DELETE = 1000
FOREVER = 2**62

_EVENT = """loop, event, mode, deferred, shown, drawn, probabilities, draws,
    length(request), time, time - skew"""
_BETWEEN = "loop = ? AND time > ? AND time <= ?"

Table = Literal["decisions", "signals"]
TABLES: tuple[Table, ...] = ("decisions", "signals")


class Head(NamedTuple):
    now: int
    date: int  # the same moment by the system's clock
    clock: int  # the time of the last commit
    revision: int  # that of the last change to a loop


class Ledger:
    """One connection to a store, for one thread at a time."""

    def __init__(self, store: str) -> None:
        self.database = database_at(store)
        self.name = self.database.name
        self.loops = Loops(self.database)
        self._clock = clock_of(store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def head(self) -> Head:
        find = f"SELECT {self.database.now}, skew, clock, revision FROM feint_head"
        [(date, skew, clock, revision)] = self.database.rows(find)
        self._clock.catch_up(clock if self._clock.is_set else max(clock, date + skew))
        return Head(self._clock.now(), date, clock, revision)

    def append(
        self,
        events: Sequence[Event] = (),
        signals: Sequence[Signal] = (),
        before_commit: Callable[[], None] = lambda: None,
    ) -> dict[tuple[int, str], Event]:
        """Commit entries together. If an id was taken, return the stored events by loop and id."""
        database, stored = self.database, {}
        with database.transaction():
            count = len(events) + len(signals)
            last, skew = self._advance(count)
            first = last - count + 1
            decisions = [_row(event, time, skew) for time, event in enumerate(events, first)]
            added = database.insert("feint_decisions", f"({marks(range(11))})", decisions)
            if added < len(events):
                ids = [event.id for event in events]
                found = self._decisions(f"event IN ({marks(ids)})", *ids)
                self.load_requests(found)
                stored = {(event.loop, event.id): event for event in found}
            database.insert(
                "feint_signals",
                """(?, ?, ?, (SELECT time FROM feint_decisions WHERE event = ? AND loop = ?),
                ?, ?, ?)""",
                [
                    (time, loop, event, event, loop, reward, slot, token)
                    for time, (loop, event, reward, slot, token) in enumerate(
                        signals, first + len(events)
                    )
                ],
            )
            before_commit()
        return stored

    def tick(self) -> int:
        """Bring the clock up to the present, and return it. No other call returns the same."""
        with self.database.transaction():
            return self._advance(1)[0]

    @contextmanager
    def exclusively(self) -> Iterator[Head]:
        """A transaction during which nobody else changes the head."""
        with self.database.transaction():
            self._advance(1)
            yield self.head()

    def active_loops(self, after: int, through: int) -> set[int]:
        """The loops that have an entry in a span of time."""
        find = "SELECT DISTINCT loop FROM feint_{} WHERE time > ? AND time <= ?"
        both = f"{find.format('decisions')} UNION {find.format('signals')}"
        return {loop for (loop,) in self.database.rows(both, after, through, after, through)}

    def nth_time(self, table: Table, loop: Loop, after: int, n: int) -> int:
        """The time of a table's nth entry after the given time, or `FOREVER`."""
        find = f"SELECT time FROM feint_{table} WHERE {_BETWEEN} ORDER BY time LIMIT 1 OFFSET ?"
        found = self.database.rows(find, loop.id, after, FOREVER, n - 1)
        return int(found[0][0]) if found else FOREVER

    def count(self, table: Table, loop: Loop, after: int, through: int = FOREVER) -> int:
        count = f"SELECT count(*) FROM feint_{table} WHERE {_BETWEEN}"
        return int(self.database.rows(count, loop.id, after, through)[0][0])

    def span(self, loop: Loop) -> list[int]:
        """The dates of the first and the last decision, if there is any."""
        ends = [*self.decisions(loop, 0, FOREVER, 1), *self.latest(loop, FOREVER, 1)]
        return [event.date for event in ends]

    def decisions(self, loop: Loop, after: int, through: int, most: int = FOREVER) -> list[Event]:
        """The first events that were decided in a span of time, without their signals."""
        return self._decisions(f"{_BETWEEN} ORDER BY time LIMIT ?", loop.id, after, through, most)

    def latest(self, loop: Loop, through: int, most: int) -> list[Event]:
        """The last events up to a time, newest first, without their signals."""
        return self._decisions(f"{_BETWEEN} ORDER BY time DESC LIMIT ?", loop.id, 0, through, most)

    def decisions_at(self, times: Sequence[int]) -> list[Event]:
        return self._decisions(f"time IN ({marks(times)}) ORDER BY time", *times) if times else []

    def load_signals(self, events: list[Event], through: int) -> list[Event]:
        """Give up to a few thousand events their signals up to a time."""
        signals: dict[int, list[Any]] = {event.time: [] for event in events}
        find = f"""SELECT time, reward, slot, decision FROM feint_signals
            WHERE decision IN ({marks(events)})"""
        for row in sorted(self.database.rows(find, *signals)) if events else ():
            if row[0] <= through:
                signals[row[3]].append(row[:3])
        for event in events:
            event.signals = signals[event.time]
        return events

    def load_requests(self, events: list[Event]) -> bool:
        """Give the events their requests. False means that some have been deleted meanwhile."""
        times = [event.time for event in events]
        find = f"SELECT time, request FROM feint_decisions WHERE time IN ({marks(times)})"
        requests = dict(self.database.rows(find, *times)) if times else {}
        for event in events:
            event.request = requests.get(event.time, b"")
        return len(requests) == len(events)

    def rewards(self, loop: Loop, after: int, through: int) -> list[tuple[int, int | None]]:
        """Each reward's time, and its decision's time if the id was known."""
        find = f"SELECT time, decision FROM feint_signals WHERE {_BETWEEN} AND reward IS NOT NULL"
        return self.database.rows(find, loop.id, after, through)

    def delete(self, loop: Loop, through: int) -> None:
        """Delete the entries up to a time, a few at once, leaving room for other writers."""
        for table in ("feint_decisions", "feint_signals"):
            some = f"SELECT time FROM {table} WHERE {_BETWEEN} LIMIT {ROWS_PER_DELETE}"
            delete = f"DELETE FROM {table} WHERE time IN ({some})"
            while self.database.change_gently(delete, loop.id, 0, through):
                pass

    def snapshots(self, loop: Loop) -> Snapshots:
        return Snapshots(self.database, loop.id)

    def write_model(self, loop: Loop, contents: bytes) -> Written:
        return self.snapshots(loop).write(self.tick(), contents)

    def delete_unused_models(self, loop: Loop, before: int = FOREVER, *ids: int) -> None:
        """Those that were replaced or left half written, from `before` a time or with these ids."""
        while True:
            with self.exclusively():
                if not self.snapshots(loop).delete_unused_piece(before, ids):
                    return
            self.database.rest(0)

    def _advance(self, entries: int) -> tuple[int, int]:
        """Take a time for each entry. Return the last, and the skew."""
        if not self._clock.is_set:
            self.head()
        database, now = self.database, self._clock.now()
        clock = f"{database.larger}(clock + ?, ?)"
        [(reached, skew)] = database.rows(
            f"""UPDATE feint_head SET clock = {clock}, skew = CASE
            WHEN abs({clock} - {database.now} - skew) > {LEAST_SKEW}
            THEN {clock} - {database.now} ELSE skew END RETURNING clock, skew""",
            *(entries, now) * 3,
        )
        self._clock.catch_up(reached)
        return reached, skew

    def _decisions(self, where: str, *values: object) -> list[Event]:
        rows = self.database.rows(f"SELECT {_EVENT} FROM feint_decisions WHERE {where}", *values)
        return [
            Event(
                *row[:4],
                unpack_draws(row[7]) if row[7] else [Draw(*row[4:7])],  # type: ignore[call-arg]
                b"",
                *row[8:],
            )
            for row in rows
        ]


def _row(event: Event, time: int, skew: int) -> tuple[Any, ...]:
    first = event.draws[0]
    # The usual event is one plain draw, which the columns hold.
    draws = pack_draws(event.draws) if first.slot or first.group or first.packed_costs else None
    return (
        *(time, skew, event.loop, event.id, event.mode, event.deferred),
        *(first.shown, first.drawn, first.packed_probabilities, draws, event.request),
    )
