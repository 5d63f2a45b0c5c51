"""A Vowpal Wabbit text file as events: its kind, and its lines alone or in groups."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

from feint.formats.files import head_lines, numbered_lines
from feint.formats.messages import Notes, Skipped, place, quoted
from feint.formats.offers import MOST_ACTIONS
from feint.formats.vw_text import Line, parse_features, split_line

LOG_KINDS = ("cb", "adf", "ccb", "slates", "ca")
SHARED = ["shared"]
UNLABELLED = "events without a label"
_ACTION_LABEL = re.compile(r"\d+$|.*:")


def kind_of(path: Path, format: str) -> str:
    """Which of VW's kinds of file this is. VW is told by an option; here the labels tell."""
    if format != "vw":
        return format.removeprefix("vw-")
    texts = head_lines(path)
    runs = groupby(enumerate(texts, 1), lambda one: not one[1].strip())
    blocks = [[split_line(*one).label for one in run] for empty, run in runs if not empty]
    if not blocks:
        raise ValueError(f"{path} is empty. It needs at least one labelled line.")
    labels = [label for block in blocks for label in block if label]
    for first, *rest in labels:
        if rest and first in LOG_KINDS[2:]:
            return first
    shared, labels = SHARED in labels, [label for label in labels if label != SHARED]
    entries = [entry for label in labels for entry in label]

    def mostly(test: Callable[[list[list[str]]], bool]) -> bool:
        passed = [test(block) for block in blocks if any(block)]
        return 2 * sum(passed) >= len(passed)

    if not entries or any(entry.count(":") > 1 for entry in entries):
        from_zero = any(entry.startswith("0:") for entry in entries)
        one_chosen = mostly(lambda block: len(block) > 1 == sum(map(bool, block)))
        return "adf" if shared or from_zero or one_chosen else "cb"
    if not any(":" in entry for entry in entries):
        return "multiclass"
    # A line with one cost is a round of its own, unless empty lines gather such lines.
    classes = {entry.partition(":")[0] for entry in entries}
    gathered = len(blocks) > 1 or (not texts[-1].strip() and len(classes) == len(entries))
    one_each = len(entries) == len(labels) and mostly(lambda block: len(block) > 1)
    return "ldf" if shared or (gathered and one_each) else "cs"


def singles(path: Path) -> Iterator[list[Line]]:
    return ([split_line(*one)] for one in numbered_lines(path) if not one[1].isspace())


def groups(path: Path, blanks: str = "\n") -> Iterator[list[Line]]:
    """The lines between blank ones. By default, as in VW, a line of spaces is an action."""
    for empty, lines in groupby(numbered_lines(path), lambda one: not one[1].strip(blanks)):
        if not empty:
            group: list[Line] = []
            for one in lines:
                group.append(split_line(*one))
                if len(group) > MOST_ACTIONS + 1:
                    raise ValueError(
                        f"{place(str(path), 'line', one[0])}: the event has more than "
                        f"{MOST_ACTIONS:,} actions. End each event with an empty line."
                    )
            yield group


class _BadLine(Exception):
    """A line's number and its fault."""


@contextmanager
def on_line(line: Line) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise _BadLine(line.number, error) from None


def labelled(
    path: Path, events: Iterable[list[Line]], parse: Callable[[list[Line]], Any], notes: Notes
) -> Iterator[Any]:
    """What `parse` makes of each event that has a label."""
    skipped = Skipped(UNLABELLED)
    yield from each_labelled(path, events, parse, skipped)
    skipped.report(notes)


def each_labelled(
    path: Path, events: Iterable[list[Line]], parse: Callable[[list[Line]], Any], skipped: Skipped
) -> Iterator[Any]:
    for lines in events:
        try:
            parsed = parse(lines)
        except (_BadLine, ValueError) as error:
            at, cause = error.args if isinstance(error, _BadLine) else (lines[0].number, error)
            raise ValueError(f"{place(str(path), 'line', at)}: {cause}") from None
        if parsed is None:
            skipped.add(place(str(path), "line", lines[0].number))
        else:
            yield parsed


def shared_and_actions(lines: list[Line]) -> tuple[Any, list[Line], list[dict[str, Any]]]:
    features = []
    for line in lines:
        with on_line(line):
            if line.label == SHARED and line is not lines[0]:
                raise ValueError(
                    "a shared line must come first. End each event with an empty line."
                )
            if line.label != SHARED and line.label and not _ACTION_LABEL.match(line.label[0]):
                raise ValueError(f"the label is {quoted(line.label[0])}. Correct or remove it.")
            features.append(parse_features(line.features))
    if lines[0].label == SHARED:
        return features[0], lines[1:], features[1:]
    return {}, lines, features
