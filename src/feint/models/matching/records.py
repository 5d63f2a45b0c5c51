"""What each action earns beyond its features' promise, and how far its own model is trusted."""

import numpy as np

from feint.compiled import Floats, Ints, grown, kernel
from feint.models._base import Trainable
from feint.models._turn import Turn

_LONGEST_RECORD = 500.0
_FADING = 0.9995


class Records(Trainable):
    """A record is a random effect. How well records foretell the next error gives their spread."""

    errors: Floats  # By row: the shared model's mean error, and how many rounds that is worth.
    counts: Floats
    agreement: float  # Summed products of an error and its action's record.
    comparisons: float
    hits: float  # Summed products of an error and what the action's own model made of it.
    claims: float

    def __init__(self) -> None:
        self.errors, self.counts = np.zeros((2, 0))

    def resize(self, features: int, actions: int) -> None:
        self.errors, self.counts = grown(self.errors, actions), grown(self.counts, actions)

    def forget(self, slots: Ints, rows: Ints) -> None:
        self.errors[rows] = self.counts[rows] = 0.0

    def rescale(self, turn: Turn, factor: float, shift: float) -> None:
        self.errors *= factor
        self.agreement *= factor**2
        self.hits *= factor**2
        self.claims *= factor**2

    @kernel
    def _spread(self, noise: float) -> float:
        """The variance of actions' own effects, over the noise's."""
        spread = (self.agreement / noise + 0.05 * 20.0) / (self.comparisons + 20.0)
        return spread if spread > 0.002 else 0.002

    @kernel
    def predict(self, turn: Turn, offer: Ints) -> None:
        noise = turn.match_noise
        spread = self._spread(noise)
        trust = (self.hits + 0.25 * noise) / (self.claims + noise)
        turn.own_trust = min(max(trust, 0.0), 1.0)
        turn.own_claim = 0.0
        for position in range(len(offer)):
            row = turn.known_actions.find(offer[position])
            variance = spread / (1.0 + spread * self.counts[row])
            turn.record_means[position] = variance * self.counts[row] * self.errors[row]
            turn.record_variances[position] = variance

    @kernel
    def learn(self, turn: Turn) -> None:
        chosen, row = turn.chosen, turn.rows[turn.chosen]
        error = turn.reward - turn.match_means[chosen]
        # An error that the shared model's own doubt explains says little about the action.
        worth = turn.match_noise / (turn.match_noise + turn.match_variances[chosen])
        count = self.counts[row]
        weight = worth * count / (1.0 + self._spread(turn.match_noise) * count)
        self.agreement = _FADING * self.agreement + weight * error * self.errors[row]
        self.comparisons = _FADING * self.comparisons + weight
        self.counts[row] = min(count + worth, _LONGEST_RECORD)
        self.errors[row] += (error - self.errors[row]) * worth / self.counts[row]
        self.hits = _FADING * self.hits + turn.own_claim * (error - turn.record_means[chosen])
        self.claims = _FADING * self.claims + turn.own_claim * turn.own_claim
