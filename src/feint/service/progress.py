"""What a snapshot holds besides the model."""

import msgspec
from msgspec import Struct, field

from feint.service.tally import Tally
from feint.store.events import Event
from feint.store.settings import Rules
from feint.store.snapshots import Snapshot


class Era(Struct, frozen=True):
    """The rules for the decisions after a time, up to the next era."""

    after: int
    rules: Rules


class EarlyLessons(Struct, frozen=True):
    """A store of format 1 had learned every event that was final by its position, in any order."""

    position: int
    eras: list[Era]

    def rewards_of(self, event: Event) -> list[float] | None:
        """What it learned of an event, if anything."""
        if event.time > self.position:
            return None
        final, rewards = event.outcome(self._rules(event))
        return rewards if final <= self.position else None

    def is_in_lift(self, event: Event) -> bool:
        return event.time + self._rules(event).wait <= self.position

    def _rules(self, event: Event) -> Rules:
        return next(era.rules for era in reversed(self.eras) if event.time > era.after)


class Progress(Struct):
    created: int  # dates
    modified: int
    cursor: int = 0  # the decisions up to this time are learned, apart from those in `open`
    open: list[int] = field(default_factory=list)
    excused: int = 0  # open ones up to this time hold nothing up
    rounds: int = 0
    integers: frozenset[int] = frozenset()
    early: EarlyLessons | None = None
    tally: Tally = field(default_factory=Tally)


class _Format1(Struct):
    eras: list[Era] | None = None


def read_progress(snapshot: Snapshot) -> Progress:
    progress = msgspec.json.decode(snapshot.progress, type=Progress)
    eras = msgspec.json.decode(snapshot.progress, type=_Format1).eras
    if eras is not None:
        progress.cursor, progress.rounds = snapshot.position, progress.tally.learned
    if eras:
        longest = max(era.rules.wait for era in eras)
        progress.cursor = max(eras[0].after, snapshot.position - longest)
        progress.early = EarlyLessons(snapshot.position, eras)
    return progress
