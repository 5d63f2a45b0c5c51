"""The client for ordinary code. It runs the asyncio client on a thread of its own."""

import asyncio
import os
import threading
import weakref
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, Self, TypeVar

from feint.client.asynchronous import AsyncClient
from feint.client.messages import Actions, Choice, Slots

T = TypeVar("T")


class _Runner:
    """An asyncio client on a thread of the process that made it."""

    def __init__(self, client: AsyncClient) -> None:
        self.client, self.process = client, os.getpid()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._serve, name="feint-client", daemon=True).start()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    def close(self) -> None:
        if self.process != os.getpid():  # the connections are the parent's
            _inherited.append(self)
            return
        closing = asyncio.run_coroutine_threadsafe(self.client.close(), self._loop)
        closing.add_done_callback(lambda _: self._loop.call_soon_threadsafe(self._loop.stop))
        if threading.current_thread().name != "feint-client":  # where a collection may run this
            closing.result()

    def _serve(self) -> None:
        self._loop.run_forever()
        self._loop.close()


_inherited: list[_Runner] = []  # never collected, which would close them for the parent too


class Client:
    """Decides through `feint serve`, over a pool of connections. Threads and forks may share it.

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
        self._new_client = partial(
            AsyncClient, url, key, loop=loop, timeout=timeout, reward_timeout=reward_timeout
        )
        self._runners: dict[int, _Runner] = {}  # by process
        self._runner()
        weakref.finalize(self, _close, self._runners)

    def __reduce__(self) -> tuple[Callable[[], Self], tuple[()]]:
        """A copy, as for a process pool, opens its own connections."""
        return partial(type(self), *self._new_client.args, **self._new_client.keywords), ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def decide(
        self, context: Any = None, actions: Actions = (), *, unit: Any = None, costs: Any = None
    ) -> Choice:
        """Draw an action. `actions` is a list, or a mapping from each to its features."""
        return self._run(lambda client: client.decide(context, actions, unit=unit, costs=costs))

    def rank(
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
        return self._run(
            lambda client: client.rank(context, k, actions, slots=slots, unit=unit, costs=costs)
        )

    def reward(self, id: str | Choice, value: float) -> None:
        """Report what a choice earned. `ConnectionError` means that it was not acknowledged."""
        self._run(lambda client: client.reward(id, value))

    def close(self) -> None:
        """Close the connections. A later call opens new ones."""
        _close(self._runners)

    def _run(self, call: Callable[[AsyncClient], Coroutine[Any, Any, T]]) -> T:
        runner = self._runner()
        return runner.run(call(runner.client))

    def _runner(self) -> _Runner:
        if (runner := self._runners.get(os.getpid())) is None:
            new = _Runner(self._new_client())
            if (runner := self._runners.setdefault(new.process, new)) is not new:
                new.close()  # another thread was first
        return runner


def _close(runners: dict[int, _Runner]) -> None:
    while runners:
        runners.popitem()[1].close()
