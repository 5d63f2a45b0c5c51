"""A loop read from outside the service, which may be running meanwhile."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from feint.api import Bandit
from feint.formats.store import read_store
from feint.service.controls import apply_settings
from feint.service.replay import Replay
from feint.store.clock import SECOND
from feint.store.history import History
from feint.store.requests import read_question, shown
from feint.store.snapshots import Superseded

__all__ = ["log_lines", "read_store", "rebuild"]


def log_lines(store: str | Path) -> Iterator[str]:
    """The events whose rewards are final, as lines of `Decision.to_json()` with a `reward`."""
    return _lines(History(store))


def rebuild(store: str | Path) -> Bandit:
    """Learn the model afresh from the ledger, without the latest snapshot."""
    while True:
        history = History(store)
        with history.ledger() as ledger, suppress(Superseded):
            replay = Replay.from_origin(ledger, history.loop)
            replay.advance(ledger, history.head.clock)
            return apply_settings(
                replay.bandit(ledger), history.loop.settings, replay.progress.integers
            )


def _lines(history: History) -> Iterator[str]:
    for event, rewards in history:
        question, group = read_question(event.request, event.is_multi_slot), event.draws[0].group
        choices = shown(event, question)
        for slot, (choice, reward) in enumerate(zip(choices, rewards, strict=True)):
            extra: dict[str, object] = {"reward": reward}
            if event.mode != "Online":
                extra["randomised"] = False
            if event.is_multi_slot:
                extra["page"] = event.id
            number = slot if event.is_multi_slot else None
            decision = choice.as_decision(event.row_id(slot), event.date / SECOND, number)
            line = decision.of_unit(
                question.request.unit, group.held_out if group else None
            ).to_json()
            yield f"{line[:-1]},{msgspec.json.encode(extra).decode()[1:]}\n"
