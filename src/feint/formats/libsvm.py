"""LIBSVM's `label index:value ...`, and LETOR's ranking data, which adds `qid:N`."""

from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from feint.formats.files import numbered_lines
from feint.formats.messages import place, quoted
from feint.formats.sheet import as_action
from feint.formats.table import Contexts, Table
from feint.formats.table_builders import labelled_table, ranking_table

# Filling in the zeros may multiply the number of stored values by this much at most.
_DENSE_GROWTH = 100


def read_libsvm(path: Path) -> Table:
    lines = [(number, line) for number, line in numbered_lines(path) if _data(line)]
    if not lines:
        raise ValueError(f"{path} has no rows.")
    try:
        matrix, labels, queries = _parse([line for _, line in lines])
    except (ValueError, OverflowError):
        raise _first_bad_line(path, lines) from None
    contexts = _contexts(matrix)
    if not len(queries):
        queries = _query_file(path, len(labels))
    if queries is None:
        names, index = np.unique(labels, return_inverse=True)
        return labelled_table(str(path), contexts, list(map(as_action, names)), index)
    if len(queries) < len(labels):
        number = next(number for number, line in lines if "qid:" not in _data(line))
        raise ValueError(f"{place(str(path), 'line', number)}: the row has no qid. Add one.")
    return ranking_table(str(path), contexts, queries.tolist(), labels)


def _data(line: str) -> str:
    return line.partition("#")[0].strip()


def _parse(lines: list[str]) -> Any:
    from sklearn.datasets import load_svmlight_file

    matrix, labels, queries = load_svmlight_file(
        BytesIO("".join(lines).encode()), query_id=True, zero_based=True
    )
    if not np.isfinite(labels).all() or np.isinf(matrix.data).any():
        raise ValueError("a number is not finite")
    return matrix, labels, queries


def _first_bad_line(path: Path, lines: list[tuple[int, str]]) -> ValueError:
    """scikit-learn names no line, so halve the rows until one is left."""
    while len(lines) > 1:
        half = lines[: len(lines) // 2]
        try:
            _parse([line for _, line in half])
            lines = lines[len(half) :]
        except (ValueError, OverflowError):
            lines = half
    number, line = lines[0]
    return ValueError(
        f"{place(str(path), 'line', number)}: {quoted(line.strip())} is not a LIBSVM row. "
        "Write one label, then index:value pairs with rising indices and finite values."
    )


def _contexts(matrix: Any) -> Contexts:
    """Features named by their index. An absent one is 0, and is filled in unless most are."""
    from scipy.sparse import csr_array

    used, columns = np.unique(matrix.indices, return_inverse=True)
    names, rows = list(map(str, used.tolist())), matrix.shape[0]
    if not names:
        return pl.DataFrame(height=rows)
    if rows * len(used) <= _DENSE_GROWTH * matrix.nnz:
        packed = csr_array((matrix.data, columns, matrix.indptr), shape=(rows, len(used)))
        return pl.DataFrame(packed.toarray(), schema=names, orient="row")
    keys, values = [names[column] for column in columns.tolist()], matrix.data.tolist()
    return [
        dict(zip(keys[start:end], values[start:end], strict=True))
        for start, end in zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True)
    ]


def _query_file(path: Path, rows: int) -> Any:
    """Each row's query, from the sizes that LightGBM keeps in a file beside the data."""
    beside = path.with_name(f"{path.name}.query")
    if not beside.is_file():
        return None
    sizes = [line.strip() for _, line in numbered_lines(beside) if line.strip()]
    if not all(size.isdecimal() for size in sizes) or sum(map(int, sizes)) != rows:
        raise ValueError(
            f"{beside} must list the sizes of the queries, adding up to the {rows:,} rows of "
            f"{path}. Correct or remove it."
        )
    return np.repeat(np.arange(1, len(sizes) + 1), list(map(int, sizes)))
