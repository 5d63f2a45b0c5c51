"""Group commit: the requests that arrive during one commit share the next."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from feint.store.database import PATIENCE_SECONDS, Unavailable
from feint.store.events import Event, Signal
from feint.store.ledger import Ledger

COMMIT_PATIENCE_SECONDS = 30  # for a COMMIT that has been sent, and cannot be taken back


class Group:
    """Entries that become durable together. `done` then gives what `Ledger.append` returned."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.events: list[Event] = []
        self.signals: list[Signal] = []
        self.done: asyncio.Future[dict[tuple[int, str], Event]] = self._loop.create_future()
        # Either the commit takes this or the time-out does, so what got a 503 is not stored later.
        self._fate = threading.Lock()
        self._timer = self._loop.call_later(PATIENCE_SECONDS, self._time_out)
        self.done.add_done_callback(lambda _: self._timer.cancel())

    def claim(self) -> None:
        if not self._fate.acquire(blocking=False):
            raise Unavailable("the requests have been refused already.")

    def _time_out(self) -> None:
        if self._fate.acquire(blocking=False):
            self._give_up()
        else:
            self._timer = self._loop.call_later(COMMIT_PATIENCE_SECONDS, self._give_up)

    def _give_up(self) -> None:
        if not self.done.done():
            self.done.set_exception(Unavailable("the store has not answered in time."))


class Committer:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._thread = ThreadPoolExecutor(1, "commits")
        self._open: Group | None = None
        self._task: asyncio.Task[None] | None = None

    def group(self) -> Group:
        """The group that will be committed next. Add to it before awaiting anything."""
        if self._open is None or self._open.done.done():
            self._open = Group()
            self._task = self._task or asyncio.create_task(self._commit_groups())
        return self._open

    async def _commit_groups(self) -> None:
        loop = asyncio.get_running_loop()
        while (group := self._open) is not None:
            self._open = None
            if group.done.done():
                continue
            commit = loop.run_in_executor(
                self._thread, self._ledger.append, group.events, group.signals, group.claim
            )
            try:
                stored = await commit
            except Exception as error:
                if not group.done.done():
                    group.done.set_exception(error)
            else:
                if not group.done.done():
                    group.done.set_result(stored)
        self._task = None
