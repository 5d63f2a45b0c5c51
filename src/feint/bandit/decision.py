"""`Decision`: the action drawn, with its own copy of all that learning from it needs."""

import copy
import math
import re
import struct
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import numpy as np

from feint.bandit.offer import Action, Offer, read_offer
from feint.features import Row, context_of, read_context, refuse_infinite


def in_slot(row: Row, slot: int | None) -> Row:
    """A context in a ranking's slot. The first slot is the same as a plain decision."""
    if not slot:
        return row
    key, code, _ = read_context({"\0slot": str(slot)})
    return row[0] + key, row[1] + code, context_of(row)


_ID = re.compile(r"([0-7][0-9a-f]{15})-([0-9]{1,15})")
_Chance = Annotated[float, msgspec.Meta(ge=0, le=1)]


class _Record(msgspec.Struct):
    id: str
    time: float
    context: dict[str, Any] | list[Any]
    action: Action
    probability: Annotated[float, msgspec.Meta(gt=0, le=1)]
    actions: list[Action]
    probabilities: list[_Chance]
    action_features: list[Any] | None = None
    slot: Annotated[int, msgspec.Meta(ge=0)] | None = None


def _builtin(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else float(value)


_ENCODER = msgspec.json.Encoder(enc_hook=_builtin, decimal_format="number")
_DECODER = msgspec.json.Decoder(_Record)


class Decision(msgspec.Struct, frozen=True, eq=False, gc=False):
    """What `decide` returns, and `learn` takes back. `time` is in seconds since the epoch."""

    action: Action
    time: float
    slot: int | None
    row: Row
    offer: Offer
    position: int
    chances: bytes  # float64, by position.
    stream: int  # Of the bandit and process that made it, or 0 if its order is unknown.
    serial: int  # Among that stream's decisions, from 0.
    given_id: str | None = None

    @property
    def id(self) -> str:
        return f"{self.stream:016x}-{self.serial}" if self.given_id is None else self.given_id

    @property
    def probability(self) -> float:
        """The chance that this action had of being drawn."""
        chance: float = struct.unpack_from("d", self.chances, 8 * self.position)[0]
        return chance

    @property
    def probabilities(self) -> dict[Action, float]:
        """The chance of each offered action."""
        return self.offer.by_action(memoryview(self.chances).cast("d").tolist())  # type: ignore[arg-type]

    @property
    def context(self) -> Any:
        return copy.deepcopy(context_of(self.row))

    def __repr__(self) -> str:
        slot = "" if self.slot is None else f", slot={self.slot}"
        return f"Decision(action={self.action!r}, probability={self.probability:.4g}{slot})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Decision) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def to_json(self) -> str:
        """One line of JSON. With a `reward` field added, a file of such lines is a log."""
        given = self.offer.as_given()
        record = _Record(
            self.id,
            self.time,
            context_of(self.row),
            self.action,
            self.probability,
            list(given),
            list(self.probabilities.values()),
            list(given.values()) if isinstance(given, dict) else None,
            self.slot,
        )
        return _ENCODER.encode(record).decode()

    @classmethod
    def from_json(cls, line: str | bytes) -> "Decision":
        try:
            record = _DECODER.decode(line)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"This is not what Decision.to_json() writes: {error}.") from None
        offer, features = read_offer(record.actions), record.action_features
        if any(
            len(c) != len(offer.actions) for c in (record.probabilities, features or offer.actions)
        ):
            raise ValueError(
                "A decision needs one probability, and one set of features, an action."
            )
        if features:
            offer = read_offer(dict(zip(record.actions, features, strict=True)))
        chances = dict(zip(record.actions, record.probabilities, strict=True))
        if not math.isclose(chances.get(record.action, -1.0), record.probability):
            raise ValueError(
                f"The decision's action {record.action!r} is not among its actions with "
                f"probability {record.probability}. Keep the line as to_json() wrote it."
            )
        decision = cls.of(
            record.context, offer, record.action, chances, record.id, record.time, record.slot
        )
        if np.isinf(np.frombuffer(decision.row[1])).any():
            refuse_infinite(record.context)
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
    ) -> "Decision":
        """A decision that was made earlier, from a record that the caller has checked.

        Without a `stream` and a `serial` number, it has those in its id, if `decide` gave it that.
        """
        if not stream and (parts := _ID.fullmatch(id)):
            stream, serial = int(parts[1], 16), int(parts[2])
        packed = struct.pack(f"{len(chances)}d", *map(chances.get, offer.actions))
        row = in_slot(read_context(context), slot)
        at = offer.positions[action]
        return cls(action, float(time), slot, row, offer, at, packed, stream, serial, id)
