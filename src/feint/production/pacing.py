"""Keep the mean cost within a budget, by putting a price on cost.

The price is the budget's Lagrange multiplier. A proportional-integral controller moves its
logarithm, so no unit of cost or of reward needs tuning. An action that would still take spending
too far ahead is withheld.
"""

import math
from typing import NamedTuple

# Spending may be ahead by this share, or at first by this many decisions: under 5% of 200.
_MOST_AHEAD, _LEAST_SLACK = 0.019, 9.5
# The controller answers within this share of the decisions so far, so the price steadies.
_HORIZON_SHARE, _SHORTEST, _LONGEST = 0.01, 5.0, 1000.0
_INTEGRAL_HORIZONS = 4.0  # Critical damping, where spending falls in proportion to the price.
# Unspent budget beyond so many horizons' is set aside, so that it does not pay for a spree. It
# comes back over this share of the decisions so far.
_MOST_CREDIT, _REPAYMENT_SHARE = 10.0, 0.25
_LOWEST, _FIRST, _HIGHEST = math.log(1e-5), math.log(0.05), math.log(1e3)


class Pacer(NamedTuple):
    budget: float
    decisions: int = 0
    spent: float = 0.0
    least: float = 0.0  # What the cheapest choices would have cost.
    debt: float = 0.0  # Spending beyond the budget, with only so much credit.
    level: float = _FIRST  # The integral term.

    @property
    def _horizon(self) -> float:
        return min(max(_HORIZON_SHARE * self.decisions, _SHORTEST), _LONGEST)

    @property
    def _headroom(self) -> float:
        """The part of the budget that choices have a say in."""
        return max(self.budget - self.least / (self.decisions or 1), 0.01 * self.budget)

    @property
    def price(self) -> float:
        """What one unit of cost takes off an estimate, on the unit scale."""
        headroom = self._headroom
        return math.exp(min(self.level + self.debt / headroom / self._horizon, _HIGHEST)) / headroom

    def _allowance(self, decisions: int) -> float:
        return self.budget * (decisions + max(_LEAST_SLACK, _MOST_AHEAD * decisions))

    @property
    def affordable(self) -> float:
        """The most that the next decision may cost."""
        return self._allowance(self.decisions + 1) - self.spent

    def check(self, decisions: int, least: float) -> None:
        """Refuse more `decisions` that cost `least` in all, if no choices could keep the budget."""
        if least <= self.budget * decisions:
            return
        decisions, least = self.decisions + decisions, self.least + least
        if least > self._allowance(decisions):
            raise ValueError(
                f"The budget is {self.budget:g} a decision, but the cheapest offered actions "
                f"average {least / decisions:g}. Raise the budget, or offer a cheaper action."
            )

    def after(self, cost: float, least: float, most: float) -> "Pacer":
        """`least` and `most` are the costs of the cheapest and dearest actions offered."""
        horizon, headroom = self._horizon, self._headroom
        set_aside = max(self.budget * self.decisions - self.spent + self.debt, 0.0)
        debt = self.debt + cost - self.budget - set_aside / (1 + _REPAYMENT_SHARE * self.decisions)
        debt = max(debt, -_MOST_CREDIT * horizon * headroom - most)
        level = self.level + debt / (headroom * horizon) / (_INTEGRAL_HORIZONS * horizon)
        totals = self.decisions + 1, self.spent + cost, self.least + least
        return Pacer(self.budget, *totals, debt, min(max(level, _LOWEST), _HIGHEST))
