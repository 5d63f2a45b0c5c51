"""FastCB: inverse gap weighting that explores less where the best action seldom fails.

Foster and Krishnamurthy (2021), "Efficient First-Order Contextual Bandits", arXiv:2107.02237.
Unlike the paper, gamma grows with the round, and tied leaders share equally.
"""

import math

from feint.compiled import kernel
from feint.explorers._base import ModelExplorer, highest
from feint.explorers.parts.gaps import weight_by_gap
from feint.models import Model, Turn
from feint.models._checks import positive

_LEAST_COST = 1e-3


class FastCB(ModelExplorer):
    """As `squarecb`, with each gap divided by the best action's cost: 1 less its reward.

    >>> import feint
    >>> bandit = feint.Bandit(["a", "b"], explorer="fastcb", seed=0)
    >>> for action, reward in [("a", 0), ("b", 1)]:
    ...     bandit.learn(bandit.decide({}, [action]), reward)
    >>> round(bandit.probabilities({})["a"], 2)
    0.07
    """

    scale: float

    def __init__(self, scale: float = 10.0, model: Model | str = "logistic") -> None:
        super().__init__(model)
        self.scale = positive("scale", scale)

    @kernel
    def distribute(self, turn: Turn) -> None:
        self.estimate(turn)
        cost = 1.0 - highest(turn.means, turn.offered)
        gamma = self.scale * math.sqrt(turn.rounds + 1.0)
        weight_by_gap(turn, gamma / (cost if cost > _LEAST_COST else _LEAST_COST))
