"""The default's reward model: a bank of members, weighted by their own record.

Every member learns each round, and all are refitted from the history whenever it has grown by a
quarter. When rewards change, the bank starts again from the round at which they did.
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
from feint.models.bank.members import MEMBERS, Members, Sample
from feint.models.bank.settings import STARTING_VALUES, Settings

_SILENCE_KEPT = 100  # Rounds an action.
_LONGEST_WAIT = 32_768
_ONE_STAGE = 500_000  # Past this much work, a refit is spread over three rounds.


@cache
def _blas() -> Any:
    return ThreadpoolController()


class Ensemble(Model):
    """`without` leaves members out, as in `contest+forest`; `sgd` is the third that can go."""

    members: Members
    history: RecentRounds
    alarm: Alarm
    audit: Audit
    since: int  # The round of the last change.
    next_refit: int
    next_basis: int
    stage: int
    plays: Floats  # By row, since the last change, as are the next two.
    wins: Floats  # Rewards above the average.
    earnings: Floats
    onset: Scratch[int]
    unstored: Scratch[bool]
    refuted: Scratch[bool]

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
            self._refit_soon()

    def _tallies(self) -> tuple[Floats, Floats, Floats]:
        return self.plays, self.wins, self.earnings

    def _refit_soon(self) -> None:
        self.next_refit = self.next_basis = self.stage = 0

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
            self.since = max(self.since, turn.rounds - _SILENCE_KEPT * turn.offered)
        if factor == 0.0 or (factor < 0.5 and self._holds_all()):
            self._refit_soon()
        elif factor < 0.5:
            self.next_refit = self.stage = 0

    def _holds_all(self) -> bool:
        return self.history.first <= self.since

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
        members, row = self.members, turn.rows[turn.chosen]
        target = members.gauge.target(turn.reward, row)
        self.onset = -1
        if turn.high > turn.low and self.next_refit > 0:  # Else the targets' units are stale.
            members.record(turn, target)
            self.onset = self._watch(turn, target)
        self.refuted = self.audit.refutes(row, turn.reward, turn.probability, self.audit_margin())
        members.teach(turn, target, turn.rounds - self.since < MOST_ROUNDS)
        self.plays[row] += 1.0
        self.wins[row] += target > 0.0
        self.earnings[row] += target
        self.unstored = not self.history.has_room(turn.features.count)
        if not self.unstored:
            self._store(turn)
        due = self.onset >= 0 or self.refuted or turn.rounds + 1 >= self.next_refit
        if due or self.unstored or members.regression.is_full():
            turn.upkeep_due = True

    @kernel
    def audit_margin(self) -> float:
        members = self.members
        return self.audit.margin(members.gauge.centre) if members.contest.size else 0.0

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
            self.members.dismiss_contest()
            self.refuted, self.next_refit, self.stage = False, 0, 0
        if self.onset >= 0:
            self.since = min(self.onset, turn.rounds - 1)
            self.alarm.restart()
            self.audit.forget(slice(None))
            self.members.stack.restart()
            self._refit_soon()
        self.unstored, self.onset = False, -1
        # More threads would not be faster at these sizes, and would change the rounding.
        with _blas().limit(limits=1):
            if self.members.regression.is_full():
                self.members.regression.flush()
            if turn.rounds < self.next_refit:
                return
            try:
                self._refit(turn)
            except BaseException:
                self._clear_members(turn)
                raise

    def _clear_members(self, turn: Turn) -> None:
        """Half a refit, as Ctrl-C leaves, is not safe to run. The next round makes a whole one."""
        members = Members(self.members.settings, self.members.allowed)
        sizes = turn.features.vocabulary.capacity, turn.known_actions.capacity
        members.sparse.resize(*sizes)
        self.members = members
        self.resize(*sizes)

    def _refit(self, turn: Turn) -> None:
        members, age = self.members, turn.rounds - self.since
        sample = self._refit_regression(turn, age) if self.stage == 0 else self._sample(turn)
        work = len(sample.rows) * (sample.inputs.shape[1] + 4 * len(sample.known))
        last = 2 if work <= _ONE_STAGE else self.stage
        if self.stage <= 1 <= last:
            members.refit_contest(turn, sample)
        if last == 2:
            members.refit_forest(turn, sample, age)
        wait = (
            min(math.ceil(age * (0.25 if age < 1000 else 0.35)), _LONGEST_WAIT) if last == 2 else 1
        )
        self.stage, self.next_refit = (last + 1) % 3, turn.rounds + wait

    def _refit_regression(self, turn: Turn, age: int) -> Sample:
        """Once the history has overflowed, the basis and the targets' units stand still, so that
        the regression's sums can go on to hold every round."""
        history, members = self.history, self.members
        basis, regression = members.basis, members.regression
        anew = self._holds_all() or self.next_basis == 0 or basis.misses_columns(history)
        if anew and (turn.rounds >= self.next_basis or not self._holds_all()):
            self.next_basis = turn.rounds + (age // 2 if age > 100 else 0)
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
            self.next_basis = 0  # The units no longer suit the rewards.
        regression.refit(members.settings, sample.known, basis.groups, turn.matched)
        return sample

    def _sample(self, turn: Turn, regauge: bool = False, keep_units: bool = True) -> Sample:
        history, basis, gauge = self.history, self.members.basis, self.members.gauge
        places = history.held(self.since)
        places = places[history.rows[places] > 0]
        inputs, rows = basis.inputs_of(turn.features, history, places), history.rows[places]
        features, rewards = basis.features_of(inputs), turn.all_to_unit(history.rewards[places])
        if regauge:
            gauge.refit(turn.rounds, rewards, rows, features, keep_units)
        starts = (turn.all_to_unit(history.matches[places]) - gauge.centre) / gauge.scale
        starts = starts.clip(-1e6, 1e6)
        targets = gauge.targets(rewards, rows) - np.where(
            np.isnan(history.matches[places]), 0, starts
        )
        known = np.flatnonzero(turn.known_actions.last_used)
        return Sample(inputs, features, rows, rewards, targets, known)
