"""`Range`: actions that are numbers, offered to the engine as points that share a few features."""

import math
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from feint.bandit.offer import Action, Offer, read_offer
from feint.features import Row, read_context
from feint.models import MAX_ACTIONS
from feint.models._checks import finite, positive

BINS, PHASES = 32, 64
_COSINES = 3
_FINEST = 1e-9  # Of the ends' size. Floats could not tell the cells of a narrower range apart.


@dataclass(frozen=True)
class Range:
    """Any number from `low` to `high`, or with a `step` only `low`, `low + step` and so on.

    A continuous range is cut into bins, and each bin into as many cells as there are phases. A
    round draws a phase, offers that cell of every bin, and draws evenly inside the cell chosen.
    So a number's density is its cell's probability in that offer, over the width of a bin.

    >>> Range(5, 6, step=0.25).points()
    [5.0, 5.25, 5.5, 5.75, 6.0]
    """

    low: float
    high: float
    step: float | None = None

    def __post_init__(self) -> None:
        low, high = finite("low", self.low), finite("high", self.high)
        step = None if self.step is None else positive("step", self.step)
        vars(self).update(low=low, high=high, step=step)
        if not low < high:
            raise ValueError(f"{self} is empty. Give a low end below the high one.")
        if not _FINEST * max(-low, high) < high - low < math.inf:
            raise ValueError(f"{self} is too narrow or too wide for floats. Shift or scale it.")
        if step and not 2 <= self.size <= MAX_ACTIONS:
            raise ValueError(
                f"{self} must have from 2 to {MAX_ACTIONS:,} points. Give a step from "
                f"{(high - low) / (MAX_ACTIONS - 1):.3g} to {high - low:g}, or none."
            )

    def __repr__(self) -> str:
        return f"Range({self.low!r}, {self.high!r}{f', step={self.step!r}' if self.step else ''})"

    @cached_property
    def size(self) -> int:
        """How many points a round chooses among."""
        if not self.step:
            return BINS
        return int(min((self.high - self.low) / self.step + 1e-9, MAX_ACTIONS)) + 1

    @cached_property
    def bin_width(self) -> float:
        """0 for a grid, whose probabilities are not densities."""
        return 0.0 if self.step else (self.high - self.low) / BINS

    def points(self, phase: int = PHASES // 2) -> list[float]:
        """The grid, or the middle of one cell in each bin."""
        return list(map(self.value, self.names, [phase] * self.size))

    @cached_property
    def names(self) -> list[Action]:
        """What the engine calls the points. A grid's are named as logs name a number."""
        if not self.step:
            return list(range(BINS))
        # In decimals, so that the third step of 0.1 is 0.3.
        low, step = Decimal(repr(self.low)), Decimal(repr(self.step))
        values = (min(float(low + at * step), self.high) for at in range(self.size))
        return [int(value) if value.is_integer() else str(value) for value in values]

    def value(self, name: Action, phase: int, within: float = 0.5) -> float:
        """The number that lies the share `within` of the way through a cell."""
        if self.step:
            return float(name)
        # Off the cell's edges, so that rounding cannot move the number into the next.
        return self.low + self.bin_width * (int(name) + (phase + 0.001 + 0.998 * within) / PHASES)

    def cell(self, value: float) -> tuple[Action, int]:
        """The name and the phase of the nearest point."""
        if self.step:
            return self.names[min(max(round((value - self.low) / self.step), 0), self.size - 1)], 0
        cell = int((value - self.low) / self.bin_width * PHASES)
        return divmod(min(max(cell, 0), BINS * PHASES - 1), PHASES)

    def __contains__(self, value: float) -> bool:
        if not self.low <= value <= self.high:
            return False
        return not self.step or abs(float(self.cell(value)[0]) - value) < 1e-6 * self.step

    def checked(self, name: str, value: float) -> float:
        if finite(name, value) not in self:
            raise ValueError(f"{name} is {value!r}, which is not in {self}. Give one that is.")
        return float(self.cell(value)[0] if self.step else value)

    def features(self, value: float) -> Row:
        """The first terms of a cosine series. The model crosses them with the context, so a peak
        can move with it. Finer shape comes from its kernel and from the bins' own weights."""
        share = (value - self.low) / (self.high - self.low)
        terms = range(1, _COSINES + 1)
        return read_context({f"cosine {k}": math.cos(math.pi * k * share) for k in terms})

    def offer(self, phase: int = PHASES // 2) -> Offer:
        return _offer(self.low, self.high, self.step, 0 if self.step else phase)

    def listed(self, actions: Any) -> list[float]:
        """The numbers that a call asks about: by default, the usual points."""
        if actions is None or (isinstance(actions, Range) and actions == self):
            return self.points()
        if isinstance(actions, str) or not isinstance(actions, Iterable):
            raise TypeError(f"actions is {reprlib.repr(actions)}, but must be a list of numbers.")
        return [finite("The action", one) for one in actions]

    def offer_of(self, values: list[float]) -> Offer:
        """These numbers as their own actions. It serves for estimates only: keys may repeat."""
        given = [self.checked("The action", one) for one in values]
        if not 0 < len(given := list(dict.fromkeys(given))) <= MAX_ACTIONS:
            raise ValueError(f"Give from 1 to {MAX_ACTIONS:,} numbers as the actions.")
        usual = self.offer()
        places = [usual.positions[self.cell(value)[0]] for value in given]
        keys = np.frombuffer(usual.keys, np.int64)[places].tobytes()
        positions = {value: at for at, value in enumerate(given)}
        return Offer(keys, tuple(given), positions, tuple(map(self.features, given)))  # type: ignore[arg-type]


@lru_cache(maxsize=16 * PHASES)
def _offer(low: float, high: float, step: float | None, phase: int) -> Offer:
    span = Range(low, high, step)
    offer = read_offer(span.names)
    rows = tuple(span.features(span.value(name, phase)) for name in offer.actions)
    return offer.with_features(rows)
