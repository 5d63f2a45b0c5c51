"""Greedy play: no exploration but what varied contexts bring.

Bietti, Agarwal and Langford (2021), "A Contextual Bandit Bake-off", arXiv:1802.04064.
"""

from feint.compiled import kernel
from feint.explorers._base import ModelExplorer, favour_best
from feint.models import Turn


class Greedy(ModelExplorer):
    """Play the action with the highest estimate.

    >>> import feint
    >>> bandit = feint.Bandit(["a", "b"], explorer="greedy", seed=0)
    >>> for action, reward in [("a", 0), ("b", 1)]:
    ...     bandit.learn(bandit.decide({}, [action]), reward)
    >>> bandit.probabilities({})
    {'a': 0.0, 'b': 1.0}
    """

    @kernel
    def distribute(self, turn: Turn) -> None:
        self.estimate(turn)
        favour_best(turn, turn.means)
