"""Changes to a loop other than new entries. Every replica follows them through its revision."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from feint.api import Bandit
from feint.service.controls import CONTROLS, check_settings, take_settings
from feint.service.progress import Progress
from feint.service.publisher import SerialisedModel
from feint.service.replay import Replay
from feint.service.tally import Tally
from feint.store.clock import DAY, SECOND
from feint.store.ledger import FOREVER, TABLES, Head, Ledger
from feint.store.loops import Loop
from feint.store.requests import integers_among
from feint.store.settings import Settings
from feint.store.snapshots import Snapshot, Superseded

MAX_LOOPS = 1000
CATCH_UP_SECONDS = 3  # for a model that is about to be replaced

T = TypeVar("T")


class NoSuchLoop(LookupError):
    pass


def create_loop(
    ledger: Ledger, name: str, bandit: Bandit, settings: Settings, **fields: Any
) -> Loop:
    """Make a loop, or return the one that another replica has just made."""
    bandit = SerialisedModel.of(bandit).open()  # without a wait, which is the loop's
    settings = take_settings(bandit, settings)
    contents = bandit.to_bytes()
    with ledger.exclusively() as head:
        if existing := ledger.loops.named(name):
            return existing
        if sum(loop.name is not None for loop in ledger.loops.changed_after(0)) >= MAX_LOOPS:
            raise ValueError(f"the store has {MAX_LOOPS:,} loops, the limit. Delete one first.")
        loop = Loop(ledger.loops.new_id(), name, 0, 0, 0, settings, "", None, None)
        loop = ledger.loops.put(loop._replace(**fields))
        progress = Progress(
            head.date, head.date, rounds=bandit.rounds, integers=integers_among(bandit.actions)
        )
        snapshots, model = ledger.snapshots(loop), ledger.write_model(loop, contents).model
        first = Snapshot(0, 0, model, msgspec.json.encode(progress))
        snapshots.place("origin", first)
        snapshots.place("latest", first)
        snapshots.add_version(model, head.date, "created", bandit.rounds)
    return loop


def delete_loop(ledger: Ledger, loop: Loop) -> None:
    with ledger.exclusively() as head:
        present = _present(ledger, loop)
        ledger.loops.put(present._replace(name=None, generation=head.clock))
        ledger.snapshots(loop).drop_all()
    purge(ledger, loop)
    ledger.database.erase_deleted()


def purge(ledger: Ledger, deleted: Loop) -> None:
    ledger.delete(deleted, FOREVER)
    ledger.delete_unused_models(deleted)


def amend(ledger: Ledger, loop: Loop, **fields: Any) -> None:
    with ledger.exclusively():
        ledger.loops.put(_present(ledger, loop)._replace(**fields))


def configure(ledger: Ledger, loop: Loop, changes: dict[str, Any]) -> Settings:
    """Change settings. New reward rules start a generation, which is learned from the origin."""

    def attempt(loop: Loop) -> Settings:
        settings = loop.settings.updated(changes)
        if any(getattr(settings, name) != getattr(loop.settings, name) for name in CONTROLS):
            check_settings(Replay.resume(ledger, loop).bandit(ledger), settings)
        if bool(settings.frozen) != bool(loop.settings.frozen):
            replay = _caught_up(ledger, loop)
            written = replay.write_model(ledger)
            with _new_generation(ledger, loop._replace(settings=settings), replay) as head:
                model = _start_from(ledger, replay, ledger.snapshots(loop).whole(written))
                if settings.frozen:
                    rounds = replay.bandit(ledger).rounds
                    ledger.snapshots(loop).add_version(model, head.date, "frozen", rounds)
            return settings
        with _unchanged(ledger, loop) as head:
            same_rules = settings.rules == loop.settings.rules
            generation = loop.generation if same_rules else head.clock
            ledger.loops.put(loop._replace(settings=settings, generation=generation))
        return settings

    return _retried(ledger, loop, attempt)


def replace_model(ledger: Ledger, loop: Loop, bandit: Bandit | None, reason: str) -> None:
    """Go on with the given bandit, or an untrained one. It learns the events that still wait.

    The model that it replaces is kept as a version.
    """

    def attempt(loop: Loop) -> None:
        if given := bandit and SerialisedModel.of(bandit).open():
            loop = loop._replace(settings=take_settings(given, loop.settings))
        snapshots, replay, now = ledger.snapshots(loop), Replay.resume(ledger, loop), ledger.tick()
        deadline = time.monotonic() + CATCH_UP_SECONDS
        while replay.step(ledger, now) and time.monotonic() < deadline:
            pass
        old, outgoing = replay.bandit(ledger), replay.write_model(ledger)
        is_kept = any(version.rounds == old.rounds for version in snapshots.versions()[:1])
        replay.learns = False
        replay.advance(ledger, now)
        new = given or Bandit(explorer=old.explorer)
        incoming = ledger.write_model(loop, new.to_bytes())
        with _new_generation(ledger, loop, replay) as head:
            progress = replay.progress
            progress.created = progress.modified = head.date
            progress.rounds = new.rounds
            progress.integers = integers_among(new.actions) if bandit else progress.integers
            if not is_kept:
                snapshots.add_version(snapshots.whole(outgoing), head.date, "replaced", old.rounds)
            model = _start_from(ledger, replay, snapshots.whole(incoming))
            snapshots.add_version(model, head.date, reason, new.rounds)

    _retried(ledger, loop, attempt)
    ledger.delete_unused_models(loop)


def delete_log(ledger: Ledger, loop: Loop) -> None:
    """Delete every entry. The models keep what they have learned, but none of their rounds."""

    def attempt(loop: Loop) -> int:
        replay = _caught_up(ledger, loop)
        progress = replay.progress
        progress.cursor, progress.open, progress.tally = replay.position, [], Tally()
        replay.bandit(ledger).forget_history()
        written = replay.write_model(ledger)
        with _new_generation(ledger, loop, replay):
            _start_from(ledger, replay, ledger.snapshots(loop).whole(written))
        return replay.position

    _erase(ledger, loop, _retried(ledger, loop, attempt))


def apply_retention(ledger: Ledger, loop: Loop) -> None:
    """Move the origin past the events that have outlived the retention, and delete them."""

    def attempt(loop: Loop) -> int | None:
        days, wait = loop.settings.log_retention_days, loop.settings.rules.wait
        through = ledger.head().now - days * DAY - wait
        first = min(ledger.nth_time(table, loop, 0, 1) for table in TABLES)
        if days < 0 or first > through:
            return None
        origin, latest = Replay.from_origin(ledger, loop), _caught_up(ledger, loop)
        origin.advance(ledger, through + wait)
        for replay in (origin, latest):
            replay.bandit(ledger).forget_history((through + 1) / SECOND)
        first_model, last_model = origin.write_model(ledger), latest.write_model(ledger)
        snapshots = ledger.snapshots(loop)
        with _new_generation(ledger, loop, origin, latest):
            snapshots.place("origin", origin.snapshot(snapshots.whole(first_model)))
            snapshots.place("latest", latest.snapshot(snapshots.whole(last_model)))
        return through

    if (through := _retried(ledger, loop, attempt)) is not None:
        _erase(ledger, loop, through)


def _erase(ledger: Ledger, loop: Loop, through: int) -> None:
    """Delete entries, and every other copy of their contexts."""

    def strip_versions(loop: Loop) -> None:
        snapshots = ledger.snapshots(loop)
        for version in snapshots.versions():
            if version.has_history:
                bandit = Bandit.from_bytes(snapshots.model(version.model))
                bandit.forget_history()
                written = ledger.write_model(loop, bandit.to_bytes())
                with ledger.exclusively():
                    snapshots.strip_version(version.number, snapshots.whole(written))

    _retried(ledger, loop, strip_versions)
    ledger.delete(loop, through)
    ledger.delete_unused_models(loop)
    ledger.database.erase_deleted()


def _retried(ledger: Ledger, loop: Loop, attempt: Callable[[Loop], T]) -> T:
    """Try until no other change comes between."""
    while True:
        loop = _present(ledger, loop)
        try:
            result = attempt(loop)
        except Superseded:
            continue
        return result


def _present(ledger: Ledger, loop: Loop) -> Loop:
    present = ledger.loops.again(loop)
    if present.name is None:
        raise NoSuchLoop(loop.name)
    return present


def _caught_up(ledger: Ledger, loop: Loop) -> Replay:
    replay = Replay.resume(ledger, loop)
    replay.advance(ledger, ledger.tick())
    return replay


@contextmanager
def _unchanged(ledger: Ledger, loop: Loop) -> Iterator[Head]:
    with ledger.exclusively() as head:
        if ledger.loops.again(loop).revision != loop.revision:
            raise Superseded
        yield head


@contextmanager
def _new_generation(ledger: Ledger, loop: Loop, *replays: Replay) -> Iterator[Head]:
    """A transaction in which to place the snapshots of these replays, the origin's first."""
    with _unchanged(ledger, loop) as head:
        progress = replays[0].progress
        origin = min(progress.open, default=progress.cursor + 1) - 1
        loop = ledger.loops.put(loop._replace(generation=replays[-1].position, origin=origin))
        for replay in replays:
            replay.loop = loop
        yield head


def _start_from(ledger: Ledger, replay: Replay, model: int) -> int:
    snapshots, snapshot = ledger.snapshots(replay.loop), replay.snapshot(model)
    snapshots.place("origin", snapshot)
    snapshots.place("latest", snapshot)
    return model
