"""A log's rows in the order of their decisions, in bounded memory: an external merge sort.

Rows go by time, then by the serial numbers of their ids, and last by a fixed shuffle. The order of
a file counts for nothing, since it may be sorted by reward or by anything else.
"""

import pickle
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import IO, Any, NamedTuple, Self

import numpy as np
import polars as pl

from feint.features import MAX_DEPTH
from feint.formats.batch import Batch
from feint.formats.joining import joined
from feint.formats.log import Log
from feint.formats.seeds import SHUFFLE_SEED
from feint.formats.table import Floats, Integers
from feint.formats.times import DECISION_ID

RUN_BYTES = 1 << 26  # Rows are sorted in memory up to this size, and beyond it on disk.
FAN_IN = 64  # The most runs that one merge reads. A run is cut into this many pages.
SAMPLE_ROWS = 30_000
_BATCHES_PER_RUN = 8
_BYTES_PER_ROW = 80  # Its action, reward, probability, line and sort keys.
_STREAM_BITS = 16


class _Rows(NamedTuple):
    """A batch and its sort keys."""

    batch: Batch
    times: Floats
    ties: Integers

    @classmethod
    def joined(cls, parts: Sequence["_Rows"]) -> "_Rows":
        if len(parts) == 1:
            return parts[0]
        batches, times, ties = zip(*parts, strict=True)
        return cls(joined(batches), np.concatenate(times), np.concatenate(ties))

    def take(self, rows: Integers) -> "_Rows":
        batch = self.batch.take(rows)
        if len(batch.actions) > len(batch):
            used, chosen = np.unique(batch.chosen, return_inverse=True)
            batch = replace(batch, actions=[batch.actions[at] for at in used], chosen=chosen)
        return _Rows(batch, self.times[rows], self.ties[rows])

    def order(self) -> Integers:
        if (self.times[1:] > self.times[:-1]).all():
            return np.arange(len(self.times))
        order = np.argsort(self.ties)
        if self.times.min() == self.times.max():
            return order
        return order[np.argsort(self.times[order], kind="stable")]

    def pieces(self, order: Integers, size: int) -> Iterator["_Rows"]:
        return (self.take(order[start : start + size]) for start in range(0, len(order), size))


class _Page(NamedTuple):
    """Consecutive rows of a sorted run: the first one's keys, and where they are in the file."""

    time: float
    tie: int
    offset: int


class InOrder:
    """Entering reads the whole log. Iterating then gives its rows in the order of decisions."""

    def __init__(self, log: Log) -> None:
        self._log, self._cleanup = log, ExitStack()
        self._held: list[_Rows] = []
        self._runs: list[list[_Page]] = []
        self._file: IO[bytes] | None = None
        self._sample: list[_Rows] = []
        self._shuffle, self._sampler = (
            np.random.PCG64(SHUFFLE_SEED),
            np.random.PCG64(SHUFFLE_SEED + 1),
        )
        self.rows = self._bytes = 0

    def __enter__(self) -> Self:
        with self._cleanup:
            held = 0
            for batch in self._log:
                if held > RUN_BYTES:
                    self._spill()
                    held = 0
                self._held.append(self._keyed(batch))
                size = batch_bytes(batch)
                held, self._bytes, self.rows = (
                    held + size,
                    self._bytes + size,
                    self.rows + len(batch),
                )
            if self._runs:
                self._spill()
            self._held = self._held and [_Rows.joined(self._held)]
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def __iter__(self) -> Iterator[Batch]:
        while len(self._runs) > FAN_IN:
            self._runs = [*self._runs[FAN_IN:], self._write(self._merged(self._runs[:FAN_IN]))]
        for rows in self._held:
            pieces = rows.pieces(rows.order(), self._rows_in(RUN_BYTES // _BATCHES_PER_RUN))
            yield from (piece.batch for piece in pieces)
        yield from (piece.batch for piece in self._merged(self._runs))

    def sample(self) -> Batch:
        """Up to `SAMPLE_ROWS` rows, drawn uniformly."""
        if not self._sample:
            self._add_to_sample(self._held[0])
        return self._sample[0].batch

    def _keyed(self, batch: Batch) -> _Rows:
        times = np.full(len(batch), -np.inf)
        if self._log.ordered:
            return _Rows(batch, times, np.arange(self.rows, self.rows + len(batch)))
        ties = self._shuffle.random_raw(len(batch)).view(np.int64)
        if batch.phases is not None:
            ties = (batch.phases * 2.0**62).astype(np.int64)
        if batch.times is not None:
            times = np.fmax(batch.times, times)
        return _Rows(batch, times, _by_serial(batch.ids, ties) if batch.ids else ties)

    def _rows_in(self, size: int) -> int:
        return max(1, size * self.rows // self._bytes)

    def _add_to_sample(self, rows: _Rows) -> None:
        """Keep the rows with the smallest random keys so far."""
        most = min(SAMPLE_ROWS, self._rows_in(RUN_BYTES))

        def smallest(some: _Rows) -> _Rows:
            kept = np.argpartition(some.ties, min(most, len(some.ties)) - 1)[:most]
            return some.take(kept[np.argsort(some.ties[kept])])

        drawn = rows._replace(ties=self._sampler.random_raw(len(rows.ties)).view(np.int64))
        self._sample = [smallest(_Rows.joined([*self._sample, smallest(drawn)]))]

    def _spill(self) -> None:
        rows, self._held = _Rows.joined(self._held), []
        self._add_to_sample(rows)
        self._runs.append(self._write(rows.pieces(rows.order(), self._page_rows())))

    def _page_rows(self) -> int:
        return self._rows_in(RUN_BYTES // FAN_IN)

    def _write(self, pieces: Iterable[_Rows]) -> list[_Page]:
        """Add sorted rows to the file, as one run."""
        self._file = file = self._file or self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        pages, size = [], self._page_rows()
        for piece in pieces:
            count = len(piece.ties)
            for page in piece.pieces(np.arange(count), size) if count > size else [piece]:
                try:
                    pages.append(_Page(page.times[0], page.ties[0], file.seek(0, 2)))
                    pickle.dump(page, file, pickle.HIGHEST_PROTOCOL)
                    file.flush()
                except OSError as error:
                    raise OSError(
                        f"{self._log.name} is too large to sort in memory, and there is no room "
                        f"for it in {tempfile.gettempdir()} ({error.strerror}). Free some space, "
                        "or set TMPDIR to another folder."
                    ) from None
        return pages

    def _read(self, page: _Page) -> _Rows:
        assert self._file is not None
        self._file.seek(page.offset)
        rows: _Rows = pickle.load(self._file)
        return rows

    def _merged(self, runs: list[list[_Page]]) -> Iterator[_Rows]:
        """Read pages in the order of their first keys. A row is due once no unread page starts
        before it, so at most one page of each run is left waiting."""
        pages, waiting = sorted(page for run in runs for page in run), list[_Rows]()
        step = max(len(runs), FAN_IN // _BATCHES_PER_RUN)
        for start in range(0, len(pages), step):
            rows = _Rows.joined([*waiting, *map(self._read, pages[start : start + step])])
            order, due = rows.order(), len(rows.ties)
            for time, tie, _ in pages[start + step : start + step + 1]:
                before = (rows.times < time) | ((rows.times == time) & (rows.ties <= tie))
                due = int(before.sum())
            waiting = [rows.take(order[due:])] if due < len(order) else []
            yield from rows.pieces(order[:due], self._rows_in(RUN_BYTES // _BATCHES_PER_RUN))


def _by_serial(ids: list[str | None], draws: Integers) -> Integers:
    """Each id's serial number and then its stream, or the draw where it is not a decision's."""
    stream, serial = pl.Series(ids, dtype=pl.String).str.extract_groups(DECISION_ID).struct.unnest()
    low = stream.str.head(_STREAM_BITS // 4).str.to_integer(base=16)
    keys = serial.cast(pl.Int64) * 2**_STREAM_BITS + low
    return np.asarray(keys.fill_null(pl.Series(draws)))


def batch_bytes(batch: Batch) -> int:
    """About how many bytes the batch takes."""
    size = _BYTES_PER_ROW * len(batch)
    if not isinstance(batch.contexts, list):
        size += int(batch.contexts.estimated_size())
    size += sum(array.nbytes for array in batch.entries or ())
    step = 1 + len(batch) // 8
    for column in (batch.contexts, batch.offers, batch.distributions, batch.ids, batch.costs):
        if isinstance(column, list):
            size += step * _object_size(column[::step], set())
    return size


def _object_size(value: Any, seen: set[int], depth: int = MAX_DEPTH + 4) -> int:
    if id(value) in seen or not depth:
        return 0
    seen.add(id(value))
    inner = value.values() if isinstance(value, dict) else value
    items = inner if isinstance(value, dict | list | tuple) else ()
    return sys.getsizeof(value) + sum(_object_size(item, seen, depth - 1) for item in items)
