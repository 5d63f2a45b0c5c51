"""Any reward model, stacked with one that reads the actions' features."""

from typing import Any

import numpy as np

from feint.compiled import Floats, Scratch, kernel
from feint.compiled.bounds import clamp
from feint.models._base import Model
from feint.models._turn import MAX_ACTIONS, Turn
from feint.models.hierarchical import Hierarchical
from feint.models.stacking.stack import Stack

_USUAL_NOISE = 0.25  # A deviation on the unit scale: what `thompson` assumes.
_USUAL_WEIGHTS = 0.2, 0.8  # Of the explorer's own model, and of the shared one.


class WithActionFeatures(Model):
    reads_action_features = True

    own: Model
    shared: Hierarchical
    stack: Stack
    predictions: Scratch[Floats]  # The own model's, by position.
    errors: Scratch[Floats]

    def __init__(self, own: Model) -> None:
        self.own, self.shared = own, Hierarchical()
        values = self.shared.settings.values
        self.stack = Stack(np.array(_USUAL_WEIGHTS), values["pull"], values["fade"])
        self.stack.set_active(1, True)
        self.predictions, self.errors = np.zeros(MAX_ACTIONS), np.zeros(2)

    def __getattr__(self, name: str) -> Any:
        """A user's explorer may go on calling what its own model has."""
        if name.startswith("_") or "own" not in vars(self):
            raise AttributeError(name)
        return getattr(self.own, name)

    @kernel
    def _weight(self) -> float:
        """The own model's."""
        return self.stack.weights[0] if self.shared.fitted else 1.0

    @kernel
    def predict(self, turn: Turn) -> None:
        self.own.predict(turn)
        for position in range(turn.offered):
            self.predictions[position] = turn.means[position]
        self.shared.predict(turn)
        for position in range(turn.offered):
            turn.means[position] += self._weight() * (
                self.predictions[position] - turn.means[position]
            )

    @kernel
    def doubt(self, turn: Turn) -> None:
        """Over the usual noise's variance, as the explorer expects of a model that it chose."""
        predictor, own = self.shared.predictor, self._weight()
        self.own.doubt(turn)
        if self.shared.fitted:
            predictor.doubt(turn)
            unit = (1.0 - own * own) * (predictor.likelihood.scale / _USUAL_NOISE) ** 2
            for position in range(turn.offered):
                turn.variances[position] *= own * own
                turn.variances[position] += unit * predictor.variances[position]

    @kernel
    def learn(self, turn: Turn) -> None:
        shared, likelihood = self.shared, self.shared.predictor.likelihood
        if not turn.unchanged:
            self.predict(turn)
        if shared.fitted:
            target = shared.target(turn)
            own = (self.predictions[turn.chosen] - likelihood.centre) / likelihood.scale
            self.errors[0] = clamp(target - own, 1e3)
            self.errors[1] = target - shared.predictor.means[turn.chosen]
            self.stack.record(self.errors)
        shared.learn_predicted(turn)
        self.own.learn(turn)
