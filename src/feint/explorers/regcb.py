"""RegCB, optimistic: play the highest reward that any regressor with a near-best fit predicts.

Foster, Agarwal, Dudík, Luo and Schapire (2018), "Practical Contextual Bandits with Regression
Oracles", arXiv:1803.01088. The paper finds each bound by bisection. Here it has a closed form in
the model's variance, which is exact for `ridge`.
"""

import math

from feint.compiled import kernel
from feint.explorers._base import ModelExplorer, favour_best
from feint.models import Model, Turn
from feint.models._checks import non_negative


class RegCB(ModelExplorer):
    """A near-best fit has a squared error within `mellowness * ln(actions * round)` of the least.

    >>> import feint
    >>> bandit = feint.Bandit(["tried", "new"], explorer="regcb", seed=0)
    >>> bandit.learn(bandit.decide({}, ["tried"]), 1.0)
    >>> bandit.decide({}).action
    'new'
    """

    mellowness: float

    def __init__(self, mellowness: float = 0.001, model: Model | str = "sgd") -> None:
        super().__init__(model)
        self.mellowness = non_negative("mellowness", mellowness)

    @kernel
    def distribute(self, turn: Turn) -> None:
        self.estimate(turn)
        self.model.doubt(turn)
        budget = self.mellowness * math.log(turn.offered * (turn.rounds + 1.0))
        bounds = turn.probabilities
        for position in range(turn.offered):
            bound = turn.means[position] + math.sqrt(budget * turn.variances[position])
            bounds[position] = 1.0 if bound > 1.0 else bound if bound > 0.0 else 0.0
        favour_best(turn, bounds)
