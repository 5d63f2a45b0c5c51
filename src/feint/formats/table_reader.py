"""Read full-information data as a `Table`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from feint.formats.builtin import builtin_tables, load_builtin
from feint.formats.libsvm import read_libsvm
from feint.formats.messages import Lookalikes, Notes, Skipped, listed
from feint.formats.sheet import Sheet, typed_names
from feint.formats.slips import note_quoted_numbers, note_rare_classes
from feint.formats.sources import Source
from feint.formats.table import Action, Contexts, Floats, Table
from feint.formats.table_builders import labelled_table, ranking_table
from feint.formats.vw_tables import read_vw_table


def read_table(
    source: Any,
    *,
    label: str | None = None,
    rewards: Sequence[str] | Mapping[Action, str] | None = None,
    query: str | None = None,
    context: Sequence[str] | None = None,
    format: str | None = None,
) -> Table:
    """Read a path, a built-in table's name, a data frame or a list of mappings.

    Name the `label` column, or the `rewards` columns, one for each action. With `query`, the rows
    that share a value of that column are one round's actions, and `label` is what each pays.
    `context` names the feature columns (default: all others). Built-in tables, LIBSVM and Vowpal
    Wabbit files know their own labels, and in ARFF the default is the last attribute.

    >>> rows = [{"sky": "snow", "wear": "coat"}, {"sky": "sun", "wear": "cap"}]
    >>> read_table(rows, label="wear").actions
    ['cap', 'coat']
    """
    if isinstance(source, Table):
        return source
    if rewards is not None and (label is not None or query is not None):
        raise ValueError("rewards replaces label and query. Give one or the other.")
    if isinstance(rewards, str):
        rewards = [rewards]
    if rewards is not None and not isinstance(rewards, Mapping):
        rewards = {column: column for column in rewards}
    if isinstance(context, str):
        context = [context]
    wanted = [name for name in (label, query, *(rewards or {}).values()) if name is not None]
    notes = Notes()

    opened = None
    if not (isinstance(source, str) and source in builtin_tables()):
        opened = Source(source, wanted, format, notes)
    if opened is None or opened.format.startswith(("libsvm", "vw", "dsjson")):
        if rewards or query or context is not None:
            raise ValueError(
                f"{source} has no named columns, so rewards, query and context do not apply. "
                "Leave them out."
            )
        return load_builtin(source) if opened is None else _without_columns(opened, notes)

    name, format = opened.name, opened.format
    columns = _Columns(context)
    for sheet in opened.sheets():
        if rewards is not None:
            columns.add(sheet, numbers=list(rewards.values()))
            continue
        if label is None and format != "arff":
            raise ValueError(f"Name the label column of {name}: one of {listed(sheet.columns)}.")
        target = sheet.columns[-1] if label is None else label
        if query is None:
            columns.add(sheet, names=(target, "label"))
        else:
            columns.add(sheet, names=(query, "query"), numbers=[target])

    contexts = columns.contexts()
    note_quoted_numbers(contexts, name, notes)
    if rewards is not None:
        if len(rewards) < 2:
            raise ValueError(f"rewards names {len(rewards)} columns. Name one for each action.")
        return Table(name, contexts, list(rewards), rewards=np.vstack(columns.paid))
    classes, index = columns.names(notes)
    if query is None:
        Lookalikes(notes).check(classes, name)
        table = labelled_table(name, contexts, classes, index)
        note_rare_classes(table, notes)
        return table
    queries = [classes[at] for at in index.tolist()]
    return ranking_table(name, contexts, queries, np.vstack(columns.paid)[:, 0])


def _without_columns(source: Source, notes: Notes) -> Table:
    if source.format == "dsjson":
        raise ValueError(f"{source.name} is a log, which has one action's reward. Use read_log.")
    if len(source.files) > 1:
        raise ValueError(f"{source.name} is several {source.format} files. Join them into one.")
    path = source.files[0].path
    if source.format == "libsvm":
        return read_libsvm(path)
    return read_vw_table(path, source.format, notes)


class _Columns:
    """Gathers the sheets of one table: features, a column of names, and columns of rewards."""

    def __init__(self, context: Sequence[str] | None) -> None:
        self.paid: list[Floats] = []
        self._context = context
        self._contexts: list[Contexts] = []
        self._names: list[tuple[Sheet, list[Action | None], Any]] = []
        self._role = ""

    def add(
        self, sheet: Sheet, names: tuple[str, str] | None = None, numbers: Sequence[str] = ()
    ) -> None:
        taken = [sheet.require(column, "reward") for column in numbers]
        if taken:
            paid = np.column_stack([sheet.numbers(column, "reward") for column in taken])
            for row, column in np.argwhere(~np.isfinite(paid))[:1]:
                raise ValueError(
                    f"{sheet.where(row)}: the reward in {taken[column]!r} is missing or "
                    "infinite. A table needs every action's reward: fill it in."
                )
            self.paid.append(paid)
        if names is not None:
            self._role = names[1]
            taken.append(sheet.require(*names))
            self._names.append((replace(sheet, rows=[]), *sheet.actions(taken[-1], self._role)))
        self._contexts.append(sheet.contexts(self._context, taken))

    def contexts(self) -> Contexts:
        frames = [part for part in self._contexts if isinstance(part, pl.DataFrame)]
        if not frames:
            return [row for part in self._contexts for row in part]
        if not any(frame.width for frame in frames):
            return pl.DataFrame(height=sum(map(len, frames)))
        return pl.concat(frames, how="diagonal_relaxed", rechunk=True)

    def names(self, notes: Notes) -> tuple[list[Any], Any]:
        """The names found, and each row's index in them."""
        everything = [name for _, names, _ in self._names for name in names]
        if self._names[0][0].spelled:
            everything = typed_names(everything)
        missing = np.array([name is None for name in everything])
        skipped, indices, offset = Skipped(f"rows without a {self._role}"), [], 0
        for sheet, names, index in self._names:
            indices.append(index + offset)
            offset += len(names)
            if len(rows := np.flatnonzero(missing[indices[-1]])):
                if self._role == "query":
                    raise ValueError(f"{sheet.where(rows[0])}: the query is missing. Fill it in.")
                skipped.add(sheet.where(rows[0]), len(rows))
        skipped.report(notes)
        return everything, np.concatenate(indices)
