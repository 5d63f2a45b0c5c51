"""Logged decisions in columns, and the checks that each row must pass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import chain, repeat
from operator import is_
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from feint.formats.messages import listed, place
from feint.formats.table import Action, Contexts, Floats, Integers, take_contexts

if TYPE_CHECKING:
    from feint.formats.entries import Entries

EVENTS_PER_BATCH = 1024
_LINES_SAMPLED = 16
Interval = tuple[float, float]


class Offer(NamedTuple):
    """The actions that could have been chosen, and their features in the same order."""

    actions: Sequence[Action]
    features: Sequence[Mapping[str, Any]] | None = None


def equal(one: object, other: object) -> bool:
    """Whether two offers are known to be equal. Features that hold arrays cannot be compared."""
    try:
        return one is other or bool(one == other)
    except ValueError:
        return False


class Event(NamedTuple):
    """One logged decision, for sources that come row by row. `Batch` explains the fields."""

    context: Any
    action: Action | float
    reward: float
    probability: float | None = None
    offer: Offer | None = None
    distribution: Sequence[float] | None = None
    weight: float = 1.0
    slot: int | None = None
    randomised: bool = True
    id: str | None = None
    time: float | None = None
    line: int = 0
    page: str | None = None
    unit: str | None = None
    held_out: bool = False
    costs: Sequence[float] | None = None
    slate: bool = False
    interval: Interval | None = None


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive decisions, column by column. Building one checks it.

    Row `i` chose `actions[chosen[i]]`. Every other field has an entry for each row, or is None
    when the source does not say.
    """

    contexts: Contexts
    actions: Sequence[Action]
    chosen: Integers
    rewards: Floats
    probabilities: Floats | None = None
    offers: Offer | list[Offer] | None = None  # a lone Offer is shared by all the rows
    distributions: list[Sequence[float] | None] | None = None  # the logger's, in the offer's order
    weights: Floats | None = None  # how many decisions a row stands for
    slots: Integers | None = None  # from 0; a row outside any ranking has 0
    randomised: NDArray[np.bool_] | None = None  # False: not drawn with the logged probability
    ids: list[str | None] | None = None
    times: Floats | None = None  # seconds since 1970; NaN where unknown
    source: str = "the log"
    unit: str = "row"
    lines: Integers | None = None
    sources: NDArray[np.object_] | None = None  # each row's file, where they differ
    counts: Floats | None = None  # how many separate decisions a row's reward is the mean of
    phases: Floats | None = None  # in [0, 1): spreads a counted row's pieces evenly through a fit
    pages: list[str | None] | None = None  # shared by the rows of one ranking
    units: list[str | None] | None = None  # who the decision was for
    held_out: NDArray[np.bool_] | None = None
    costs: list[Sequence[float] | None] | None = None  # in the offer's order
    # The range of continuous actions. They are then floats, and their probabilities densities.
    interval: Interval | None = None
    slate: bool = False  # a page has one reward, which each of its rows repeats
    whole_context: bool = False  # the logger itself recorded all that it saw
    entries: "Entries | None" = None  # only from `Log.for_learning`

    def __len__(self) -> int:
        return len(self.chosen)

    def __post_init__(self) -> None:
        self._refuse(
            ~np.isfinite(self.rewards),
            lambda row: (
                f"the reward is {self.rewards[row]}, which cannot be learned or averaged. "
                "Log a finite number."
            ),
        )
        if (chances := self.probabilities) is not None:
            self._refuse(
                np.isnan(chances),
                lambda row: (
                    "the probability is missing, though other rows have one. Fill it in, or "
                    "read the log without probabilities (probability=None)."
                ),
            )
            limits = "(0, inf)" if self.interval else "(0, 1]"
            self._refuse(
                (chances <= 0) | (np.isinf(chances) if self.interval else chances > 1),
                lambda row: (
                    f"the probability is {chances[row]:.10g}, outside {limits}, so the row cannot "
                    "be reweighted. Log the probability that the action was drawn with."
                ),
            )
        if self.interval:
            values, (low, high) = np.array(self.actions, float)[self.chosen], self.interval
            self._refuse(
                ~((low <= values) & (values <= high)),
                lambda row: (
                    f"the action is {values[row]:.10g}, outside the range from {low:g} to "
                    f"{high:g}. Correct the row, or widen the range."
                ),
            )
        if self.offers is not None:
            self._refuse(self.positions < 0, self._not_offered)

    def where(self, row: int) -> str:
        """The file and line of a row, to start a message with."""
        source = self.source if self.sources is None else self.sources[row]
        return place(source, self.unit, row + 1 if self.lines is None else self.lines[row])

    def action(self, row: int) -> Action:
        return self.actions[int(self.chosen[row])]

    def offer(self, row: int) -> Offer | None:
        return self.offers[row] if isinstance(self.offers, list) else self.offers

    def plain(self) -> Self:
        """Without entries, and so with every context parsed."""
        if self.entries is None:
            return self
        return replace(self, contexts=list(map(self.entries.parsed, self.contexts)), entries=None)

    def some_contexts(self) -> Contexts:
        """All of them, or a few if they would have to be parsed."""
        if self.entries is None:
            return self.contexts
        return list(map(self.entries.parsed, self.contexts[:: 1 + len(self) // _LINES_SAMPLED]))

    def context_names(self) -> list[str]:
        """The contexts' columns, or their outermost keys."""
        if not isinstance(contexts := self.some_contexts(), list):
            return contexts.columns
        if set(map(type, contexts)) != {dict}:
            contexts = [one if isinstance(one, Mapping) else ["(a vector)"] for one in contexts]
        return list(map(str, dict.fromkeys(chain.from_iterable(contexts))))

    def distinct_offers(self) -> list[Offer]:
        """The offers of this batch. One that many rows share comes once."""
        if isinstance(self.offers, Offer):
            return [self.offers]
        return list({id(offer): offer for offer in self.offers or []}.values())

    @cached_property
    def positions(self) -> Integers:
        """Each chosen action's index in its row's offer, or in `actions` if there is no offer."""
        if self.offers is None:
            return self.chosen
        if isinstance(self.offers, Offer):
            index = {action: position for position, action in enumerate(self.offers.actions)}
            return np.array([index.get(action, -1) for action in self.actions], int)[self.chosen]
        taken = (self.actions[index] for index in self.chosen.tolist())
        return np.array(
            [
                offer.actions.index(action) if action in offer.actions else -1
                for offer, action in zip(self.offers, taken, strict=True)
            ],
            int,
        )

    def take(self, rows: Integers) -> Self:
        """The given rows, in the given order."""
        taken: dict[str, Any] = {"contexts": take_contexts(self.contexts, rows), "lines": rows + 1}
        for field in fields(self)[2:]:
            column = getattr(self, field.name)
            if isinstance(column, np.ndarray):
                taken[field.name] = column[rows]
            elif isinstance(column, list):
                taken[field.name] = list(map(column.__getitem__, rows.tolist()))
        return replace(self, **taken, entries=self.entries and self.entries.take(rows))

    @classmethod
    def of(cls, events: Sequence[Event], source: str = "the log", unit: str = "row") -> Self:
        """Turn rows into columns. Either every event has an offer, or none has."""
        column = dict(zip(Event._fields, map(list, zip(*events, strict=True)), strict=True))

        def stated(name: str, dtype: type | None = None) -> Any:
            values, default = column[name], Event._field_defaults[name]
            if all(map(is_, values, repeat(default))) or all(map(equal, values, repeat(default))):
                return None
            return values if dtype is None else np.array(values, dtype)

        index: dict[Action, int] = {}
        chosen = np.array([index.setdefault(action, len(index)) for action in column["action"]])
        offers, slots = stated("offer"), stated("slot")
        ids, distributions = stated("id"), stated("distribution")
        shared = offers and all(map(equal, offers, repeat(offers[0])))
        return cls(
            contexts=column["context"],
            actions=list(index),
            chosen=chosen,
            rewards=np.array(column["reward"], float),
            probabilities=stated("probability", float),
            offers=offers[0] if shared else offers,
            distributions=distributions,
            weights=stated("weight", float),
            slots=slots and np.array([slot or 0 for slot in slots]),
            randomised=stated("randomised", bool),
            ids=ids,
            times=stated("time", float),
            source=source,
            unit=unit,
            lines=stated("line", int),
            pages=stated("page"),
            units=stated("unit"),
            held_out=stated("held_out", bool),
            costs=stated("costs"),
            interval=events[0].interval,
            slate=any(column["slate"]),
            whole_context=bool(ids and distributions),
        )

    def _refuse(self, wrong: NDArray[np.bool_], problem: Callable[[int], str]) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            raise ValueError(f"{self.where(row)}: {problem(row)}")

    def _not_offered(self, row: int) -> str:
        offer = self.offer(row)
        assert offer is not None
        return not_offered(self.action(row), offer.actions)


def not_offered(action: Action, offered: Sequence[Action]) -> str:
    """Why a logged action is not among the offered ones, and what to do."""
    for other in offered:
        if str(other) == str(action):
            return (
                f"the action is {action!r} but the offered one is {other!r}: a number and a "
                "text are different actions. Give both the same type."
            )
    return (
        f"the action {action!r} was not offered ({listed(offered, 10)}). "
        "Correct the row, or add the action to the offered ones."
    )


def names_or_positions(names: Sequence[Any]) -> list[Action]:
    """The actions' names if each has one of its own; otherwise their positions, from 0."""
    named = all(type(name) in (str, int) and name != "" for name in names)
    return list(names if named and len(set(names)) == len(names) else range(len(names)))
