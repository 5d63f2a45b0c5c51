"""Several linear policies that vote."""

import numpy as np

from feint.compiled import Floats, Ints, Scratch, kernel
from feint.explorers._base import lead
from feint.models import MAX_ACTIONS, Model, Turn
from feint.models._turn import PRIOR_MEAN
from feint.models.sgd import SGD

MOST_MEMBERS = 256


class NoOffset(Model):
    @kernel
    def predict(self, turn: Turn) -> None:
        for position in range(turn.offered):
            turn.means[position] = PRIOR_MEAN

    @kernel
    def learn(self, turn: Turn) -> None:
        pass


class Committee(SGD):
    """One `sgd` model with a row for each action and member, so the context is read once.

    Where actions have features, members learn what one `shared` model of those leaves over.
    """

    members: int
    shared: Model
    offsets: Scratch[Floats]  # By position, from `shared`.
    stride: int  # A power of two, as the model's rows must come to.
    scores: Scratch[Floats]  # One member's, by position.

    def __init__(self, members: int, rate: float) -> None:
        super().__init__(rate=rate)
        self.members, self.shared = members, NoOffset()
        self.stride = 1 << max(members - 1, 0).bit_length()
        self.scores, self.offsets = np.zeros((2, MAX_ACTIONS))

    def use_action_features(self) -> None:
        from feint.models.hierarchical import Hierarchical

        self.replace("shared", Hierarchical())
        self.weights[:] = 0.0

    def resize(self, features: int, actions: int) -> None:
        super().resize(features, actions * self.stride)
        self.shared.resize(features, actions)

    def forget(self, slots: Ints, rows: Ints) -> None:
        super().forget(slots, (rows[:, None] * self.stride + np.arange(self.stride)).ravel())
        self.shared.forget(slots, rows)

    def rescale(self, turn: Turn, factor: float, shift: float) -> None:
        self.weights *= factor
        self.shared.rescale(turn, factor, shift)
        if isinstance(self.shared, NoOffset):
            self.weights[:, 0] += np.repeat(turn.intercept_shifts(factor, shift), self.stride)

    @kernel
    def prepare(self, turn: Turn) -> None:
        """Take in the round, for `score` and `teach`. It overwrites `turn.means`."""
        self.read(turn)
        self.shared.predict(turn)
        turn.subtract_costs()
        for position in range(turn.offered):
            self.offsets[position] = turn.means[position] - PRIOR_MEAN

    @kernel
    def estimate(self, turn: Turn, member: int, position: int) -> float:
        return self.mean_of(turn, self.seat(turn, member, position)) + self.offsets[position]  # type: ignore[no-any-return]

    @kernel
    def seat(self, turn: Turn, member: int, position: int) -> int:
        return turn.rows[position] * self.stride + member  # type: ignore[no-any-return]

    @kernel
    def score(self, turn: Turn, member: int) -> None:
        """After `prepare`, fill `scores` with a member's estimates."""
        for position in range(turn.offered):
            self.scores[position] = self.estimate(turn, member, position)

    @kernel
    def poll(self, turn: Turn) -> None:
        """Give each action its share of the votes as its probability."""
        self.prepare(turn)
        for position in range(turn.offered):
            turn.probabilities[position] = 0.0
        for member in range(self.members):
            self.score(turn, member)
            add_vote(turn, self.scores, 1.0 / self.members)


@kernel
def add_vote(turn: Turn, scores: Floats, weight: float) -> None:
    """Share `weight` more probability evenly among the actions with the highest score."""
    best, leaders = lead(scores, turn.offered)
    for position in range(turn.offered):
        if scores[position] == best:
            turn.probabilities[position] += weight / leaders
