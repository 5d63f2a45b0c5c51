"""The tables and explorers of a comparison, each under a name of its own."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from feint import explorers
from feint.explorers import Explorer
from feint.formats import Table, builtin_tables

DEFAULT_RIVALS = ["melee", "regcb", "cover-nu", "squarecb", "linucb", "epsilon-greedy"]


def name_explorers(given: Any) -> dict[str, Explorer]:
    """From a name, an explorer, a list of them or a mapping from labels to them."""
    if given is None:
        given = list(dict.fromkeys([explorers.DEFAULT, *DEFAULT_RIVALS]))
    elif isinstance(given, str | Explorer):
        given = [given]
    if not isinstance(given, Mapping):
        recipes = [r for one in given for r in (explorers.names() if one == "all" else [one])]
        labels = [r if isinstance(r, str) else type(r).__name__ for r in recipes]
        given = _unique("explorer", labels, recipes)
    if not given:
        raise ValueError("There is no explorer to compare. Name one or more, such as linucb.")
    return {str(label): explorers.make(recipe) for label, recipe in given.items()}


def name_tables(given: Any) -> dict[str, Any]:
    """From a source, a folder, a list of them or a mapping from names to sources."""
    if given is None:
        given = builtin_tables()
    elif not isinstance(given, list | tuple | Mapping):
        is_many = isinstance(given, Iterable) and not hasattr(given, "columns")
        given = list(given) if is_many and not isinstance(given, str) else [given]
    if not isinstance(given, Mapping):
        if given and isinstance(given[0], Mapping):  # The rows of one table.
            given = [given]
        sources = [source for one in given for source in _expand(one)]
        names = [_short_name(source, place) for place, source in enumerate(sources, 1)]
        counts = Counter(names)
        for place, source in enumerate(sources):
            if counts[names[place]] > 1:
                names[place] = str(source) if _is_path(source) else f"table {place + 1}"
        given = _unique("table", names, sources)
    if not given:
        raise ValueError("There is no table to play. Name one or more files, or a folder of them.")
    return {str(name): source for name, source in given.items()}


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _expand(source: Any) -> list[Any]:
    if not _is_path(source) or source in builtin_tables() or not Path(source).is_dir():
        return [source]
    return sorted(p for p in Path(source).iterdir() if p.is_file() and not p.name.startswith("."))


def _short_name(source: Any, place: int) -> str:
    if _is_path(source):
        return Path(source).name
    return source.name if isinstance(source, Table) else f"table {place}"


def _unique(kind: str, names: list[str], values: list[Any]) -> dict[str, Any]:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(
                f"The {kind} {name} is given {count} times. Give it once, or in Python pass a "
                "mapping that names each."
            )
    return dict(zip(names, values, strict=True))
