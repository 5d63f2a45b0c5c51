"""The default: a small network, trained on generated tasks, decides how to explore.

It takes MÊLÉE (Sharaf and Daumé, 2021) further. It sees a bank of reward models in place of one,
needs no labelled examples, and is trained on whole runs, which pay for information.
"""

import math
import os

import numpy as np

from feint.compiled import Floats, Scratch, kernel
from feint.explorers._base import Explorer, add_uniform, highest
from feint.explorers.parts.network import (
    BONUS,
    CORRECTION,
    SHIPPED,
    TEMPERATURE,
    Network,
    Weights,
    read_weights,
)
from feint.explorers.parts.signals import Signals
from feint.models import MAX_ACTIONS, Turn
from feint.models.ensemble import Ensemble


class Learned(Explorer):
    """`weights` is a file from `feint meta-train`. `without` leaves members out of the bank.

    >>> import feint
    >>> feint.simulate("wine", explorer="learned").mean_reward > 0.85
    True
    """

    model: Ensemble
    signals: Signals
    network: Network
    scores: Scratch[Floats]
    temperatures: Scratch[Floats]

    def __init__(
        self, weights: str | os.PathLike[str] | Weights = SHIPPED, without: str = ""
    ) -> None:
        weights = read_weights(weights)
        self.model, self.signals = Ensemble(without, weights.settings), Signals()
        self.network = Network(weights)
        self.scores, self.temperatures = np.zeros((2, MAX_ACTIONS))

    @kernel
    def estimate(self, turn: Turn) -> None:
        self.model.predict(turn)

    @kernel
    def _score(self, turn: Turn) -> None:
        """An action's score is its estimate, corrected, plus a bonus for what trying it teaches."""
        signals, network, members = self.signals, self.network, self.model.members
        members.doubt(turn)
        signals.describe_round(turn, self.model)
        network.read_shared(signals.values)
        for position in range(turn.offered):
            if members.hopes[position] == -math.inf:
                continue
            unit = signals.describe_action(turn, self.model, position)
            network.read_own(signals.values)
            correction = unit * network.output(CORRECTION, signals.values)
            width = math.exp(network.output(BONUS, signals.values))
            bonus = width * math.sqrt(members.variances[position])
            warmth = math.exp(network.output(TEMPERATURE, signals.values))
            self.scores[position] = members.means[position] + correction + bonus
            self.temperatures[position] = unit * warmth

    @kernel
    def distribute(self, turn: Turn) -> None:
        members, scores, chances = self.model.members, self.scores, turn.probabilities
        members.consult(turn)
        for position in range(turn.offered):
            scores[position], self.temperatures[position] = members.hopes[position], 1.0
        if members.contenders > 1:
            self._score(turn)
        best, total = highest(scores, turn.offered), 0.0
        for position in range(turn.offered):
            lag = (scores[position] - best) / self.temperatures[position]
            chances[position] = math.exp(lag) if lag > -20.0 else 0.0
            total += chances[position]
        scale, total = 1.0 / total, 0.0
        for position in range(turn.offered):  # No action is given up for good.
            chance = scale * chances[position]
            least = self.model.audit.chance(turn.rows[position], turn.offered)
            chances[position] = chance if chance > least else least
            total += chances[position]
        for position in range(turn.offered):
            chances[position] /= total

    @kernel
    def learn(self, turn: Turn) -> None:
        if not turn.unchanged:
            self.distribute(turn)
            add_uniform(turn, turn.min_exploration)
        drift = abs(turn.probability - turn.probabilities[turn.chosen])
        if drift == drift:
            self.signals.staleness += 0.01 * (drift - self.signals.staleness)
        self.model.learn_consulted(turn)
