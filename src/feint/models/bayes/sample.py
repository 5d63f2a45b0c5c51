"""The rounds of a refit, and the design that lays out their features."""

from typing import NamedTuple

import numpy as np

from feint.compiled import Floats, Ints, Singles2
from feint.features import comparisons
from feint.models._history import COMPARISONS as STORED_COMPARISONS
from feint.models._history import HALF_LIFE
from feint.models._thinning import thin
from feint.models._turn import Turn
from feint.models.bayes import hyperprior as groups
from feint.models.bayes.fitting import Design

OWN_WAVES, SHARED_WAVES = 3, 32
_LEAST_ROUNDS, _ROUNDS_PER_EVENT = 3000, 5
_MOST_UNTRIED = 256


class Sample(NamedTuple):
    """Rounds sorted by action. Its actions are the rows `known`, some of which may have none.

    Evicted actions all count as one, in row 0.
    """

    places: Ints
    rows: Ints
    rewards: Floats  # On the unit scale.
    weights: Floats
    inflations: Floats
    ages: Floats  # In rounds.
    known: Ints

    @property
    def starts(self) -> Ints:
        return np.append(np.searchsorted(self.rows, self.known), len(self.rows))

    def take(self, which: Ints) -> "Sample":
        return Sample(*(column[which] for column in self[:-1]), self.known)  # type: ignore[call-arg, arg-type]

    @classmethod
    def of(cls, turn: Turn, places: Ints, shares: Floats) -> "Sample":
        """From places in the order of their decisions, each with a discount."""
        history, ages = turn.history, turn.history.ages(places)
        weights = history.weights[places] * shares * 0.5 ** (ages / HALF_LIFE)
        rows = history.rows[places]
        order = np.argsort(rows.astype(np.uint16), kind="stable")
        order = order[weights[order] > 1e-6 * weights.max()]
        offered = turn.rows[: min(turn.offered, _MOST_UNTRIED)]
        known = np.union1d(np.flatnonzero(np.bincount(rows[order])), offered[offered > 0])
        rewards = turn.all_to_unit(history.rewards[places])
        return cls(places, rows, rewards, weights, history.inflations[places], ages, known).take(
            order
        )

    def information(self) -> float:
        """About how many rounds of even odds these are worth: rare rewards say less a round."""
        above = self.weights[self.rewards > np.average(self.rewards, weights=self.weights)].sum()
        return float(min(self.weights.sum(), 4 * above + 1, 4 * (self.weights.sum() - above) + 1))

    def joined(self, other: "Sample") -> "Sample":
        both = Sample(*map(np.concatenate, zip(self[:-1], other[:-1], strict=True)), self.known)  # type: ignore[call-arg, arg-type]
        return both.take(np.argsort(both.rows, kind="stable"))

    def thinned(self, most: int, whole: int = 0) -> "Sample":
        """No more rounds than are worth their time, with the latest `whole` ones all there."""
        if len(self.rows) <= min(most, _LEAST_ROUNDS):
            return self
        if whole:
            old = self.ages >= min(whole, most * 3 // 4)
            recent = self.take(np.flatnonzero(~old))
            rest = self.take(np.flatnonzero(old))
            return recent.joined(rest.thinned(min(most, whole) // 4)) if old.any() else self
        most = min(most, int(max(_LEAST_ROUNDS, _ROUNDS_PER_EVENT * self.information() / 4)))
        kept, factors = thin(self.rows, self.rewards, self.weights, self.weights, most)
        sample = self.take(kept)
        return sample._replace(
            weights=sample.weights * factors, inflations=sample.inflations * factors
        )

    def comparisons(self, turn: Turn) -> Singles2:
        terms = np.zeros((len(self.places), comparisons.TERMS), np.float32)
        column_of = np.arange(-1, comparisons.TERMS)
        turn.history.fill(self.places, STORED_COMPARISONS, turn.features.scaler, column_of, terms)
        return terms

    def waves(self, count: int) -> Singles2:
        """A random walk back from now, of variance 1 at the oldest round, in its main shapes."""
        frequencies = (np.pi * (np.arange(count) + 0.5)).astype(np.float32)
        times = (self.ages / (self.ages.max() + 1)).astype(np.float32)
        return np.sin(times[:, None] * frequencies) * (np.float32(np.sqrt(2)) / frequencies)  # type: ignore[no-any-return]


class Layout:
    """Builds a design block by block, and remembers where each block lies."""

    def __init__(self) -> None:
        self.spans: dict[str, slice] = {}
        self._blocks: list[Singles2] = []
        self._groups: list[Ints] = []
        self._shared: list[Ints] = []
        self._own: list[Ints] = []

    @property
    def width(self) -> int:
        return sum(map(len, self._shared))

    def features(self, of: Ints) -> Ints:
        """New features, in these groups."""
        first = sum(map(len, self._groups))
        self._groups.append(of)
        return first + np.arange(len(of))

    def add(self, name: str, block: Singles2, shared: Ints, own: Ints | None = None) -> None:
        """Blocks that have `own` features must come first."""
        self.spans[name] = slice(self.width, self.width + len(shared))
        self._blocks.append(block[:, : len(shared)])
        self._shared.append(shared)
        if own is not None:
            self._own.append(own)

    def add_group(self, name: str, block: Singles2, group: int) -> None:
        self.add(name, block, self.features(np.full(block.shape[1], group)))

    def add_context(self, features: Singles2, kinds: Ints, own: int) -> None:
        """`kinds` has INTERCEPT, LINEAR or CURVED by feature; `own` is the intercept's group."""
        shared = self.features(np.where(kinds == 0, groups.FIXED, groups.SHARED + kinds))
        self.add("context", features, shared, self.features(own + kinds))

    def design(self, starts: Ints) -> Design:
        by_column = map(np.concatenate, (self._shared, self._own, self._groups))
        return Design(np.concatenate(self._blocks, axis=1), starts, *by_column)
