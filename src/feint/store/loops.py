"""The store's loops. Each change takes a new revision, by which every replica notices it."""

from typing import Any, NamedTuple

import msgspec

from feint.store.database import Database
from feint.store.settings import Settings


class Loop(NamedTuple):
    id: int
    name: str | None  # None once it is deleted
    revision: int
    generation: int  # when its snapshots or its reward rules were last replaced
    origin: int  # the origin has learned the decisions up to this time
    settings: Settings
    started_from: str  # the command line's last --model or --explorer
    key_hash: str | None
    rank_key_hash: str | None


class Loops:
    """Call the methods that write while holding the head's lock."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def changed_after(self, revision: int) -> list[Loop]:
        return self._where("revision > ?", revision)

    def named(self, name: str) -> Loop | None:
        return next(iter(self._where("name = ?", name)), None)

    def again(self, loop: Loop) -> Loop:
        """The loop as it now stands."""
        [present] = self._where("loop = ?", loop.id)
        return present

    def new_id(self) -> int:
        return self._next_revision()

    def put(self, loop: Loop) -> Loop:
        loop = loop._replace(revision=self._next_revision())
        settings = msgspec.json.encode(loop.settings.as_dict()).decode()
        row = tuple(settings if field is loop.settings else field for field in loop)
        self._database.change("DELETE FROM feint_loops WHERE loop = ?", loop.id)
        self._database.change("INSERT INTO feint_loops VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *row)
        return loop

    def _next_revision(self) -> int:
        update = "UPDATE feint_head SET revision = revision + 1 RETURNING revision"
        return int(self._database.rows(update)[0][0])

    def _where(self, condition: str, value: Any) -> list[Loop]:
        rows = self._database.rows(f"SELECT * FROM feint_loops WHERE {condition}", value)
        return [
            Loop._make([*row[:5], msgspec.json.decode(row[5], type=Settings), *row[6:]])
            for row in rows
        ]
