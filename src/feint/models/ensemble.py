"""The default's reward model: a bank of members, weighted by their own record.

Members learn round by round, and all are refitted from the history whenever it has grown enough.
When rewards change, the bank starts again from the round at which they did.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from feint.compiled import Floats, Ints, Scratch, grown, kernel
from feint.models._base import Model
from feint.models._catalogue import unknown
from feint.models._turn import PRIOR_MEAN, Turn
from feint.models.bank.alarm import Alarm
from feint.models.bank.audit import Audit
from feint.models.bank.history import MOST_ROUNDS, RecentRounds
from feint.models.bank.members import CONTEST, MEMBERS, Members, Sample
from feint.models.bank.schedule import CONTEST_STAGE, FOREST_STAGE, REGRESSION_STAGE, Schedule
from feint.models.bank.settings import STARTING_VALUES, Settings

_SILENCE_KEPT = 100  # Rounds an action.


@cache
def _blas() -> Any:
    return ThreadpoolController()


class Ensemble(Model):
    """`without` leaves members out, as in `contest+forest`; `sgd` is the third that can go."""

    members: Members
    history: RecentRounds
    alarm: Alarm
    audit: Audit
    schedule: Schedule
    plays: Floats  # By row, since the last change, as are the next two.
    wins: Floats  # Rewards above the average.
    earnings: Floats
    onset: Scratch[int]
    unstored: Scratch[bool]
    refuted: Scratch[int]  # The row of an action that the audit has proved the bank wrong about.

    def __init__(self, without: str = "", settings: Settings | None = None) -> None:
        left_out = list(filter(None, without.split("+")))
        for member in left_out:
            if member not in MEMBERS[1:4]:
                raise unknown("member to leave out", member, MEMBERS[1:4])
        self.members = Members(
            STARTING_VALUES | (settings or {}),
            np.array([member not in left_out for member in MEMBERS]),
        )
        self.history, self.alarm, self.audit = RecentRounds(), Alarm(), Audit()
        self.schedule = Schedule()
        self.plays, self.wins, self.earnings = np.zeros((3, 0))

    def resize(self, features: int, actions: int) -> None:
        members = self.members
        members.sparse.resize(features, actions)
        members.basis.resize(features)
        if actions > len(members.gauge.sizes):
            self.audit.resize(actions)
            members.gauge.resize(actions)
            members.regression.resize(actions)
            self.plays, self.wins, self.earnings = (
                grown(tally, actions) for tally in self._tallies()
            )
            self.schedule.hurry(basis=True)

    def _tallies(self) -> tuple[Floats, Floats, Floats]:
        return self.plays, self.wins, self.earnings

    def forget(self, slots: Ints, rows: Ints) -> None:
        members = self.members
        members.sparse.forget(slots, rows)
        self.history.forget(slots, rows)
        members.basis.forget(slots)
        for member in (members.regression, members.contest, members.forest, self.audit):
            member.forget(rows)
        for tally in self._tallies():
            tally[rows] = 0.0

    def rescale(self, turn: Turn, factor: float, shift: float) -> None:
        self.members.sparse.rescale(turn, factor, shift)
        self.members.gauge.rescale(factor, shift)
        if factor == 0.0:  # The first reward to differ from the rest may well be a change.
            self.schedule.since = max(
                self.schedule.since, turn.rounds - _SILENCE_KEPT * turn.offered
            )
        if factor < 0.5:
            self.schedule.hurry(basis=factor == 0.0 or self._holds_all())

    def _holds_all(self) -> bool:
        return self.history.first <= self.schedule.since

    @kernel
    def predict(self, turn: Turn) -> None:
        members = self.members
        members.consult(turn)
        for position in range(turn.offered):
            turn.means[position] = (
                members.gauge.centre + members.gauge.scale * members.means[position]
            )

    @kernel
    def doubt(self, turn: Turn) -> None:
        """These are true variances on the unit scale, since the bank knows the noise's."""
        members = self.members
        members.doubt(turn)
        for position in range(turn.offered):
            turn.variances[position] = members.variances[position] * members.gauge.scale**2

    @kernel
    def learn(self, turn: Turn) -> None:
        if not turn.unchanged:
            self.members.consult(turn)
        self.learn_consulted(turn)

    @kernel
    def learn_consulted(self, turn: Turn) -> None:
        members, schedule, row = self.members, self.schedule, turn.rows[turn.chosen]
        target, age = members.gauge.target(turn.reward, row), turn.rounds - schedule.since
        self.onset, self.refuted = -1, 0
        if turn.high > turn.low and schedule.next_refit > 0:  # Else the targets' units are stale.
            members.record(turn, target)
            self.onset = self._watch(turn, target)
            mean, claim = members.means[turn.chosen], members.opinions[turn.chosen, CONTEST]
            if self.audit.refutes(turn, age, claim if claim < mean else mean, target):
                self.refuted = row
        members.teach(turn, target)
        self.plays[row] += 1.0
        self.wins[row] += target > 0.0
        self.earnings[row] += target
        self.unstored = not self.history.has_room(turn.features.count)
        if not self.unstored:
            self._store(turn)
        due = self.onset >= 0 or self.refuted > 0 or turn.rounds + 1 >= schedule.next_refit
        if due or self.unstored or members.regression.is_full():
            turn.upkeep_due = True

    @kernel
    def _watch(self, turn: Turn, target: float) -> int:
        members, row, average = self.members, turn.rows[turn.chosen], 0.0
        for position in range(turn.offered):
            average += members.means[position] / turn.offered
        mean = members.means[turn.chosen]
        share = members.contest.shares[row] if members.contest.holds(row) else 0.0
        foreseen = share * (1.0 - share) / members.gauge.scale**2
        return self.alarm.observe(turn.rounds, target - mean, mean - average, foreseen)

    @kernel
    def _store(self, turn: Turn) -> None:
        unit = PRIOR_MEAN + turn.head_start(turn.chosen)
        self.history.add(
            turn, (1.0 - unit) * turn.low + unit * turn.high if turn.matched else math.nan
        )

    def upkeep(self, turn: Turn) -> None:
        if self.unstored:
            self.history.grow(turn.features.count)
            self._store(turn)
        if self.refuted:
            self._answer_audit(self.refuted)
        if self.onset >= 0:
            self.schedule.since = min(self.onset, turn.rounds - 1)
            self.alarm.restart()
            self.audit.forget(slice(None))
            self.members.stack.restart()
            self.schedule.hurry(basis=True)
        self.unstored, self.onset, self.refuted = False, -1, 0
        # More threads would not be faster at these sizes, and would change the rounding.
        with _blas().limit(limits=1):
            if self.members.regression.is_full():
                self.members.regression.flush()
            if turn.rounds < self.schedule.next_refit:
                return
            try:
                self._refit(turn)
            except BaseException:
                self._clear_members(turn)
                raise

    def _answer_audit(self, row: int) -> None:
        """Blame the contest first. With none, the action has changed, and starts afresh."""
        if self.members.contest.size:
            self.members.dismiss_contest()
        else:
            self.forget(np.zeros(0, int), np.array([row]))
            self.history.rows[self.history.held()[-1]] = row  # A refit needs one round at least.
        self.audit.reopen(row)
        self.schedule.hurry(basis=False)

    def _clear_members(self, turn: Turn) -> None:
        """Half a refit, as Ctrl-C leaves, is not safe to run. The next round makes a whole one."""
        members = Members(self.members.settings, self.members.allowed)
        sizes = turn.features.vocabulary.capacity, turn.known_actions.capacity
        members.sparse.resize(*sizes)
        self.members = members
        self.resize(*sizes)

    def _refit(self, turn: Turn) -> None:
        members, age = self.members, turn.rounds - self.schedule.since
        starting = self.schedule.stage == REGRESSION_STAGE
        sample = self._refit_regression(turn, age) if starting else self._sample(turn)
        work = len(sample.rows) * (sample.inputs.shape[1] + 4 * len(sample.known))
        stages = self.schedule.advance(turn.rounds, work)
        if CONTEST_STAGE in stages:
            members.refit_contest(sample)
        if FOREST_STAGE in stages:
            members.refit_forest(turn, sample, age)

    def _refit_regression(self, turn: Turn, age: int) -> Sample:
        """Once the history has overflowed, the basis and the targets' units stand still, so that
        the regression's sums can go on to hold every round."""
        history, members, schedule = self.history, self.members, self.schedule
        basis, regression = members.basis, members.regression
        anew = self._holds_all() or schedule.next_basis == 0 or basis.misses_columns(history)
        if anew and (turn.rounds >= schedule.next_basis or not self._holds_all()):
            schedule.note_basis(turn.rounds)
            basis.refit(members.settings, turn, history, age)
            members.contest.size = members.forest.trees = 0
        sample = self._sample(turn, regauge=True, keep_units=not anew)
        if anew:
            regression.restart(min(basis.leading, basis.size))
            regression.add(sample.features, sample.rows, sample.targets)
            tallied = (None, sample.targets > 0, sample.targets)
            for tally, values in zip(self._tallies(), tallied, strict=True):
                tally[:] = np.bincount(sample.rows, values, len(tally))
        else:
            regression.flush()
        if not anew and np.ptp(sample.targets) and not 0.1 < sample.targets.std() < 10:
            schedule.next_basis = 0  # The units no longer suit the rewards.
        if age > MOST_ROUNDS:
            # To mend a poor fit on a basis that stands still, the evidence would raise the priors,
            # and so the exploring, without end. But rewards span only 1 on the unit scale.
            regression.contrast = regression.contrast.clip(max=members.gauge.scale**-2)
        case = "plain" if np.ptp(sample.rewards) and not sample.contested else "contested"
        case = "matched" if turn.matched else case
        regression.refit(members.settings, sample.known, basis.groups, case)
        return sample

    def _sample(self, turn: Turn, regauge: bool = False, keep_units: bool = True) -> Sample:
        history, basis, gauge = self.history, self.members.basis, self.members.gauge
        places = history.held(self.schedule.since)
        places = places[history.rows[places] > 0]
        inputs, rows = basis.inputs_of(turn.features, history, places), history.rows[places]
        rewards = turn.all_to_unit(history.rewards[places])
        known = np.flatnonzero(turn.known_actions.last_used)
        contested = self.members.may_contest(turn, known, rewards)
        in_full = contested or self.members.contest.size > 0
        features = basis.features_of(inputs, basis.size if in_full else basis.leading)
        if regauge:
            gauge.refit(turn.rounds, rewards, rows, features, keep_units)
        starts = (turn.all_to_unit(history.matches[places]) - gauge.centre) / gauge.scale
        starts = starts.clip(-1e6, 1e6)
        targets = gauge.targets(rewards, rows) - np.where(
            np.isnan(history.matches[places]), 0, starts
        )
        return Sample(inputs, features, rows, rewards, targets, known, contested)
