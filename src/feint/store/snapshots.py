"""The stored copies of a loop's model: two snapshots, and the versions.

A model may take many megabytes, and SQLite has one writer at a time. So it is written in pieces,
with room between them for requests to commit, and a later transaction refers to it by its id.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from feint.store.database import Database, marks

PIECE_BYTES = 2**17
VERSIONS_KEPT = 20

# The model is rebuilt from the origin. The latest snapshot makes a start quick, and takes the
# model to the replicas that do not learn it.
Role = Literal["origin", "latest"]


class Superseded(Exception):
    """Another thread or replica has replaced what was being read or written."""


class Snapshot(NamedTuple):
    """A model as it was when it had read the ledger up to the time `position`."""

    generation: int
    position: int
    model: int
    progress: bytes


class Version(NamedTuple):
    number: int
    date: int
    reason: str
    rounds: int
    has_history: bool
    model: int


class Written(NamedTuple):
    """A model that is stored, but that nothing refers to yet."""

    model: int
    pieces: int


class Snapshots:
    """Hold the head's lock from asking for a `whole` model until something refers to it."""

    def __init__(self, database: Database, loop: int) -> None:
        self._database, self._loop = database, loop

    def read(self, role: Role) -> Snapshot:
        find = """SELECT generation, position, model, progress FROM feint_snapshots
            WHERE loop = ? AND role = ?"""
        for row in self._database.rows(find, self._loop, role):
            return Snapshot._make(row)
        raise Superseded

    def latest_model(self) -> int | None:
        find = "SELECT max(model) FROM feint_snapshots WHERE loop = ? AND role = 'latest'"
        return self._database.rows(find, self._loop)[0][0]  # type: ignore[no-any-return]

    def versions(self) -> list[Version]:
        """The newest first."""
        find = f"""SELECT {", ".join(Version._fields)} FROM feint_versions
            WHERE loop = ? ORDER BY number DESC"""
        return list(map(Version._make, self._database.rows(find, self._loop)))

    def model(self, model: int) -> bytes:
        # One statement, which finds all the pieces or none.
        find = f"""SELECT piece FROM feint_pieces WHERE loop = ? AND model = ?
            AND model IN ({_IN_USE}) ORDER BY number"""
        if rows := self._database.rows(find, self._loop, model, self._loop, self._loop):
            return b"".join(piece for (piece,) in rows)
        raise Superseded

    def write(self, model: int, contents: bytes) -> Written:
        for number, start in enumerate(range(0, len(contents), PIECE_BYTES)):
            self._database.change_gently(
                "INSERT INTO feint_pieces VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
                *(self._loop, model, number, contents[start : start + PIECE_BYTES]),
            )
        return Written(model, math.ceil(len(contents) / PIECE_BYTES))

    def place(self, role: Role, snapshot: Snapshot) -> None:
        """Make it the role's snapshot, unless another replica has stored a later one."""
        self._database.change(
            """INSERT INTO feint_snapshots AS old VALUES (?, ?, ?, ?, ?, ?)
            ON CONFLICT (loop, role) DO UPDATE SET generation = excluded.generation,
            position = excluded.position, model = excluded.model, progress = excluded.progress
            WHERE (old.generation, old.position) <= (excluded.generation, excluded.position)""",
            *(self._loop, role, *snapshot),
        )

    def add_version(self, model: int, date: int, reason: str, rounds: int) -> Version:
        number = max((version.number for version in self.versions()), default=0) + 1
        version = Version(number, date, reason, rounds, True, model)
        self._database.insert("feint_versions", "(?, ?, ?, ?, ?, ?, ?)", [(self._loop, *version)])
        self._database.change(
            "DELETE FROM feint_versions WHERE loop = ? AND number <= ?",
            *(self._loop, number - VERSIONS_KEPT),
        )
        return version

    def strip_version(self, number: int, model: int) -> None:
        """Give a version the same model without its history."""
        self._database.change(
            "UPDATE feint_versions SET has_history = ?, model = ? WHERE loop = ? AND number = ?",
            *(False, model, self._loop, number),
        )

    def drop_all(self) -> None:
        for table in ("feint_snapshots", "feint_versions"):
            self._database.change(f"DELETE FROM {table} WHERE loop = ?", self._loop)

    def delete_unused_piece(self, before: int, ids: Sequence[int]) -> bool:
        """Hold the head's lock for this too. A writer that loses a piece is `Superseded`."""
        return bool(
            self._database.change(
                f"""DELETE FROM feint_pieces WHERE (loop, model, number) IN (
                SELECT loop, model, number FROM feint_pieces
                WHERE loop = ? AND (model < ? OR model IN ({marks([0, *ids])}))
                AND model NOT IN ({_IN_USE}) LIMIT 1)""",
                *(self._loop, before, 0, *ids, self._loop, self._loop),
            )
        )

    def whole(self, written: Written) -> int:
        """The id of a written model, unless some of it has been deleted as unused."""
        count = "SELECT count(*) FROM feint_pieces WHERE loop = ? AND model = ?"
        if self._database.rows(count, self._loop, written.model)[0][0] != written.pieces:
            raise Superseded
        return written.model


_IN_USE = """SELECT model FROM feint_snapshots WHERE loop = ?
    UNION SELECT model FROM feint_versions WHERE loop = ?"""
