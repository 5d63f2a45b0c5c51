"""A worker process. It answers rank, reward and activate, and passes the rest to the office."""

import asyncio
import gc
import logging
import os
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any

from granian.rsgi.types import RSGIProtocolClosed, RSGIReadError

from feint.service.bulletin import Subscription, Timing
from feint.service.commits import Committer
from feint.service.database import Unavailable
from feint.service.events import Signal
from feint.service.keys import holds_key
from feint.service.ledger import Ledger
from feint.service.link import connect
from feint.service.protocol import (
    DONE,
    MAX_BODY_BYTES,
    Refusal,
    Reply,
    check_id,
    json_reply,
    read_reward,
    refusing,
)
from feint.service.ranking import answer, decide, read_question
from feint.service.routes import route

MOST_UNREPORTED_TIMINGS = 100_000
COMPLAINT_SECONDS = 10
DISCARD_SECONDS, SILENCE_SECONDS = 5, 0.5  # for the rest of a body that is too large

log = logging.getLogger(__name__)


class Worker:
    """The RSGI application."""

    def __init__(self, store: str, key: str, office_address: Any, bulletin_address: Any) -> None:
        logging.basicConfig(format="%(message)s")
        self._key = key.encode()
        self._committer = Committer(Ledger(store))
        self._office = connect(office_address)
        self._timings: deque[Timing] = deque(maxlen=MOST_UNREPORTED_TIMINGS)
        self._news, self._quiet_until = Subscription(bulletin_address), 0.0
        gc.freeze()  # a collection that walked all of numba would stall every request
        threading.Thread(target=self._follow_news, daemon=True).start()

    async def __call__(self, scope: Any, proto: Any) -> None:
        started, name, headers = time.perf_counter(), "unknown", scope.headers
        method = "GET" if scope.method == "HEAD" else scope.method
        try:
            if scope.path != "/health" and not holds_key(self._key, method, headers):
                raise _unauthorized(method)
            name, event_id = route(method, scope.path)
            body = b"" if method == "GET" else await _read_body(headers, proto)
            if name == "rank":
                reply = await self._rank(body)
            elif name in ("reward", "activate"):
                reply = await self._signal(event_id, body if name == "reward" else None)
            elif name == "health":
                await self._committer.group().done
                reply = json_reply({"status": "ok"})
            else:
                reply = await asyncio.to_thread(self._office.answer, name, body)
        except Refusal as refusal:
            reply = refusal.reply
        except Unavailable as error:
            reply = self._unavailable(error)
        except (RSGIProtocolClosed, RSGIReadError):
            return
        except Exception:
            log.exception("The operation %s failed", name)
            reply = Refusal(500, "InternalServerError", "see the server's log.").reply
        proto.write_bytes(reply.status, list(reply.headers), reply.body)
        self._timings.append((name, reply.status, time.perf_counter() - started))

    async def _rank(self, body: bytes) -> Reply:
        with refusing("InvalidRankRequest"):
            question = read_question(body)
            event = decide(self._news.bandit, question, self._news.settings.learning_mode)
        group = self._committer.group()
        group.events.append(event)
        if stored := (await group.done).get(event.id):
            question, event = read_question(stored.request), stored
        return json_reply(answer(question.menu, event), 201)

    async def _signal(self, event_id: str, body: bytes | None) -> Reply:
        with refusing("InvalidEventIdToActivate" if body is None else "InvalidRewardRequest"):
            signal = Signal(check_id(event_id), None if body is None else read_reward(body).value)
        group = self._committer.group()
        group.signals.append(signal)
        await group.done
        return DONE

    def _unavailable(self, error: Unavailable) -> Reply:
        if time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + COMPLAINT_SECONDS
            log.error("Answering 503, because %s", error)
        message = "the store cannot be reached, or is full. Try again."
        return Refusal(503, "ServiceUnavailable", message, ("retry-after", "1")).reply

    def _follow_news(self) -> None:
        """Also ends this process with its parent: a killed server must not hold its port."""
        try:
            while True:
                self._news.renew([self._timings.popleft() for _ in range(len(self._timings))])
        except (EOFError, OSError):
            pass
        except Exception:
            log.exception("This worker cannot take up the new model")
        os._exit(1)


def _unauthorized(method: str) -> Refusal:
    message = "the key is missing or wrong. Send it in the header Ocp-Apim-Subscription-Key."
    challenge = [("www-authenticate", 'Basic realm="feint"')] if method == "GET" else []
    return Refusal(401, "InvalidApiAccess", message, *challenge)


async def _read_body(headers: Any, proto: Any) -> bytes:
    length = None if "transfer-encoding" in headers else headers.get("content-length")
    if length is not None and int(length) <= MAX_BODY_BYTES:
        return await proto.read()  # type: ignore[no-any-return]
    body, size, reader, ended = bytearray(), int(length or 0), proto.reader(), False
    while size <= MAX_BODY_BYTES and not ended:
        chunk, ended = await reader.read()
        body += chunk
        size += len(chunk)
    if size <= MAX_BODY_BYTES:
        return bytes(body)
    # Most clients read no answer until they have sent everything.
    with suppress(TimeoutError):
        async with asyncio.timeout(DISCARD_SECONDS):
            while not ended:
                _, ended = await asyncio.wait_for(reader.read(), SILENCE_SECONDS)
    message = f"the body is over the limit of {MAX_BODY_BYTES // 2**20} MiB. Send less."
    raise Refusal(413, "PayloadSizeExceeded", message)
