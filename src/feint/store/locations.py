"""How a store and a loop in it are named. Importing this loads no database."""

import os
import re
from pathlib import Path

DEFAULT_LOOP = "default"
LOOP_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
SQLITE_FILE = "ledger.sqlite"
POSTGRES_SCHEMES = ("postgresql://", "postgres://")

_WITH_LOOP = re.compile(rf"(.+)/loops/({LOOP_NAME.pattern})")


def split_loop(source: str) -> tuple[str, str]:
    """The store and the loop that `STORE` or `STORE/loops/NAME` names."""
    found = _WITH_LOOP.fullmatch(source)
    if found and not os.path.isdir(source) and is_store(found[1]):  # noqa: PTH112
        return found[1], found[2]
    return source, DEFAULT_LOOP


def is_store(source: object) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    store, _ = split_loop(os.fspath(source))
    return store.startswith(POSTGRES_SCHEMES) or os.path.isfile(Path(store, SQLITE_FILE))  # noqa: PTH113
