"""The durable record of decisions, rewards and snapshots of the model.

Entries are only appended. Each commit first advances the clock in the head row, which locks out
other writers and gives every entry a time of its own. So a reader who sees the clock at some
time can see every entry up to it, and none will ever be added before it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import Literal, NamedTuple, Self

import msgspec

from feint.service.database import database_at
from feint.service.events import Event, Signal
from feint.service.settings import Settings
from feint.service.snapshots import Snapshot, Snapshots

VERSION = 1
ROWS_PER_DELETE = 1000

_SCHEMA = """
CREATE TABLE feint_head (
    version INTEGER NOT NULL, clock BIGINT NOT NULL, entries BIGINT NOT NULL,
    generation BIGINT NOT NULL, origin BIGINT NOT NULL, settings TEXT NOT NULL,
    founding_model TEXT NOT NULL);
CREATE TABLE feint_decisions (
    time {time} PRIMARY KEY, event TEXT NOT NULL UNIQUE, mode TEXT NOT NULL,
    deferred BOOLEAN NOT NULL, shown TEXT NOT NULL, drawn INTEGER NOT NULL,
    probabilities {bytes} NOT NULL, request {bytes} NOT NULL);
CREATE TABLE feint_signals (
    time {time} PRIMARY KEY, event TEXT NOT NULL, decision BIGINT, reward DOUBLE PRECISION);
CREATE INDEX feint_signals_by_decision ON feint_signals (decision);
CREATE TABLE feint_snapshots (
    role TEXT PRIMARY KEY, generation BIGINT NOT NULL, position BIGINT NOT NULL,
    model BIGINT NOT NULL, progress {bytes} NOT NULL);
CREATE TABLE feint_pieces (
    model BIGINT, number INTEGER, role TEXT NOT NULL, generation BIGINT NOT NULL,
    position BIGINT NOT NULL, piece {bytes} NOT NULL, PRIMARY KEY (model, number))
"""
_EVENT = "event, mode, deferred, shown, drawn, probabilities, time, length(request)"
_columns = attrgetter("id", "mode", "deferred", "shown", "drawn", "packed_probabilities", "request")
_BETWEEN = "time > ? AND time <= ?"

Table = Literal["decisions", "signals"]


class Head(NamedTuple):
    now: int
    clock: int  # the time of the last commit
    entries: int  # how many were ever appended
    generation: int  # when the model or the reward rules were last replaced
    origin: int  # the origin's position; entries before it may be gone
    settings: Settings


class Ledger:
    """One connection to a store, for one thread at a time."""

    def __init__(self, store: str) -> None:
        self.database = database_at(store)
        self.name = self.database.name
        self.snapshots = Snapshots(self.database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def exists(self) -> bool:
        """Whether there is a store here. One in another format is refused."""
        if not self.database.has_ledger():
            return False
        [(version,)] = self.database.rows("SELECT version FROM feint_head")
        if version != VERSION:
            raise ValueError(
                f"the store {self.name} has format version {version}, and this feint reads "
                f"version {VERSION}. Use the release of feint that wrote it."
            )
        return True

    def create(self, first: Snapshot, founding_model: str) -> None:
        """Make the tables, unless another process just has."""
        database = self.database
        database.prepare()
        with self, database.transaction():
            if database.has_ledger():
                return
            schema = _SCHEMA.format(time=database.time_type, bytes=database.bytes_type)
            for statement in schema.split(";"):
                database.change(statement)
            head = (VERSION, _text(Settings()), founding_model)
            database.insert("feint_head", "(?, 0, 0, 0, 0, ?, ?)", [head])
            self.snapshots.keep("origin", first)
            self.snapshots.keep("latest", first)

    def founding_model(self) -> str:
        """What the operator last started the model from."""
        return str(self.database.rows("SELECT founding_model FROM feint_head")[0][0])

    def refound(self, founding_model: str) -> None:
        self.database.change("UPDATE feint_head SET founding_model = ?", founding_model)

    def head(self) -> Head:
        columns = f"{self.database.now}, clock, entries, generation, origin, settings"
        [(*numbers, settings)] = self.database.rows(f"SELECT {columns} FROM feint_head")
        return Head._make([*numbers, msgspec.json.decode(settings, type=Settings)])

    def append(
        self, events: Sequence[Event] = (), signals: Sequence[Signal] = ()
    ) -> dict[str, Event]:
        """Commit entries together. If an event's id was taken, return the stored ones by id."""
        database, stored = self.database, {}
        with database.transaction():
            count = len(events) + len(signals)
            first = self._advance(count) - count + 1
            decisions = [(time, *_columns(event)) for time, event in enumerate(events, first)]
            added = database.insert("feint_decisions", "(?, ?, ?, ?, ?, ?, ?, ?)", decisions)
            if added < len(events):
                database.change("UPDATE feint_head SET entries = entries - ?", len(events) - added)
                ids = [event.id for event in events]
                found = self._decisions(f"event IN ({_marks(ids)})", *ids)
                self.load_requests(found)
                stored = {event.id: event for event in found}
            database.insert(
                "feint_signals",
                "(?, ?, (SELECT time FROM feint_decisions WHERE event = ?), ?)",
                [
                    (time, event, event, reward)
                    for time, (event, reward) in enumerate(signals, first + len(events))
                ],
            )
        return stored

    def tick(self) -> int:
        """Bring the clock up to the present, and return it."""
        with self.database.transaction():
            return self._advance(0)

    def nth_time(self, table: Table, after: int, n: int) -> int | None:
        """The time of a table's nth entry after the given time, if it has so many."""
        find = f"SELECT time FROM feint_{table} WHERE time > ? ORDER BY time LIMIT 1 OFFSET ?"
        found = self.database.rows(find, after, n - 1)
        return found[0][0] if found else None

    def count_decisions(self, after: int, through: int) -> int:
        count = f"SELECT count(*) FROM feint_decisions WHERE {_BETWEEN}"
        return int(self.database.rows(count, after, through)[0][0])

    def span(self) -> tuple[int | None, int | None]:
        """The times of the first and the last decision."""
        [(first, last)] = self.database.rows(
            "SELECT min(time), (SELECT max(time) FROM feint_decisions) FROM feint_decisions"
        )
        return first, last

    def events(self, after: int, through: int) -> list[Event]:
        """The events that were decided in a span of time, oldest first."""
        events = self._decisions(_BETWEEN, after, through)
        return self._with_signals(events, "decision > ? AND decision <= ?", after, through)

    def events_signalled(self, after: int, through: int) -> list[Event]:
        """The events that were rewarded or activated in a span of time."""
        named = f"IN (SELECT decision FROM feint_signals WHERE {_BETWEEN})"
        events = self._decisions(f"time {named}", after, through)
        return self._with_signals(events, f"decision {named}", after, through)

    def load_requests(self, events: list[Event]) -> bool:
        """Give the events their requests. False means that some have been deleted meanwhile."""
        times = [event.time for event in events]
        find = f"SELECT time, request FROM feint_decisions WHERE time IN ({_marks(times)})"
        requests = dict(self.database.rows(find, *times)) if times else {}
        for event in events:
            event.request = requests.get(event.time, b"")
        return len(requests) == len(events)

    def signals(self, after: int, through: int) -> list[tuple[int, int | None, float | None]]:
        """Each signal's time, its decision's time if the id was known, and its reward."""
        find = f"SELECT time, decision, reward FROM feint_signals WHERE {_BETWEEN}"
        return self.database.rows(find, after, through)

    @contextmanager
    def exclusively(self) -> Iterator[Head]:
        """A transaction during which nobody else changes the head."""
        with self.database.transaction():
            self._advance(0)
            yield self.head()

    def amend(self, settings: Settings, generation: int) -> None:
        self.database.change(
            "UPDATE feint_head SET settings = ?, generation = ?", _text(settings), generation
        )

    def delete(self, through: int) -> None:
        """Delete the entries up to a time, a few at once, leaving room for other writers."""
        for table in ("feint_decisions", "feint_signals"):
            some = f"SELECT time FROM {table} WHERE time <= ? ORDER BY time LIMIT {ROWS_PER_DELETE}"
            delete = f"DELETE FROM {table} WHERE time IN ({some})"
            while self.database.change_gently(delete, through):
                pass

    def _advance(self, entries: int) -> int:
        database = self.database
        [(clock,)] = database.rows(
            f"""UPDATE feint_head SET entries = entries + ?,
            clock = {database.larger}(clock + 1, {database.now}) + ? RETURNING clock""",
            entries,
            entries,
        )
        return int(clock)

    def _decisions(self, where: str, *values: object) -> list[Event]:
        find = f"SELECT {_EVENT} FROM feint_decisions WHERE {where} ORDER BY time"
        return [Event(*row) for row in self.database.rows(find, *values)]

    def _with_signals(self, events: list[Event], where: str, *values: int) -> list[Event]:
        if events:
            signals: dict[int, list[tuple[int, float | None]]] = {}
            find = f"SELECT decision, time, reward FROM feint_signals WHERE {where}"
            for decision, time, reward in sorted(self.database.rows(find, *values)):
                signals.setdefault(decision, []).append((time, reward))
            for event in events:
                event.signals = signals.get(event.time, ())
        return events


def _marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))


def _text(settings: Settings) -> str:
    return msgspec.json.encode(settings).decode()
