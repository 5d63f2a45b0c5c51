"""SquareCB: the further an action trails the best, the less it is tried.

Foster and Rakhlin (2020), "Beyond UCB", arXiv:2002.04926.
Unlike the paper, gamma grows with the round, and tied leaders share equally.
"""

import math

from feint.compiled import kernel
from feint.explorers._base import ModelExplorer
from feint.explorers.parts.gaps import weight_by_gap
from feint.models import Model, Turn
from feint.models._checks import positive


class SquareCB(ModelExplorer):
    """Weight actions by inverse gap, with gamma = `scale` times the root of the round.

    >>> import feint
    >>> bandit = feint.Bandit(["a", "b"], explorer="squarecb", seed=0)
    >>> for action, reward in [("a", 0), ("b", 1)]:
    ...     bandit.learn(bandit.decide({}, [action]), reward)
    >>> round(bandit.probabilities({})["a"], 2)
    0.14
    """

    scale: float

    def __init__(self, scale: float = 10.0, model: Model | str = "sgd") -> None:
        super().__init__(model)
        self.scale = positive("scale", scale)

    @kernel
    def distribute(self, turn: Turn) -> None:
        self.estimate(turn)
        weight_by_gap(turn, self.scale * math.sqrt(turn.rounds + 1.0))
