"""The bank's members side by side: ask them all, teach them all, and blend what they say."""

import math
from typing import NamedTuple

import numpy as np

from feint.compiled import Floats, Floats2, Ints, Part, Scratch, Singles2, kernel
from feint.compiled.lanes import dot, padded
from feint.models._turn import MAX_ACTIONS, PRIOR_MEAN, Turn
from feint.models.bank.basis import KernelBasis
from feint.models.bank.contest import MOST_RIVALS, Contest, label
from feint.models.bank.forest import Forest
from feint.models.bank.gauge import Gauge
from feint.models.bank.regression import JointRegression
from feint.models.bank.settings import Settings
from feint.models.bank.stack import Stack
from feint.models.sgd import SGD

MEMBERS = ["regression", "contest", "forest", "sgd", "match"]
REGRESSION, CONTEST, FOREST, SPARSE, MATCH = range(5)
_MATURE = 3000  # Rounds.
_MOST_EXACT, _MOST_EXACT_MATURE = 8, 3
_HOPE = 3.0  # An action contends if this many rough deviations would make it the leader.
_ABSURD = 1e3  # As a member on the unit scale becomes when one outlier stretches that scale.


class Sample(NamedTuple):
    """The rounds of a refit. `targets` have had what action features predicted taken off."""

    inputs: Singles2
    features: Singles2
    rows: Ints
    rewards: Floats
    targets: Floats
    known: Ints
    contested: bool  # Whether the contest is to be fitted.


class Members(Part):
    """Everything here is in the targets' units. `means` to `hopes` are by position."""

    gauge: Gauge
    basis: KernelBasis
    regression: JointRegression
    contest: Contest
    forest: Forest
    sparse: SGD
    stack: Stack
    allowed: Floats
    on_labels: bool  # Whether the forest was grown on the contest's labels.
    mature: bool  # Whether single rounds have come to matter less than their cost.
    lead: float  # Of the contest over the regression, in nats.
    means: Scratch[Floats]
    variances: Scratch[Floats]
    disputes: Scratch[Floats]  # The variance among members.
    opinions: Scratch[Floats2]
    hopes: Scratch[Floats]  # Minus infinity for an action that does not contend.
    contenders: Scratch[int]
    leader: Scratch[int]  # The position of the highest mean.
    certain: Scratch[bool]  # Whether it leads beyond all doubt.
    errors: Scratch[Floats]
    leaders: Scratch[Floats]

    def __init__(self, settings: Settings, allowed: Floats) -> None:
        self.settings = settings
        self.allowed, self.gauge, self.basis = allowed, Gauge(), KernelBasis()
        self.regression, self.contest, self.forest, self.sparse = (
            JointRegression(settings),
            Contest(settings),
            Forest(),
            SGD(),
        )
        usual = np.array([settings.get(f"{member}_weight", 1.0) for member in MEMBERS])
        self.stack = Stack(usual, settings["pull"], settings["fade"])
        self.opinions = np.zeros((MAX_ACTIONS, len(MEMBERS)))
        self.means, self.variances, self.disputes, self.hopes = np.zeros((4, MAX_ACTIONS))
        self.errors, self.leaders = np.zeros(len(MEMBERS)), np.zeros(_MOST_EXACT + 1)

    @kernel
    def head_start(self, turn: Turn, position: int) -> float:
        if not turn.matched:
            return 0.0
        return self.gauge.standard(PRIOR_MEAN + turn.head_start(position))

    @kernel
    def consult(self, turn: Turn) -> None:
        """Fill all that is by position. A member with no view echoes the regression."""
        basis, gauge, contest, forest = self.basis, self.gauge, self.contest, self.forest
        awake, weights = self.stack.awake, self.stack.weights
        in_full = contest.size > 0 and not contest.folded
        basis.read(turn.features, contest.size if in_full else self.regression.size)
        contest.predict(basis)
        forest.predict(basis.inputs)
        if awake[SPARSE]:
            self.sparse.read(turn)
        shared = self.regression.mean(0, basis.features)
        for position in range(turn.offered):
            row, opinions = turn.rows[position], self.opinions[position]
            start, own = (
                self.head_start(turn, position),
                self.regression.mean(turn.rows[position], basis.features),
            )
            opinions[REGRESSION] = opinions[CONTEST] = opinions[FOREST] = start + own
            opinions[SPARSE] = opinions[MATCH] = start if turn.matched else start + own
            if contest.holds(row):
                opinions[CONTEST] = gauge.standard(float(contest.shares[row]))
            if forest.holds(row) and self.on_labels and contest.holds(row):
                share = forest.means[row] + (1.0 - forest.support[row]) * contest.shares[row]
                opinions[FOREST] = gauge.standard(share)
            elif forest.holds(row) and not self.on_labels:
                opinions[FOREST] += forest.means[row] - forest.support[row] * (own - shared)
            if awake[SPARSE] and not turn.matched:
                opinions[SPARSE] = gauge.standard(self.sparse.mean_of(turn, row))
            mean = dispute = 0.0
            for member in range(len(weights)):
                if abs(opinions[member] - start - own) > _ABSURD:
                    opinions[member] = start + own
                mean += weights[member] * opinions[member]
            for member in range(len(weights)):
                dispute += weights[member] * (opinions[member] - mean) * (opinions[member] - mean)
            self.means[position], self.disputes[position] = mean, dispute
            variance = self.regression.rough_variance(row, basis.features)
            self.variances[position] = self._with_match(turn, position, variance)
        self._screen(turn.offered)

    @kernel
    def _with_match(self, turn: Turn, position: int, variance: float) -> float:
        if not turn.matched:
            return variance
        own = 1.0 - self.stack.weights[MATCH]
        match = turn.match_variances[position] + turn.match_noise * turn.record_variances[position]
        return own * own * variance + match / self.gauge.scale**2  # type: ignore[no-any-return]

    @kernel
    def _screen(self, offered: int) -> None:
        means, leader, self.contenders = self.means, 0, 0
        for position in range(offered):
            leader = position if means[position] > means[leader] else leader
        best, self.leader, self.certain = means[leader], leader, True
        least = best - _HOPE * math.sqrt(self.variances[leader])
        for position in range(offered):
            doubt = math.sqrt(self.variances[position] + 0.25 * self.disputes[position])
            contends = means[position] + _HOPE * doubt >= best
            self.hopes[position] = means[position] + 0.5 * _HOPE * doubt if contends else -math.inf
            self.contenders += contends
            if position != leader and (contends or means[position] >= least):
                self.certain = False

    @kernel
    def doubt(self, turn: Turn) -> None:
        """Make the variances of the few most hopeful actions exact."""
        leaders, features = self.leaders, self.basis.features
        most = _MOST_EXACT_MATURE if self.mature else _MOST_EXACT
        for rank in range(most + 1):
            leaders[rank] = -math.inf
        for position in range(turn.offered):
            hope = self.hopes[position]
            for rank in range(most + 1 if hope > leaders[most] else 0):
                if hope > leaders[rank]:
                    leaders[rank], hope = hope, leaders[rank]
        for position in range(turn.offered):
            if self.hopes[position] > leaders[most]:
                variance = self.regression.variance(turn.rows[position], features)
                self.variances[position] = self._with_match(turn, position, variance)

    @kernel
    def record(self, turn: Turn, target: float) -> None:
        for member in range(len(self.errors)):
            self.errors[member] = target - self.opinions[turn.chosen, member]
        self.stack.record(self.errors)

    @kernel
    def teach(self, turn: Turn, target: float) -> None:
        """Learn the round just consulted on. Once mature, one that was not in doubt can wait."""
        contest, features, row = self.contest, self.basis.features, turn.rows[turn.chosen]
        target -= self.head_start(turn, turn.chosen)
        if self.forest.holds(row) and not self.on_labels:
            self.forest.learn(contest.labels, row, target - self.regression.mean(0, features), 0.0)
        if not (self.mature and self.certain and turn.chosen == self.leader):
            self.regression.learn(row, features, target)
        self.regression.keep(row, features, target)
        if contest.holds(row):
            label(contest.shares, row, turn.reward, contest.labels)
            if not contest.folded:
                contest.learn(features, turn.reward)
            if self.forest.holds(row) and self.on_labels:
                confidence = dot(contest.labels, contest.labels, len(contest.labels))
                self.forest.learn(contest.labels, row, turn.reward, float(confidence))
        if self.allowed[SPARSE] and not turn.matched:
            self.sparse.learn(turn)

    def dismiss_contest(self) -> None:
        """Put it to sleep until the next change."""
        self.lead = -self.settings["contest_patience"]
        self.stack.set_awake(CONTEST, False)
        self.contest.size = 0

    def may_contest(self, turn: Turn, known: Ints, rewards: Floats) -> bool:
        """The contest sleeps once its record has refuted it, and where it cannot apply."""
        if self.stack.awake[CONTEST] or not self.stack.rounds:
            # With many rivals it starts slowly, even where its premise holds.
            allowance = self.settings["contest_allowance"] * (turn.offered - 1) ** 0.4
            self.lead = self.stack.lead(CONTEST, REGRESSION, allowance / self.gauge.scale**2)
        return bool(
            self.allowed[CONTEST]
            and not turn.matched
            and self.lead > -self.settings["contest_patience"]
            and 1 < len(known) < 2 * turn.offered
            and known[-1] < MOST_RIVALS
            and np.ptp(rewards) == 1
            and np.mean(rewards % 1 == 0) > 0.9
        )

    def refit_contest(self, sample: Sample) -> None:
        self.contest.size = 0
        if sample.contested:
            rounds = sample.features, sample.rows, sample.rewards
            self.contest.refit(self.settings, self.basis.groups, sample.known, *rounds)
        self.stack.set_awake(CONTEST, self.contest.size > 0)

    def refit_forest(self, turn: Turn, sample: Sample, age: int) -> None:
        inputs, features, rows, rewards, targets, known, _ = sample
        self.on_labels = self.contest.size > 0 and self.lead > -self.settings["label_patience"]
        labels = self.contest.labels_of(features, rows, rewards) if self.on_labels else None
        if self.allowed[FOREST]:
            values = rewards if self.on_labels else targets - self.regression.shared(features)
            importances = self.forest.refit(
                self.settings, turn.random, inputs, rows, values, labels, padded(int(known[-1]) + 1)
            )
            wins = np.count_nonzero(targets > 0)
            patience = self.settings["label_relevance" if self.on_labels else "reward_relevance"]
            self.basis.note_relevance(importances, 0.6 * wins / (wins + patience))
        self.mature = age >= _MATURE
        if self.contest.size and self.mature:
            self.contest.fold(self.basis)
        rivals = max(turn.offered - 1, 1)
        self.stack.pull = self.settings["pull"] * rivals ** min(self.settings["pull_growth"], 2)
        self.stack.set_awake(FOREST, self.forest.trees > 0)
        self.stack.set_awake(SPARSE, bool(self.allowed[SPARSE]) and not turn.matched)
        self.stack.set_awake(MATCH, turn.matched)
