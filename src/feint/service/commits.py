"""Group commit: the requests that arrive during one commit share the next."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from feint.service.database import PATIENCE_SECONDS, Unavailable
from feint.service.events import Event, Signal
from feint.service.ledger import Ledger


class Group:
    """Entries that become durable together. `done` then gives what `Ledger.append` returned."""

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.events: list[Event] = []
        self.signals: list[Signal] = []
        self.done: asyncio.Future[dict[str, Event]] = loop.create_future()
        timer = loop.call_later(PATIENCE_SECONDS, self._give_up)
        self.done.add_done_callback(lambda _: timer.cancel())

    def _give_up(self) -> None:
        if not self.done.done():
            silence = f"the store has not answered for {PATIENCE_SECONDS} seconds."
            self.done.set_exception(Unavailable(silence))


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
                self._thread, self._ledger.append, group.events, group.signals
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
