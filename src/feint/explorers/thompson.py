"""Linear Thompson sampling: each action is as likely as it is to be the best.

Agrawal and Goyal (2013), "Thompson Sampling for Contextual Bandits with Linear Payoffs",
arXiv:1209.3352, with disjoint models. The paper draws weights and plays their best action. Here
that action's law is computed, to about four decimals, and drawn from: the probability is true.
"""

import math

from feint.compiled import kernel
from feint.explorers._base import ModelExplorer
from feint.explorers.parts.normal_race import NormalRace
from feint.models import Model, Turn
from feint.models._checks import positive

_LEAST_DEVIATION = 1e-9  # Bounds the integration's length.


class Thompson(ModelExplorer):
    """`noise` is the rewards' assumed deviation, as a share of their range. More explores more.

    >>> import feint
    >>> bandit = feint.Bandit(["a", "b"], explorer="thompson", seed=0)
    >>> for action, reward in [("a", 0), ("b", 1)]:
    ...     bandit.learn(bandit.decide({}, [action]), reward)
    >>> round(bandit.probabilities({})["a"], 3)
    0.023
    """

    noise: float
    race: NormalRace

    def __init__(self, noise: float = 0.25, model: Model | str = "ridge") -> None:
        super().__init__(model)
        self.noise, self.race = positive("noise", noise), NormalRace()

    @kernel
    def distribute(self, turn: Turn) -> None:
        self.estimate(turn)
        self.model.doubt(turn)
        deviations = self.race.deviations
        for position in range(turn.offered):
            deviations[position] = self.noise * math.sqrt(turn.variances[position])
            if deviations[position] < _LEAST_DEVIATION:
                deviations[position] = _LEAST_DEVIATION
        self.race.chances(turn.means, turn.offered, turn.probabilities)
