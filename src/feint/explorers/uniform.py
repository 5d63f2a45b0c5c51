"""Uniform play: the baseline, and the best log for evaluating any other policy."""

from feint.compiled import kernel
from feint.explorers._base import Explorer
from feint.models import Turn


class Uniform(Explorer):
    """Give every offered action the same chance.

    >>> import feint
    >>> feint.Bandit(["a", "b"], explorer="uniform").probabilities({})
    {'a': 0.5, 'b': 0.5}
    """

    uses_estimates = False

    def __init__(self) -> None:
        pass

    @kernel
    def distribute(self, turn: Turn) -> None:
        for position in range(turn.offered):
            turn.probabilities[position] = 1.0 / turn.offered
