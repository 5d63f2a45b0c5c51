"""How the readers point at a row, quote a value, and say what they passed over."""

import logging
import reprlib
from collections.abc import Iterable, Sequence
from unicodedata import normalize

from feint.spellings import folded

_MOST_COMPARED = 10_000
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 60


def place(source: str, unit: str, number: int) -> str:
    """Where a message points, such as `clicks.csv line 41`."""
    return f"{source} {unit} {number}"


def quoted(value: object) -> str:
    return _SHORT.repr(value)


def listed(values: Sequence[object], most: int = 40) -> str:
    """The values for a message. A long list keeps its two ends, where labels usually are."""
    if len(values) <= most:
        return ", ".join(map(quoted, values))
    half = most // 2
    return f"{listed(values[:half])}, ({len(values) - 2 * half:,} more), {listed(values[-half:])}"


class Notes:
    """Remarks on one source. Each is logged once, however often the source is read."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def say(self, remark: str) -> None:
        if remark not in self._said:
            self._said.add(remark)
            logging.getLogger("feint").warning(remark)


class Lookalikes:
    """Points out a source's first two actions that may be one. Ids can differ so, so both stay."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._seen: dict[str, str] | None = {}

    def check(self, names: Iterable[object], source: str) -> None:
        for name in names:
            if self._seen is None or len(self._seen) > _MOST_COMPARED:
                return
            if isinstance(name, str):
                first = self._seen.setdefault(folded(normalize("NFKC", name)).rstrip("."), name)
                if first != name:
                    self._seen = None
                    self._notes.say(
                        f"{source} has both {quoted(first)} and {quoted(name)}, which are read as "
                        "two actions. If they are one, spell them alike."
                    )


class Skipped:
    """Counts the rows that one pass leaves out for one reason."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._count = 0
        self._first = ""

    def add(self, where: str, count: int = 1) -> None:
        self._first = self._first or where
        self._count += count

    def report(self, notes: Notes) -> None:
        if self._count:
            notes.say(f"Skipped {self._what}: {self._count:,}, the first at {self._first}.")
