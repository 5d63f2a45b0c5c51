"""`Decisions`: what a batch returns."""

from collections import UserList
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from feint.bandit.decision import Decision
from feint.bandit.offer import Offer
from feint.features import Row

if TYPE_CHECKING:
    import polars as pl


class Drawn(NamedTuple):
    """Plain decisions on one offer at one time, by column."""

    rows: list[Row]
    offer: Offer
    time: float
    stream: int
    positions: tuple[int, ...]
    chances: tuple[bytes, ...]
    serials: tuple[int, ...]

    def decisions(self) -> list[Decision]:
        offer, positions = self.offer, self.positions
        actions = map(offer.actions.__getitem__, positions)
        fields = actions, repeat(self.time), repeat(None), self.rows, repeat(offer), positions
        return list(map(Decision, *fields, self.chances, repeat(self.stream), self.serials))

    def columns(self) -> dict[str, Any]:
        count = len(self.rows)
        table = np.frombuffer(b"".join(self.chances)).reshape(count, -1)
        return {
            "id": list(map(f"{self.stream:016x}-{{}}".format, self.serials)),
            "time": np.full(count, self.time),
            "action": list(map(self.offer.actions.__getitem__, self.positions)),
            "probability": table[np.arange(count), self.positions],
        }


class Decisions(UserList[Decision]):
    """A list of decisions, which are made only when one is asked for."""

    def __init__(self, decisions: Iterable[Decision] = ()) -> None:
        self.data = list(decisions)

    @classmethod
    def lazy(cls, drawn: Drawn) -> Self:
        decisions = cls.__new__(cls)
        decisions._drawn = drawn
        return decisions

    _drawn: Drawn

    @cached_property
    def data(self) -> list[Decision]:  # type: ignore[override]
        return self._drawn.decisions()

    def __copy__(self) -> Self:
        return type(self)(self)

    def __len__(self) -> int:
        return len(self.data if "data" in vars(self) else self._drawn.rows)

    def __iter__(self) -> Iterator[Decision]:
        return iter(self.data)

    def to_frame(self) -> "pl.DataFrame":
        """A Polars frame with one row a decision: its id, time, action and probability, and its
        slot, unit, held_out and cost where those apply."""
        import polars as pl

        columns = _columns(self.data) if "data" in vars(self) else self._drawn.columns()
        frame = pl.DataFrame(columns, strict=False)
        micros = (pl.col("time").cast(float) * 1e6).round().cast(int)
        return frame.with_columns(micros.cast(pl.Datetime("us", "UTC")))


def _columns(decisions: list[Decision]) -> dict[str, Any]:
    def column(name: str) -> list[Any]:
        return [getattr(decision, name) for decision in decisions]

    usual = {name: column(name) for name in ("id", "time", "action", "probability")}
    others = {name: column(name) for name in ("slot", "unit", "cost")}
    others["held_out"] = column("in_holdout")
    return usual | {name: one for name, one in others.items() if one.count(None) < len(one)}
