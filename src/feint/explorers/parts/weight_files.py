"""The JSON files in which trained explorers keep their weights."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

FOLDER = Path(__file__).parents[1] / "weights"
_LARGEST_FILE = 1 << 20

Contents = TypeVar("Contents")
Result = TypeVar("Result")


class _Header(msgspec.Struct):
    format: str
    version: int


def encode(
    explorer: str,
    training: dict[str, Any],
    contents: dict[str, Any],
    indent: int | None = None,
    version: int = 1,
) -> bytes:
    """The file's bytes, with a note of how the weights were trained."""
    header = {"format": f"feint-{explorer}", "version": version, "training": training}
    return json.dumps(header | contents, indent=indent).encode() + b"\n"


def read(
    source: str | os.PathLike[str],
    explorer: str,
    shape: type[Contents],
    build: Callable[[Contents], Result],
    version: int = 1,
) -> Result:
    """Decode a file as `shape`. A KeyError or ValueError from `build` means that it is damaged."""
    path = Path(source).expanduser()
    advice = f"Make one with `feint meta-train --explorer {explorer}`."
    if not path.is_file():
        raise FileNotFoundError(f"There is no file of weights at {path}. {advice}")
    with path.open("rb") as file:
        data = file.read(_LARGEST_FILE)
    try:
        header = msgspec.json.decode(data, type=_Header)
        if header.format != f"feint-{explorer}":
            raise ValueError(header.format)
        if header.version <= version:
            return build(msgspec.json.decode(data, type=shape))
    except (msgspec.DecodeError, KeyError, ValueError):
        raise ValueError(
            f"{path} is damaged, or not a file of {explorer}'s weights. {advice}"
        ) from None
    raise ValueError(
        f"{path} has format version {header.version}, but this feint reads up to "
        f"{version}. Upgrade feint."
    )
