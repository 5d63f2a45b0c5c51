"""`Decision`: the action drawn, with its own copy of all that learning from it needs."""

import copy
import math
import re
import struct
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from feint.bandit.lift import NO_UNIT
from feint.bandit.offer import Action, Offer, read_offer
from feint.bandit.ranges import Range
from feint.features import Row, context_of, read_context, refuse_infinite
from feint.features.keys import action_key


def in_slot(row: Row, slot: int | None) -> Row:
    """A context in a ranking's slot. The first slot is the same as a plain decision."""
    if not slot:
        return row
    key, code, _ = read_context({"\0slot": str(slot)})
    return row[0] + key, row[1] + code, context_of(row)


def unit_hash(unit: str | int) -> int:
    """64 bits, the same in every process, and for 7 as for "7": a text file has no types."""
    return action_key(str(unit)) % 2**64


_ID = re.compile(r"([0-7][0-9a-f]{15})-([0-9]{1,15})")
_NotNegative = Annotated[float, msgspec.Meta(ge=0)]


class _Record(msgspec.Struct):
    id: str
    time: float
    context: dict[str, Any] | list[Any]
    action: Action | float
    probability: Annotated[float, msgspec.Meta(gt=0)]
    actions: list[Action | float] | None
    probabilities: list[_NotNegative]
    action_features: list[Any] | None = None
    slot: Annotated[int, msgspec.Meta(ge=0)] | None = None
    unit: str | int | UnsetType = UNSET
    held_out: bool | UnsetType = UNSET
    costs: list[_NotNegative] | UnsetType = UNSET
    range: tuple[float, float] | UnsetType = UNSET
    grid: tuple[float, float, float] | UnsetType = UNSET
    randomised: bool | UnsetType = UNSET  # False for a number of a range that has no density.


def _builtin(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else float(value)


_ENCODER = msgspec.json.Encoder(enc_hook=_builtin, decimal_format="number")
_DECODER = msgspec.json.Decoder(_Record)


class Decision(msgspec.Struct, frozen=True, eq=False, gc=False):
    """What `decide` returns, and `learn` takes back. `time` is in seconds since the epoch."""

    action: Any  # A string or an integer; from a `Range`, a float.
    time: float
    slot: int | None
    row: Row
    offer: Offer
    position: int
    chances: bytes  # float64, by position.
    stream: int  # Of the bandit and process that made it, or 0 if its order is unknown.
    serial: int  # Among that stream's decisions, from 0.
    given_id: str | None = None
    range: Range | None = None
    bin_width: float = 0.0  # If not 0, the action has a density: its chance over this.
    costs: bytes | None = None  # float64, by position.
    unit: str | int | None = None
    in_holdout: bool | None = None  # None if the bandit had no hold-out.
    cluster: int = NO_UNIT  # A hash shared by decisions whose rewards may be correlated.

    @property
    def id(self) -> str:
        return f"{self.stream:016x}-{self.serial}" if self.given_id is None else self.given_id

    @property
    def probability(self) -> float:
        """The chance that this action had of being drawn, or in a continuous range its density."""
        chance: float = struct.unpack_from("d", self.chances, 8 * self.position)[0]
        return chance / self.bin_width if self.bin_width else chance

    @property
    def probabilities(self) -> dict[Any, float]:
        """The chance of each offered action. In a continuous range, the density at even steps."""
        chances, span = self._by_action(self.chances), self.range
        if span is None:
            return chances
        if span.step:
            return {float(name): chance for name, chance in chances.items()}
        own, width = span.cell(self.action)[0], self.bin_width or 1.0
        return {
            self.action + (name - own) * span.bin_width: chance / width
            for name, chance in chances.items()
        }

    @property
    def held_out(self) -> bool:
        return bool(self.in_holdout)

    @property
    def cost(self) -> float | None:
        """The known cost of this action."""
        return struct.unpack_from("d", self.costs, 8 * self.position)[0] if self.costs else None

    @property
    def context(self) -> Any:
        return copy.deepcopy(context_of(self.row))

    def _by_action(self, values: bytes) -> dict[Any, float]:
        return self.offer.by_action(memoryview(values).cast("d").tolist())  # type: ignore[arg-type]

    def __repr__(self) -> str:
        slot = "" if self.slot is None else f", slot={self.slot}"
        held = ", held_out=True" if self.in_holdout else ""
        return f"Decision(action={self.action!r}, probability={self.probability:.4g}{slot}{held})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Decision) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def of_unit(self, unit: str | int | None, in_holdout: bool | None) -> "Decision":
        """This decision as one of a unit, in a group. A page without a unit is its own."""
        owner = unit
        if unit is None and self.slot is not None:
            owner = f"{self.stream:016x}-{self.serial - self.slot}" if self.stream else self.id
        cluster = NO_UNIT if owner is None or in_holdout is None else unit_hash(owner)
        return replace(self, unit=unit, in_holdout=in_holdout, cluster=cluster)

    def to_json(self) -> str:
        """One line of JSON. With a `reward` field added, a file of such lines is a log."""
        chances, span = self.probabilities, self.range
        record = _Record(
            *(self.id, self.time, context_of(self.row), self.action, self.probability),
            *(list(chances), list(chances.values()), None, self.slot),
            unit=UNSET if self.unit is None else self.unit,
            held_out=UNSET if self.in_holdout is None else self.in_holdout,
            costs=list(self._by_action(self.costs).values()) if self.costs else UNSET,
        )
        if span is None:
            given = self.offer.as_given()
            record.action_features = list(given.values()) if isinstance(given, dict) else None
        elif span.step:
            record.grid = span.low, span.high, span.step
        else:
            record.actions, record.range = None, (span.low, span.high)
            record.randomised = UNSET if self.bin_width else False
        return _ENCODER.encode(record).decode()

    @classmethod
    def from_json(cls, line: str | bytes) -> "Decision":
        try:
            record = _DECODER.decode(line)
            span = Range(*ends) if (ends := record.range or record.grid) else None
            offer, name = _offer_of(record, span)
        except (msgspec.DecodeError, RecursionError, TypeError) as error:
            raise ValueError(f"This is not what Decision.to_json() writes: {error}.") from None
        width = span.bin_width if span and record.randomised is not False else 0.0
        chances = {
            action: min(value * width, 1.0) if width else value
            for action, value in zip(offer.positions, record.probabilities, strict=True)
        }
        stated = record.probability * (width or 1.0)
        if max(chances.values()) > 1 or not math.isclose(chances.get(name, -1.0), stated):
            raise ValueError(
                f"The decision's action {record.action!r} is not among its actions with "
                f"probability {record.probability}. Keep the line as to_json() wrote it."
            )
        costs = dict(zip(offer.positions, record.costs, strict=True)) if record.costs else None
        decision = cls.of(
            *(record.context, offer, name, chances, record.id, record.time, record.slot),
            costs=costs,
        ).of_unit(
            None if record.unit is UNSET else record.unit,
            None if record.held_out is UNSET else record.held_out,
        )
        if np.isinf(np.frombuffer(decision.row[1])).any():
            refuse_infinite(record.context)
        if span:
            return replace(decision, action=float(record.action), range=span, bin_width=width)
        return decision

    @classmethod
    def of(
        cls,
        context: Any,
        offer: Offer,
        action: Action,
        chances: Mapping[Any, float],
        id: str,
        time: float,
        slot: int | None = None,
        stream: int = 0,
        serial: int = -1,
        costs: Mapping[Any, float] | None = None,
    ) -> "Decision":
        """A decision that was made earlier, from a record that the caller has checked.

        Without a `stream` and a `serial` number, it has those in its id, if `decide` gave it that.
        """
        if not stream and (parts := _ID.fullmatch(id)):
            stream, serial = int(parts[1], 16), int(parts[2])
        row, at = in_slot(read_context(context), slot), offer.positions[action]
        fields = action, float(time), slot, row, offer, at, _packed(chances, offer)
        return cls(*fields, stream, serial, id, costs=_packed(costs, offer) if costs else None)


def _packed(values: Mapping[Any, float], offer: Offer) -> bytes:
    return struct.pack(f"{len(offer.actions)}d", *map(values.get, offer.actions))


def _offer_of(record: _Record, span: Range | None) -> tuple[Offer, Any]:
    """What the engine was offered, and its name for the action."""
    name: Any = record.action
    actions: Any = record.actions
    if span:
        name, phase = span.cell(span.checked("The decision's action", name))
    offer = span.offer(phase) if span else read_offer(actions)
    lists = record.probabilities, record.action_features or offer.actions, record.costs
    if any(one is not UNSET and len(one) != len(offer.actions) for one in lists):
        raise ValueError(
            "A decision needs one probability, and one set of features or cost if any, an action."
        )
    if record.action_features and not span:
        offer = read_offer(dict(zip(actions, record.action_features, strict=True)))
    return offer, name
