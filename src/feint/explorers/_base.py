"""What an explorer is, and the steps that most of them end with."""

from typing import Any

from feint import models
from feint.compiled import Floats, kernel
from feint.models import Model, Trainable, Turn
from feint.models._turn import PRIOR_MEAN


class Explorer(Trainable):
    """Gives each offered action a probability. Only `learn` and the hooks may change it."""

    # What it learns is tied to its own bandit, so another bandit starts again from its origin.
    has_learned = False
    origin: tuple[Any, ...] = ()
    uses_estimates = True  # Whether `distribute` works from `estimate`, and so heeds costs.

    @kernel
    def distribute(self, turn: Turn) -> None:
        """Fill `turn.probabilities[:turn.offered]`, to sum to 1. The bandit draws from them."""
        raise NotImplementedError

    @kernel
    def estimate(self, turn: Turn) -> None:
        """Fill `turn.means`, less any costs. Without a model, they are the mean rewards so far."""
        for position in range(turn.offered):
            row = turn.rows[position]
            turn.means[position] = turn.reward_means[row] if turn.plays[row] else PRIOR_MEAN
        turn.subtract_costs()

    @kernel
    def learn(self, turn: Turn) -> None:
        """Take in `turn.reward`, earned by the action at `turn.chosen` with `turn.probability`."""


class ModelExplorer(Explorer):
    """An explorer that works from the estimates of any reward model."""

    model: Model

    def __init__(self, model: Model | str = "sgd") -> None:
        self.model = models.make(model)

    def use_action_features(self) -> None:
        from feint.models._with_action_features import WithActionFeatures

        if not self.model.reads_action_features:
            self.replace("model", WithActionFeatures(self.model))
        super().use_action_features()

    @kernel
    def estimate(self, turn: Turn) -> None:
        self.model.predict(turn)
        turn.subtract_costs()

    @kernel
    def learn(self, turn: Turn) -> None:
        self.model.learn(turn)


@kernel
def highest(scores: Floats, count: int) -> float:
    """The highest of the first `count` scores."""
    best = scores[0]
    for position in range(1, count):
        best = scores[position] if scores[position] > best else best
    return best  # type: ignore[no-any-return]


@kernel
def lead(scores: Floats, count: int) -> tuple[float, int]:
    """The highest of the first `count` scores, and how many have it."""
    best, leaders = highest(scores, count), 0
    for position in range(count):
        leaders += scores[position] == best
    return best, leaders


@kernel
def favour_best(turn: Turn, scores: Floats) -> None:
    """Share all the probability evenly among the actions with the highest score."""
    best, leaders = lead(scores, turn.offered)
    for position in range(turn.offered):
        turn.probabilities[position] = 1.0 / leaders if scores[position] == best else 0.0


@kernel
def add_uniform(turn: Turn, share: float) -> None:
    """Take `share` of the probability and spread it evenly."""
    probabilities, each = turn.probabilities, share / turn.offered
    for position in range(turn.offered):
        probabilities[position] = (1.0 - share) * probabilities[position] + each
