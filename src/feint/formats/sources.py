"""Tell what a source is, and open a tabular one as sheets."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from feint.formats.arff import arff_sheets
from feint.formats.delimited import Delimited, rough_rows
from feint.formats.files import check_readable, first_bytes, head_lines
from feint.formats.frames import (
    columnar_sheets,
    frame_rows,
    frame_sheet,
    is_frame,
    json_array_sheets,
    json_line_sheets,
    record_sheets,
)
from feint.formats.header import matches
from feint.formats.messages import Notes, listed, quoted
from feint.formats.sheet import Sheet
from feint.formats.workbook import workbook_sheets

FORMATS = (
    *("csv", "parquet", "arrow", "xlsx", "jsonl", "json", "arff"),
    *("libsvm", "vw", "vw-cb", "vw-adf", "dsjson"),
)
_MAGIC = {b"PAR1": "parquet", b"ARROW1": "arrow", b"PK\3\4": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}
_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".arff": "arff", ".vw": "vw", ".dsjson": "dsjson"}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_DSJSON_FIELD = re.compile(r'"(_multi|_label_cost|_labelIndex|_label_ca|_outcomes)"\s*:')
_LIBSVM_ROW = re.compile(r"[-+.,\deE]+\s+(qid|\d+):")
_VW_LABEL = re.compile(r"shared|[-+.\d]*|[^,;\s:']*[\s:'][^,;]*")


def as_path(source: object) -> Path | None:
    """The file that `source` names, if it names one."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source).expanduser()
    check_readable(path)
    return path


def format_of(path: Path | None, wanted: Sequence[str], given: str | None) -> str | None:
    """A file's format, by its first bytes, its suffix or its first lines."""
    if given is not None and given not in FORMATS:
        raise ValueError(f"There is no format {given!r}. Choose from {listed(FORMATS)}.")
    if path is None:
        if given is not None:
            raise ValueError(f"format is {given!r}, but the source is no file. Leave it out.")
        return None
    start = first_bytes(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    return (
        given
        or next((name for magic, name in _MAGIC.items() if start.startswith(magic)), None)
        or _SUFFIXES.get(suffix)
        or _text_format(head_lines(path), wanted, suffix in _JSON_SUFFIXES)
    )


def _text_format(head: list[str], wanted: Sequence[str], is_json: bool) -> str:
    lines = [line.strip() for line in head if line.strip()]
    first = next((line for line in lines if not line.startswith(("%", "#"))), "")
    if is_json or first.startswith(("{", "[")):
        if any(line.startswith("{") and _DSJSON_FIELD.search(line) for line in lines):
            return "dsjson"
        return "json" if first.startswith("[") else "jsonl"
    if first.lower().startswith("@relation"):
        return "arff"
    label, bar, _ = first.partition("|")
    if bar and _VW_LABEL.fullmatch(label):
        is_header = bool(wanted) and matches(rough_rows([first])[0], wanted) >= min(2, len(wanted))
        return "csv" if is_header and ":" not in label else "vw"
    return "libsvm" if any(map(_LIBSVM_ROW.match, lines[:100])) else "csv"


def open_sheets(
    source: Any, format: str | None, wanted: Sequence[str], notes: Notes
) -> tuple[str, Callable[[], Iterator[Sheet]]]:
    """The source's name, and a function that starts a pass over its rows."""
    name, start = _opened(source, format, wanted, notes)

    def sheets() -> Iterator[Sheet]:
        empty = True
        for sheet in filter(len, start()):
            empty = False
            yield sheet
        if empty:
            raise ValueError(f"{name} is empty: it has no rows. Give it at least one.")

    return name, sheets


def _opened(
    source: Any, format: str | None, wanted: Sequence[str], notes: Notes
) -> tuple[str, Callable[[], Iterable[Sheet]]]:
    if (path := as_path(source)) is not None:
        readers: dict[str | None, Callable[[], Iterable[Sheet]]] = {
            "csv": lambda: Delimited(path, wanted, notes).sheets(),
            "parquet": lambda: columnar_sheets(path, arrow=False),
            "arrow": lambda: columnar_sheets(path, arrow=True),
            "xlsx": lambda: workbook_sheets(path, wanted, notes),
            "jsonl": lambda: json_line_sheets(path),
            "json": lambda: json_array_sheets(path),
            "arff": lambda: arff_sheets(path),
        }
        if format not in readers:
            raise ValueError(f"{path} is {format} data, with no columns. Use a table here.")
        return str(path), readers[format]
    name = "the list"
    if not isinstance(source, list | tuple) and is_frame(source):
        name, source = "the data frame", frame_rows(source)
        if isinstance(source, pl.DataFrame):
            return name, lambda: [frame_sheet(source, name)]
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise TypeError(
            f"{quoted(source)} cannot be read. Give a path, a data frame or a list of mappings."
        )
    records = list(source)
    return name, lambda: record_sheets(records, name)
