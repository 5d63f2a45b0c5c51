"""Banditron: a multiclass perceptron that learns from bandit feedback, played γ-greedily.

Kakade, Shalev-Shwartz and Tewari (2008), "Efficient Bandit Algorithms for Online Multiclass
Prediction". The update and its departures are in `feint.models.banditron`.
"""

from feint.explorers.epsilon_greedy import EpsilonGreedy
from feint.models._checks import positive, share


class Banditron(EpsilonGreedy):
    """Spread `gamma` evenly, and give the rest to the perceptron's choice.

    >>> import feint
    >>> bandit = feint.Bandit(["a", "b"], explorer="banditron:gamma=0.5", seed=0)
    >>> for _ in range(20):
    ...     decision = bandit.decide({})
    ...     bandit.learn(decision, int(decision.action == "b"))
    >>> bandit.probabilities({})
    {'a': 0.25, 'b': 0.75}
    """

    def __init__(self, gamma: float = 0.05) -> None:
        super().__init__(share("gamma", positive("gamma", gamma)), "banditron")
