"""What the learned policy sees: numbers about the bank and the history, never about the task.

Each lies between -1 and 1, so that no task or length of run takes the network far from what it was
trained on. The *leader* is the action with the highest estimate.
"""

import math

import numpy as np

from feint.compiled import Part, Scratch, Singles, kernel
from feint.compiled.lanes import padded
from feint.models import Turn
from feint.models.bank.members import CONTEST, FOREST, REGRESSION
from feint.models.ensemble import Ensemble

SHARED = [
    "one", "age", "rivals", "youth", "staleness", "matched", "noise", "average", "contest awake",
    "on labels", "contest lead", "contest weight", "forest weight", "unclaimed",
    "leader mean", "leader doubt", "leader wins", "found", "oddness",
]  # fmt: skip
OWN = [
    "gap in doubts", "gap", "share of doubt", "doubt", "novelty", "dispute", "regression tilt",
    "contest tilt", "forest tilt", "contest share", "forest support", "plays", "wins", "earnings",
    "leads", "share of plays", "standing",
]  # fmt: skip
NAMES = SHARED + OWN
FIRST_OWN = len(SHARED)


@kernel
def squash(value: float) -> float:
    return value / (1.0 + abs(value))


@kernel
def scarcity(count: float) -> float:
    return 1.0 / math.sqrt(1.0 + count)


class Signals(Part):
    """`values` has the SHARED signals, and then the OWN ones of the action last described."""

    staleness: float  # How far decisions are from those that would be made when their rewards come.
    plays: Scratch[float]  # Of an offered action, on average.
    prior: Scratch[float]  # The variance that an untried action has in this context.
    values: Scratch[Singles]

    def __init__(self) -> None:
        self.values = np.zeros(padded(len(NAMES)))

    @kernel
    def describe_round(self, turn: Turn, model: Ensemble) -> None:
        members, values, leader = model.members, self.values, model.members.leader
        claimed = found = self.plays = 0.0
        gauge, weights, contested = members.gauge, members.stack.weights, members.contest.size > 0
        for position in range(turn.offered):
            claimed += gauge.centre + gauge.scale * members.opinions[position, REGRESSION]
            found += model.wins[turn.rows[position]] > 0.0
            self.plays += model.plays[turn.rows[position]] / turn.offered
        age = float(turn.rounds - model.schedule.since)
        values[0] = 1.0
        values[1] = 1.0 - 2.0 / (1.0 + math.sqrt(age / 300.0))
        values[2] = scarcity(turn.offered - 2.0) if turn.offered > 1 else 1.0
        values[3] = scarcity(age / turn.offered / 4.0)
        values[4] = squash(8.0 * self.staleness)
        values[5] = turn.matched
        values[6] = squash(members.regression.noise)
        values[7] = gauge.centre
        values[8] = contested
        values[9] = members.on_labels and contested
        values[10] = squash(members.lead / 5.0) if contested else 0.0
        values[11] = weights[CONTEST]
        values[12] = weights[FOREST]
        values[13] = squash(1.0 - claimed) if contested else 0.0
        values[14] = squash(members.means[leader])
        values[15] = squash(2.0 * math.sqrt(members.variances[leader]))
        values[16] = scarcity(model.wins[turn.rows[leader]])
        values[17] = found / turn.offered
        self.prior = members.regression.rough_variance(0, members.basis.features) + 1e-12
        values[18] = squash(self.prior)

    @kernel
    def describe_action(self, turn: Turn, model: Ensemble, position: int) -> float:
        """Returns the doubt about the action's gap to the leader, which is the signals' unit."""
        members, values, leader, row = (
            model.members,
            self.values[FIRST_OWN:],
            model.members.leader,
            turn.rows[position],
        )
        variance, dispute = members.variances[position], members.disputes[position]
        unit = math.sqrt(
            variance + dispute + members.variances[leader] + members.disputes[leader] + 1e-12
        )
        gap, doubt = members.means[position] - members.means[leader], math.sqrt(variance)
        values[0] = squash(gap / unit)
        values[1] = squash(gap)
        values[2] = doubt / unit
        values[3] = squash(2.0 * doubt)
        values[4] = math.sqrt(variance / (variance + self.prior))
        values[5] = math.sqrt(dispute) / unit
        for member in range(3):
            tilt = members.opinions[position, member] - members.opinions[leader, member] - gap
            values[6 + member] = squash(tilt / unit)
        values[9] = math.sqrt(members.contest.shares[row]) if members.contest.holds(row) else 0.0
        values[10] = members.forest.support[row] if members.forest.holds(row) else 0.0
        values[11] = scarcity(model.plays[row] / 4.0)
        values[12] = scarcity(model.wins[row])
        values[13] = squash(model.earnings[row] / (model.plays[row] + 2.0))
        values[14] = gap == 0.0
        values[15] = (model.plays[row] + 1.0) / (model.plays[row] + self.plays + 2.0)
        values[16] = squash(members.regression.weights[row, 0] - members.regression.weights[0, 0])
        return unit
