"""τ-first: uniform play for a fixed number of rounds, and greedy play after.

Also called explore-then-commit: Lattimore and Szepesvári (2020), "Bandit Algorithms", chapter 6.
The MÊLÉE paper's version explores for 2% of the rounds and then stops learning.
"""

from feint.compiled import kernel
from feint.explorers._base import ModelExplorer, add_uniform, favour_best
from feint.models import Model, Turn
from feint.models._checks import MOST_ROUNDS, flag, whole


class TauFirst(ModelExplorer):
    """Play uniformly until `tau` rounds are learned. With `freeze`, the model then stops learning.

    >>> import feint
    >>> bandit = feint.Bandit(["a", "b"], explorer="tau-first:tau=3", seed=0)
    >>> for action, reward in [("a", 0), ("b", 1), ("b", 1)]:
    ...     bandit.learn(bandit.decide({}, [action]), reward)
    ...     print(bandit.probabilities({})["b"])
    0.5
    0.5
    1.0
    """

    tau: int
    freeze: bool

    def __init__(self, tau: int = 100, freeze: bool = False, model: Model | str = "sgd") -> None:
        super().__init__(model)
        self.tau, self.freeze = whole("tau", tau, 0, MOST_ROUNDS), flag("freeze", freeze)

    @kernel
    def distribute(self, turn: Turn) -> None:
        self.estimate(turn)
        favour_best(turn, turn.means)
        if turn.rounds < self.tau:
            add_uniform(turn, 1.0)

    @kernel
    def learn(self, turn: Turn) -> None:
        if turn.rounds < self.tau or not self.freeze:
            self.model.learn(turn)
