"""Notice that rewards have changed, and when: CUSUM tests (Page, 1954) on prediction errors."""

import math

import numpy as np

from feint.compiled import Floats, Ints, Part, kernel
from feint.compiled.bounds import clamp

_TESTS = 5
_THRESHOLD = 10.0  # In nats. It rises with the rounds, to keep false alarms rare in long runs.


class CusumDetector(Part):
    """Four tests are for a rise or a fall, large or small. The fifth is for the played action's
    predicted advantage over the others being gone."""

    evidence: Floats
    onsets: Ints
    growths: Floats  # What each test's exponential has averaged, which skew and bias raise.
    variance: float
    rounds: int
    onset: int
    rose: bool

    def __init__(self) -> None:
        self.evidence, self.onsets = np.zeros(_TESTS), np.zeros(_TESTS, int)
        self.growths, self.variance = np.ones(_TESTS), 1.0

    def restart(self) -> None:
        self.evidence[:], self.growths[:], self.rounds = 0.0, 1.0, 0

    @kernel
    def observe(self, now: int, error: float, advantage: float, expected_variance: float) -> bool:
        """Whether there has been a change. `onset` is then the order of its first round."""
        self.rounds += 1
        variance = self.variance if self.variance > expected_variance else expected_variance
        deviation = math.sqrt(variance)
        score = clamp(error / deviation, 2.5)
        self.variance += (error * error - self.variance) / (
            self.rounds + 10 if self.rounds < 500 else 510
        )
        self.variance = self.variance if self.variance > 0.25 else 0.25
        threshold, changed = _THRESHOLD + 0.5 * math.log(self.rounds), False
        for test in range(_TESTS):
            shift = (0.8 if test < 2 else 0.25) * (1.0 if test % 2 else -1.0)
            if test == 4:
                shift = clamp(-advantage / deviation, 1.0)
            step, growth = shift * (score - 0.5 * shift), self.growths[test]
            self.evidence[test] += step - (math.log(growth) if growth > 1.0 else 0.0)
            self.growths[test] += (math.exp(step) - growth) / (
                self.rounds + 20 if self.rounds < 2000 else 2020
            )
            # A young model's rewards often beat its predictions, because it is still learning.
            if self.evidence[test] <= 0.0 or self.rounds < (3000 if shift > 0.0 else 50):
                self.evidence[test], self.onsets[test] = 0.0, now + 1
            elif self.evidence[test] > threshold:
                self.onset, self.rose, changed = self.onsets[test], shift > 0.0 and test < 4, True
                self.evidence[test] = 0.0
        return changed
