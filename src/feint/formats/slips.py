"""Notes on data that can be read, but is probably not what its owner meant."""

import re
from collections import defaultdict
from collections.abc import Mapping

import polars as pl

from feint.formats.messages import Notes, listed
from feint.formats.table import Contexts, Table

_ROWS_SAMPLED = 100
_FEW_VALUES = 5  # Fewer may well be categories, such as the versions "1.0" and "2.0".
_MANY_CLASSES = 20
_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def note_quoted_numbers(contexts: Contexts, source: str, notes: Notes) -> None:
    """Some exports write decimals as strings. Whole numbers pass, since they may be ids."""
    sample, texts = contexts[:_ROWS_SAMPLED], defaultdict(set)
    for row in sample if isinstance(sample, list) else sample.select(pl.col(pl.String)).to_dicts():
        for name, value in row.items() if isinstance(row, Mapping) else ():
            if isinstance(value, str) and value:
                texts[name].add(value)
    names = [
        name
        for name, some in texts.items()
        if len(some) >= _FEW_VALUES and all(map(_DECIMAL.fullmatch, some)) and "." in "".join(some)
    ]
    if names:
        notes.say(
            f"{source} has decimal numbers as strings in {listed(names)}, so they are read as "
            "categories. If they are quantities, store them as numbers."
        )


def note_rare_classes(table: Table, notes: Notes) -> None:
    if len(table.actions) > max(_MANY_CLASSES, len(table) / 2):
        notes.say(
            f"{table.name} has {len(table.actions):,} labels in {len(table):,} rows. Each is an "
            "action of its own, so little can be learned. Name a column of classes, or give a "
            "Range of actions for a column of numbers."
        )
