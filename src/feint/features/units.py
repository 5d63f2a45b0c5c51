"""Notice that a number's units have jumped, and convert it back to its first ones.

A change of units shifts the logarithm of a number's size and leaves its spread alone. So a jump is
a run of values whose logarithms are all far to one side of their mean, and vary as they used to.
Logarithms tame heavy tails, and a trend or a slow cycle must move much further to count.
"""

import math

import numpy as np

from feint.compiled import Floats, Floats2, Ints, Part, grown, kernel

COUNT, MEAN, VARIANCE = range(3)  # Of the logarithms in the first units.
# The rest are of gaps, which are logarithms less MEAN.
RECENT = 3  # The mean of the few before the run. A jump starts from afar, and a trend does not.
RUN, RUN_SUM, LAST = range(4, 7)
MOVES, DISTANCE = range(7, 9)  # From each value of the run to the next: how often, and how far.
SINCE, SINCE_SUM = range(9, 11)  # Since a jump, while its size is being measured.
_LEAST_JUMP = math.log(6.0)
_LEAST_FALL = math.log(30.0)  # A number that wanders past 0 is also small for a while.
_LEAST_COUNT = 64.0
_MEMORY = 512.0  # Values in the mean, and in the measure of a jump.
_SUSPECT_RUN, _RUN_LENGTH = 3.0, 32.0
# In deviations. Independent values are on average 1.1 apart.
_INDEPENDENT_MOVE, _LARGEST_MOVE = 0.65, 2.5
_DECADE = math.log(10.0)


class UnitConverter(Part):
    factors: Floats  # By slot: what takes a value to the first units.
    logs: Floats2  # By slot: COUNT to SINCE_SUM.

    def __init__(self, capacity: int) -> None:
        self.factors, self.logs = np.ones(capacity), np.zeros((capacity, 11))

    def resize(self, capacity: int, evicted: Ints) -> None:
        self.factors = grown(self.factors, capacity, fill=1.0)
        self.logs = grown(self.logs, capacity)
        self.factors[evicted], self.logs[evicted] = 1.0, 0.0

    @kernel
    def is_alert(self, slot: int) -> bool:
        """Whether it should see the slot's every value, and not just a sample."""
        return self.logs[slot, RUN] > 0.0 or self.logs[slot, SINCE] > 0.0  # type: ignore[no-any-return]

    @kernel
    def suspects(self, slot: int) -> bool:
        return self.logs[slot, RUN] >= _SUSPECT_RUN  # type: ignore[no-any-return]

    @kernel
    def observe(self, slot: int, value: float, sampled: bool) -> bool:
        """Take in a converted value. Returns whether it completes a jump."""
        logs = self.logs[slot]
        if not 0.0 < abs(value) < math.inf:
            return False
        gap, deviation = math.log(abs(value)) - logs[MEAN], math.sqrt(logs[VARIANCE])
        least = 2.0 * deviation if 2.0 * deviation > _LEAST_JUMP else _LEAST_JUMP
        side = math.copysign(1.0, logs[RUN_SUM] if logs[RUN] else gap)
        if self.suspects(slot):  # A jump has low values too, so it takes two to end a run.
            goes_on = side * gap > 0.25 * least or side * logs[LAST] > 0.25 * least
        else:
            goes_on = side * gap > 0.5 * least and logs[COUNT] >= _LEAST_COUNT
        if logs[RUN] and gap != logs[LAST]:
            logs[MOVES] += 1.0
            logs[DISTANCE] += abs(gap - logs[LAST])
        logs[RUN] += 1.0
        logs[RUN_SUM] += gap
        logs[LAST] = gap
        if not goes_on:
            self._end_run(slot)
        elif logs[RUN] >= _RUN_LENGTH:
            return self._judge_run(slot, least, deviation)
        if logs[SINCE] > 0.0 and not self.suspects(slot):
            logs[SINCE] += 1.0
            logs[SINCE_SUM] += gap
            if logs[SINCE] % _RUN_LENGTH == 0.0:
                self._measure_jump(slot)
        elif sampled and not self.suspects(slot):
            self._count(slot, gap)
        return False

    @kernel
    def _count(self, slot: int, gap: float) -> None:
        logs = self.logs[slot]
        bound = 4.0 * math.sqrt(logs[VARIANCE]) + 0.05  # A jump's first values are counted too.
        if logs[COUNT] >= _LEAST_COUNT and abs(gap) > bound:
            gap = bound if gap > 0.0 else -bound
        logs[COUNT] += logs[COUNT] < _MEMORY
        rate = 1.0 / logs[COUNT]
        logs[MEAN] += rate * gap
        logs[VARIANCE] = (1.0 - rate) * (logs[VARIANCE] + rate * gap * gap)

    @kernel
    def _judge_run(self, slot: int, least: float, deviation: float) -> bool:
        logs = self.logs[slot]
        shift, move = logs[RUN_SUM] / logs[RUN], logs[DISTANCE] / logs[RUN]
        if move < _INDEPENDENT_MOVE * deviation:  # Values that linger often make long runs.
            least = least if least > 5.0 * deviation else 5.0 * deviation
        if shift < 0.0 and self.factors[slot] == 1.0 and least < _LEAST_FALL:
            least = _LEAST_FALL
        is_far = abs(shift) >= least and abs(shift - logs[RECENT]) >= 0.75 * least
        # A few values repeated are an outage, or somebody's long visit.
        jumped = is_far and logs[MOVES] >= _RUN_LENGTH / 4.0 and move < _LARGEST_MOVE * deviation
        if jumped:
            logs[SINCE], logs[SINCE_SUM] = logs[RUN], logs[RUN_SUM]
            logs[RECENT] = logs[RUN_SUM] = 0.0
            self._measure_jump(slot)
        else:
            logs[RECENT] = shift
            self._count(slot, shift)  # Or a trend would never be followed again.
        self._end_run(slot)
        return jumped  # type: ignore[no-any-return]

    @kernel
    def _end_run(self, slot: int) -> None:
        logs = self.logs[slot]
        logs[RECENT] += 0.15 * (logs[RUN_SUM] / logs[RUN] - logs[RECENT])
        logs[RUN] = logs[RUN_SUM] = logs[LAST] = logs[MOVES] = logs[DISTANCE] = 0.0

    @kernel
    def _measure_jump(self, slot: int) -> None:
        """Most units differ by a power of ten, so one that fits the evidence is taken."""
        logs, before = self.logs[slot], math.log(self.factors[slot])
        estimate = before - logs[SINCE_SUM] / logs[SINCE]
        error = math.sqrt(logs[VARIANCE] * (1.0 / logs[SINCE] + 1.0 / logs[COUNT]))
        decades = np.rint(estimate / _DECADE)
        is_decimal = abs(estimate - decades * _DECADE) <= 3.5 * error + 1e-9
        factor = 10.0**decades if is_decimal else math.exp(estimate)
        if 0.0 < factor < math.inf:
            self.factors[slot] = factor
            logs[SINCE_SUM] += logs[SINCE] * (math.log(factor) - before)
        if logs[SINCE] >= _MEMORY:
            logs[SINCE] = logs[SINCE_SUM] = 0.0
