"""`Turn`: all that an explorer or a reward model sees of one round."""

from inspect import unwrap
from typing import Any

import numpy as np

from feint.compiled import Floats, Ints, Part, Scratch, grown, kernel
from feint.compiled.bits import RandomStream
from feint.features import Encoder, Vocabulary
from feint.features.action_features import ActionFeatures
from feint.models._history import HELD, History

MAX_ACTIONS = 10_000
ACTION_BUDGET = 1024
PRIOR_MEAN = 0.5


class Diagnostics(Part):
    """What `hierarchical` and `ensemble` say beside means and variances, on the same scale."""

    thorough: Scratch[bool]  # Set by the engine: even a hopeless action needs an exact variance.
    noise: Scratch[float]  # The variance of a reward about the leading action's mean.
    prior_variance: Scratch[float]  # Of the mean of an action that was never tried.
    common_variance: Scratch[float]  # Of what moves all means together, which `variances` omits.
    personal_share: Scratch[float]  # How much of `prior_variance` depends on the context.
    rounds: Scratch[float]  # What the history is worth, after any discount.
    classifier_weight: Scratch[float]  # How far one action's reward tells those of the others.
    disagreements: Scratch[Floats]  # By position, as is the next: the variance among base models.
    least_chances: Scratch[Floats]  # How often an action must be tried to test the model on it.

    def __init__(self) -> None:
        self.disagreements, self.least_chances = np.zeros((2, MAX_ACTIONS))


class RawRounds:
    """Contexts as they were given, which only a plain Python explorer can read."""

    def __init__(self) -> None:
        self.context: Any = None
        self.actions: tuple[Any, ...] = ()
        self.held: dict[tuple[int, int], Any] = {}  # By stream and serial number.
        self.was_read = False


class Turn(Part):
    """The round's context and actions, the record of earlier rounds, and room for the answers.

    An action has a *position*, below `offered`, in this round, and a *row* for as long as it is
    remembered. Row 0 stands for every action that is not known yet: never learn on it. Rewards are
    on the unit scale, from 0 at the lowest reward seen to 1 at the highest.
    """

    features: Encoder
    action_features: ActionFeatures
    known_actions: Vocabulary
    history: History
    random: RandomStream  # Draw from it only while learning.
    rounds: int  # How many the explorer has learned.
    delay: float  # How many decisions have lately been made before one's reward was learned.
    low: float
    high: float
    plays: Floats  # By row, as are the next two.
    reward_means: Floats
    reward_squares: Floats  # Summed squares about the mean.
    has_prior: bool
    prior: Any = None  # A `PriorModel`.

    offered: Scratch[int]
    rows: Scratch[Ints]  # By position, as are the next three.
    means: Scratch[Floats]
    variances: Scratch[Floats]
    probabilities: Scratch[Floats]
    offsets: Scratch[Floats]  # By position: the scores under the prior, or 0.
    diagnostics: Diagnostics
    has_costs: Scratch[bool]  # Never while learning.
    costs: Scratch[Floats]  # By position, on the unit scale.

    chosen: Scratch[int]  # From here on, only while learning.
    probability: Scratch[float]  # NaN if a log did not give it.
    reward: Scratch[float]
    weight: Scratch[float]  # How many rounds this one should count as.
    count: Scratch[float]  # How many decisions it adds to `rounds`.
    order: Scratch[int]  # Of its decision among all.
    place: Scratch[int]  # In the history, if it is read from there, and otherwise -1.
    unchanged: Scratch[bool]  # Whether scratch still holds what `distribute` left for this round.
    upkeep_due: bool  # Set it, and `upkeep` runs in Python after this round is learned.

    def __init__(self, seed: int = 0) -> None:
        self.features, self.known_actions = Encoder(), Vocabulary(ACTION_BUDGET)
        self.action_features, self.history = ActionFeatures(MAX_ACTIONS), History()
        self.random, self.diagnostics = RandomStream(seed, purpose=1), Diagnostics()
        self.plays, self.reward_means, self.reward_squares = np.zeros(
            (3, self.known_actions.capacity)
        )
        self.rows = np.zeros(MAX_ACTIONS, np.int64)
        self.means, self.variances, self.probabilities, self.costs = np.zeros((4, MAX_ACTIONS + 8))
        self.offsets = np.zeros(MAX_ACTIONS)
        self.action_names: list[Any] = [None] * self.known_actions.capacity  # By row.
        self.raw = RawRounds()

    def __getstate__(self) -> dict[str, Any]:
        """Raw contexts are kept only for held rounds, and only if the explorer reads them."""
        return super().__getstate__() | {"raw": self.held_contexts() if self.raw.was_read else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        raw = RawRounds()
        raw.held, raw.was_read = state["raw"] or {}, state["raw"] is not None
        super().__setstate__(state | {"raw": raw})

    @property
    def context(self) -> Any:
        """The context in raw form, for plain Python."""
        self.raw.was_read = True
        return self.raw.context if self.place < 0 else self.raw.held.get(self.key(self.place), {})

    @property
    def actions(self) -> tuple[Any, ...]:
        """The names by position, for plain Python."""
        if self.place < 0:
            return self.raw.actions
        return tuple(self.action_names[row] for row in self.rows[: self.offered])

    def held_contexts(self) -> dict[tuple[int, int], Any]:
        """The raw contexts of the rounds that are still held."""
        keys = map(
            self.key, np.flatnonzero(self.history.states[: self.history.size] == HELD).tolist()
        )
        return {key: self.raw.held[key] for key in keys if key in self.raw.held}

    def key(self, place: int) -> tuple[int, int]:
        return int(self.history.streams[place]), int(self.history.serials[place])

    @kernel
    def to_unit(self, reward: float) -> float:
        # Halves, so that the widest range of floats does not overflow.
        half_range = 0.5 * self.high - 0.5 * self.low
        return (0.5 * reward - 0.5 * self.low) / half_range if half_range > 0.0 else PRIOR_MEAN

    @kernel
    def subtract_costs(self) -> None:
        """Take the actions' known costs off `means`, which may then be below 0."""
        for position in range(self.offered if self.has_costs else 0):
            self.means[position] -= self.costs[position]

    def all_to_unit(self, rewards: Floats) -> Floats:
        """`to_unit`, run as Python on a whole array, and kept within the range."""
        within = rewards.clip(self.low, self.high)
        return np.zeros(rewards.shape) + unwrap(Turn.to_unit)(self, within)  # type: ignore[no-any-return]

    def from_unit(self, unit: Floats) -> Floats:
        return self.low + 2.0 * (unit * (0.5 * self.high - 0.5 * self.low))

    @kernel
    def tally(self, row: int, reward: float, count: float) -> None:
        """Add `count` rounds to an action's record, or with a negative count take them back."""
        plays = self.plays[row] = self.plays[row] + count
        surprise = reward - self.reward_means[row]
        self.reward_means[row] += count * surprise / plays if plays > 0.0 else 0.0
        self.reward_squares[row] += count * surprise * (reward - self.reward_means[row])
        if not (plays > 0.0 and self.reward_squares[row] > 0.0):
            self.reward_squares[row] = 0.0
        if not plays > 0.0:
            self.plays[row] = self.reward_means[row] = 0.0
        self.rounds += round(count)

    def resize_actions(self, evicted: Ints) -> None:
        capacity = self.known_actions.capacity
        for name in ("plays", "reward_means", "reward_squares"):
            column = grown(getattr(self, name), capacity)
            column[evicted] = 0.0
            setattr(self, name, column)
        self.action_names += [None] * (capacity - len(self.action_names))
        for row in evicted:
            self.action_names[row] = None
        self.history.forget_actions(evicted)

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
        """
        return (factor * PRIOR_MEAN + shift - PRIOR_MEAN) * self.plays / (self.plays + 1.0)
