"""One connection to SQLite or PostgreSQL, behind the few calls that the ledger needs."""

import re
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from feint.extras import require
from feint.store.locations import POSTGRES_SCHEMES, SQLITE_FILE

ROWS_PER_INSERT = 64
PATIENCE_SECONDS = 5
REST_SECONDS = 0.004  # a SQLite writer that is kept waiting tries again after 1, 3 and 8 ms
OLDEST_SQLITE = (3, 35)  # the first with RETURNING
LONGEST_WAL_PAGES = 8000


class Unavailable(OSError):
    """The database cannot be reached or written for now."""


class Database(ABC):
    """Connects on demand and again after any failure. For one thread at a time."""

    name: str  # safe to print
    has_replicas: bool
    failure: type[Exception]
    begin: str
    insert_into = "INSERT INTO"
    now: str  # microseconds since 1970, by the clock that all replicas share
    larger: str
    time_type: str
    bytes_type: str
    own_tables: str  # the start of their names, where a temporary view may have the same

    def __init__(self) -> None:
        self.session: list[str] = []  # statements that each new connection runs
        self._connection: Any = None
        self._in_transaction = False

    @abstractmethod
    def has_ledger(self) -> bool: ...

    @abstractmethod
    def prepare(self) -> None:
        """Get ready for the tables to be made, perhaps by several processes at once."""

    @abstractmethod
    def checkpoint(self) -> None:
        """Move commits from the write-ahead log to the tables."""

    @abstractmethod
    def erase_deleted(self) -> None:
        """Leave no copy of deleted rows in the database's files, if it can."""

    @abstractmethod
    def _connect(self) -> Any: ...

    def _spell(self, sql: str) -> str:
        return sql

    def rows(self, sql: str, *values: object) -> list[Any]:
        return self._execute(sql, values)[0]

    def change(self, sql: str, *values: object) -> int:
        """Run a statement, and return how many rows it changed."""
        return self._execute(sql, values)[1]

    def change_gently(self, sql: str, *values: object) -> int:
        """The same, as one of many steps. It then leaves other writers room, if it can."""
        started = time.monotonic()
        changed = self.change(sql, *values)
        if changed:
            self.rest(time.monotonic() - started)
        return changed

    def rest(self, worked: float) -> None:
        if not self._in_transaction:
            time.sleep(max(2 * worked, REST_SECONDS))

    def insert(self, table: str, row: str, rows: Sequence[Sequence[object]]) -> int:
        """Add the rows that break no unique index, and return their number.

        One statement takes many rows, since each statement waits for the interpreter's lock.
        """
        added = 0
        for start in range(0, len(rows), ROWS_PER_INSERT):
            some = rows[start : start + ROWS_PER_INSERT]
            values = ",".join([row] * len(some))
            sql = f"{self.insert_into} {table} VALUES {values} ON CONFLICT DO NOTHING"
            added += self.change(sql, *chain.from_iterable(some))
        return added

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._in_transaction:
            yield
            return
        self.change(self.begin)
        self._in_transaction = True
        try:
            yield
            self.change("COMMIT")
        except BaseException:
            self.close()
            raise
        finally:
            self._in_transaction = False

    def close(self) -> None:
        """Drop the connection, which rolls back what it has not committed."""
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(self.failure):
                connection.close()

    def _execute(self, sql: str, values: Sequence[object]) -> tuple[list[Any], int]:
        # An idle connection may have died with its server, so a lone statement gets a second try.
        may_be_stale = self._connection is not None and not self._in_transaction
        try:
            if self._connection is None:
                self._connection = self._connect()
                for statement in self.session:
                    self._connection.execute(statement)
            cursor = self._connection.execute(self._spell(sql), values)
            return cursor.fetchall() if cursor.description else [], cursor.rowcount
        except self.failure as error:
            self.close()
            if may_be_stale:
                return self._execute(sql, values)
            cause = " ".join(str(error).split())
            raise Unavailable(f"the store {self.name} cannot be used: {cause}") from None


class Sqlite(Database):
    has_replicas = False
    failure = sqlite3.Error
    begin = "BEGIN IMMEDIATE"
    # Otherwise each statement copies the pages that it changes to a file, to undo itself alone.
    insert_into = "INSERT OR FAIL INTO"
    now = "CAST((julianday('now') - 2440587.5) * 86400000000 AS INTEGER)"
    larger = "max"
    time_type = "INTEGER"
    bytes_type = "BLOB"
    own_tables = "main.feint_"

    def __init__(self, folder: str) -> None:
        super().__init__()
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise ValueError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and a store needs 3.35 or "
                "later. Use a newer Python, or a postgresql:// store."
            )
        self.name = folder
        self.file = Path(folder).absolute() / SQLITE_FILE

    def has_ledger(self) -> bool:
        find = "SELECT 1 FROM sqlite_master WHERE name = 'feint_head'"
        return self.file.is_file() and bool(self.rows(find))

    def prepare(self) -> None:
        if self.file.parent.is_file():
            raise ValueError(f"the store {self.name} is a file. Give a folder for it.")
        self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.file.exists():  # closing a handle on a database in use would drop its locks
            self.file.touch(mode=0o600)
        self.rows("PRAGMA journal_mode = WAL")

    def checkpoint(self) -> None:
        """Before 3.51.3, a checkpoint loses commits if a writer rewinds the log as it starts.

        See "The WAL-reset bug" in sqlite.org/wal.html. So no connection checkpoints by itself,
        and another one holds a transaction meanwhile. A reader either stops the rewinding, or
        leaves the checkpoint nothing that it may copy.
        """
        with closing(Sqlite(self.name)) as guard:
            guard.change("BEGIN")
            guard.rows("SELECT 1 FROM feint_head")
            [(_, pages, _)] = self.rows("PRAGMA wal_checkpoint(PASSIVE)")
            guard.change("COMMIT")
            # The log rewinds only once all of it is copied, so under load writers must pause.
            if pages > LONGEST_WAL_PAGES:
                with guard.transaction():
                    self.rows("PRAGMA wal_checkpoint(PASSIVE)")

    def erase_deleted(self) -> None:
        # This kind takes the write lock itself, but does not wait for another checkpoint.
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0] and time.monotonic() < deadline:
            self.rest(0)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self.file.as_uri()}?mode=rw",
            timeout=PATIENCE_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=4 * ROWS_PER_INSERT,
            uri=True,
        )
        connection.executescript(
            """PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
            PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 67108864"""
        )
        return connection


class Postgres(Database):
    has_replicas = True
    begin = "BEGIN ISOLATION LEVEL READ COMMITTED"
    now = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
    larger = "greatest"
    time_type = "BIGINT"
    bytes_type = "BYTEA"
    own_tables = "feint_"

    def __init__(self, url: str) -> None:
        super().__init__()
        self._driver = require("psycopg", extra="postgres", purpose="A PostgreSQL store")
        self.failure = self._driver.Error
        try:
            parts = self._driver.conninfo.conninfo_to_dict(url)
        except self.failure:
            parts = None  # the driver's message may quote the password
        # An unescaped character ends the password early, and the rest passes for an address.
        if (
            parts is None
            or "@" in parts.get("host", "") + parts.get("dbname", "")
            or not re.fullmatch("[0-9,]*", parts.get("port", ""))
        ):
            raise ValueError(
                "the store's URL is malformed. Write postgresql://USER:PASSWORD@HOST:PORT/NAME, "
                "with any of @ / ? % in the password percent-encoded."
            )
        port = f":{parts['port']}" if "port" in parts else ""
        self.name = f"postgresql://{parts.get('host', '')}{port}/{parts.get('dbname', '')}"
        self._parameters = {
            "application_name": "feint",
            "connect_timeout": PATIENCE_SECONDS,
            "keepalives_idle": PATIENCE_SECONDS,
            "keepalives_interval": 1,
            "tcp_user_timeout": 2000 * PATIENCE_SECONDS,
            **parts,
            "client_encoding": "utf8",
        }

    def has_ledger(self) -> bool:
        return self.rows("SELECT to_regclass('feint_head')")[0][0] is not None

    def prepare(self) -> None:
        [(encoding,)] = self.rows("SHOW server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise ValueError(
                f"the database {self.name} has the encoding {encoding}, which cannot hold every "
                "id. Create it with ENCODING 'UTF8'."
            )
        self.rows("SELECT pg_advisory_lock(hashtext('feint'))")  # held until the connection closes

    def checkpoint(self) -> None:
        """The server has its own process for this."""

    def erase_deleted(self) -> None:
        """That is left to the server's vacuuming."""

    def _connect(self) -> Any:
        connection = self._driver.connect(autocommit=True, **self._parameters)
        # A replica that freezes inside a commit must not hold up the others for long.
        connection.execute(
            f"""SET idle_in_transaction_session_timeout = '{PATIENCE_SECONDS}s';
            SELECT set_config('synchronous_commit', 'on', false)
            WHERE current_setting('synchronous_commit') = 'off'"""
        )
        return connection

    def _spell(self, sql: str) -> str:
        return sql.replace("?", "%s")


def is_url(store: str) -> bool:
    return "://" in store


def marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))


def database_at(store: str) -> Database:
    """The database that a folder or a URL names. Nothing is opened yet."""
    if store.startswith(POSTGRES_SCHEMES):
        return Postgres(store)
    if is_url(store) or "password=" in store:
        raise ValueError("a store is a folder, or a URL that starts with postgresql://.")
    return Sqlite(store)
