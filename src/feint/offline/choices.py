"""A distribution over actions for every row of a log, stored once where rows share it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from feint.formats.table import Floats, Integers


@dataclass(frozen=True)
class Choices:
    """Row `i` has the distribution `table[which[i]]`. Without `which` the table has one row."""

    table: csr_array
    which: Integers | None = None

    @classmethod
    def of(
        cls,
        columns: Sequence[Sequence[int]],
        chances: Iterable[Iterable[float]],
        width: int,
        which: Integers | None,
    ) -> Self:
        """From each distinct distribution's action indices and their chances."""
        starts = np.cumsum([0, *map(len, columns)])
        indices = np.fromiter(chain.from_iterable(columns), np.int64, starts[-1])
        values = np.fromiter(chain.from_iterable(chances), np.float64, starts[-1])
        table = csr_array((values, indices, starts), shape=(len(columns), width))
        return cls(table, None if len(columns) == 1 else which)

    def of_actions(self, chosen: Integers) -> Floats:
        """Each row's chance of the action given for it."""
        if self.which is None:
            return np.take(self.table.toarray()[0], chosen)
        height, width = self.table.shape
        if height * width < len(chosen):
            return np.asarray(self.table.toarray().take(self.which * width + chosen))
        return np.asarray(self.table[self.which, chosen])

    def largest_share(self) -> float:
        """The share of all the rows' choices that goes to the likeliest action."""
        rows = (
            np.ones(1)
            if self.which is None
            else np.bincount(self.which, minlength=self.table.shape[0])
        )
        return float((rows @ self.table).max() / rows.sum())

    def per_row(self, values: Floats) -> Floats | float:
        """Spread a number for each distinct distribution over the rows."""
        return float(values[0]) if self.which is None else values[self.which]

    def expanded(self, rows: int) -> csr_array:
        """One distribution for each row."""
        return self.table[np.zeros(rows, int) if self.which is None else self.which]
