"""A loop's events, read from outside the service, which may be running meanwhile."""

import logging
import os
from collections.abc import Iterator

from feint.store import schema
from feint.store.events import Event, in_portions
from feint.store.ledger import Ledger
from feint.store.locations import split_loop

EVENTS_PER_PAGE = 1000

log = logging.getLogger(__name__)


class History:
    """A loop as it was at one moment. Each pass over it gives the same events."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        self._store, name = split_loop(os.fspath(source))
        self._explained = False
        with self.ledger() as ledger:
            self.name, self.head, loop = ledger.name, ledger.head(), ledger.loops.named(name)
        if loop is None:
            raise ValueError(f"the store {self.name} has no loop {name!r}. See GET /loops.")
        self.loop = loop

    def ledger(self) -> Ledger:
        """A connection for reading, whatever the store's format."""
        with Ledger(self._store) as ledger:
            version = schema.version_of(ledger.database)
        if version is None:
            raise FileNotFoundError(
                f"there is no store at {ledger.name}. Give the value of `feint serve --store`."
            )
        if version < schema.VERSION:
            schema.view_as_current(ledger.database)
        return ledger

    def __iter__(self) -> Iterator[tuple[Event, list[float]]]:
        """The shown events and their rewards."""
        rules = self.loop.settings.rules
        with self.ledger() as ledger:
            for portion in in_portions(self._final_events(ledger)):
                if not ledger.load_requests(portion):
                    raise OSError(
                        f"events were deleted from {self.name} as it was read. Try again."
                    )
                for event in portion:
                    yield event, event.outcome(rules).rewards
                    event.request = b""  # its page of events outlives the portion

    def _final_events(self, ledger: Ledger) -> Iterator[Event]:
        """Going past an event that still waits would pick out the rewarded, and flatter them."""
        head, rules, after = self.head, self.loop.settings.rules, 0
        while page := ledger.decisions(self.loop, after, head.clock, EVENTS_PER_PAGE):
            for event in ledger.load_signals(page, head.clock):
                time, rewards = event.outcome(rules)
                if rewards and time > head.now:
                    return self._explain(ledger, event)
                if rewards:
                    yield event
            after = page[-1].time

    def _explain(self, ledger: Ledger, waiting: Event) -> None:
        if not self._explained:
            self._explained = True
            log.warning(
                "The last %d decisions are left out, from the first that still waits for its "
                "reward (rewardWaitTime is %s).",
                ledger.count("decisions", self.loop, waiting.time - 1, self.head.clock),
                self.loop.settings.reward_wait_time,
            )
