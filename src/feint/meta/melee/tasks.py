"""The tasks that MÊLÉE is trained on: the paper's synthetic ones, or samples of real tables."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from feint.explorers.parts.labelled import Example, on_unit_scale
from feint.explorers.parts.meta_features import HORIZON
from feint.formats import Table
from feint.simulation import Task

LABELLED = 30
FEWEST_ROWS = 2 * LABELLED
_FEWEST_ROUNDS, _MOST_ACTIONS, _VALIDATION = 100, 16, 200


def synthetic_task(
    random: np.random.Generator, rows: int, shares: Sequence[float], overlap: float
) -> Table:
    """Each class is uniform on a unit square. The squares lie on a grid, turned by a random angle.

    Neighbours have `overlap` of their area in common, so two classes with equal `shares` have a
    Bayes error of `overlap / 2`.
    """
    classes = len(shares)
    labels = random.choice(classes, rows, p=shares)
    corners = np.column_stack(np.divmod(random.permutation(classes), math.isqrt(classes - 1) + 1))
    x, y = (corners[labels] * (1.0 - overlap) + random.random((rows, 2))).T
    angle = random.uniform(0.0, 2.0 * math.pi)
    cosine, sine = math.cos(angle), math.sin(angle)
    contexts = pl.DataFrame({"x": cosine * x - sine * y, "y": sine * x + cosine * y})
    return Table("a synthetic task", contexts, list(range(classes)), labels)


class Trial(NamedTuple):
    """All that one episode needs, so that it gives the same result wherever it runs."""

    table: Table  # The rounds, in order.
    validation: Table  # Other rows of the same task.
    calibrated: bool  # Whether the player is given labelled examples.
    seed: int

    def labelled(self) -> list[Example]:
        return labelled_examples(self.validation) if self.calibrated else []


def labelled_examples(table: Table) -> list[Example]:
    """The first rows of a table, as many as the paper calibrates on."""
    table = table.take(np.arange(min(LABELLED, len(table))))
    contexts = table.contexts if isinstance(table.contexts, list) else table.contexts.to_dicts()
    paid = [dict(zip(table.actions, row, strict=True)) for row in table.reward_matrix().tolist()]
    return list(zip(contexts, paid, strict=True))


def trainable(table: Table) -> Table:
    """The table with its rewards on the unit scale, so that no table outweighs the others."""
    if table.queries is not None:
        raise ValueError(f"{table.name} is ranking data, but melee trains on labelled tables.")
    Task(table)
    if len(table) < FEWEST_ROWS:
        raise ValueError(
            f"{table.name} has {len(table)} rows, but training needs {FEWEST_ROWS}, since it sets "
            "some aside for calibration. Leave the table out."
        )
    if table.rewards is None:
        return table
    return replace(table, rewards=on_unit_scale(table.rewards))


def draw_trial(random: np.random.Generator, tables: Sequence[Table] = ()) -> Trial:
    """Sample one of `tables`, or make a synthetic task if there are none."""
    rounds = int(_FEWEST_ROUNDS * (HORIZON / _FEWEST_ROUNDS) ** random.random())
    if tables:
        source = tables[int(random.integers(len(tables)))]
    else:
        classes = 2 if random.random() < 0.5 else int(3 * (_MOST_ACTIONS / 2.9) ** random.random())
        balanced = random.random() < 0.5
        shares = np.ones(classes) / classes if balanced else random.dirichlet([2.0] * classes)
        source = synthetic_task(random, rounds + 4 * _VALIDATION, shares.tolist(), random.random())
    held = min(_VALIDATION, max(LABELLED, len(source) // 4))
    rows = random.permutation(len(source))
    return Trial(
        source.take(rows[held : held + rounds]),
        source.take(rows[:held]),
        calibrated=random.random() < 0.5,
        seed=int(random.integers(2**32)),
    )
