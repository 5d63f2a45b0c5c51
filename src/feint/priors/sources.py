"""Past tasks, from logs, stores and bandits. Each becomes a bandit's history."""

import glob
import os
import reprlib
from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from feint.api import Bandit
from feint.bandit import Learner, Range
from feint.formats import Log
from feint.models import Turn
from feint.store.locations import is_store


def listed(sources: Any) -> list[Any]:
    """One source for each task. A folder or a glob has a task in each of its entries."""
    if isinstance(sources, str | os.PathLike) and not is_store(sources):
        path = Path(sources).expanduser()
        if path.is_dir():
            return sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
        matches = [] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        return matches or [sources]
    if isinstance(sources, str | os.PathLike | Learner | Log) or hasattr(sources, "columns"):
        return [sources]
    if not isinstance(sources, Iterable) or isinstance(sources, bytes):
        raise TypeError(
            f"sources is {reprlib.repr(sources)}. Give a list of logs, stores or bandits, one for "
            "each past task, or a folder of them."
        )
    given = list(sources.values() if isinstance(sources, Mapping) else sources)
    return [given] if given and isinstance(given[0], Mapping) else given  # The rows of one log.


def _is_saved_bandit(source: Any) -> bool:
    """A safetensors file starts with the length of its JSON header, in eight bytes."""
    if not (isinstance(source, str | os.PathLike) and Path(source).expanduser().is_file()):
        return False
    with Path(source).expanduser().open("rb") as file:
        return file.read(10)[4:] == b'\0\0\0\0{"'


def observations(source: Any, options: dict[str, Any]) -> Turn:
    """A copy of all that a bandit has observed of the task."""
    if _is_saved_bandit(source):
        source = Bandit.load(source)
    elif not isinstance(source, Learner):
        options = dict(options)
        span = options.pop("actions") if isinstance(options.get("actions"), Range) else None
        recorder = Bandit(span, explorer="uniform", seed=0)
        recorder._driver.engine.turn.history.lengthen()
        source = recorder.fit(source, **options)
    with source._lock:
        turn: Turn = deepcopy(source._driver.engine.turn)
    return turn
