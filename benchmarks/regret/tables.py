"""The labelled tables, each from its source to a frame whose label is `target`.

`tables.csv` lists them, with the label if it is not the last column, and the columns to drop
because they identify a row or give its label away.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat

from .downloads import read_arff

CATALOGUE = pd.read_csv(Path(__file__).with_name("tables.csv"), keep_default_na=False)
_MOST_ROWS = 20_000
_ADULT = (
    "age workclass fnlwgt education education-num marital-status occupation relationship race sex "
    "capital-gain capital-loss hours-per-week native-country class"
)


def _numbered(matrix):
    return pd.DataFrame(matrix).rename(columns=lambda column: f"x{column + 1}")


def _read(downloads, source, path):
    if path.endswith(".data"):
        features, labels = (downloads.file(source, path[:-4] + end) for end in ("data", "labels"))
        return _numbered(np.loadtxt(features, int)).assign(label=np.loadtxt(labels, int))
    file = downloads.file(source, path)
    if path.endswith(".arff"):
        return read_arff(file)
    if path.endswith(".mat"):
        arrays = loadmat(file)
        return _numbered(arrays["X"]).assign(label=arrays["Y"].ravel())
    if path.endswith(".pkl.compress"):
        return pd.read_pickle(file, compression="xz").drop(columns="rownames")
    if path.endswith(".gz"):
        table = pd.read_csv(file, sep="\t" if ".tsv" in path else ",", compression="gzip")
        return table.assign(label=table.pop("target")) if "target" in table else table
    # Rows without a header, which in KEEL's files come after lines that declare the columns.
    lines = file.getvalue().decode().splitlines()
    declared = [line.split()[1] for line in lines if line.startswith("@attribute")]
    options = {"comment": "@", "na_values": "?", "skipinitialspace": True, "keep_default_na": False}
    table = pd.read_csv(file, header=None, names=declared or None, **options)
    return table if declared else _numbered(table)


def _adult(table):
    table = table.set_axis(_ADULT.split(), axis=1).dropna(subset="class")
    return table.assign(**{"class": table["class"].str.rstrip("."), "age": table.age.astype(int)})


def _steel_plates(table):
    """Six of its seven kinds of fault are columns of their own."""
    flags = table.loc[:, "V28":"V33"]
    faults = ["Pastry", "Z_Scratch", "K_Scratch", "Stains", "Dirtiness", "Bumps", "Other_Faults"]
    kinds = np.c_[flags, flags.sum(axis=1) == 0].argmax(axis=1)
    return table.loc[:, :"V27"].assign(fault=np.take(faults, kinds))


_REPAIRS = {
    "adult": _adult,
    "steel-plates": _steel_plates,
    "crash-injury": lambda table: table[table.injSeverity <= 4],
}


def table(entry, downloads):
    parts = [_read(downloads, entry.source, path) for path in entry.files.split("|")]
    whole = _REPAIRS.get(entry.name, pd.DataFrame)(pd.concat(parts, ignore_index=True))
    labels = whole.pop(entry.label or whole.columns[-1]).convert_dtypes()
    kept = whole.drop(columns=entry.dropped.split("|") if entry.dropped else []).copy()
    kept = kept.assign(target=labels).dropna(subset="target")
    return kept.sample(_MOST_ROWS, random_state=0).sort_index() if len(kept) > _MOST_ROWS else kept


def index(folder):
    """The sizes of the tables that the folder has."""
    rows = []
    for entry in CATALOGUE.itertuples():
        if (path := folder / f"{entry.name}.csv.gz").exists():
            cells = pd.read_csv(path, dtype=str, keep_default_na=False)
            sizes = len(cells), cells.shape[1] - 1, cells.target.nunique()
            rows.append((entry.name, entry.family, *sizes))
    return pd.DataFrame(rows, columns=["name", "family", "rows", "features", "classes"])
