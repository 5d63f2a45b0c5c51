"""Changes in the rewards, and how much the rounds before each still count."""

import numpy as np

from feint.compiled import Floats, Ints, Ints2, Part
from feint.models.bayes.fitting import Design

ORDER, ROUND, ROW = range(3)
_MOST_CHANGES = 32
_OF_ONE_ACTION = 0.01
# Each discount, and the nats by which it must win. Until other actions have been tried, a fall in
# the leader's rewards looks just like a fall in all, so forgetting has the benefit of the doubt.
_DISCOUNTS = {0.0: 0.0, 0.1: 2.0, 1.0: 4.0}


class Regimes(Part):
    changes: Ints2  # Oldest first. The row is 0 for a change that concerns all actions.
    discounts: Floats

    def __init__(self) -> None:
        self.changes, self.discounts = np.zeros((0, 3), int), np.zeros(0)

    def add(self, order: int, round: int, row: int = 0) -> None:
        kept = np.flatnonzero(self.discounts < 1)[1 - _MOST_CHANGES :]
        self.changes = np.r_[self.changes[kept], [[order, round, row]]]
        self.discounts = np.r_[self.discounts[kept], _OF_ONE_ACTION if row else 0.0]

    def forget(self, rows: Ints) -> None:
        kept = ~np.isin(self.changes[:, ROW], rows)
        self.changes, self.discounts = self.changes[kept], self.discounts[kept]

    def latest(self) -> int | None:
        """The index of the latest change that concerns all actions."""
        found = np.flatnonzero(self.changes[:, ROW] == 0)
        return int(found[-1]) if len(found) else None

    def shares(self, orders: Ints, rows: Ints, without: int | None = None) -> Floats:
        """How much each of these rounds counts, `without` one change."""
        shares = np.ones(len(orders))
        for at, (order, _, row) in enumerate(self.changes.tolist()):
            if at != without:
                shares[(orders < order) & ((rows == row) | (row == 0))] *= self.discounts[at]
        return shares

    def acted_on(self) -> list[tuple[int, int, float]]:
        pairs = zip(self.changes.tolist(), self.discounts.tolist(), strict=True)
        return [
            (change[ROUND], change[ROW], discount) for change, discount in pairs if discount < 1
        ]


def best_discount(
    design: Design, variances: Floats, targets: Floats, precisions: Floats, recent: Floats
) -> float:
    """The one under which the older rounds best predict the `recent` ones."""
    old, new = (design.sums(precisions * share, targets) for share in (1 - recent, recent))
    scores = {}
    for discount, handicap in _DISCOUNTS.items():
        scores[discount] = design.posterior(new.plus(old, discount), variances).log_evidence()
        scores[discount] -= design.posterior(old.plus(old, discount - 1), variances).log_evidence()
        scores[discount] -= handicap
    return max(scores, key=scores.__getitem__)
