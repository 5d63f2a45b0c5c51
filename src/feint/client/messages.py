"""The library's arguments as the service's requests, and its answers as choices."""

import math
import re
import reprlib
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from feint.client.features import feature_objects
from feint.inputs import split_slot

Action = str | int
Actions = Iterable[Action] | Mapping[Any, Any]
Slots = Sequence[Mapping[str, Any]]

FALLBACK = "fallback-"  # starts the id of a choice that the service did not make
MAX_SLOTS = 50
_SLOT_ID = re.compile(r"([0-9a-f]{32})/(\d+)")


class Choice(NamedTuple):
    """What to show. With `fallback`, it is the baseline, since the service did not answer."""

    id: str
    action: Action
    probability: float
    probabilities: dict[Action, float]
    slot: int | None = None
    held_out: bool = False
    fallback: bool = False


class Rank:
    """One rank request. Its event has an id from the start, so a retry cannot make a second."""

    def __init__(
        self, context: Any, actions: Actions, slots: Slots | None, unit: Any, costs: Any
    ) -> None:
        if isinstance(actions, str | bytes) or not isinstance(actions, Iterable):
            raise TypeError(
                f"actions is {reprlib.repr(actions)}, but must be a list of actions, or a mapping "
                "from each to its features."
            )
        listed = list(actions)
        self._actions = {_id_of(action): action for action in listed}
        if not listed or len(self._actions) < len(listed):
            raise ValueError(f"actions is {reprlib.repr(listed)}. Offer at least one, each once.")
        features = actions if isinstance(actions, Mapping) else {}
        self.event = f"{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"
        request: dict[str, Any] = {
            "eventId": self.event,
            "contextFeatures": feature_objects(context),
            "actions": [
                {"id": id, "features": feature_objects(features.get(action))}
                for id, action in self._actions.items()
            ],
        }
        if unit is not None:
            request["unit"] = int(unit) if isinstance(unit, Integral) else unit
        if costs is not None:
            pairs = costs.items() if isinstance(costs, Mapping) else zip(listed, costs, strict=True)
            request["costs"] = {_id_of(action): _number(cost, "cost") for action, cost in pairs}
        self._in_slots, self._baselines = slots is not None, list(self._actions)[:1]
        self.path = "/multislot/rank" if self._in_slots else "/rank"
        if slots is not None:
            page = [split_slot(n, slot) for n, slot in enumerate(slots)]
            barred = [list(map(_id_of, actions)) for _, actions in page]
            self._baselines = _baselines(list(self._actions), barred)
            request["withProbabilities"] = True
            request["slots"] = [
                {
                    "id": str(n),
                    "baselineAction": self._baselines[n],
                    "excludedActions": barred[n],
                    "features": feature_objects(slot),
                }
                for n, (slot, _) in enumerate(page)
            ]
        self.body = msgspec.json.encode(request)

    def choices(self, body: bytes) -> list[Choice]:
        answer = msgspec.json.decode(body)
        if not self._in_slots:
            answer["probabilities"] = {one["id"]: one["probability"] for one in answer["ranking"]}
        return [
            self._choice(
                self.event, number, slot["rewardActionId"], slot["probabilities"]
            )._replace(held_out=answer.get("heldOut", False))
            for number, slot in enumerate(answer["slots"] if self._in_slots else [answer])
        ]

    def fallbacks(self) -> list[Choice]:
        return [
            self._choice(FALLBACK + self.event, number, id, {id: 1.0})
            for number, id in enumerate(self._baselines)
        ]

    def _choice(self, event: str, slot: int, id: str, chances: dict[str, float]) -> Choice:
        return Choice(
            f"{event}/{slot}" if self._in_slots else event,
            self._actions[id],
            chances[id],
            {action: chances.get(name, 0.0) for name, action in self._actions.items()},
            slot if self._in_slots else None,
            fallback=event != self.event,
        )


def slots_of(k: int | None, slots: Slots | None) -> Slots:
    if slots is None and isinstance(k, Integral) and 1 <= int(k) <= MAX_SLOTS:
        return [{}] * int(k)
    if isinstance(slots, Sequence) and k in (None, len(slots)):
        return slots
    raise ValueError(
        f"k is {k!r} and slots is {reprlib.repr(slots)}. Give k, from 1 to {MAX_SLOTS}, or a "
        "mapping of features for each slot."
    )


def _baselines(ids: list[str], barred: list[list[str]]) -> list[str]:
    """The first actions that give each slot one of its own, by augmenting paths."""
    owners: dict[str, int] = {}

    def place(slot: int, tried: set[str]) -> bool:
        for id in sorted((id for id in ids if id not in barred[slot]), key=owners.__contains__):
            if id not in tried:
                tried.add(id)
                if id not in owners or place(owners[id], tried):
                    owners[id] = slot
                    return True
        return False

    if not all(place(slot, set()) for slot in range(len(barred))):
        raise ValueError(
            f"{len(barred)} slots cannot each have a different one of these {len(ids)} actions. "
            "Offer more, or bar fewer."
        )
    return sorted(owners, key=owners.__getitem__)


def reward_call(id: str, value: float) -> tuple[str, bytes]:
    """The path and the body that report a reward."""
    if not isinstance(id, str):
        raise TypeError(f"The id is {reprlib.repr(id)}. Give the `id` of the decision.")
    value = _number(value, "reward")
    if found := _SLOT_ID.fullmatch(id):
        rewards = [{"slotId": found[2], "value": value}]
        return f"/multislot/events/{found[1]}/reward", msgspec.json.encode({"reward": rewards})
    return f"/events/{quote(id, safe='')}/reward", msgspec.json.encode({"value": value})


def _id_of(action: Any) -> str:
    if isinstance(action, str):
        return str.__str__(action)
    if isinstance(action, Integral) and not isinstance(action, bool):
        return str(int(action))
    raise TypeError(f"The action {reprlib.repr(action)} is neither a string nor an integer.")


def _number(value: Any, what: str) -> float:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not (isinstance(value, Real | Decimal) and math.isfinite(value)):
        raise ValueError(f"The {what} is {reprlib.repr(value)}. Give a finite number.")
    return float(value)
