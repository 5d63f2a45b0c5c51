"""When decisions were made: times as seconds since 1970, and the serial numbers in their ids."""

import math
from contextlib import suppress
from datetime import UTC, date, datetime
from numbers import Real

import numpy as np
import polars as pl

from feint.formats.messages import quoted
from feint.formats.sheet import Sheet
from feint.formats.table import Floats

DECISION_ID = r"^([0-9a-f]{12,})-([0-9]{1,13})$"
_ISO_DATE = r"^\d{4}-\d\d-\d\d"
# This many seconds is the year 5138, so a larger number counts in a smaller unit.
_MOST_SECONDS = 1e11


def seconds(time: object) -> float:
    """From a number, a date, a datetime or ISO 8601 text (UTC if it has no zone); else NaN."""
    try:
        if isinstance(time, str):
            try:
                return float(time)
            except ValueError:
                time = datetime.fromisoformat(time.strip().removesuffix(" UTC").replace("/", "-"))
        if isinstance(time, datetime):
            return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
        if isinstance(time, date):
            return datetime(time.year, time.month, time.day, tzinfo=UTC).timestamp()
        if isinstance(time, np.datetime64):
            return float((time - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
        return float(time) if isinstance(time, Real) else math.nan
    except (ValueError, OverflowError):
        return math.nan


def column_seconds(sheet: Sheet, column: str) -> Floats:
    """A column's times, NaN where a cell is none. Numbers may count in ms, µs or ns."""
    if isinstance(sheet.rows, pl.DataFrame):
        cells = sheet.rows[column]
        times = _usual_seconds(cells).to_numpy(writable=True)
        rest = np.flatnonzero(np.isnan(times))
        times[rest] = list(map(seconds, cells[rest].to_list()))
    elif set(map(type, values := sheet.values(column))) == {float}:
        times = np.array(values)
    else:
        times = np.array(list(map(seconds, values)))
    for _ in ("ms", "µs", "ns"):
        np.divide(times, 1000, out=times, where=times > _MOST_SECONDS)
    return np.where(np.isfinite(times), times, np.nan)


def required_seconds(sheet: Sheet, column: str) -> Floats:
    times = column_seconds(sheet, column)
    for row in np.flatnonzero(np.isnan(times))[:1].tolist():
        cell = sheet.values(column)[row]
        raise ValueError(
            f"{sheet.where(row)}: the time is {'missing' if cell is None else quoted(cell)}. "
            "Give a number, or a date with the year first, such as 2025-01-31 or "
            "2025-01-31 14:30:00."
        )
    return times


def _usual_seconds(cells: pl.Series) -> pl.Series:
    """The times that Polars can read at once, with null for the others."""
    if cells.dtype == pl.String and cells.str.contains(_ISO_DATE).all():
        with suppress(pl.exceptions.PolarsError):
            cells = cells.str.to_datetime(time_zone="UTC", time_unit="us", strict=False)
    if cells.dtype in (pl.Date, pl.Datetime):
        return cells.dt.epoch("us") / 1e6
    if cells.dtype.is_numeric() or cells.dtype == pl.String:
        return cells.cast(pl.Float64, strict=False)
    return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
