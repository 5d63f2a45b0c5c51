"""Online Cover: policies vote, and each is paid extra for actions that earlier ones neglect.

Agarwal, Hsu, Kale, Langford, Li and Schapire (2014), "Taming the Monster", arXiv:1402.0555, in
the form of Bietti, Agarwal and Langford (2021), "A Contextual Bandit Bake-off", arXiv:1802.04064.
"""

import math

from feint.compiled import kernel
from feint.explorers._base import ModelExplorer
from feint.explorers.parts.committee import MOST_MEMBERS, Committee, add_vote
from feint.models import Model, Turn
from feint.models._checks import non_negative, positive, whole


class Cover(ModelExplorer):
    """`policies` vote. `psi` scales their pay for variety, and `rate` their steps.

    >>> import feint
    >>> bandit = feint.Bandit(["a", "b"], explorer="cover", seed=0)
    >>> for _ in range(199):
    ...     decision = bandit.decide({})
    ...     bandit.learn(decision, int(decision.action == "b"))
    >>> round(bandit.probabilities({})["a"], 3)  # The floor: 1 / sqrt(2 * 200).
    0.05
    """

    psi: float
    lifts_unvoted: bool
    committee: Committee

    def __init__(
        self, policies: int = 4, psi: float = 0.1, rate: float = 0.1, model: Model | str = "sgd"
    ) -> None:
        super().__init__(model)
        self.psi, self.lifts_unvoted = non_negative("psi", psi), True
        members = whole("policies", policies, most=MOST_MEMBERS)
        self.committee = Committee(members, positive("rate", rate))

    @property
    def needs_probabilities(self) -> bool:
        return True

    @kernel
    def _floor(self, turn: Turn) -> float:
        later = turn.rounds + 1 > turn.offered
        return 1.0 / (math.sqrt(turn.offered * (turn.rounds + 1.0)) if later else turn.offered)

    @kernel
    def distribute(self, turn: Turn) -> None:
        self.committee.poll(turn)
        lift(turn, self._floor(turn), self.lifts_unvoted)

    @kernel
    def learn(self, turn: Turn) -> None:
        committee, votes, floor = self.committee, turn.probabilities, self._floor(turn)
        committee.prepare(turn)
        self.estimate(turn)
        surprise = (turn.reward - turn.means[turn.chosen]) / turn.probability
        for position in range(turn.offered):
            votes[position] = 0.0
        for member in range(committee.members):
            committee.score(turn, member)
            total = 0.0
            for position in range(turn.offered):
                total += votes[position] if votes[position] > floor else floor
            pay = self.psi * floor * total if member else 0.0
            for position in range(turn.offered):
                target = turn.means[position] + (surprise if position == turn.chosen else 0.0)
                target += pay / (votes[position] if votes[position] > floor else floor)
                if turn.rows[position] != 0:
                    error = target - committee.scores[position]
                    committee.teach(
                        turn, committee.seat(turn, member, position), error, turn.weight
                    )
            add_vote(turn, committee.scores, 1.0 / committee.members)
        turn.unchanged = False  # `poll` left the model out.
        committee.shared.learn(turn)
        self.model.learn(turn)


@kernel
def lift(turn: Turn, floor: float, unvoted_too: bool) -> None:
    """Raise small probabilities to `floor`, and shrink the others in proportion, down to it."""
    probabilities, scale, lifted = turn.probabilities, 1.0, 0
    while True:
        low, rest = 0, 0.0
        for position in range(turn.offered):
            if scale * probabilities[position] > floor:
                rest += probabilities[position]
            else:
                low += unvoted_too or probabilities[position] > 0.0
        if low <= lifted or rest == 0.0:
            break
        lifted, scale = low, (1.0 - low * floor) / rest
    for position in range(turn.offered):
        if unvoted_too or probabilities[position] > 0.0:
            shrunk = scale * probabilities[position]
            probabilities[position] = shrunk if shrunk > floor else floor
