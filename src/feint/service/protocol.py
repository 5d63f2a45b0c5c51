"""The messages of Azure Personalizer's API, and its way of refusing."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from feint.store.requests import MAX_SLOTS, Id

MAX_BODY_BYTES = 8 * 2**20
MAX_MODEL_BYTES = 256 * 2**20
MAX_REWARD = 3.4e38  # the protocol's rewards are 32-bit floats
MAX_MESSAGE_LENGTH = 600

JSON = [("content-type", "application/json; charset=utf-8")]
HTML = [
    ("content-type", "text/html; charset=utf-8"),
    ("cache-control", "no-store"),
    ("x-frame-options", "DENY"),
]

Reward = Annotated[float, Meta(ge=-MAX_REWARD, le=MAX_REWARD)]


class RankedAction(Struct, gc=False):
    id: str
    probability: float


class RankResponse(Struct, rename="camel", omit_defaults=True, gc=False):
    """Show the action `rewardActionId`, and report its reward under `eventId`."""

    ranking: list[RankedAction]
    event_id: str
    reward_action_id: str
    held_out: bool = False


class RewardRequest(Struct, gc=False):
    """What the shown action earned. Higher is better."""

    value: Reward


class SlotResponse(Struct, rename="camel", omit_defaults=True, gc=False):
    id: str
    reward_action_id: str
    probabilities: dict[str, float] | None = None  # given the earlier slots


class MultiSlotRankResponse(Struct, rename="camel", omit_defaults=True, gc=False):
    slots: list[SlotResponse]
    event_id: str
    held_out: bool = False


class SlotReward(Struct, rename="camel", gc=False):
    slot_id: Id
    value: Reward


class MultiSlotRewardRequest(Struct, gc=False):
    reward: Annotated[list[SlotReward], Meta(min_length=1, max_length=MAX_SLOTS)]


class ModelVersion(Struct):
    """A stored model that can be restored. `rounds` is how many rewards it has learned."""

    version: int
    time: datetime
    reason: str
    rounds: int


class ModelProperties(Struct, rename="camel"):
    creation_time: datetime
    last_modified_time: datetime


class DateRange(Struct, rename={"first": "from", "last": "to"}):
    first: datetime
    last: datetime


class LogProperties(Struct, rename="camel"):
    date_range: DateRange


class Error(Struct):
    code: str
    message: str


class ErrorResponse(Struct):
    error: Error


read_slot_rewards = msgspec.json.Decoder(MultiSlotRewardRequest).decode
read_reward = msgspec.json.Decoder(RewardRequest).decode


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    headers: Sequence[tuple[str, str]] = ()


DONE = Reply(204)


def json_reply(value: object, status: int = 200) -> Reply:
    return Reply(status, msgspec.json.encode(value), JSON)


class Refusal(Exception):
    """Ends a request with an error in the protocol's form."""

    def __init__(self, status: int, code: str, message: str, *headers: tuple[str, str]) -> None:
        super().__init__(status, code, message, *headers)
        body = msgspec.json.encode(ErrorResponse(Error(code, message[:MAX_MESSAGE_LENGTH])))
        self.reply = Reply(status, body, [*JSON, *headers])


class refusing:
    """Turns what bad input raises into a 400 with the given code."""

    def __init__(self, code: str) -> None:
        self._code = code

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, RecursionError):
            raise Refusal(400, self._code, "the JSON is nested too deeply. Flatten it.") from None
        if isinstance(error, (ValueError, TypeError, OverflowError, msgspec.DecodeError)):
            raise Refusal(400, self._code, str(error)) from None


def moment(date: int) -> datetime:
    """From microseconds since 1970."""
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=date)


def no_such_loop(name: str) -> Refusal:
    message = f"there is no loop {name[:80]!r}. Make it with PUT /loops/NAME."
    return Refusal(404, "ResourceNotFound", message)
