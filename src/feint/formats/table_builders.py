"""The three kinds of `Table`, checked, from any format's rows."""

from collections.abc import Sequence

import numpy as np

from feint.formats.messages import quoted
from feint.formats.table import (
    Action,
    Contexts,
    Floats,
    Integers,
    Query,
    Table,
    sorted_actions,
)


def labelled_table(
    name: str, contexts: Contexts, classes: Sequence[Action | None], index: Integers
) -> Table:
    """Row `i` has the label `classes[index[i]]`. Rows whose label is None are left out."""
    actions = sorted_actions({label for label in classes if label is not None})
    if len(actions) < 2:
        found = f"only one class, {quoted(actions[0])}" if actions else "no labelled rows"
        raise ValueError(
            f"{name} has {found}, so there is nothing to choose between. "
            "Use a label with two classes or more."
        )
    position: dict[Action | None, int] = {label: at for at, label in enumerate(actions)}
    labels = np.array([position.get(label, -1) for label in classes], np.int64)[index]
    table = Table(name, contexts, actions, labels)
    return table if labels.min() >= 0 else table.take(np.flatnonzero(labels >= 0))


def ranking_table(
    name: str, documents: Contexts, queries: Sequence[Action], grades: Floats
) -> Table:
    """One round for each query. Its documents are the actions, named `query/position`."""
    rows_of: dict[Action, list[int]] = {}
    for row, query in enumerate(queries):
        rows_of.setdefault(query, []).append(row)
    features = documents if isinstance(documents, list) else documents.to_dicts()
    features = features or [{} for _ in queries]
    rounds = [
        Query(
            [f"{query}/{position}" for position in range(len(rows))],
            [features[row] for row in rows],
            grades[rows],
        )
        for query, rows in rows_of.items()
    ]
    return Table(name, [{} for _ in rounds], [], queries=rounds)


def query_table(name: str, contexts: Contexts, rounds: Sequence[Query]) -> Table:
    """Rounds with their own actions; one matrix of rewards if they all have the same plain ones."""
    if not rounds:
        raise ValueError(f"{name} has no labelled rows, so there is nothing to play.")
    actions = sorted_actions(rounds[0].actions)
    if any(any(one.features) or set(one.actions) != set(actions) for one in rounds):
        return Table(name, contexts, [], queries=rounds)
    rewards = [one.rewards[[one.actions.index(action) for action in actions]] for one in rounds]
    return Table(name, contexts, actions, rewards=np.array(rewards))
