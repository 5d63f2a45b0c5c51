"""Which replica learns which loop.

Any replica would reach the same model, so it does no harm if two learn a loop for a while.
"""

import hashlib

from feint.store.clock import SECOND
from feint.store.database import Database

HEARTBEAT_SECONDS = 1
SILENCE = 4 * SECOND  # after which a replica's loops pass to the others


class Replicas:
    def __init__(self, name: str) -> None:
        self._name, self._alive = name, [name]
        self._mine: dict[int, bool] = {}

    @property
    def are_several(self) -> bool:
        return len(self._alive) > 1

    def learns(self, loop: int) -> bool:
        """By rendezvous hashing, so that a replica's coming or going moves only its own loops."""
        mine = self._mine
        if loop not in mine:
            winner = max(self._alive, key=lambda name: _hash(f"{name} {loop}"))
            mine[loop] = winner == self._name
        return mine[loop]

    def beat(self, database: Database) -> None:
        if not database.has_replicas:
            return
        database.change(
            f"""INSERT INTO feint_replicas VALUES (?, {database.now})
            ON CONFLICT (name) DO UPDATE SET seen = excluded.seen""",
            self._name,
        )
        database.change(f"DELETE FROM feint_replicas WHERE abs(seen - {database.now}) > {SILENCE}")
        names = {name for (name,) in database.rows("SELECT name FROM feint_replicas")}
        if (alive := sorted(names | {self._name})) != self._alive:
            self._alive, self._mine = alive, {}

    def leave(self, database: Database) -> None:
        database.change("DELETE FROM feint_replicas WHERE name = ?", self._name)


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
