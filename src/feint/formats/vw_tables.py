"""Vowpal Wabbit's multiclass and cost-sensitive files."""

from pathlib import Path
from typing import Any

import numpy as np

from feint.formats.batch import names_or_positions
from feint.formats.messages import Notes
from feint.formats.sheet import merge_equal, typed_names, whole_number
from feint.formats.table import Action, Query, Table
from feint.formats.table_builders import labelled_table, query_table
from feint.formats.vw_lines import LOG_KINDS, groups, kind_of, labelled, shared_and_actions, singles
from feint.formats.vw_text import Line, number, parse_features


def read_vw_table(path: Path, format: str, notes: Notes) -> Table:
    kind = kind_of(path, format)
    if kind in LOG_KINDS:
        raise ValueError(f"{path} is a log, which has one action's reward. Use read_log.")
    if kind == "multiclass":
        rows = list(labelled(path, singles(path), _multiclass_row, notes))
        names = typed_names([label for _, label in rows])
        classes, index = merge_equal(names, np.arange(len(names)))
        return labelled_table(str(path), [context for context, _ in rows], classes, index)
    events = groups(path) if kind == "ldf" else singles(path)
    rounds = list(labelled(path, events, _ldf_round if kind == "ldf" else _cs_round, notes))
    return query_table(str(path), [context for context, _ in rounds], [one for _, one in rounds])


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
    context, actions, features = shared_and_actions(lines)
    if (costs := _costs([" ".join(line.label) for line in actions])) is None:
        return None
    return context, Query(names_or_positions(costs[0]), features, costs[1])
