"""Vowpal Wabbit's logs, in text or JSON, as batches with the caller's options applied."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from itertools import chain
from typing import Any

from feint.formats.batch import Batch, Event, Interval, Offer
from feint.formats.dsjson import dsjson_events
from feint.formats.folders import File
from feint.formats.log import Log
from feint.formats.messages import Notes, place
from feint.formats.sheet_log import described
from feint.formats.sources import Source
from feint.formats.vw import vw_events
from feint.formats.vw_lines import LOG_KINDS, kind_of


def _vw_cb() -> Any:
    """Its scanner loads numba, which no other reader has to wait for."""
    return import_module("feint.formats.vw_cb")


class EventLog:
    def __init__(
        self,
        source: Source,
        catalogue: Offer | None,
        interval: Interval | None,
        default_reward: float | None,
        with_probabilities: bool,
        notes: Notes,
    ) -> None:
        self._source, self._catalogue, self._given_interval = source, catalogue, interval
        self._default_reward, self._with_probabilities = default_reward, with_probabilities
        self._notes, first = notes, source.files[0].path
        self._kind = "json" if source.format == "dsjson" else kind_of(first, source.format)
        if self._kind == "cb" and interval:
            raise ValueError(
                f"{first} has numbered actions, but those given are a range. Give a list."
            )
        if self._kind not in (*LOG_KINDS, "json"):
            raise ValueError(
                f"{first} has full-information labels ({self._kind}), not action:cost:probability, "
                "so it is no log of decisions. Use read_table or `feint simulate`."
            )

    def batches(self) -> Iterator[Batch]:
        batch = None
        for batch in chain.from_iterable(map(self.part, self._source.files)):
            yield batch
        if batch is None:
            raise ValueError(
                f"{self._source.name} has no labelled events, so there is nothing to read."
            )

    def part(self, file: File) -> Iterator[Batch]:
        batches: Iterable[Batch] = Log.of(lambda: self._completed(file), str(file.path), "line")
        if self._kind == "cb":
            batches = _vw_cb().cb_batches(file.path, self._numbered, self._notes)
        for batch in batches:
            if not self._with_probabilities:
                batch = replace(batch, probabilities=None, distributions=None)
            if self._catalogue and not batch.interval:
                batch = replace(batch, offers=described(batch.offers, self._catalogue))
            yield batch

    def _events(self, file: File) -> Iterator[Event]:
        if self._kind == "json":
            return dsjson_events(file.path, self._default_reward, self._notes)
        return vw_events(file.path, self._kind, self._notes)

    def _completed(self, file: File) -> Iterator[Event]:
        """With what VW is told by its options: the number of actions, or their range."""
        continuous = True if self._given_interval else None
        for event in self._events(file):
            is_float = isinstance(event.action, float)
            continuous = is_float if continuous is None else continuous
            if is_float != continuous:
                raise ValueError(
                    f"{place(str(file.path), 'line', event.line)}: the action {event.action!r} is "
                    f"{'not ' * continuous}continuous, unlike those before it or those given. "
                    "Read one kind of event at a time."
                )
            if is_float:
                event = event._replace(interval=self._interval)
            elif event.offer is None:
                event = event._replace(offer=self._numbered)
            yield event

    def _all_actions(self, kind: type) -> Iterable[Any]:
        events = chain.from_iterable(map(self._events, self._source.files))
        return (event.action for event in events if not event.offer and type(event.action) is kind)

    @cached_property
    def _numbered(self) -> Offer:
        if self._catalogue:
            return self._catalogue
        paths = [file.path for file in self._source.files]
        numbers = (
            self._all_actions(int) if self._kind == "json" else map(_vw_cb().highest_action, paths)
        )
        return Offer(list(range(1, max(numbers) + 1)))

    @cached_property
    def _interval(self) -> Interval:
        if self._given_interval:
            return self._given_interval
        low, high = math.inf, -math.inf
        for action in self._all_actions(float):
            low, high = min(low, action), max(high, action)
        return low, high
