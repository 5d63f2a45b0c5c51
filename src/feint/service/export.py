"""A store read from outside the service, which may be running meanwhile."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from feint import formats
from feint.bandit import Learner
from feint.service.database import Sqlite, is_url
from feint.service.events import Event, in_portions
from feint.service.history import final_events
from feint.service.ledger import Ledger
from feint.service.ranking import as_decision, read_question
from feint.service.replay import Replay
from feint.service.settings import SECOND

log = logging.getLogger(__name__)


def is_store(source: str) -> bool:
    return (is_url(source) and source.startswith("postgres")) or Sqlite(source).file.is_file()


def read_store(store: str | Path) -> formats.Log:
    """The events whose rewards are final, as they stand now."""
    reading = _Reading(store)

    def rows() -> Iterator[formats.Event]:
        for number, (event, reward) in enumerate(reading, 1):
            *_, context, menu = read_question(event.request)
            position, chances = event.served
            yield formats.Event(
                context,
                event.shown,
                reward,
                chances[position],
                formats.Offer(list(menu.features), list(menu.features.values())),
                chances,
                id=event.id,
                time=event.time / SECOND,
                line=number,
            )

    return formats.Log.of(rows, reading.name, "event")


def log_lines(store: str | Path) -> Iterator[str]:
    """The same events as lines of `Decision.to_json()`, each with its `reward`."""
    return (
        f'{as_decision(event, *event.served).to_json()[:-1]},"reward":{reward!r}}}\n'
        for event, reward in _Reading(store)
    )


def rebuild(store: str | Path) -> Learner:
    """Learn the model afresh from the ledger, without the latest snapshot."""
    reading = _Reading(store)
    head = reading.head
    with Ledger(reading.store) as ledger:
        replay = Replay.from_origin(ledger, head)
        replay.advance(ledger, head.clock)
    replay.bandit.min_exploration = head.settings.exploration_percentage
    return replay.bandit


class _Reading:
    """A store as it was at one moment. Each pass over it gives the same events."""

    def __init__(self, store: str | Path) -> None:
        self.store, self._explained = str(store), False
        with Ledger(self.store) as ledger:
            if not ledger.exists():
                raise FileNotFoundError(
                    f"there is no store at {ledger.name}. Give the value of `feint serve --store`."
                )
            self.name, self.head = ledger.name, ledger.head()

    def __iter__(self) -> Iterator[tuple[Event, float]]:
        rules = self.head.settings.rules
        with Ledger(self.store) as ledger:
            for portion in in_portions(self._final_events(ledger)):
                if not ledger.load_requests(portion):
                    raise OSError(
                        f"events were deleted from {self.name} as it was read. Try again."
                    )
                for event in portion:
                    yield event, cast(float, event.outcome(rules).reward)
                    event.request = b""  # its page of events outlives the portion

    def _final_events(self, ledger: Ledger) -> Iterator[Event]:
        waiting = yield from final_events(ledger, self.head)
        if waiting and not self._explained:
            self._explained = True
            log.warning(
                "The last %d decisions are left out, from the first that still waits for its "
                "reward (rewardWaitTime is %s).",
                ledger.count_decisions(waiting - 1, self.head.clock),
                self.head.settings.reward_wait_time,
            )
