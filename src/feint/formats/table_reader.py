"""Read labelled data as a `Table`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from feint.formats.builtin import builtin_tables, load_builtin
from feint.formats.table import Table, sorted_actions


def read_frame(source: Any) -> tuple[str, pl.DataFrame]:
    if isinstance(source, str | Path):
        if Path(source).suffix == ".parquet":
            return str(source), pl.read_parquet(source)
        return str(source), pl.read_csv(source, infer_schema_length=None)
    return "the data", pl.DataFrame(source)


def read_table(
    source: Any, *, label: str | None = None, rewards: Sequence[str] | None = None
) -> Table:
    """Read a path, a built-in table's name, a data frame or a list of mappings."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str) and source in builtin_tables():
        return load_builtin(source)
    name, frame = read_frame(source)
    if rewards is not None:
        paid = frame.select(rewards).to_numpy().astype(float)
        return Table(name, frame.drop(rewards), list(rewards), rewards=paid)
    if label not in frame.columns:
        raise ValueError(f"{name} has no column {label!r}. Its columns are {frame.columns}.")
    actions = sorted_actions(frame[label].unique().to_list())
    index = {action: position for position, action in enumerate(actions)}
    return Table(name, frame.drop(label), actions, np.array([index[x] for x in frame[label]]))
