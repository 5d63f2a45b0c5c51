"""Tell what a source is, and open a tabular one as sheets."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from feint.formats.arff import arff_sheets
from feint.formats.cells import Cells
from feint.formats.delimited import Delimited, rough_rows
from feint.formats.files import first_bytes, head_lines
from feint.formats.folders import File, files_of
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
    *("libsvm", "vw", "vw-cb", "vw-adf", "vw-cs", "vw-ldf", "dsjson"),
)
_MAGIC = {b"PAR1": "parquet", b"ARROW1": "arrow", b"PK\3\4": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}
_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".arff": "arff", ".vw": "vw", ".dsjson": "dsjson"}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_DSJSON_FIELD = re.compile(
    r'"(_multi|_label_[Cc]ost|_labelIndex|_label_ca|_outcomes)"\s*:|"_label"\s*:\s*(\{|"\d+:)'
)
_LIBSVM_ROW = re.compile(r"[-+.,\deE]+\s+(qid|\d+):")
_VW_LABEL = re.compile(r"shared|(ccb|slates) .*|[-+.\d]*|[^,;\s:']*[\s:'][^,;]*")


class Source:
    """Files of one format, a data frame or a list of mappings."""

    def __init__(self, given: Any, wanted: Sequence[str], format: str | None, notes: Notes) -> None:
        if format is not None and format not in FORMATS:
            raise ValueError(f"There is no format {format!r}. Choose from {listed(FORMATS)}.")
        self.files, self._wanted, self._notes = files_of(given), wanted, notes
        self._cells: dict[str, Cells] | None = {} if len(self.files) > 1 else None
        if self.files:
            self.name = str(Path(given).expanduser())
            self.format = format or self._one_format()
        elif format is not None:
            raise ValueError(f"format is {format!r}, but the source is no file. Leave it out.")
        else:
            self.format, (self.name, self._rows) = "", _in_memory(given)

    def _one_format(self) -> str:
        """One file of each suffix speaks for the others."""
        samples = {_suffix(file.path): file.path for file in reversed(self.files)}
        found = {_format_of(path, self._wanted): path for path in samples.values()}
        if len(found) > 1:
            kinds = " and ".join(f"{format} ({path.name})" for format, path in found.items())
            raise ValueError(
                f"{self.name} has files of several formats: {kinds}. Choose some with a glob, "
                f"such as {Path(self.name, '**', '*.parquet')}."
            )
        return next(iter(found))

    def sheets(self) -> Iterator[Sheet]:
        """One pass over the rows."""
        if self.files:
            sheets: Iterable[Sheet] = chain.from_iterable(map(self.sheets_of, self.files))
        elif isinstance(self._rows, pl.DataFrame):
            sheets = [frame_sheet(self._rows, self.name)]
        else:
            sheets = record_sheets(self._rows, self.name)
        empty = True
        for sheet in filter(len, sheets):
            empty = False
            yield sheet
        if empty:
            raise ValueError(f"{self.name} is empty: it has no rows. Give it at least one.")

    def sheets_of(self, file: File) -> Iterator[Sheet]:
        path, wanted, notes = file.path, self._wanted, self._notes
        readers: dict[str, Callable[[], Iterable[Sheet]]] = {
            "csv": lambda: Delimited(path, wanted, notes, self._cells).sheets(),
            "parquet": lambda: columnar_sheets(path, arrow=False),
            "arrow": lambda: columnar_sheets(path, arrow=True),
            "xlsx": lambda: workbook_sheets(path, wanted, notes),
            "jsonl": lambda: json_line_sheets(path),
            "json": lambda: json_array_sheets(path),
            "arff": lambda: arff_sheets(path),
        }
        if self.format not in readers:
            raise ValueError(f"{path} is {self.format} data, with no columns. Use a table here.")
        sheets = filter(len, readers[self.format]())
        return (_with_columns(sheet, file.partitions) for sheet in sheets)


def _in_memory(given: Any) -> tuple[str, pl.DataFrame | list[Any]]:
    if not isinstance(given, list | tuple) and is_frame(given):
        return "the data frame", frame_rows(given)
    if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable):
        raise TypeError(
            f"{quoted(given)} cannot be read. Give a path, a data frame or a list of mappings."
        )
    return "the list", list(given)


def _with_columns(sheet: Sheet, constants: Mapping[str, Any]) -> Sheet:
    """A column that the file has itself stays as it is."""
    if not constants:
        return sheet
    if not isinstance(sheet.rows, pl.DataFrame):
        return replace(sheet, rows=[{**constants, **row} for row in sheet.rows])
    added = [pl.lit(v).alias(name) for name, v in constants.items() if name not in sheet.columns]
    return replace(sheet, rows=sheet.rows.with_columns(added))


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _format_of(path: Path, wanted: Sequence[str]) -> str:
    """By the file's first bytes, its suffix or its first lines."""
    start, suffix = first_bytes(path), _suffix(path)
    return (
        next((name for magic, name in _MAGIC.items() if start.startswith(magic)), None)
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
