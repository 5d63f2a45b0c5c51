"""The stored copies of the model.

A model may take many megabytes, and SQLite has one writer at a time. So it is written in pieces,
with room between them for requests to commit, and one last statement puts it in place.
"""

import secrets
from typing import Literal, NamedTuple

from feint.service.database import Database

PIECE_BYTES = 2**17

# The model is rebuilt from the origin. The latest snapshot only makes a start quick.
Role = Literal["origin", "latest"]


class Snapshot(NamedTuple):
    """The model as it was when it had read the ledger up to the time `position`."""

    generation: int
    position: int
    progress: bytes
    model: bytes


class Snapshots:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, role: Role) -> Snapshot:
        # One statement, since another replica may replace the snapshot at any moment.
        [(generation, position, progress, _), *_] = rows = self._database.rows(
            """SELECT s.generation, s.position, CASE WHEN number = 0 THEN progress END, piece
            FROM feint_snapshots AS s JOIN feint_pieces USING (model)
            WHERE s.role = ? ORDER BY number""",
            role,
        )
        return Snapshot(generation, position, progress, b"".join(row[-1] for row in rows))

    def keep(self, role: Role, snapshot: Snapshot) -> None:
        """Store a snapshot, unless another replica has stored a later one."""
        database, (generation, position, progress, contents) = self._database, snapshot
        place, model = (role, generation, position), secrets.randbits(63)
        for number, start in enumerate(range(0, len(contents), PIECE_BYTES)):
            database.change_gently(
                "INSERT INTO feint_pieces VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                *(model, number, *place, contents[start : start + PIECE_BYTES]),
            )
        kept = database.change(
            """INSERT INTO feint_snapshots AS old VALUES (?, ?, ?, ?, ?)
            ON CONFLICT (role) DO UPDATE SET generation = excluded.generation,
            position = excluded.position, model = excluded.model, progress = excluded.progress
            WHERE (old.generation, old.position) < (excluded.generation, excluded.position)""",
            *(*place, model, progress),
        )
        if kept and role == "origin":
            database.change("UPDATE feint_head SET origin = ?", position)
        # No model as old as this one can still be put in place, whoever is writing it.
        while database.change_gently(
            """DELETE FROM feint_pieces WHERE (model, number) IN (
            SELECT model, number FROM feint_pieces
            WHERE role = ? AND (generation, position) <= (?, ?)
            AND model NOT IN (SELECT model FROM feint_snapshots) LIMIT 1)""",
            *place,
        ):
            pass
