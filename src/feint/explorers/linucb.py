"""LinUCB: play the action whose estimate has the highest upper confidence bound.

Li, Chu, Langford and Schapire (2010), "A Contextual-Bandit Approach to Personalized News Article
Recommendation", arXiv:1003.0146, with disjoint models. Unlike the paper, there is an intercept,
and the prior mean is the middle of the rewards' range.
"""

import math

from feint.compiled import kernel
from feint.explorers._base import ModelExplorer, favour_best
from feint.models import Model, Turn
from feint.models._checks import non_negative


class LinUCB(ModelExplorer):
    """Add `alpha` deviations to each estimate. A larger `alpha` explores more.

    >>> import feint
    >>> bandit = feint.Bandit(["tried", "new"], explorer="linucb", seed=0)
    >>> bandit.learn(bandit.decide({}, ["tried"]), 1.0)
    >>> bandit.decide({}).action
    'new'
    """

    alpha: float

    def __init__(self, alpha: float = 1.0, model: Model | str = "ridge") -> None:
        super().__init__(model)
        self.alpha = non_negative("alpha", alpha)

    @kernel
    def distribute(self, turn: Turn) -> None:
        self.estimate(turn)
        self.model.doubt(turn)
        bounds = turn.probabilities
        for position in range(turn.offered):
            width = self.alpha * math.sqrt(turn.variances[position])
            bounds[position] = turn.means[position] + width
        favour_best(turn, bounds)
