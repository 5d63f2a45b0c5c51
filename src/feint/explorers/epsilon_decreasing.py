"""ε-decreasing: greedy play, with a share of uniform play that shrinks every round.

Auer, Cesa-Bianchi and Fischer (2002), "Finite-time Analysis of the Multiarmed Bandit Problem".
The MÊLÉE paper gives its first share, 0.1, but not its schedule, which is read here as 1/t.
"""

from feint.compiled import kernel
from feint.explorers._base import ModelExplorer, add_uniform, favour_best
from feint.models import Model, Turn
from feint.models._checks import non_negative


class EpsilonDecreasing(ModelExplorer):
    """In round t, spread `epsilon / t**power` evenly, or everything while that is over 1.

    >>> import feint
    >>> bandit = feint.Bandit(["a", "b"], explorer="epsilon-decreasing:epsilon=1.5", seed=0)
    >>> for action, reward in [("a", 0), ("b", 1)]:
    ...     bandit.learn(bandit.decide({}, [action]), reward)
    >>> bandit.probabilities({})
    {'a': 0.25, 'b': 0.75}
    """

    epsilon: float
    power: float

    def __init__(
        self, epsilon: float = 0.1, power: float = 1.0, model: Model | str = "sgd"
    ) -> None:
        super().__init__(model)
        self.epsilon, self.power = non_negative("epsilon", epsilon), non_negative("power", power)

    @kernel
    def distribute(self, turn: Turn) -> None:
        self.estimate(turn)
        favour_best(turn, turn.means)
        share = self.epsilon * (turn.rounds + 1.0) ** -self.power
        add_uniform(turn, share if share < 1.0 else 1.0)
