"""The files that a path, a folder or a glob names, with the values of their Hive partitions."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

_WILDCARD = re.compile(r"[*?[]")
_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = r"0|-?[1-9][0-9]{0,17}"
_KINDS: dict[str, Any] = {
    _INTEGER: int,
    rf"{_INTEGER}|-?[0-9]+\.[0-9]+": float,
    "true|false": "true".__eq__,
}
# These keep files that are no longer part of the table.
_VERSIONED = {"_delta_log/*": "Delta Lake", "metadata/*.metadata.json": "Iceberg"}


class File(NamedTuple):
    path: Path
    partitions: Mapping[str, Any]


def files_of(source: object) -> list[File]:
    """In the order of their paths. A source that is no path has none."""
    if not isinstance(source, str | os.PathLike):
        return []
    path = Path(source).expanduser()
    if path.is_file():
        return [File(path, {})]
    if path.is_dir():
        base, found = path, list(_below(path))
    elif path.exists():
        raise ValueError(f"{path} is a pipe or a device, which cannot be read twice. Name a file.")
    elif _WILDCARD.search(str(path)):
        base = Path(*takewhile(lambda part: not _WILDCARD.search(part), path.parts))
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207 (it may be absolute)
        shown = [one for one in matches if not any(map(_is_hidden, one.relative_to(base).parts))]
        found = [file for match in shown for file in _below(match)]
    else:
        raise FileNotFoundError(f"There is no file {path}. Check the name and the folder.")
    if not (paths := sorted({file for file in found if file.stat().st_size})):
        if path.is_dir():
            raise ValueError(
                f"{path} is a folder with no data in it. Name a file, or another folder."
            )
        raise FileNotFoundError(f"There is no file {path} with data in it. Check the pattern.")
    return list(map(File, paths, _partitions([file.relative_to(base) for file in paths])))


def _is_hidden(name: str) -> bool:
    """As Spark and Hive see it: markers such as `_SUCCESS`, checksums, and unfinished output."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _below(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield from [path] if path.is_file() else []
        return
    for marker, system in _VERSIONED.items():
        if any(path.glob(marker)):
            raise ValueError(
                f"{path} is a {system} table, whose folder also holds rows that were deleted or "
                "rewritten. Export it as Parquet, or pass it as a data frame."
            )
    for child in path.iterdir():
        yield from () if _is_hidden(child.name) else _below(child)


def _partitions(paths: Sequence[Path]) -> list[dict[str, Any]]:
    """Each path's `name=value` folders. A name's values have one type, as a column's do."""
    pairs = [[part.split("=", 1) for part in path.parent.parts if "=" in part] for path in paths]
    texts = [{unquote(name): unquote(text) for name, text in some} for some in pairs]
    typed: list[dict[str, Any]] = [{} for _ in paths]
    for name in dict.fromkeys(name for some in texts for name in some):
        stated = {some.get(name, "") for some in texts} - {"", _NULL}
        fitting = (to for form, to in _KINDS.items() if all(re.fullmatch(form, s) for s in stated))
        kind = next(fitting, str)
        for values, some in zip(typed, texts, strict=True):
            values[name] = kind(some[name]) if some.get(name) in stated else None
    return typed
