"""`Turn`: all that an explorer or a reward model sees of one round."""

from inspect import unwrap
from typing import Any

import numpy as np

from feint.compiled import Floats, Ints, Part, Scratch, grown, kernel
from feint.compiled.bits import RandomStream
from feint.features import Encoder, Vocabulary

MAX_ACTIONS = 10_000
ACTION_BUDGET = 1024
PRIOR_MEAN = 0.5


class Turn(Part):
    """The round's context and actions, the tally of earlier rounds, and room for the answers.

    An action has a *position*, below `offered`, in this round, and a *row* for as long as it is
    remembered. Row 0 stands for every action that is not known yet: never learn on it. Rewards are
    on the unit scale, from 0 at the lowest reward seen to 1 at the highest.

    Plain Python explorers also get `context`, in raw form, and `actions`, the names by position.
    """

    features: Encoder
    known_actions: Vocabulary
    random: RandomStream  # Draw from it only while learning.
    rounds: int  # How many have been learned.
    low: float
    high: float
    plays: Floats  # By row, as are the next two.
    reward_means: Floats
    reward_squares: Floats  # Summed squares about the mean.

    offered: Scratch[int]
    rows: Scratch[Ints]  # By position, as are the next three.
    means: Scratch[Floats]
    variances: Scratch[Floats]
    probabilities: Scratch[Floats]

    # What the model shared by all actions makes of their features, before it learns this round.
    matched: Scratch[bool]  # If not, the actions have no features and the next two are stale.
    match_means: Scratch[Floats]  # By position: the reward it predicts, on the unit scale.
    match_variances: Scratch[Floats]  # The posterior variance of each such mean.
    match_noise: Scratch[float]  # The variance of rewards about the true means.
    record_means: Scratch[Floats]  # What each action has earned beyond its match.
    record_variances: Scratch[Floats]  # Were the noise's variance 1.
    own_trust: Scratch[float]  # How much of a per-action model's claims has been coming true.
    own_claim: Scratch[float]

    chosen: Scratch[int]  # From here on, only while learning.
    probability: Scratch[float]  # NaN if a log did not give it.
    min_exploration: Scratch[float]  # The share of it that the bandit spreads evenly.
    reward: Scratch[float]
    raw_reward: Scratch[float]
    unchanged: Scratch[bool]  # Whether scratch still holds what `distribute` left for this round.
    upkeep_due: Scratch[bool]  # Set it, and `upkeep` runs in Python after this round is learned.

    context: Any
    actions: tuple[Any, ...]

    def __init__(self, seed: int = 0) -> None:
        self.features, self.known_actions = Encoder(), Vocabulary(ACTION_BUDGET)
        self.random = RandomStream(seed, purpose=1)
        self.plays, self.reward_means, self.reward_squares = np.zeros(
            (3, self.known_actions.capacity)
        )
        self.rows = np.zeros(MAX_ACTIONS, np.int64)
        self.means, self.variances, self.probabilities = np.zeros((3, MAX_ACTIONS + 8))
        self.match_means, self.match_variances = np.zeros((2, MAX_ACTIONS + 8))
        self.record_means, self.record_variances = np.zeros((2, MAX_ACTIONS))

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: state[name] for name in state if name not in ("context", "actions")}

    @kernel
    def to_unit(self, reward: float) -> float:
        # Halves, so that the widest range of floats does not overflow.
        half_range = 0.5 * self.high - 0.5 * self.low
        return (0.5 * reward - 0.5 * self.low) / half_range if half_range > 0.0 else PRIOR_MEAN

    def all_to_unit(self, rewards: Floats) -> Floats:
        """`to_unit`, run as Python on a whole array."""
        return np.zeros(rewards.shape) + unwrap(Turn.to_unit)(self, rewards)  # type: ignore[no-any-return]

    def from_unit(self, unit: Floats) -> Floats:
        return self.low + 2.0 * (unit * (0.5 * self.high - 0.5 * self.low))

    @kernel
    def head_start(self, position: int) -> float:
        """The part of an action's reward that a per-action model need not learn."""
        if not self.matched:
            return 0.0
        return self.match_means[position] + self.record_means[position] - PRIOR_MEAN  # type: ignore[no-any-return]

    @kernel
    def own_error(self, mean: float) -> float:
        """The error of a per-action model whose own mean for the chosen action is `mean`."""
        self.own_claim = mean - PRIOR_MEAN
        return self.reward - self.head_start(self.chosen) - mean

    @kernel
    def blend(self, means: Floats) -> None:
        """Turn a per-action model's own means into estimates of the reward."""
        for position in range(self.offered if self.matched else 0):
            claim = self.own_trust * (means[position] - PRIOR_MEAN)
            means[position] = PRIOR_MEAN + self.head_start(position) + claim

    @kernel
    def blend_variances(self) -> None:
        for position in range(self.offered if self.matched else 0):
            shared = self.match_variances[position] / self.match_noise
            own = self.own_trust * self.own_trust * self.variances[position]
            self.variances[position] = shared + self.record_variances[position] + own

    @kernel
    def tally(self) -> None:
        row = self.rows[self.chosen]
        self.plays[row] += 1.0
        surprise = self.reward - self.reward_means[row]
        self.reward_means[row] += surprise / self.plays[row]
        self.reward_squares[row] += surprise * (self.reward - self.reward_means[row])
        self.rounds += 1

    def resize_tally(self, evicted: Ints) -> None:
        for name in ("plays", "reward_means", "reward_squares"):
            column = grown(getattr(self, name), self.known_actions.capacity)
            column[evicted] = 0.0
            setattr(self, name, column)

    def widen(self, reward: float) -> tuple[float, float]:
        """Stretch the unit scale to `reward`. Old unit rewards become `factor * old + shift`."""
        low, high = self.low, self.high
        self.low, self.high = min(low, reward), max(high, reward)
        shift = self.to_unit(low)
        factor = self.to_unit(high) - shift
        self.reward_means[:] = (factor * self.reward_means + shift) * (self.plays > 0)
        self.reward_squares[:] *= factor**2
        return factor, shift

    def intercept_shifts(self, factor: float, shift: float) -> Floats:
        """By row, how far a change of scale moves a model that predicts about PRIOR_MEAN.

        The prior stays in the middle of the range, so an action moves as far as it has been tried.
        A model of what the match leaves over does not move.
        """
        if self.matched:
            return np.zeros_like(self.plays)
        return (factor * PRIOR_MEAN + shift - PRIOR_MEAN) * self.plays / (self.plays + 1.0)
