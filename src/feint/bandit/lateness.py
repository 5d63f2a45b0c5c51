"""Tell whether the rewards missing from a stretch of decisions are worth waiting for.

They are if the order of arrival says something about the reward, as when zeros come after a
time-out or a batch is sorted. If it does not, or the missing ones never come, those at hand are a
fair sample, and can be learned.
"""

import math

import numpy as np

from feint.compiled import Floats2, Part, kernel
from feint.compiled.bounds import clamp

# A BURST is the late rewards that have come since the last prompt one.
PROMPT, LATE, BURST, LEARNED, POSITIVE = range(5)
COUNT, MEAN, VARIANCE = range(3)
LARGEST = 1e150  # Of a reward, so that its square is finite.
_MEMORY = 4096.0  # Decisions, beyond a few lags.
_SIGNIFICANT = 4.0  # Standard errors.
_WINDOW = 128  # The longest lag is taken over one to two windows of this many late rewards.
_LONG_WINDOW = 2048  # Decisions, which a window also lasts once short ones have proved too short.
_MARGIN = 1.25  # On the longest lag, since lags vary.
UNBROKEN = 12  # So many rewards in a row, with none missing between, are not a selection.
_UNLIKELY = 1e-3  # The chance of a run of successes that is taken for a selection.
_FEW_MISSING, _FEW_LEARNED, _FAIR, _PATIENCE = 8, 30, 64, 128


class Lateness(Part):
    moments: Floats2  # Of the rewards of each kind, and of whether those learned were POSITIVE.
    differs: bool  # Whether late rewards differ from prompt ones.
    trend: float  # The burst's recursive residuals, summed (Brown, Durbin and Evans, 1975).
    trend_lasts: int  # For how many more decisions a trend in a burst is remembered.
    lag: int  # In decisions: the longest of this window, and of the one before.
    earlier_lag: int
    window: int  # In late rewards,
    window_age: int  # and in decisions.
    long_windows: bool
    since_late: int
    unbroken: int
    successes: int  # How many rewards in a row have been positive.
    skips: int  # How many gaps were passed over with no harm seen.
    held_total: float
    held_positive: int

    def __init__(self) -> None:
        self.moments = np.zeros((5, 3))

    @kernel
    def _count(self, kind: int, reward: float) -> None:
        moments = self.moments[kind]
        moments[COUNT] += 1.0
        share, error = 1.0 / moments[COUNT], clamp(reward, LARGEST) - moments[MEAN]
        moments[MEAN] += share * error
        moments[VARIANCE] = (1.0 - share) * (moments[VARIANCE] + share * error * error)

    @kernel
    def is_informative(self) -> bool:
        return self.differs or self.trend_lasts > 0

    @kernel
    def longest_lag(self) -> int:
        return self.lag if self.lag > self.earlier_lag else self.earlier_lag

    @kernel
    def note_learned(self, reward: float) -> None:
        self._count(LEARNED, reward)
        self._count(POSITIVE, 1.0 if reward > 0.0 else 0.0)
        if self.moments[LEARNED, COUNT] > _MEMORY:
            self.moments[LEARNED, COUNT] = self.moments[POSITIVE, COUNT] = _MEMORY

    @kernel
    def note_prompt(self, reward: float, skipped: int) -> None:
        """It is for the latest decision known, with `skipped` between that and the one before."""
        moments, memory, passed = self.moments, _MEMORY + 4 * self.longest_lag(), skipped + 1
        # Both kinds fade together, or a bandit's progress would look like a difference.
        kept = memory / (memory + passed)
        moments[PROMPT, COUNT] *= kept
        moments[LATE, COUNT] *= kept
        moments[BURST, COUNT] = self.trend = 0.0
        self._count(PROMPT, reward)
        self.successes = self.successes + 1 if reward > 0.0 else 0
        self.unbroken = 0 if skipped else self.unbroken + 1
        self.since_late, self.window_age = self.since_late + 1, self.window_age + passed
        self.trend_lasts = self.trend_lasts - passed if self.trend_lasts > passed else 0
        if self.since_late > memory:
            self.differs = self.long_windows = False
            self.lag = self.earlier_lag = moments[LATE, COUNT] = 0

    @kernel
    def note_late(self, reward: float, lag: int) -> None:
        self.since_late, self.window = 0, self.window + 1
        if self.window >= _WINDOW and (self.window_age >= _LONG_WINDOW or not self.long_windows):
            self.earlier_lag, self.lag, self.window, self.window_age = self.lag, 0, 0, 0
        self.lag = lag if lag > self.lag else self.lag

        prompt, late, burst = self.moments[PROMPT], self.moments[LATE], self.moments[BURST]
        self._count(BURST, reward)
        self.trend += clamp(reward, LARGEST) - burst[MEAN] if burst[VARIANCE] > 0.0 else 0.0
        if abs(self.trend) > _SIGNIFICANT * math.sqrt(burst[COUNT] * burst[VARIANCE]):
            self.trend_lasts = 3 * self.longest_lag()

        self._count(LATE, reward)
        self.successes = self.successes + 1 if reward > 0.0 else 0
        count, apart = prompt[COUNT] + late[COUNT], prompt[MEAN] - late[MEAN]
        balance = prompt[COUNT] * late[COUNT] / count
        squares = prompt[COUNT] * prompt[VARIANCE] + late[COUNT] * late[VARIANCE]
        variance = (squares + balance * apart * apart) / count
        needed = 0.5 * _SIGNIFICANT if self.differs else _SIGNIFICANT
        self.differs = abs(apart) * math.sqrt(balance) > needed * math.sqrt(variance)

    @kernel
    def hold(self, reward: float, change: int) -> None:
        """Count a reward into those held, or out of them."""
        self.held_total += change * clamp(reward, LARGEST)
        self.held_positive += change * (reward > 0.0)

    @kernel
    def may_still_come(self, age: int) -> bool:
        """Whether rewards that matter are still coming for decisions with `age` after them."""
        if not self.is_informative():
            return False
        if self.since_late > 0:
            return age <= _MARGIN * self.longest_lag()
        # A burst that reaches ever further back is not over.
        return age <= self.longest_lag() or self.lag > self.earlier_lag

    @kernel
    def look_selected(self, missing: int, held: int, rounds: int) -> bool:
        """Whether the held rewards are too unlike the rest, though no late one has said why."""
        learned, patience = self.moments[LEARNED], _PATIENCE
        known = learned[COUNT] >= _FEW_LEARNED and learned[VARIANCE] > 0.0
        if self.unbroken >= UNBROKEN:
            return False
        if known and self.moments[POSITIVE, MEAN] ** float(self.successes) < _UNLIKELY:
            # A better policy also has more successes, but its first failure ends the wait.
            selected, patience = True, patience + rounds
        elif missing < _FEW_MISSING or missing <= held:
            return False
        elif not known:
            selected = self.held_positive == held
        elif self.is_informative() and 0 < self.held_positive < held:
            return False  # The late ones are among them, and the rest are lost.
        else:
            apart = self.held_total / held - learned[MEAN]
            selected = abs(apart) > 0.5 * math.sqrt(learned[VARIANCE])
        if not self.is_informative() and (self.skips >= _FAIR or held > patience):
            self.skips = _FAIR
            return False
        self.skips += not selected
        return selected
