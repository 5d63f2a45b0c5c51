"""EG ε-greedy: exponentiated gradient learns which share of uniform play pays best.

Li, Wang, Zhang, Cui, Mao and Jin (2010), "Exploitation and Exploration in a Performance based
Contextual Advertising System". The candidates and constants are our reading of it.

The paper draws a candidate and then an action. Here the action comes from the mixture, so its
probability is true, and the candidate is drawn given the action: the pair has the same law.
"""

import math

import numpy as np

from feint.compiled import Floats, Scratch, kernel
from feint.explorers._base import ModelExplorer, add_uniform, favour_best, highest
from feint.models import Model, Turn
from feint.models._checks import non_negative, positive, share


class EGEpsilonGreedy(ModelExplorer):
    """The candidates are 0.06, 0.11, ... 0.51. `rate` is the step, `bonus` is credited to every
    candidate each round, and the share `smoothing` of their chances is spread evenly.

    >>> import feint
    >>> bandit = feint.Bandit(["a", "b"], explorer="eg-epsilon-greedy", seed=0)
    >>> for action, reward in [("a", 0), ("b", 1)]:
    ...     bandit.learn(bandit.decide({}, [action]), reward)
    >>> 0.03 < bandit.probabilities({})["a"] < 0.255
    True
    """

    rate: float
    bonus: float
    smoothing: float
    candidates: Floats
    log_weights: Floats  # The largest is 0.
    chances: Floats
    posterior: Scratch[Floats]

    def __init__(
        self,
        rate: float = 0.1,
        bonus: float = 0.01,
        smoothing: float = 0.05,
        model: Model | str = "sgd",
    ) -> None:
        super().__init__(model)
        self.rate, self.bonus = positive("rate", rate), non_negative("bonus", bonus)
        self.smoothing = share("smoothing", positive("smoothing", smoothing))
        self.candidates = 0.05 * np.arange(1, 11) + 0.01
        self.log_weights, self.posterior = np.zeros((2, len(self.candidates)))
        self.chances = np.full(len(self.candidates), 1.0 / len(self.candidates))

    @kernel
    def _epsilon(self) -> float:
        epsilon = 0.0
        for candidate in range(len(self.candidates)):
            epsilon += self.chances[candidate] * self.candidates[candidate]
        return epsilon

    @kernel
    def distribute(self, turn: Turn) -> None:
        self.estimate(turn)
        favour_best(turn, turn.means)
        add_uniform(turn, self._epsilon())

    @kernel
    def _draw_candidate(self, turn: Turn) -> int:
        if not turn.unchanged:
            self.estimate(turn)
        favour_best(turn, turn.means)
        greedy = turn.probabilities[turn.chosen]
        slope = 1.0 / turn.offered - greedy
        mixed = greedy + slope * self._epsilon()
        for candidate in range(len(self.candidates)):
            likelihood = greedy + slope * self.candidates[candidate]
            self.posterior[candidate] = self.chances[candidate] * likelihood / mixed
        return turn.random.choose(self.posterior, len(self.candidates))

    @kernel
    def learn(self, turn: Turn) -> None:
        drawn, count = self._draw_candidate(turn), len(self.candidates)
        log_weights, chances = self.log_weights, self.chances
        for candidate in range(count):
            gain = self.bonus + (turn.reward if candidate == drawn else 0.0)
            log_weights[candidate] += self.rate * gain / chances[candidate]
        largest, total = highest(log_weights, count), 0.0
        for candidate in range(count):
            log_weights[candidate] -= largest
            chances[candidate] = math.exp(log_weights[candidate])
            total += chances[candidate]
        for candidate in range(count):
            chances[candidate] *= (1.0 - self.smoothing) / total
            chances[candidate] += self.smoothing / count
        self.model.learn(turn)
