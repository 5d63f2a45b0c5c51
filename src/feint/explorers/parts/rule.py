"""The learned rule: from a model's predictions to a distribution over the actions.

A small network gives each action a bonus, in deviations of its mean, and a linear formula gives the
temperature of a softmax. Its signals are ratios, so the rule does not depend on any unit.
"""

import math
from typing import NamedTuple

import numpy as np

from feint.compiled import Floats, Floats2, Part, Scratch, Singles, Singles2, kernel
from feint.compiled.bounds import at_least, at_most, clamp
from feint.compiled.simd import LANES, broadcast, larger, load, multiply_add, total
from feint.explorers._base import highest
from feint.models import MAX_ACTIONS, Turn

SHARED = [
    "one",
    "rivals",
    "information",
    "delay",
    "personal share",
    "classifier",
    "leader's novelty",
]
OWN = ["novelty", "share of doubt", "gap", "disagreement", "few successes"]
SIGNALS = SHARED + OWN
_FIRST_OWN, _SIGNALS = len(SHARED), len(SIGNALS)
_HOPELESS = 4.0  # Deviations behind the leader.
_MOST_BONUS = math.log(2.5)  # Training sees few untried actions late in a run, so it is capped.
_TINY = 1e-250


class RuleWeights(NamedTuple):
    """The bonus and the temperature come out as logarithms."""

    hidden: Floats2  # By signal and unit: one layer of rectifiers.
    output: Floats
    bonus: Floats  # By signal, as is the next.
    temperature: Floats


def upper_confidence(width: float = 1.0, temperature: float = 0.15) -> RuleWeights:
    """A rule set by hand, with which training starts: a bonus that is larger for an action that
    has seldom paid, and a little chance.

    Chance keeps an action's effect apart from what moves all actions. Where one action is right,
    nothing does, so there is less of it.
    """
    bonus, warmth = np.eye(1, _SIGNALS)[0] * np.log([[width], [temperature]])
    bonus[SIGNALS.index("few successes")], warmth[SIGNALS.index("classifier")] = 1.9, -2.5
    return RuleWeights(np.zeros((_SIGNALS, LANES)), np.zeros(LANES), bonus, warmth)


@kernel
def _log_ratio(top: float, bottom: float) -> float:
    return clamp(0.25 * math.log((top + _TINY) / (bottom + _TINY)), 2.5)


@kernel
def _successes(turn: Turn, row: int) -> float:
    """The effective number of the action's rewards that were above the lowest (Kish, 1965)."""
    mean = turn.reward_means[row]
    earned = turn.plays[row] * mean
    return earned * earned / (earned * mean + turn.reward_squares[row] + _TINY)  # type: ignore[no-any-return]


class Rule(Part):
    hidden: Singles2
    output: Singles
    bonus: Floats
    temperature: Floats
    signals: Scratch[Floats]
    scores: Scratch[Floats]
    temperatures: Scratch[Floats]

    def __init__(self, weights: RuleWeights) -> None:
        self.hidden, self.output, self.bonus, self.temperature = weights
        self.signals, (self.scores, self.temperatures) = (
            np.zeros(_SIGNALS),
            np.zeros((2, MAX_ACTIONS)),
        )

    @kernel
    def _score(self, turn: Turn, leader: int) -> None:
        signals, diagnostics, means, variances = (
            self.signals,
            turn.diagnostics,
            turn.means,
            turn.variances,
        )
        prior, disagreements = diagnostics.prior_variance, diagnostics.disagreements
        signals[0], signals[1] = 1.0, 0.5 * math.log(0.5 * turn.offered)
        signals[2] = _log_ratio(diagnostics.rounds * prior, diagnostics.noise * turn.offered)
        signals[3] = math.sqrt(turn.delay / (turn.delay + diagnostics.rounds))
        signals[4], signals[5] = diagnostics.personal_share, diagnostics.classifier_weight
        signals[6] = _log_ratio(variances[leader], prior)
        # Among many actions, one that has seldom paid may suit contexts that it was not tried in.
        undiscovered = diagnostics.personal_share * (1.0 - 2.0 / turn.offered)
        undiscovered = 0.0 if turn.action_features.present else undiscovered
        zero = shared = broadcast(0.0, self.output)
        shared_bonus = shared_warmth = 0.0
        for j in range(_FIRST_OWN):
            shared = multiply_add(
                broadcast(signals[j], self.output), load(self.hidden[j], 0), shared
            )
            shared_bonus += self.bonus[j] * signals[j]
            shared_warmth += self.temperature[j] * signals[j]
        for position in range(turn.offered):
            if self.scores[position] == -math.inf:
                continue
            variance, gap = variances[position], means[leader] - means[position]
            both = (
                variance
                + disagreements[position]
                + variances[leader]
                + disagreements[leader]
                + _TINY
            )
            unit = math.sqrt(both)
            signals[7], signals[8] = _log_ratio(variance, prior), variance / both
            signals[9], signals[10] = gap / (gap + unit), math.sqrt(disagreements[position] / both)
            signals[11] = undiscovered / math.sqrt(1.0 + _successes(turn, turn.rows[position]))
            sums, bonus, warmth = shared, shared_bonus, shared_warmth
            for j in range(_FIRST_OWN, _SIGNALS):
                sums = multiply_add(
                    broadcast(signals[j], self.output), load(self.hidden[j], 0), sums
                )
                bonus += self.bonus[j] * signals[j]
                warmth += self.temperature[j] * signals[j]
            bonus += total(larger(sums, zero) * load(self.output, 0))
            self.scores[position] = (
                math.exp(at_most(bonus, _MOST_BONUS)) * math.sqrt(variance) - gap
            )
            self.temperatures[position] = unit * math.exp(clamp(warmth, 8.0))

    @kernel
    def distribute(self, turn: Turn) -> None:
        """After a model's `predict` and `doubt`, fill `turn.probabilities`."""
        means, scores, chances, diagnostics = (
            turn.means,
            self.scores,
            turn.probabilities,
            turn.diagnostics,
        )
        leader = contenders = 0
        for position in range(turn.offered):
            leader = position if means[position] > means[leader] else leader
        for position in range(turn.offered):
            gap = means[leader] - means[position]
            variance = turn.variances[position] + 0.25 * diagnostics.disagreements[position]
            contends = gap * gap <= _HOPELESS * _HOPELESS * (variance + turn.variances[leader])
            scores[position], self.temperatures[position] = 0.0 if contends else -math.inf, 1.0
            contenders += contends
        if contenders > 1:
            self._score(turn, leader)
        best, summed = highest(scores, turn.offered), 0.0
        for position in range(turn.offered):
            lag = (scores[position] - best) / self.temperatures[position]
            chances[position] = math.exp(lag) if lag > -20.0 else 0.0
            summed += chances[position]
        scale, summed = 1.0 / summed, 0.0
        for position in range(turn.offered):  # No action is given up for good.
            chances[position] = at_least(
                scale * chances[position], diagnostics.least_chances[position]
            )
            summed += chances[position]
        for position in range(turn.offered):
            chances[position] /= summed
