"""Known costs: checked, put in an offer's order, and taken off the explorer's estimates."""

import math
import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from feint.bandit.offer import Action, Offer
from feint.compiled import Floats
from feint.explorers import Explorer
from feint.models import Turn
from feint.models._checks import non_negative

# While all rewards have been 0 they have no scale. One is then taken to be worth this many times
# the dearest cost, so that an action is tried long enough to show a rare gain.
_UNSEEN_GAIN = 100.0
_PROHIBITIVE = 1e6  # On the unit scale.


def checked_table(costs: Any) -> dict[Action, float]:
    if not isinstance(costs, Mapping):
        raise TypeError(f"costs is {reprlib.repr(costs)}, but must map each action to its cost.")
    return {
        action: cost
        if type(cost) is float and 0 <= cost < math.inf
        else non_negative(f"The cost of {action!r}", cost)
        for action, cost in costs.items()
    }


def check_explorer(explorer: Explorer) -> None:
    if not explorer.uses_estimates:
        raise ValueError(
            f"{type(explorer).__name__} does not choose by estimated rewards, so it cannot weigh "
            "costs. Use an explorer that does, such as the default."
        )


class Costs(NamedTuple):
    """Of an offer's actions, by position."""

    values: Floats
    least: float
    most: float

    @classmethod
    def of(cls, offer: Offer, standing: Mapping[Action, float], given: Any = None) -> Self:
        """`given` overrides `standing`. It is a mapping, or a list in the order of the actions."""
        if isinstance(given, list | tuple | np.ndarray):
            if len(given) != len(offer.actions):
                raise ValueError(
                    f"There are {len(given)} costs for {len(offer.actions)} actions. Give one each."
                )
            given = dict(zip(offer.positions, given, strict=True))
        table = standing if given is None else {**standing, **checked_table(given)}
        # A whole price list may come with any offer, but a misspelt override must not be ignored.
        if given and len(table) > len(standing) and not given.keys() >= offer.positions.keys():
            for action in given.keys() - offer.positions.keys() - standing.keys():
                raise ValueError(
                    f"costs names {action!r}, which is not among the offered actions "
                    f"{reprlib.repr(list(offer.positions))}. Check its spelling."
                )
        try:
            values = [table[action] for action in offer.actions]
        except KeyError as error:
            raise ValueError(
                f"The action {error.args[0]!r} has no cost. Give one for every offered action, "
                "in Bandit(costs=) or in this call, and 0 for one that is free."
            ) from None
        return cls(np.array(values), min(values), max(values))

    def among(self, offer: Offer, some: Offer) -> "Costs":
        """The costs of `some` of the `offer`."""
        values = self.values[list(map(offer.positions.__getitem__, some.actions))]
        return Costs(values, float(values.min()), float(values.max()))

    def in_reward_units(self, turn: Turn) -> float:
        """The price, on the unit scale, of a cost that is in the rewards' own units."""
        return 1 / (turn.high - turn.low or abs(turn.high) or _UNSEEN_GAIN * self.most or 1.0)

    def charges(self, price: float) -> Floats:
        """On the unit scale. The cheapest action has none, so that its estimate stays in range."""
        spread = self.most - self.least
        return (self.values - self.least) * (min(price, _PROHIBITIVE / spread) if spread else 0.0)
