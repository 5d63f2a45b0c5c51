"""A worker process. It answers the calls on events, and passes the rest to its parent."""

import asyncio
import gc
import hashlib
import logging
import os
import secrets
import threading
import time
from contextlib import suppress
from typing import Any

from granian.rsgi.types import RSGIProtocolClosed, RSGIReadError

from feint.service.commits import Committer
from feint.service.keys import Access, access_of
from feint.service.link import connect
from feint.service.protocol import (
    DONE,
    HTML,
    MAX_BODY_BYTES,
    MAX_MODEL_BYTES,
    Refusal,
    Reply,
    json_reply,
    no_such_loop,
    read_reward,
    read_slot_rewards,
    refusing,
)
from feint.service.publisher import Subscription
from feint.service.ranking import answer, decide, first_question
from feint.service.routes import LOOP, Request, Target, parse, route
from feint.service.timings import Timings, record
from feint.store.database import Unavailable
from feint.store.events import WITHDRAWAL, Signal
from feint.store.ledger import Ledger
from feint.store.locations import DEFAULT_LOOP
from feint.store.loops import Loop
from feint.store.requests import check_id, read_question

COMPLAINT_SECONDS = 10
DISCARD_SECONDS, SILENCE_SECONDS = 5, 0.5  # for the rest of a body that is too large
_SIGN_IN = "Sign in with any user name, and the key as the password."

log = logging.getLogger(__name__)


class Worker:
    """The RSGI application."""

    def __init__(self, store: str, key: str, admin_address: Any, publisher_address: Any) -> None:
        logging.basicConfig(format="%(message)s")
        self._key = key.encode()
        with Ledger(store) as ledger, suppress(Unavailable):
            ledger.head()  # sets this process's clock, before anyone can change the system's
        self._committer = Committer(ledger)
        self._admin = connect(admin_address)
        self._timings: Timings = {}
        self._waking: dict[int, asyncio.Future[None]] = {}
        self._news, self._quiet_until = Subscription(publisher_address), 0.0
        gc.freeze()  # a collection that walked all of numba would stall every request
        threading.Thread(target=self._follow_news, daemon=True).start()

    async def __call__(self, scope: Any, proto: Any) -> None:
        started, name, headers = time.perf_counter(), "unknown", scope.headers
        method = "GET" if scope.method == "HEAD" else scope.method
        try:
            target = parse(scope.path)
            loop = self._news.loops.get(target.loop) or await self._new_loop(target.loop)
            access = access_of(self._key, loop, method, headers)
            if not access and target.template != "/health":
                raise _unauthorized(method, headers)
            if target.template in (LOOP, "/"):
                target = _loop_or_dashboard(target, method, headers)
            name, _, _, _, _, _, needs = route(method, target.template)
            if access < needs:
                raise Refusal(403, "InvalidApiAccess", "this key does not allow that call.")
            limit = MAX_MODEL_BYTES if name == "import_model" else MAX_BODY_BYTES
            body = b"" if method == "GET" else await _read_body(headers, proto, limit)
            if needs > Access.RANK:
                request = Request(target, access, body, _url_of(scope, target))
                reply = await asyncio.to_thread(self._admin.answer, name, request)
            elif loop is None:
                raise no_such_loop(target.loop)
            elif name in ("rank", "rank_slots"):
                reply = await self._rank(loop, body, name == "rank_slots", headers)
            elif name == "health":
                await self._committer.group().done
                reply = json_reply({"status": "ok"})
            else:
                signals = _read_signals(name, loop, target.argument, body, headers)
                group = self._committer.group()
                group.signals += signals
                await group.done
                reply = DONE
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
        record(self._timings, name, reply.status, time.perf_counter() - started)

    async def _new_loop(self, name: str) -> Loop | None:
        await asyncio.to_thread(self._admin.refresh)
        return self._news.loops.get(name)

    async def _rank(self, loop: Loop, body: bytes, multi_slot: bool, headers: Any) -> Reply:
        while (model := self._news.models.get(loop.id)) is None:
            await self._wake(loop)
        bandit, integers = model
        with refusing("InvalidRankRequest"):
            question = read_question(body, multi_slot, integers)
            given = question.request.event_id
            event = decide(bandit, loop, question, check_id(given) if given else _id(headers, body))
        group = self._committer.group()
        group.events.append(event)
        stored = (await group.done).get((loop.id, event.id))
        if stored is not None:
            question, event = first_question(question, stored), stored
        return json_reply(answer(question, event), 201)

    async def _wake(self, loop: Loop) -> None:
        """Have the parent send a loop's model, asking once for all the requests that wait."""
        if loop.id not in self._waking:
            call = asyncio.ensure_future(asyncio.to_thread(self._admin.serve_loop, loop.id))
            call.add_done_callback(lambda _: self._waking.pop(loop.id))
            self._waking[loop.id] = call
        await asyncio.shield(self._waking[loop.id])
        if self._news.loops.get(str(loop.name), ())[:1] != loop[:1]:
            raise no_such_loop(str(loop.name))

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
                self._news.renew(self._timings.copy())
        except (EOFError, OSError):
            pass
        except Exception:
            log.exception("This worker cannot take up the new model")
        os._exit(1)


def _read_signals(name: str, loop: Loop, event: str, body: bytes, headers: Any) -> list[Signal]:
    if not name.startswith("reward"):
        with refusing("InvalidEventIdToActivate"):
            slot = WITHDRAWAL if name == "withdraw" else None
            return [Signal(loop.id, check_id(event), None, slot)]
    with refusing("InvalidRewardRequest"):
        check_id(event)
        rewards: list[tuple[float, str | None]] = (
            [(read_reward(body).value, None)]
            if name == "reward"
            else [(one.value, check_id(one.slot_id)) for one in read_slot_rewards(body).reward]
        )
    digest = _retry_digest(headers, body)
    token = int.from_bytes(digest[:7]) if digest else None
    return [
        Signal(loop.id, event, reward, slot, token and token + number)
        for number, (reward, slot) in enumerate(rewards)
    ]


def _retry_digest(headers: Any, body: bytes) -> bytes | None:
    """What the tries of one call have in common, if its client marks them."""
    mark = headers.get("idempotency-key") or headers.get("x-ms-client-request-id")
    return hashlib.sha256(b"%b\n%b" % (mark.encode(), body)).digest()[:16] if mark else None


def _id(headers: Any, body: bytes) -> str:
    """An event's id. It starts with the time if it can, since an index takes those much faster."""
    if digest := _retry_digest(headers, body):
        return digest.hex()
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"


def _url_of(scope: Any, target: Target) -> str:
    root = f"{scope.scheme}://{scope.headers.get('host') or scope.server}"
    return root if target.loop == DEFAULT_LOOP else f"{root}/loops/{target.loop}"


def _loop_or_dashboard(target: Target, method: str, headers: Any) -> Target:
    """Their paths differ only by a last slash, which people get wrong."""
    if method == "GET" and _is_browser(headers):
        return target._replace(template="/")
    if method == "PUT" and target.loop != DEFAULT_LOOP:
        return target._replace(template=LOOP)
    return target


def _is_browser(headers: Any) -> bool:
    return "text/html" in headers.get("accept", "")


def _unauthorized(method: str, headers: Any) -> Refusal:
    message = "the key is missing or wrong. Send it in the header Ocp-Apim-Subscription-Key."
    if method != "GET":
        return Refusal(401, "InvalidApiAccess", message)
    challenge = ("www-authenticate", 'Basic realm="feint: the key is the password"')
    refusal = Refusal(401, "InvalidApiAccess", f"{message} In a browser: {_SIGN_IN}", challenge)
    if _is_browser(headers):
        page = (
            '<!doctype html><meta name="viewport" content="width=device-width">'
            f"<title>Sign in</title><p>The key is missing or wrong. {_SIGN_IN}</p>"
        )
        refusal.reply = Reply(401, page.encode(), [*HTML, challenge])
    return refusal


async def _read_body(headers: Any, proto: Any, limit: int) -> bytes:
    length = None if "transfer-encoding" in headers else headers.get("content-length")
    if length is not None and int(length) <= limit:
        return await proto.read()  # type: ignore[no-any-return]
    body, size, reader, ended = bytearray(), int(length or 0), proto.reader(), False
    while size <= limit and not ended:
        chunk, ended = await reader.read()
        body += chunk
        size += len(chunk)
    if size <= limit:
        return bytes(body)
    # Most clients read no answer until they have sent everything.
    with suppress(TimeoutError):
        async with asyncio.timeout(DISCARD_SECONDS):
            while not ended:
                _, ended = await asyncio.wait_for(reader.read(), SILENCE_SECONDS)
    message = f"the body is over the limit of {limit // 2**20} MiB. Send less."
    raise Refusal(413, "PayloadSizeExceeded", message)
