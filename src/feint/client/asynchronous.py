"""The client for asyncio."""

import asyncio
import logging
import math
import random
import secrets
import time
from contextlib import suppress
from typing import Any, Self
from urllib.parse import quote, urlsplit

import aiohttp
import msgspec

from feint.client.messages import FALLBACK, Actions, Choice, Rank, Slots, reward_call, slots_of

BASE = "/personalizer/v1.0"
BACKOFF_SECONDS = (0.02, 1.0)  # the first and the longest
LATE_ANSWER_SECONDS = 60
MOST_LATE_RANKS = 1000  # past which the service is not asked, and the baseline comes at once
COMPLAINT_SECONDS = 10

log = logging.getLogger(__name__)


class AsyncClient:
    """Decides through `feint serve`, over a pool of connections. Use it in one event loop.

    A decision that the service does not give within `timeout` seconds is the baseline, which is the
    first action. A reward is tried for `reward_timeout` seconds. No retry counts twice.
    """

    def __init__(
        self,
        url: str,
        key: str,
        *,
        loop: str | None = None,
        timeout: float = 1.0,
        reward_timeout: float = 10.0,
    ) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise ValueError("url must be like http://localhost:8000, with no user or password.")
        if not (isinstance(key, str) and key and key.isascii() and key.isprintable()):
            raise ValueError("key must be the service's API key, in printable ASCII.")
        for name, seconds in [("timeout", timeout), ("reward_timeout", reward_timeout)]:
            if not 0 < seconds < math.inf:
                raise ValueError(f"{name} is {seconds!r}. Give a positive number of seconds.")
        within = "" if loop is None else f"/loops/{quote(loop, safe='')}"
        root = url.rstrip("/").removesuffix(BASE)
        self._base, self._key = root + within + BASE, key
        self._timeout, self._reward_timeout = timeout, reward_timeout
        self._session: aiohttp.ClientSession | None = None
        self._late: set[asyncio.Task[None]] = set()
        self._quiet_until = 0.0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def decide(
        self, context: Any = None, actions: Actions = (), *, unit: Any = None, costs: Any = None
    ) -> Choice:
        """Draw an action. `actions` is a list, or a mapping from each to its features."""
        [choice] = await self._choose(Rank(context, actions, None, unit, costs))
        return choice

    async def rank(
        self,
        context: Any = None,
        k: int | None = None,
        actions: Actions = (),
        *,
        slots: Slots | None = None,
        unit: Any = None,
        costs: Any = None,
    ) -> list[Choice]:
        """Fill slots as `Bandit.rank` does. Each choice has an id of its own to reward."""
        return await self._choose(Rank(context, actions, slots_of(k, slots), unit, costs))

    async def reward(self, id: str | Choice, value: float) -> None:
        """Report what a choice earned. `ConnectionError` means that it was not acknowledged."""
        id = id.id if isinstance(id, Choice) else id
        path, body = reward_call(id, value)
        if not id.startswith(FALLBACK):
            await self._post(path, body, self._reward_timeout)

    async def close(self) -> None:
        """Give the withdrawals of late decisions a moment, and close the connections."""
        if self._late:
            await asyncio.wait(self._late, timeout=self._timeout)
        for task in self._late:
            task.cancel()
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    async def _choose(self, rank: Rank) -> list[Choice]:
        if len(self._late) >= MOST_LATE_RANKS:
            return rank.fallbacks()
        call = asyncio.create_task(
            self._post(rank.path, rank.body, self._timeout, LATE_ANSWER_SECONDS)
        )
        try:
            async with asyncio.timeout(self._timeout):
                return rank.choices(await asyncio.shield(call))
        except (TimeoutError, ConnectionError, asyncio.CancelledError) as error:
            late = asyncio.create_task(self._withdraw(rank, call))
            self._late.add(late)
            late.add_done_callback(self._late.discard)
            if isinstance(error, asyncio.CancelledError):
                raise
            if time.monotonic() > self._quiet_until:
                self._quiet_until = time.monotonic() + COMPLAINT_SECONDS
                log.warning(
                    "Showing the baseline: %s did not answer in time. %s", self._base, error
                )
            return rank.fallbacks()

    async def _withdraw(self, rank: Rank, call: asyncio.Task[bytes]) -> None:
        """The service may yet store a decision that nobody saw, and would learn that it failed."""
        try:
            await call
        except (ConnectionRefusedError, ValueError, PermissionError):
            return
        except ConnectionError:
            pass
        with suppress(OSError, ValueError):
            await self._post(f"/events/{rank.event}/withdraw", b"", LATE_ANSWER_SECONDS)

    async def _post(self, path: str, body: bytes, seconds: float, grace: float = 0) -> bytes:
        """Try for some seconds. The last try has `grace` seconds more to be answered."""
        if self._session is None:
            headers = {"Ocp-Apim-Subscription-Key": self._key, "Content-Type": "application/json"}
            self._session = aiohttp.ClientSession(headers=headers)
        session, mark = self._session, {"Idempotency-Key": secrets.token_hex(16)}
        (pause, longest), deadline = BACKOFF_SECONDS, time.monotonic() + seconds
        may_have_arrived = False
        while True:
            try:
                async with (
                    asyncio.timeout(deadline + grace - time.monotonic()),
                    session.post(
                        self._base + path, data=body, headers=mark, allow_redirects=False
                    ) as response,
                ):
                    status, answer = response.status, await response.read()
            except (aiohttp.ClientError, TimeoutError) as error:
                cause = str(error) or "it timed out"
                may_have_arrived |= not isinstance(error, aiohttp.ClientConnectorError)
            else:
                if status < 300:
                    return answer
                cause, may_have_arrived = _message(status, answer), True
                if status < 500 and status not in (408, 429):
                    raise (PermissionError if status in (401, 403) else ValueError)(cause)
            if time.monotonic() + pause >= deadline:
                failure = ConnectionError if may_have_arrived else ConnectionRefusedError
                raise failure(f"The service has not acknowledged the call: {cause}")
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, longest)


def _message(status: int, answer: bytes) -> str:
    with suppress(msgspec.DecodeError, KeyError, TypeError):
        return f"The service answered {status}: {msgspec.json.decode(answer)['error']['message']}"
    return f"The server answered {status}, but not as feint does. Check the URL."
