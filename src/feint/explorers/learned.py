"""The default: a small network, trained on generated tasks, decides how to explore.

It takes MÊLÉE (Sharaf and Daumé, 2021) further. It sees a bank of reward models in place of one,
needs no labelled examples, and is trained on whole runs, which pay for information.
"""

import math
import os

import numpy as np

from feint.compiled import Floats, Scratch, kernel
from feint.explorers._base import Explorer, highest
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

_AUDIT_SHARE = 0.04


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
    chances: Scratch[Floats]

    def __init__(
        self, weights: str | os.PathLike[str] | Weights = SHIPPED, without: str = ""
    ) -> None:
        weights = read_weights(weights)
        self.model, self.signals = Ensemble(without, weights.settings), Signals()
        self.network = Network(weights)
        self.scores, self.temperatures, self.chances = np.zeros((3, MAX_ACTIONS))

    @kernel
    def estimate(self, turn: Turn) -> None:
        self.model.predict(turn)

    @kernel
    def _score(self, turn: Turn) -> None:
        """An action's score is its estimate, corrected, plus a bonus for what trying it teaches."""
        model, signals, network, members = (
            self.model,
            self.signals,
            self.network,
            self.model.members,
        )
        members.consult(turn)
        members.doubt(turn)
        signals.describe_round(turn, model)
        network.read_shared(signals.values)
        for position in range(turn.offered):
            unit = signals.describe_action(turn, model, position)
            network.read_own(signals.values)
            correction = unit * network.output(CORRECTION, signals.values)
            bonus = math.sqrt(members.variances[position]) * network.output(BONUS, signals.values)
            self.scores[position] = members.means[position] + correction + bonus
            self.temperatures[position] = unit * math.exp(
                network.output(TEMPERATURE, signals.values)
            )

    @kernel
    def _weigh(self, turn: Turn) -> None:
        self._score(turn)
        chances, best, total = self.chances, highest(self.scores, turn.offered), 0.0
        for position in range(turn.offered):
            lag = (self.scores[position] - best) / self.temperatures[position]
            chances[position] = math.exp(lag) if lag > -20.0 else 0.0
            total += chances[position]
        # No action is given up for good. Where one is right, a change shows in the others anyway.
        floor = (
            0.0005
            if self.model.members.on_labels
            else 0.006 / math.sqrt(1.0 + turn.rounds / 5000.0) + 0.0005
        )
        for position in range(turn.offered):
            chances[position] = (1.0 - floor) * chances[position] / total + floor / turn.offered
        margin = self.model.audit_margin()
        if margin > 0.0:
            self._audit(turn, margin)

    @kernel
    def _audit(self, turn: Turn, margin: float) -> None:
        """Give some chance to each action that the contest has written off untried."""
        chances, age, total = self.chances, turn.rounds - self.model.since, 1.0
        least = _AUDIT_SHARE * age / (age + 300.0) / math.sqrt(turn.offered)
        for position in range(turn.offered):
            if chances[position] < least and self.model.audit.is_open(turn.rows[position], margin):
                total += least - chances[position]
                chances[position] = least
        for position in range(turn.offered):
            chances[position] /= total

    @kernel
    def distribute(self, turn: Turn) -> None:
        self._weigh(turn)
        for position in range(turn.offered):
            turn.probabilities[position] = self.chances[position]

    @kernel
    def learn(self, turn: Turn) -> None:
        if not turn.unchanged:
            self._weigh(turn)
        drift = abs(turn.probability - self.chances[turn.chosen])
        if drift == drift:
            self.signals.staleness += 0.01 * (drift - self.signals.staleness)
        self.model.learn_consulted(turn)
