"""The chance that each of several independent normal scores is the highest.

The winning score is almost surely above `start`, the highest of the lower limits. A score that can
reach some distance above it has a deviation in proportion. So one grid, whose steps widen away from
`start`, resolves every score, and each point costs one pass over the runners.
"""

import math

import numpy as np

from feint.compiled import Floats, Ints, Part, Scratch, kernel
from feint.models import MAX_ACTIONS

_REACH = 5.0  # In deviations: a score is taken never to stray further.
_STEP = 0.05
_ROOT_HALF = math.sqrt(0.5)


class NormalRace(Part):
    deviations: Scratch[Floats]  # The caller fills these, with positive numbers.
    runners: Scratch[Ints]
    hazards: Scratch[Floats]

    def __init__(self) -> None:
        self.deviations, self.hazards = np.zeros((2, MAX_ACTIONS))
        self.runners = np.zeros(MAX_ACTIONS, np.int64)

    @kernel
    def chances(self, means: Floats, count: int, wins: Floats) -> None:
        deviations, runners = self.deviations, self.runners
        start = -math.inf
        for i in range(count):
            lowest = means[i] - _REACH * deviations[i]
            start = lowest if lowest > start else start
        running = 0
        for i in range(count):
            wins[i] = 0.0
            if means[i] + _REACH * deviations[i] >= start:
                runners[running] = i
                running += 1
        first, second = runners[0], runners[1]
        if running == 1:
            wins[first] = 1.0
        elif running == 2:
            spread = math.sqrt(deviations[first] ** 2 + deviations[second] ** 2)
            lead = _ROOT_HALF * (means[first] - means[second]) / spread
            wins[first], wins[second] = 0.5 * math.erfc(-lead), 0.5 * math.erfc(lead)
        elif running:
            self._integrate(means, running, start, wins)

    @kernel
    def _integrate(self, means: Floats, running: int, start: float, wins: Floats) -> None:
        deviations, runners, hazards = self.deviations, self.runners, self.hazards
        narrowest = math.inf
        for r in range(running):
            narrowest = deviations[runners[r]] if deviations[runners[r]] < narrowest else narrowest
        # The highest of many scores has a narrower law than any one of them.
        step = _STEP if running <= 16 else _STEP / math.sqrt(math.log(running) / math.log(16.0))
        growth, total, within_reach = math.exp(step), 0.0, True
        stretch = math.sqrt(growth)
        while within_reach:
            height = _REACH * narrowest * (stretch - 1.0 / stretch)
            weight, within_reach = stretch + 1.0 / stretch, False
            for r in range(running):
                i = runners[r]
                score = _ROOT_HALF * (start - means[i] + height) / deviations[i]
                hazards[r] = 0.0
                if score < _ROOT_HALF * _REACH:
                    below = 0.5 * math.erfc(-score)
                    hazards[r] = math.exp(-score * score) / (deviations[i] * below)
                    weight, within_reach = weight * below, True
            for r in range(running):
                wins[runners[r]] += weight * hazards[r]
                total += weight * hazards[r]
            stretch *= growth
        for r in range(running):
            wins[runners[r]] /= total
