"""CSV and TSV, read in blocks of whole rows so that memory stays flat."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from feint.formats.cells import Cells
from feint.formats.files import head_lines, open_text
from feint.formats.header import TITLE_ROWS, column_names, header_row, is_unnamed
from feint.formats.messages import Notes, place
from feint.formats.sheet import Sheet, text_frame, text_sheet
from feint.formats.spelling import Spelling
from feint.formats.table import Integers

SEPARATORS = ",;\t|"
FIRST_BLOCK_BYTES = 1 << 18
BLOCK_BYTES = 1 << 22
_QUOTED_LINES = 10_000
_SNIFFED_CHARACTERS = 10_000
_USUAL_MARK = {",": ".", ";": ","}


def rough_rows(lines: Sequence[str]) -> list[list[str]]:
    """The first lines cut at every separator: good enough to look for column names."""
    return [re.split(f'"?[{SEPARATORS}]\\s*"?|"', line) for line in lines[:TITLE_ROWS]]


class Delimited:
    """One file's dialect and header, and the kinds of its columns as they become known.

    The files of one folder share those kinds, through `shared`.
    """

    def __init__(
        self, path: Path, wanted: Sequence[str], notes: Notes, shared: dict[str, Cells] | None
    ) -> None:
        self._path = path
        lines = head_lines(path)
        filled = next((n for n, line in enumerate(lines) if line.strip(f'{SEPARATORS}" \n')), None)
        if filled is None:
            raise ValueError(f"{path} is empty. It needs a header and at least one row.")
        start = filled + header_row(rough_rows(lines[filled:]), wanted)
        self._separator = _separator(lines[start : start + TITLE_ROWS])
        _, self._header_lines, header = next(self._records(lines[start:], start + 1))
        self._names = column_names(header, place(str(path), "line", start + 1))
        self._needed = max(
            (n for n, name in enumerate(self._names, 1) if not is_unnamed(name)), default=0
        )
        own = Cells(Spelling(usual=_USUAL_MARK.get(self._separator)), notes)
        self._cells = own if shared is None else shared.setdefault(self._separator, own)

    def sheets(self) -> Iterator[Sheet]:
        line = 1
        with open_text(self._path) as text:
            for block in _blocks(text.buffer, BLOCK_BYTES * (1 + len(self._names) // 1000)):
                if (unskipped := self._header_lines + 1 - line) > 0:
                    *skipped, block = block.split(b"\n", unskipped)
                    line += len(skipped)
                if not block:
                    continue
                breaks = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
                parsed = self._parse_fast(block, line, breaks) or self._parse_slowly(block, line)
                line += breaks
                yield text_sheet(parsed[0], str(self._path), "line", parsed[1], self._cells)

    def _parse_fast(
        self, block: bytes, first: int, breaks: int
    ) -> tuple[pl.DataFrame, Integers] | None:
        """Polars' reading, if each line is one whole row."""
        separator = self._separator.encode()
        if b'"' in block and separator + b' "' in block:
            return None
        text: dict[str, type[pl.DataType]] = dict.fromkeys(self._names, pl.String)
        numeric = {name: pl.Float64 for name in text if self._cells.kinds.get(name) is pl.Float64}
        # Polars would read 1.234 as a fraction in a file where the point groups thousands.
        known = numeric and self._cells.spelling.mark != ","
        for schema in [text | numeric, text] if known else [text]:
            try:
                frame = pl.read_csv(
                    block, has_header=False, separator=self._separator, schema=schema
                )
            except pl.exceptions.PolarsError:
                continue
            # Polars pads a short row, which then looks as if its last cells were empty.
            whole = not frame[:, -1].has_nulls() or (
                b'"' not in block and block.count(separator) == breaks * (frame.width - 1)
            )
            if whole and len(frame) == breaks:
                return frame, np.arange(first, first + breaks)
            break
        return None

    def _parse_slowly(self, block: bytes, first: int) -> tuple[pl.DataFrame, Integers]:
        rows, lines, width = [], [], len(self._names)
        for line, _, row in self._records(StringIO(block.decode()), first):
            if not "".join(row).strip():
                continue
            if len(row) < self._needed or "".join(row[width:]).strip():
                raise ValueError(
                    f"{place(str(self._path), 'line', line)}: the row has {len(row)} cells but "
                    f"the header has {width}. Complete or remove the row, and quote any cell "
                    f"that holds {self._separator!r}."
                )
            rows.append(row[:width] + [""] * (width - len(row)))
            lines.append(line)
        return text_frame(rows, self._names), np.array(lines, np.int64)

    def _records(self, lines: Iterable[str], first: int) -> Iterator[tuple[int, int, list[str]]]:
        """Each row's first line, last line and cells."""
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        line = first
        try:
            for row in reader:
                yield line, first + reader.line_num - 1, row
                line = first + reader.line_num
        except csv.Error as error:
            raise ValueError(
                f"{place(str(self._path), 'line', line)}: the row cannot be split into cells "
                f"({error}). Close each quote, and double any quote inside a quoted cell."
            ) from None


def _blocks(stream: BinaryIO, later_size: int) -> Iterator[bytes]:
    """Whole rows, each ending in a newline. A small first block settles the columns' kinds."""
    size = FIRST_BLOCK_BYTES
    while parts := [part for part in (stream.read(size), stream.readline()) if part]:
        quotes = sum(part.count(b'"') for part in parts if b'"' in part)
        # An open quote runs on; a stray one must not pull in the whole file.
        for line in islice(stream, _QUOTED_LINES if quotes % 2 else 0):
            parts.append(line)
            if not (quotes := quotes + line.count(b'"')) % 2:
                break
        block = b"".join(parts)
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield block if block.endswith(b"\n") else block + b"\n"
        size = later_size


def _separator(lines: list[str]) -> str:
    """The separator of the lines from the header on."""
    candidates = [separator for separator in SEPARATORS if separator in lines[0]]
    if len(candidates) > 1:
        import clevercsv

        sample = "".join(lines)[:_SNIFFED_CHARACTERS].replace("\0", "")
        dialect = clevercsv.Sniffer().sniff(sample, delimiters=candidates)
        if dialect and dialect.delimiter:
            return str(dialect.delimiter)
    return candidates[0] if candidates else ","
