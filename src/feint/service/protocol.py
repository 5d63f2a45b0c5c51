"""The messages of Azure Personalizer's API, and its way of refusing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct

MAX_BODY_BYTES = 8 * 2**20
MAX_ACTIONS = 10_000
MAX_ID_LENGTH = 256
MAX_REWARD = 3.4e38  # the protocol's rewards are 32-bit floats
MAX_MESSAGE_LENGTH = 600

JSON = [("content-type", "application/json; charset=utf-8")]

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
Features = list[dict[str, Any]]


class Action(Struct, gc=False):
    id: Id
    features: Features


Actions = Annotated[list[Action], Meta(min_length=1, max_length=MAX_ACTIONS)]


class RankRequest(Struct, rename="camel", gc=False):
    """A choice to make. The first action that is not excluded is the baseline."""

    actions: Actions
    context_features: Features | None = None
    excluded_actions: list[str] | None = None
    event_id: Annotated[str, Meta(max_length=MAX_ID_LENGTH)] | None = None
    defer_activation: bool | None = None


class HalfReadRankRequest(RankRequest):
    actions: msgspec.Raw  # type: ignore[assignment]


class RankedAction(Struct, gc=False):
    id: str
    probability: float


class RankResponse(Struct, rename="camel", gc=False):
    """Show the action `rewardActionId`, and report its reward under `eventId`."""

    ranking: list[RankedAction]
    event_id: str
    reward_action_id: str


class RewardRequest(Struct, gc=False):
    """What the shown action earned. Higher is better."""

    value: Annotated[float, Meta(ge=-MAX_REWARD, le=MAX_REWARD)]


class ModelProperties(Struct, rename="camel"):
    creation_time: datetime
    last_modified_time: datetime


class DateRange(Struct, rename={"first": "from", "last": "to"}):
    first: datetime | None
    last: datetime | None


class LogProperties(Struct, rename="camel"):
    date_range: DateRange


class Error(Struct):
    code: str
    message: str


class ErrorResponse(Struct):
    error: Error


read_rank = msgspec.json.Decoder(HalfReadRankRequest).decode
read_actions = msgspec.json.Decoder(Actions).decode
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


@contextmanager
def refusing(code: str) -> Iterator[None]:
    """Turn what bad input raises into a 400 with the given code."""
    try:
        yield
    except (ValueError, TypeError, OverflowError, msgspec.DecodeError) as error:
        raise Refusal(400, code, str(error)) from None
    except RecursionError:
        raise Refusal(400, code, "the JSON is nested too deeply. Flatten it.") from None


def check_id(text: str) -> str:
    if not 0 < len(text) <= MAX_ID_LENGTH or "\0" in text:
        raise ValueError(
            f"the id {text[:40]!r} cannot be stored. "
            f"Use 1 to {MAX_ID_LENGTH} characters, none of them NUL."
        )
    return text


def moment(time: int) -> datetime:
    """A time in the ledger as a date."""
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time)
