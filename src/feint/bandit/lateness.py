"""Tell whether the rewards missing from a stretch of decisions are worth waiting for.

They are if late rewards differ from prompt ones, as zeros after a time-out differ from clicks. If
lateness says nothing about the reward, or the missing ones never come, those at hand are a fair
sample, and can be learned.
"""

import math

import numpy as np

from feint.compiled import Floats2, Part, kernel
from feint.compiled.bounds import at_least, at_most

PROMPT, LATE, LEARNED = range(3)
COUNT, MEAN, VARIANCE = range(3)
_MEMORY = 4096.0  # Rewards.
_SIGNIFICANT = 4.0  # Standard errors.
_WINDOW = 128  # The longest lag is taken over one to two windows of this many late rewards.
_UNBROKEN = 12  # So many rewards in a row, with none missing between, are not a selection.
_FEW_MISSING, _FEW_LEARNED, _FAIR, _PATIENCE = 8, 30, 64, 128


class Lateness(Part):
    moments: Floats2  # Of the rewards that were PROMPT, LATE and LEARNED.
    informative: bool  # Whether late rewards differ from prompt ones.
    lag: int  # In decisions: the longest of this window, and of the one before.
    earlier_lag: int
    window: int
    since_late: int
    unbroken: int
    skips: int  # How many gaps were passed over with no harm seen.
    held_total: float
    held_positive: int

    def __init__(self) -> None:
        self.moments = np.zeros((3, 3))

    @kernel
    def count(self, kind: int, reward: float) -> None:
        moments = self.moments[kind]
        moments[COUNT] = at_most(moments[COUNT] + 1.0, _MEMORY)
        share, error = (
            1.0 / moments[COUNT],
            at_least(at_most(reward, 1e150), -1e150) - moments[MEAN],
        )
        moments[MEAN] += share * error
        moments[VARIANCE] = (1.0 - share) * (moments[VARIANCE] + share * error * error)

    @kernel
    def longest_lag(self) -> int:
        return self.lag if self.lag > self.earlier_lag else self.earlier_lag

    @kernel
    def note_prompt(self, reward: float, skipped: bool) -> None:
        self.count(PROMPT, reward)
        self.unbroken = 0 if skipped else self.unbroken + 1
        self.since_late += 1
        if self.informative and self.since_late > 4 * self.longest_lag() + _MEMORY:
            self.informative, self.moments[LATE, COUNT] = False, 0.0
            self.lag = self.earlier_lag = 0

    @kernel
    def note_late(self, reward: float, lag: int) -> None:
        self.count(LATE, reward)
        self.since_late, self.window = 0, (self.window + 1) % _WINDOW
        if self.window == 0:
            self.earlier_lag, self.lag = self.lag, 0
        self.lag = lag if lag > self.lag else self.lag
        prompt, late = self.moments[PROMPT], self.moments[LATE]
        count, apart = prompt[COUNT] + late[COUNT], prompt[MEAN] - late[MEAN]
        balance = prompt[COUNT] * late[COUNT] / count
        squares = prompt[COUNT] * prompt[VARIANCE] + late[COUNT] * late[VARIANCE]
        variance = (squares + balance * apart * apart) / count
        needed = 0.5 * _SIGNIFICANT if self.informative else _SIGNIFICANT
        self.informative = abs(apart) * math.sqrt(balance) > needed * math.sqrt(variance)

    @kernel
    def hold(self, reward: float, change: int) -> None:
        """Count a reward into those held, or out of them."""
        self.held_total += change * at_least(at_most(reward, 1e150), -1e150)
        self.held_positive += change * (reward > 0.0)

    @kernel
    def should_wait(self, age: int, gap: int, held: int, rounds: int) -> bool:
        """For the oldest of the `held` rewards, which has `age` decisions after it."""
        if self.informative and age <= 1.25 * self.longest_lag() and self.since_late > 0:
            return True
        if self.informative and age <= self.longest_lag():
            return True
        missing = gap + age + 1 - held
        if missing < _FEW_MISSING or missing <= held or self.unbroken >= _UNBROKEN:
            return False
        if not self.informative and (self.skips >= _FAIR or held > _PATIENCE + rounds // 4):
            self.skips = _FAIR
            return False
        # Most are missing, and no late reward has come to say why. Do these look like the rest?
        learned = self.moments[LEARNED]
        if learned[COUNT] < _FEW_LEARNED or learned[VARIANCE] == 0.0:
            selected = self.held_positive == held
        else:
            apart = self.held_total / held - learned[MEAN]
            selected = abs(apart) > 0.5 * math.sqrt(learned[VARIANCE])
        self.skips += not selected
        return selected
