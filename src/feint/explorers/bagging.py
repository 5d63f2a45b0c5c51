"""Bagging: models that each learn from their own resample of the rounds, and vote.

Eckles and Kaptein (2014), "Thompson sampling with the online bootstrap", arXiv:1410.4009, in the
form of Bietti, Agarwal and Langford (2021), "A Contextual Bandit Bake-off", arXiv:1802.04064.
A round's count is the weight of one step. Regression is unweighted, so it needs no probabilities.
"""

import math

from feint.compiled import kernel
from feint.compiled.bits import RandomStream
from feint.explorers._base import Explorer
from feint.explorers.parts.committee import MOST_MEMBERS, Committee
from feint.models import Turn
from feint.models._checks import flag, positive, whole


class Bagging(Explorer):
    """Each of `models` learns a round Poisson(1) times; with `greedy`, the first exactly once.

    >>> import feint
    >>> bandit = feint.Bandit(["a", "b"], explorer="bagging:models=4", seed=0)
    >>> for action, reward in [("a", 0), ("b", 1)]:
    ...     bandit.learn(bandit.decide({}, [action]), reward)
    >>> bandit.probabilities({})
    {'a': 0.0, 'b': 1.0}
    """

    greedy: bool
    committee: Committee

    def __init__(self, models: int = 16, greedy: bool = False, rate: float = 0.1) -> None:
        members = whole("models", models, most=MOST_MEMBERS)
        self.committee = Committee(members, positive("rate", rate))
        self.greedy = flag("greedy", greedy)

    @kernel
    def distribute(self, turn: Turn) -> None:
        self.committee.poll(turn)

    @kernel
    def estimate(self, turn: Turn) -> None:
        committee = self.committee
        committee.prepare(turn)
        for position in range(turn.offered):
            total = 0.0
            for member in range(committee.members):
                total += committee.estimate(turn, member, position)
            turn.means[position] = total / committee.members

    @kernel
    def learn(self, turn: Turn) -> None:
        committee = self.committee
        committee.prepare(turn)
        for member in range(committee.members):
            count = 1.0 if self.greedy and member == 0 else _poisson(turn.random)
            if count > 0.0:
                seat = committee.seat(turn, member, turn.chosen)
                error = turn.reward - committee.estimate(turn, member, turn.chosen)
                committee.teach(turn, seat, error, count * turn.weight)
        committee.shared.learn(turn)


@kernel
def _poisson(random: RandomStream) -> float:
    """A count with mean 1."""
    count, chance = 0.0, math.exp(-1.0)
    remaining = random.uniform() - chance
    while remaining >= 0.0 and chance > 1e-17:
        count += 1.0
        chance /= count
        remaining -= chance
    return count
