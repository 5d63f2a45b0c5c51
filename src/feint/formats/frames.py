"""Sources with types of their own: data frames, Parquet, Arrow, mappings and JSON."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np
import polars as pl

from feint.collector import no_collections
from feint.formats.files import from_json, open_text, text_blocks
from feint.formats.messages import place, quoted
from feint.formats.sheet import Sheet

CELLS_PER_SHEET = 1 << 20
RECORDS_PER_SHEET = 4096
_BLOCK_CHARACTERS = 1 << 18  # Its objects then fit the processor's cache.
_OBJECTS = msgspec.json.Decoder(dict[str, Any])
_ROW_GROUP = 122_880  # as Polars and DuckDB write them
_MOST_SHEETS_PER_READ = 32
_PLAIN = (str, bool, float, date)


def is_frame(data: Any) -> bool:
    import narwhals as nw

    return isinstance(nw.from_native(data, pass_through=True), nw.DataFrame | nw.LazyFrame)


def frame_rows(data: Any) -> pl.DataFrame | list[dict[str, Any]]:
    """Any library's data frame as a Polars one, or as mappings if a column mixes types or nests."""
    import narwhals as nw

    frame = nw.from_native(data)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not frame.implementation.is_pandas_like():
        return cast(pl.DataFrame, frame.to_polars())
    # Column by column, since the direct route needs PyArrow and refuses mixed columns.
    columns, uniform = {}, True
    for column in frame.iter_columns():
        values = column.to_numpy()
        if values.dtype.kind in "mM":
            values = values.astype(f"{values.dtype.kind}8[us]")
        elif values.dtype == object:
            values = np.ma.array(values, mask=column.is_null().to_numpy()).tolist()
            kinds = set(map(type, values)) - {type(None)}
            uniform = uniform and len(kinds) < 2 and all(issubclass(k, _PLAIN) for k in kinds)
        columns[str(column.name)] = values
    if uniform:
        return pl.DataFrame(columns)
    lists = [values if type(values) is list else values.tolist() for values in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def frame_sheet(frame: pl.DataFrame, source: str, first: int = 1) -> Sheet:
    return Sheet(frame, source, "row", np.arange(first, first + len(frame)))


def columnar_sheets(path: Path, arrow: bool) -> Iterator[Sheet]:
    """A Parquet or Arrow file, a few megabytes at a time."""
    try:
        scan = (pl.scan_ipc if arrow else pl.scan_parquet)(path.resolve(), glob=False)
        rows = max(256, CELLS_PER_SHEET // max(1, len(scan.collect_schema())))
        # By slices, since Polars' own batches read ahead by as much as the row groups hold.
        # A slice decodes each row group that it touches, so it spans one if memory allows.
        step = _ROW_GROUP * max(1, 3 * rows // _ROW_GROUP)
        step = min(step, rows * _MOST_SHEETS_PER_READ)
        for start in range(0, scan.select(pl.len()).collect().item(), step):
            for index, frame in enumerate(scan.slice(start, step).collect().iter_slices(rows)):
                yield frame_sheet(frame, str(path), 1 + start + index * rows)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ValueError(
            f"{path} is damaged or unfinished ({str(error).splitlines()[0]}). "
            "Copy or write it again."
        ) from None


def record_sheets(records: Sequence[Any], source: str) -> Iterator[Sheet]:
    for start in range(0, len(records), RECORDS_PER_SHEET):
        some = records[start : start + RECORDS_PER_SHEET]
        for row, record in enumerate(() if {*map(type, some)} == {dict} else some, start + 1):
            if not isinstance(record, Mapping):
                raise TypeError(
                    f"{place(source, 'row', row)}: {quoted(record)} is not a mapping. "
                    "Give each row as a mapping from column names to values."
                )
        yield Sheet(some, source, "row", np.arange(start + 1, start + 1 + len(some)))


def json_line_sheets(path: Path) -> Iterator[Sheet]:
    first = 1
    for block in text_blocks(path, _BLOCK_CHARACTERS):
        numbers = np.arange(first, first := first + block.count("\n"))
        records = _json_objects(block)
        if len(records) != len(numbers):  # There is an empty line, a NaN or a mistake.
            lines = zip(numbers.tolist(), block.split("\n"), strict=False)
            filled = {number: line for number, line in lines if line.strip()}
            records = [_json_object(line, path, number) for number, line in filled.items()]
            numbers = np.array(list(filled), np.int64)
        yield Sheet(records, str(path), "line", numbers)


def _json_objects(block: str) -> list[dict[str, Any]]:
    """Empty if any is faulty. JSON has no cycles, and looking for them would double the time."""
    try:
        with no_collections():
            return _OBJECTS.decode_lines(block)
    except (msgspec.DecodeError, RecursionError):
        return []


def _json_object(line: str, path: Path, number: int) -> dict[str, Any]:
    try:
        if type(record := from_json(line)) is dict:
            return record
        cause: object = f"it is {quoted(record)}"
    except ValueError as error:
        cause = error
    raise ValueError(
        f"{place(str(path), 'line', number)}: this is not one JSON object ({cause}). "
        "Correct or remove the line."
    )


def json_array_sheets(path: Path) -> Iterator[Sheet]:
    with open_text(path) as text:
        document = text.read()
    try:
        records = from_json(document)
        if type(records) is not list or not {*map(type, records)} <= {dict}:
            raise ValueError(f"it is {quoted(records)}")
    except ValueError as error:
        raise ValueError(
            f"{path} is not a JSON list of objects ({error}). Correct it, or write one object "
            "on each line."
        ) from None
    return record_sheets(records, str(path))
