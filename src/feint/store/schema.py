"""The tables, and how those of format 1, which held a single loop, become them."""

from feint.store.database import Database

VERSION = 2

_TABLES = {
    "head": """version INTEGER NOT NULL, clock BIGINT NOT NULL, skew BIGINT NOT NULL,
        revision BIGINT NOT NULL""",
    "loops": """loop BIGINT PRIMARY KEY, name TEXT UNIQUE, revision BIGINT NOT NULL,
        generation BIGINT NOT NULL, origin BIGINT NOT NULL, settings TEXT NOT NULL,
        started_from TEXT NOT NULL, key_hash TEXT, rank_key_hash TEXT""",
    "decisions": """time {time} PRIMARY KEY, skew BIGINT NOT NULL, loop BIGINT NOT NULL,
        event TEXT NOT NULL, mode TEXT NOT NULL, deferred BOOLEAN NOT NULL,
        shown TEXT NOT NULL, drawn INTEGER NOT NULL,
        probabilities {bytes} NOT NULL, draws {bytes}, request {bytes} NOT NULL""",
    "signals": """time {time} PRIMARY KEY, loop BIGINT NOT NULL, event TEXT NOT NULL,
        decision BIGINT, reward DOUBLE PRECISION, slot TEXT, token BIGINT""",
    "snapshots": """loop BIGINT, role TEXT, generation BIGINT NOT NULL, position BIGINT NOT NULL,
        model BIGINT NOT NULL, progress {bytes} NOT NULL, PRIMARY KEY (loop, role)""",
    "versions": """loop BIGINT, number INTEGER, date BIGINT NOT NULL, reason TEXT NOT NULL,
        rounds BIGINT NOT NULL, has_history BOOLEAN NOT NULL, model BIGINT NOT NULL,
        PRIMARY KEY (loop, number)""",
    "pieces": """loop BIGINT, model BIGINT, number INTEGER, piece {bytes} NOT NULL,
        PRIMARY KEY (loop, model, number)""",
    "replicas": "name TEXT PRIMARY KEY, seen BIGINT NOT NULL",
}
_INDEXES = [
    "UNIQUE INDEX feint_decisions_by_id ON feint_decisions (event, loop)",
    "INDEX feint_decisions_by_loop ON feint_decisions (loop, time)",
    "UNIQUE INDEX feint_signals_by_token ON feint_signals (decision, token)",
    "INDEX feint_signals_by_loop ON feint_signals (loop, time)",
]

# Each table's rows, from the tables of format 1 under the prefix {old}.
_FROM_1 = {
    "loops": """0 AS loop, 'default' AS name, 1 AS revision, generation, origin, settings,
        founding_model AS started_from, NULL AS key_hash, NULL AS rank_key_hash FROM {old}head""",
    "head": "2 AS version, clock, 0 AS skew, 1 AS revision FROM {old}head",
    "decisions": """time, 0 AS skew, 0 AS loop, event, mode, deferred, shown,
        drawn, probabilities, CAST(NULL AS {bytes}) AS draws, request FROM {old}decisions""",
    "signals": """time, 0 AS loop, event, decision, reward, NULL AS slot,
        CAST(NULL AS BIGINT) AS token FROM {old}signals""",
    # A model's id was random, and is now the time of its writing: so these count as the oldest.
    "snapshots": """0 AS loop, role, generation, position, -model AS model, progress
        FROM {old}snapshots""",
    "versions": """0 AS loop, 0 AS number, 0 AS date, '' AS reason, 0 AS rounds,
        FALSE AS has_history, 0 AS model WHERE FALSE""",
    "pieces": "0 AS loop, -model AS model, number, piece FROM {old}pieces",
}
_TABLES_OF_1 = ["head", "decisions", "signals", "snapshots", "pieces"]


def version_of(database: Database) -> int | None:
    """The store's format, if there is a store. A later one is refused."""
    if not database.has_ledger():
        return None
    [(version,)] = database.rows("SELECT version FROM feint_head")
    if version > VERSION:
        raise ValueError(
            f"the store {database.name} has format version {version}, and this feint reads up to "
            f"version {VERSION}. Upgrade feint."
        )
    return int(version)


def install(database: Database) -> None:
    """Make or migrate the tables, unless another process just has. It is one transaction."""
    database.prepare()
    try:
        with database.transaction():
            if (version := version_of(database)) == VERSION:
                return
            old = _TABLES_OF_1 if version else []
            for table in old:
                database.change(f"ALTER TABLE feint_{table} RENAME TO feint_old_{table}")
            for table, columns in _TABLES.items():
                database.change(_typed(database, f"CREATE TABLE feint_{table} ({columns})"))
            for table, rows in _FROM_1.items() if version else ():
                database.change(_typed(database, f"INSERT INTO feint_{table} SELECT {rows}"))
            for table in old:
                database.change(f"DROP TABLE feint_old_{table}")
            for index in _INDEXES:
                database.change(f"CREATE {index}")
            if not version:
                database.insert("feint_head", "(?, 0, 0, 0)", [(VERSION,)])
    finally:
        database.close()


def view_as_current(database: Database) -> None:
    """Read a store of format 1 without changing it, since its own release may be serving it."""
    database.close()
    database.session = [
        _typed(database, f"CREATE TEMP VIEW feint_{table} AS SELECT {rows}", database.own_tables)
        for table, rows in _FROM_1.items()
    ]


def _typed(database: Database, sql: str, old: str = "feint_old_") -> str:
    return sql.format(time=database.time_type, bytes=database.bytes_type, old=old)
