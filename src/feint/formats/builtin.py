"""The small tables that ship with scikit-learn, by name."""

import numpy as np
import polars as pl

from feint.formats.table import Table


def builtin_tables() -> list[str]:
    """The names that `read_table` takes in place of a path."""
    return ["breast-cancer", "digits", "iris", "wine"]


def load_builtin(name: str) -> Table:
    from sklearn import datasets

    data = getattr(datasets, f"load_{name.replace('-', '_')}")()
    actions, labels = np.unique(data.target_names[data.target], return_inverse=True)
    contexts = pl.DataFrame(data.data, schema=list(map(str, data.feature_names)), orient="row")
    return Table(name, contexts, actions.tolist(), labels)
