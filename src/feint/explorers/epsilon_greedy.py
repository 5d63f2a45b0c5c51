"""ε-greedy: greedy play, with a fixed share of uniform play.

Langford and Zhang (2007), "The Epoch-Greedy Algorithm for Multi-armed Bandits with Side
Information", study the scheme for contextual bandits.
"""

from feint.compiled import kernel
from feint.explorers._base import ModelExplorer, add_uniform, favour_best
from feint.models import Model, Turn
from feint.models._checks import share


class EpsilonGreedy(ModelExplorer):
    """Spread `epsilon` evenly, and give the rest to the highest estimate.

    >>> import feint
    >>> bandit = feint.Bandit(["a", "b"], explorer="epsilon-greedy:epsilon=0.5", seed=0)
    >>> for action, reward in [("a", 0), ("b", 1)]:
    ...     bandit.learn(bandit.decide({}, [action]), reward)
    >>> bandit.probabilities({})
    {'a': 0.25, 'b': 0.75}
    """

    epsilon: float

    def __init__(self, epsilon: float = 0.05, model: Model | str = "sgd") -> None:
        super().__init__(model)
        self.epsilon = share("epsilon", epsilon)

    @kernel
    def distribute(self, turn: Turn) -> None:
        self.estimate(turn)
        favour_best(turn, turn.means)
        add_uniform(turn, self.epsilon)
