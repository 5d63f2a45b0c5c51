"""Vowpal Wabbit's text files: cb and adf logs, multiclass and cost-sensitive tables."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from feint.formats.files import head_lines, numbered_lines
from feint.formats.log import Event, Offer, names_or_positions
from feint.formats.messages import Notes, Skipped, place, quoted
from feint.formats.offers import MOST_ACTIONS
from feint.formats.sheet import merge_equal, typed_names, whole_number
from feint.formats.table import Action, Query, Table
from feint.formats.table_builders import labelled_table, query_table
from feint.formats.vw_text import Line, number, parse_features, split_line

_UNSUPPORTED = {"ccb": "conditional bandit (CCB)", "slates": "slates", "ca": "continuous action"}
_SHARED = ["shared"]
_ACTION_LABEL = re.compile(r"\d+$|.*:")


def vw_log_events(
    path: Path, format: str, catalogue: Offer | None, notes: Notes
) -> Callable[[], Iterator[Event]]:
    """A function that starts a pass over the labelled events."""
    kind = _kind(path) if format == "vw" else format.removeprefix("vw-")
    if kind not in ("cb", "adf"):
        raise ValueError(
            f"{path} has full-information labels ({kind}), not action:cost:probability, so it is "
            "no log of decisions. Use read_table or `feint simulate`."
        )
    if kind == "adf":
        return lambda: _labelled(path, _groups(path), _adf_event, notes)
    offer = catalogue or _numbered_actions(path)
    return lambda: _labelled(path, _singles(path), lambda one: _cb_event(one, offer), notes)


def read_vw_table(path: Path, notes: Notes) -> Table:
    kind = _kind(path)
    if kind in ("cb", "adf"):
        raise ValueError(f"{path} is a log, which has one action's reward. Use read_log.")
    if kind == "multiclass":
        rows = list(_labelled(path, _singles(path), _multiclass_row, notes))
        names = typed_names([label for _, label in rows])
        classes, index = merge_equal(names, np.arange(len(names)))
        return labelled_table(str(path), [context for context, _ in rows], classes, index)
    groups = _groups(path) if kind == "cs-ldf" else _singles(path)
    rounds = list(_labelled(path, groups, _ldf_round if kind == "cs-ldf" else _cs_round, notes))
    return query_table(str(path), [context for context, _ in rounds], [one for _, one in rounds])


def _kind(path: Path) -> str:
    """Which of VW's kinds of file this is. VW is told by an option; here the labels tell."""
    texts = head_lines(path)
    lines = [split_line(*one) for one in enumerate(texts, 1) if one[1].strip()]
    if not lines:
        raise ValueError(f"{path} is empty. It needs at least one labelled line.")
    for line in lines:
        if len(line.label) > 1 and line.label[0] in _UNSUPPORTED:
            raise ValueError(
                f"{place(str(path), 'line', line.number)}: this is {_UNSUPPORTED[line.label[0]]} "
                "data, which feint does not read. Export one cb or adf event for each decision."
            )
    labels = [line.label for line in lines if line.label and line.label != _SHARED]
    entries = [entry for label in labels for entry in label]
    shared = any(line.label == _SHARED for line in lines)
    parted = "\n" in texts[lines[0].number :]
    if not entries or any(entry.count(":") > 1 for entry in entries):
        unlabelled = len(labels) < len(lines) and (parted or len(labels) == 1)
        from_zero = any(entry.startswith("0:") for entry in entries)
        return "adf" if shared or unlabelled or from_zero else "cb"
    if not any(":" in entry for entry in entries):
        return "multiclass"
    return "cs-ldf" if shared or len(entries) == len(labels) else "cs"


def _singles(path: Path) -> Iterator[list[Line]]:
    return ([split_line(*one)] for one in numbered_lines(path) if not one[1].isspace())


def _groups(path: Path) -> Iterator[list[Line]]:
    """The lines between empty ones. A line of spaces is an action without features, as in VW."""
    for empty, lines in groupby(numbered_lines(path), lambda one: one[1] == "\n"):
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
def _on(line: Line) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise _BadLine(line.number, error) from None


def _labelled(
    path: Path, groups: Iterable[list[Line]], parse: Callable[[list[Line]], Any], notes: Notes
) -> Iterator[Any]:
    """What `parse` makes of each event that has a label."""
    skipped = Skipped("events without a label")
    for lines in groups:
        try:
            parsed = parse(lines)
        except (_BadLine, ValueError) as error:
            at, cause = error.args if isinstance(error, _BadLine) else (lines[0].number, error)
            raise ValueError(f"{place(str(path), 'line', at)}: {cause}") from None
        if parsed is None:
            skipped.add(place(str(path), "line", lines[0].number))
        else:
            yield parsed
    skipped.report(notes)


@lru_cache(1024)
def _observed(*label: str) -> tuple[str, float, float]:
    """The action, reward and probability of the entry that was observed."""
    complete = [parts for entry in label if len(parts := entry.split(":")) == 3]
    if not complete:
        raise ValueError(f"the label is {quoted(' '.join(label))}. Write action:cost:probability.")
    chances = [number(parts[2], "probability") for parts in complete]
    at = next((at for at, chance in enumerate(chances) if chance > 0), 0)
    return complete[at][0], 0.0 - number(complete[at][1], "cost"), chances[at]


@lru_cache(1024)
def _action_number(text: str) -> int:
    action = whole_number(text)
    if not isinstance(action, int) or not 1 <= action <= MOST_ACTIONS:
        raise ValueError(
            f"the action is {quoted(text)}, but cb actions are numbered from 1 to "
            f"{MOST_ACTIONS:,}. Renumber the actions."
        )
    return action


def _numbered_actions(path: Path) -> Offer:
    """Actions 1 to K. The file does not give K, so it is the highest number in any label."""
    heads = (text[: text.find("|") + 1 or None] for _, text in numbered_lines(path))
    words = {entry.partition(":")[0] for head in heads for entry in split_line(0, head).label}
    found = [n for n in map(whole_number, words) if isinstance(n, int) and n <= MOST_ACTIONS]
    return Offer(list(range(1, max(found, default=0) + 1)))


def _cb_event(lines: list[Line], offer: Offer) -> Event | None:
    (line,) = lines
    if ":" not in "".join(line.label):
        if line.label == _SHARED or (line.label and line.features is None):
            _observed(*line.label)
        return None
    action, reward, probability = _observed(*line.label)
    # One bare number in front is the action of an evaluated policy; others list what was offered.
    evaluated = len(line.label) == 2 and ":" not in line.label[0]
    if len(line.label) > 1 and not evaluated and not all(":" in entry for entry in line.label):
        offer = Offer(sorted({_action_number(entry.partition(":")[0]) for entry in line.label}))
    context = parse_features(line.features)
    chosen = _action_number(action)
    return Event(context, chosen, reward, probability, offer, id=line.tag, line=line.number)


def _shared_and_actions(lines: list[Line]) -> tuple[Any, list[Line], list[dict[str, Any]]]:
    features = []
    for line in lines:
        with _on(line):
            if line.label == _SHARED and line is not lines[0]:
                raise ValueError(
                    "a shared line must come first. End each event with an empty line."
                )
            if line.label != _SHARED and line.label and not _ACTION_LABEL.match(line.label[0]):
                raise ValueError(f"the label is {quoted(line.label[0])}. Correct or remove it.")
            features.append(parse_features(line.features))
    if lines[0].label == _SHARED:
        return features[0], lines[1:], features[1:]
    return {}, lines, features


def _adf_event(lines: list[Line]) -> Event | None:
    context, actions, features = _shared_and_actions(lines)
    labelled = [at for at, line in enumerate(actions) if any(":" in e for e in line.label)]
    if not labelled:
        return None
    line = actions[labelled[:2][-1]]
    with _on(line):
        if len(labelled) > 1:
            raise ValueError(
                f"the event already has a label on line {actions[labelled[0]].number}, and only "
                "one action can have been chosen. Remove one, or end each event with an empty "
                "line. If each line is a whole event, give the format vw-cb."
            )
        _, reward, probability = _observed(*line.label)
    names = names_or_positions([action.tag for action in actions])
    offer = Offer(names, features if any(features) else None)
    return Event(context, names[labelled[0]], reward, probability, offer, line=line.number)


def _multiclass_row(lines: list[Line]) -> tuple[Any, str] | None:
    (line,) = lines
    return (parse_features(line.features), line.label[0]) if line.label else None


def _costs(entries: list[str]) -> tuple[list[Action], Any] | None:
    pairs = [entry.partition(":") for entry in entries]
    if not any(cost for _, _, cost in pairs):
        return None
    classes = [name if (whole := whole_number(name)) is None else whole for name, _, _ in pairs]
    return classes, 0.0 - np.array([number(cost, "cost") for _, _, cost in pairs])


def _cs_round(lines: list[Line]) -> tuple[Any, Query] | None:
    (line,) = lines
    if (costs := _costs(line.label)) is None:
        return None
    if len(set(costs[0])) < len(costs[0]):
        raise ValueError("a class has two costs. Give each class once.")
    return parse_features(line.features), Query(costs[0], [{} for _ in costs[0]], costs[1])


def _ldf_round(lines: list[Line]) -> tuple[Any, Query] | None:
    context, actions, features = _shared_and_actions(lines)
    if (costs := _costs([" ".join(line.label) for line in actions])) is None:
        return None
    return context, Query(names_or_positions(costs[0]), features, costs[1])
