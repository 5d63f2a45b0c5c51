"""What `fit` learns from: a log, or a table of examples in which every reward is known."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from feint.bandit import Range
from feint.formats.batch import EVENTS_PER_BATCH, Batch, Event, Offer
from feint.formats.log import Log
from feint.formats.log_reader import read_log
from feint.formats.messages import listed
from feint.formats.seeds import SHUFFLE_SEED
from feint.formats.table import Action, Integers, Table, take_contexts
from feint.formats.table_reader import read_table

_TABLE_OPTIONS = ("label", "rewards", "query", "context", "format")
_ROWS_PER_BATCH = 1 << 15


def training_log(
    source: Any, known: Sequence[Action], options: Mapping[str, Any], span: Range | None = None
) -> Log:
    """`known` are the bandit's actions, unless those are the numbers of a `span`."""
    if not isinstance(source, Table) and not any(map(options.get, _TABLE_OPTIONS[:2])):
        rest = {name: value for name, value in options.items() if name not in _TABLE_OPTIONS[:2]}
        return read_log(source, **{"known_actions": span or known, **rest})
    if span:
        raise ValueError(
            f"label and rewards need a list of actions, not {span}. Fit a log of the numbers "
            "that were chosen and their rewards."
        )
    if others := [name for name in options if name not in _TABLE_OPTIONS]:
        raise ValueError(
            f"{listed(others)} is for a log, but label and rewards make this a table of examples, "
            f"which takes {listed(_TABLE_OPTIONS)}. Leave one or the other out."
        )
    table = read_table(source, **options)
    passes = partial(_passes, table, known) if table.queries is None else partial(_queries, table)
    return Log(passes, table.name, ordered=True)


def _passes(table: Table, known: Sequence[Action]) -> Iterator[Batch]:
    """One shuffled pass for each action. A pass is like a uniform log, and all of them together
    have each example with each action once."""
    spelled = {str(action): action for action in known}
    actions = [spelled.get(str(action), action) for action in table.actions]
    if known and not set(known) & set(actions):
        raise ValueError(
            f"{table.name} has the actions {listed(actions, 10)}, but the bandit has "
            f"{listed(known, 10)}. Name them alike."
        )
    if table.labels is not None:  # An action that is never the label was always wrong.
        actions = list(dict.fromkeys([*actions, *known]))
    rng = np.random.default_rng(SHUFFLE_SEED)
    first = rng.integers(len(actions), size=len(table))
    for turn in range(len(actions)):
        for rows in _shuffled(rng, len(table), _ROWS_PER_BATCH):
            chosen = (first[rows] + turn) % len(actions)
            if table.labels is None:
                rewards = table.reward_matrix()[rows, chosen]
            else:
                rewards = 1.0 * (table.labels[rows] == chosen)
            chances = np.full(len(rows), 1 / len(actions))
            contexts, offer = take_contexts(table.contexts, rows), Offer(actions)
            yield Batch(
                contexts,
                actions,
                chosen,
                rewards,
                chances,
                offer,
                source=table.name,
                lines=rows + 1,
            )


def _queries(table: Table) -> Iterator[Batch]:
    """Each action of each round, shuffled."""
    queries = table.queries or []
    offers = [Offer(one.actions, one.features if any(one.features) else None) for one in queries]
    pairs = [(row, at) for row, one in enumerate(queries) for at in range(len(one.actions))]
    for some in _shuffled(np.random.default_rng(SHUFFLE_SEED), len(pairs), EVENTS_PER_BATCH):
        events = [
            Event(
                table.contexts[row],
                offers[row].actions[at],
                queries[row].rewards[at],
                1 / len(offers[row].actions),
                offers[row],
                line=row + 1,
            )
            for row, at in map(pairs.__getitem__, some.tolist())
        ]
        yield Batch.of(events, table.name)


def _shuffled(rng: np.random.Generator, count: int, size: int) -> list[Integers]:
    return np.split(rng.permutation(count), range(size, count, size))
