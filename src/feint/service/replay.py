"""The model as a function of the ledger.

Events are learned in the order in which their rewards became final, which the ledger alone
determines. A snapshot holds the model together with its position in that order. So no crash can
lose or repeat a lesson, and replicas arrive at the same model with no leader among them.
"""

import logging
import math
from typing import Self

import msgspec
from msgspec import Struct, field

from feint.bandit import Learner
from feint.service.events import Event, in_portions
from feint.service.ledger import Head, Ledger
from feint.service.ranking import teach
from feint.service.settings import Rules
from feint.service.snapshots import Snapshot
from feint.service.tally import Tally

ENTRIES_PER_STEP = 256

log = logging.getLogger(__name__)


class Superseded(Exception):
    """The model was replaced, or entries were deleted, while the ledger was being read."""


class Era(Struct, frozen=True):
    """The rules for the decisions after a time, up to the next era.

    New rules apply to all decisions after the origin. Those before it keep theirs, since the
    origin may have learned them already.
    """

    after: int
    rules: Rules


class Progress(Struct):
    """What a snapshot holds besides the model."""

    created: int
    modified: int
    entries: int = 0
    eras: list[Era] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)


class Replay:
    """A model and its position in the ledger."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.generation, self.position = snapshot.generation, snapshot.position
        self.progress = msgspec.json.decode(snapshot.progress, type=Progress)
        self.bandit = Learner.from_bytes(snapshot.model)

    @classmethod
    def from_origin(cls, ledger: Ledger, head: Head) -> Self:
        return cls(ledger.snapshots.read("origin"))._under(head)

    @classmethod
    def resume(cls, ledger: Ledger, head: Head) -> Self:
        """Start from the latest snapshot that still holds."""
        latest = ledger.snapshots.read("latest")
        if latest.generation == head.generation and latest.position >= head.origin:
            return cls(latest)._under(head)
        return cls.from_origin(ledger, head)

    def snapshot(self) -> Snapshot:
        progress = msgspec.json.encode(self.progress)
        return Snapshot(self.generation, self.position, progress, self.bandit.to_bytes())

    def holds(self, head: Head) -> bool:
        return self.generation == head.generation and self.position >= head.origin

    def next_deadline(self, ledger: Ledger) -> float:
        """When the next event's wait ends."""
        return min(self._deadlines(ledger, 1), default=math.inf)

    def advance(self, ledger: Ledger, time: int, *, learn: bool = True) -> None:
        """Read up to a time that the ledger's clock has reached."""
        while self.position < time:
            self.step(ledger, time, learn=learn)

    def step(self, ledger: Ledger, limit: int, *, learn: bool = True) -> None:
        """Read a bounded number of entries, not past `limit`. A failure to read changes nothing."""
        start, progress = self.position, self.progress
        ends = [
            ledger.nth_time("decisions", start, ENTRIES_PER_STEP),
            ledger.nth_time("signals", start, ENTRIES_PER_STEP),
            *self._deadlines(ledger, ENTRIES_PER_STEP),
        ]
        end = min(limit, *(time or limit for time in ends))
        decided, signals = ledger.events(start, end), ledger.signals(start, end)
        signalled = ledger.events_signalled(start, end)
        expired = [
            (event, rules)
            for after, through, rules in self._spans()
            for event in ledger.events(
                max(after, start - rules.wait), min(through, end - rules.wait)
            )
        ]
        settled = self._settled(signalled + [event for event, _ in expired], start, end)
        lessons = [
            (time, event, reward)
            for time, _, event, reward in settled
            if learn and reward is not None and event.mode != "LoggingOnly"
        ]
        portion = next(in_portions(event for _, event, _ in lessons), [])
        if len(portion) < len(lessons) and (sooner := lessons[len(portion) - 1][0]) < end:
            return self.step(ledger, sooner)
        ledger.load_requests([event for _, event, _ in lessons])
        if not self.holds(ledger.head()):
            raise Superseded

        for time, event, reward in lessons:
            self._learn(event, reward)
            progress.modified = time
        tally = progress.tally
        tally.count_decisions(decided)
        tally.count_outcomes((time, reward) for _, time, _, reward in settled)
        self._count_rewards(signals)
        # Rewarded events settle early, so only the end of the wait gives a fair sample.
        if expired:
            tally.lift_sums = tally.lift_with(expired).to_json()
        progress.entries += len(decided) + len(signals)
        self.position = end

    def _count_rewards(self, signals: list[tuple[int, int | None, float | None]]) -> None:
        tally = self.progress.tally
        for time, decision, reward in signals:
            if reward is None:
                continue
            tally.rewards += 1
            if decision is None:
                tally.unmatched_rewards += 1
            elif not (rules := self._rules_at(decision)) or time > decision + rules.wait:
                tally.late_rewards += 1

    def _settled(
        self, candidates: list[Event], start: int, end: int
    ) -> list[tuple[int, int, Event, float | None]]:
        settled = []
        for event in {event.time: event for event in candidates}.values():
            if rules := self._rules_at(event.time):
                time, reward = event.outcome(rules)
                if start < time <= end:
                    settled.append((time, event.time, event, reward))
        return sorted(settled)

    def _learn(self, event: Event, reward: float) -> None:
        try:
            teach(self.bandit, event, reward)
        except (ValueError, TypeError) as error:
            # Such as a context that an imported model cannot read. It must not stop the rest.
            log.warning("The event %r was not learned: %s", event.id, error)
            self.progress.tally.unlearnable += 1
        else:
            self.progress.tally.learned += 1

    def _under(self, head: Head) -> Self:
        eras, rules = self.progress.eras, head.settings.rules
        if not eras or eras[-1].rules != rules:
            eras.append(Era(self.position, rules))
        while len(eras) > 1 and eras[1].after + eras[0].rules.wait <= self.position:
            del eras[0]
        self.generation = head.generation
        return self

    def _spans(self) -> list[tuple[int, int, Rules]]:
        eras = self.progress.eras
        ends = [era.after for era in eras[1:]] + [2**62]
        return [(era.after, end, era.rules) for era, end in zip(eras, ends, strict=True)]

    def _rules_at(self, time: int) -> Rules | None:
        for era in reversed(self.progress.eras):
            if time > era.after:
                return era.rules
        return None

    def _deadlines(self, ledger: Ledger, n: int) -> list[int]:
        """For each era that has one, the nth end of a wait from here."""
        deadlines = []
        for after, through, rules in self._spans():
            time = ledger.nth_time("decisions", max(after, self.position - rules.wait), n)
            if time is not None and time <= through:
                deadlines.append(time + rules.wait)
        return deadlines
