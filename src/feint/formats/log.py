"""A log of decisions: batches that can be read again and again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import chain, islice
from typing import Any, Self

from feint.formats.batch import EVENTS_PER_BATCH, Batch, Event
from feint.formats.table import Action, sorted_actions


class Log:
    """A stream of batches that can be read any number of times.

    `batches` is a sequence of them, or a function that starts a new pass. `ordered` says that the
    rows are in the order of their decisions, and `counted` that some stand for many.
    """

    def __init__(
        self,
        batches: Callable[[], Iterable[Batch]] | Sequence[Batch],
        name: str = "the log",
        *,
        ordered: bool = False,
        counted: bool = False,
        parts: Sequence["Log"] = (),
    ) -> None:
        self._batches, self._parts, self._plain = batches, parts, True
        self.name, self.ordered, self.counted = name, ordered, counted

    @property
    def parts(self) -> list["Log"]:
        """Logs that make up this one, in order: one for each file. Each can be read elsewhere."""
        return list(self._parts) or [self]

    def map(self, change: Callable[[Batch], Batch]) -> "Log":
        """This log with each batch changed."""
        return self._with(lambda: map(change, self), [part.map(change) for part in self._parts])

    def _with(self, batches: Any, parts: Sequence["Log"]) -> "Log":
        log = copy(self)
        log._batches, log._parts = batches, parts
        vars(log).pop("actions", None)
        return log

    def for_learning(self) -> "Log":
        """The same log, whose batches keep their `entries` if their reader made any."""
        log = copy(self)
        log._plain = False
        return log

    @classmethod
    def of(
        cls, events: Callable[[], Iterable[Event]], name: str = "the log", unit: str = "row"
    ) -> Self:
        """A log from a function that starts a new pass over single events."""

        def batches() -> Iterator[Batch]:
            stream = iter(events())
            while some := list(islice(stream, EVENTS_PER_BATCH)):
                yield Batch.of(some, name, unit)

        return cls(batches, name)

    def __iter__(self) -> Iterator[Batch]:
        batches = self._batches() if callable(self._batches) else self._batches
        return (batch.plain() if self._plain else batch for batch in batches if len(batch))

    def checked(self) -> "Log":
        """Read the start now, so that a wrong name fails at once. A short log is then kept."""
        unparsed = self.for_learning()
        rest = iter(unparsed)
        start = list(islice(rest, 2))
        if len(start) < 2:
            return self._with(start, self._parts)
        begun = [chain(start, rest)]
        return self._with(lambda: begun.pop() if begun else unparsed, self.parts)

    def __repr__(self) -> str:
        return f"Log({self.name!r})"

    @cached_property
    def actions(self) -> list[Action]:
        """Every action that was chosen or offered, sorted. The first use takes a pass."""
        found: set[Action] = set()
        for batch in self.for_learning():
            found.update(batch.actions)
            for offer in batch.distinct_offers():
                found.update(offer.actions)
        return sorted_actions(found)
