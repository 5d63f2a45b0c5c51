"""Finished runs, kept in an SQLite file under a digest of everything that decides them."""

import hashlib
import inspect
import os
import pickle
import sqlite3
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from feint.compiled import Floats, Part, cache
from feint.formats import Table

VERSION = 1
_APPLICATION = int.from_bytes(b"fcmp")


def digest(*parts: object) -> bytes:
    return hashlib.sha256(b"".join(map(pickle.dumps, parts))).digest()


def table_digest(table: Table) -> bytes:
    contexts: object = table.contexts
    if isinstance(contexts, pl.DataFrame):
        contexts = contexts.columns, contexts.write_json()
    return digest(contexts, table.actions, table.labels, table.rewards, table.queries)


def explorer_digest(explorer: Part) -> bytes:
    """Of its state and its code. One whose code cannot be read matches nothing."""
    try:
        return digest(cache.folder().name, explorer, *_sources(explorer))
    except (OSError, TypeError, AttributeError, pickle.PicklingError):
        return uuid.uuid4().bytes


def _sources(part: Part) -> Iterator[bytes]:
    for owner in type(part).__mro__[:-1]:
        yield Path(inspect.getfile(owner)).read_bytes()
    for child in part.children().values():
        yield from _sources(child)


class Checkpoint:
    """Without a database, it keeps nothing."""

    def __init__(self, database: sqlite3.Connection | None) -> None:
        self._database, self.keeps = database, database is not None

    def load(self, key: bytes) -> dict[int, Floats]:
        """Each finished seed's rewards, by round."""
        if self._database is None:
            return {}
        rows = self._database.execute("SELECT seed, rewards FROM runs WHERE key = ?", (key,))
        return {int(seed): np.frombuffer(zlib.decompress(packed), "<f8") for seed, packed in rows}

    def save(self, key: bytes, runs: Mapping[int, Floats]) -> None:
        if self._database is None:
            return
        rows = [
            (key, str(seed), zlib.compress(rewards.astype("<f8").tobytes(), 1))
            for seed, rewards in runs.items()
        ]
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?)", rows)


@contextmanager
def open_checkpoint(path: str | os.PathLike[str] | None) -> Iterator[Checkpoint]:
    if path is None:
        yield Checkpoint(None)
        return
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path)) as database:
            _prepare(database, path)
            yield Checkpoint(database)
    except (sqlite3.Error, zlib.error) as error:
        raise ValueError(
            f"{path} cannot serve as a checkpoint: {error}. Move it away, or choose another place."
        ) from None


def _prepare(database: sqlite3.Connection, path: object) -> None:
    ((application, version, tables),) = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    )
    if not tables:
        database.executescript(
            f"BEGIN; PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {VERSION};"
            "CREATE TABLE IF NOT EXISTS runs (key BLOB, seed TEXT, rewards BLOB,"
            " PRIMARY KEY (key, seed)); COMMIT"
        )
    elif (application, version) != (_APPLICATION, VERSION):
        raise ValueError(f"{path} is not a checkpoint of version {VERSION}. Choose another place.")
