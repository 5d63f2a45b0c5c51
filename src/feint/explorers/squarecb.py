"""SquareCB: the further an action trails the best, the less it is tried.

Foster and Rakhlin (2020), "Beyond UCB", arXiv:2002.04926.
Unlike the paper, gamma grows with the round, and tied leaders share equally.
"""

import math

from feint.compiled import kernel
from feint.explorers._base import ModelExplorer, highest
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
        means, probabilities, count = turn.means, turn.probabilities, turn.offered
        gamma, best = self.scale * math.sqrt(turn.rounds + 1.0), highest(means, count)
        leaders, left = 0, 1.0
        for position in range(count):
            probabilities[position] = 1.0 / (count + gamma * (best - means[position]))
            leaders += means[position] == best
            left -= probabilities[position]
        for position in range(count if leaders < count else 0):
            if means[position] == best:
                probabilities[position] += left / leaders
