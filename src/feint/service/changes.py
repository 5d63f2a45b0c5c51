"""Changes to a store other than new entries. Every replica follows them through the head."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from feint.bandit import Learner
from feint.service.ledger import Ledger
from feint.service.replay import Replay, Superseded
from feint.service.settings import DAY, Settings
from feint.service.tally import Tally


def configure(ledger: Ledger, changes: dict[str, Any]) -> Settings:
    """Change settings. New reward rules start a generation, which is learned from the origin."""
    with ledger.exclusively() as head:
        settings = head.settings.updated(changes)
        same_rules = settings.rules == head.settings.rules
        ledger.amend(settings, head.generation if same_rules else head.clock)
    return settings


def replace_model(ledger: Ledger, bandit: Learner | None = None) -> None:
    """Go on with the given bandit, or an untrained one. It learns the events that still wait."""

    def replace(replay: Replay) -> None:
        replay.bandit = bandit or Learner(explorer=replay.bandit.explorer)
        replay.progress.created = replay.progress.modified = replay.position

    _start_again(ledger, replace, learn=False)


def delete_log(ledger: Ledger) -> None:
    """Delete every entry. The model keeps what it has learned."""

    def forget(replay: Replay) -> None:
        replay.progress.eras, replay.progress.tally = [], Tally()

    ledger.delete(_start_again(ledger, forget, learn=True))


def apply_retention(ledger: Ledger) -> None:
    """Move the origin past the events that have outlived the retention, and delete them."""
    head = ledger.head()
    if head.settings.log_retention_days < 0:
        return
    cutoff = head.now - head.settings.log_retention_days * DAY
    times = [ledger.nth_time("decisions", 0, 1), ledger.nth_time("signals", 0, 1)]
    if all((time or cutoff) > cutoff - head.settings.rules.wait for time in times):
        return
    cutoff = min(cutoff, ledger.tick())
    with suppress(Superseded):  # the next round will see the new state
        replay = Replay.from_origin(ledger, head)
        replay.advance(ledger, cutoff)
        snapshot = replay.snapshot()
        with ledger.exclusively() as present:
            if not replay.holds(present):
                return
            ledger.snapshots.keep("origin", snapshot)
        ledger.delete(cutoff - max(era.rules.wait for era in replay.progress.eras))


def _start_again(ledger: Ledger, change: Callable[[Replay], None], *, learn: bool) -> int:
    """Make the present state, changed, the origin of a new generation. Return its time."""
    while True:
        with suppress(Superseded):
            head = ledger.head()
            replay = Replay.resume(ledger, head)
            now = ledger.tick()
            replay.advance(ledger, now, learn=learn)
            change(replay)
            snapshot = replay.snapshot()._replace(generation=now)
            with ledger.exclusively() as present:
                if replay.holds(present):
                    ledger.snapshots.keep("origin", snapshot)
                    ledger.snapshots.keep("latest", snapshot)
                    ledger.amend(present.settings, now)
                    return now
