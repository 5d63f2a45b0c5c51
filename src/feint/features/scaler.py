"""Online z-scores that outliers do not wreck.

A number is gathered in spells, each half as long as all before it, and clipped to ten deviations.
At a spell's end its moments join the earlier ones, or replace them if they are a hundred times
tighter: the sign of an outlier that came before there was a scale to clip it by.
"""

import math

import numpy as np

from feint.compiled import Floats2, Ints, Part, grown, kernel
from feint.compiled.bits import unsigned

CENTRE, GAIN, BOUND, OFFSET, VARIANCE, WEIGHT, SEEN, BORN = range(8)
ANCHOR, SUM, SQUARES, TAKEN, LOWEST, HIGHEST, LENGTH = range(7)
_LARGEST = 1e140  # Its square, summed over a spell, is still finite.


class Scaler(Part):
    scales: Floats2  # By slot: CENTRE to BORN.
    spells: Floats2  # By slot: ANCHOR to LENGTH.

    def __init__(self, capacity: int) -> None:
        self.scales, self.spells = np.zeros((capacity, 8)), np.zeros((capacity, 8))

    def resize(self, capacity: int, evicted: Ints) -> None:
        self.scales, self.spells = grown(self.scales, capacity), grown(self.spells, capacity)
        self.scales[evicted] = self.spells[evicted] = 0.0

    @kernel
    def start(self, slot: int, category: bool, rounds: int) -> None:
        """Open a slot. A category is always 1 when present, as is a number that came late."""
        self.scales[slot, OFFSET] = 1.0 if category or rounds > 0 else 0.0
        self.scales[slot, BORN] = rounds
        self.spells[slot, LOWEST] = -_LARGEST
        self.spells[slot, HIGHEST] = _LARGEST

    @kernel
    def scaled(self, slot: int, value: float) -> float:
        scale = self.scales[unsigned(slot)]
        score = (value - scale[CENTRE]) * scale[GAIN]
        score = score if score < scale[BOUND] else scale[BOUND]
        score = score if score > -scale[BOUND] else -scale[BOUND]
        return score + scale[OFFSET]  # type: ignore[no-any-return]

    @kernel
    def observe(self, slot: int, value: float, rounds: int, weight: float) -> None:
        spell = self.spells[unsigned(slot)]
        value = value if value < spell[HIGHEST] else spell[HIGHEST]
        value = value if value > spell[LOWEST] else spell[LOWEST]
        if spell[TAKEN] == 0.0:
            spell[ANCHOR] = value
        deviation = value - spell[ANCHOR]
        spell[SUM] += weight * deviation
        spell[SQUARES] += weight * deviation * deviation
        spell[TAKEN] += weight
        first_change = spell[HIGHEST] == _LARGEST and value != self.scales[slot, CENTRE]
        if spell[TAKEN] >= spell[LENGTH] or first_change:
            self._close_spell(slot, rounds)

    @kernel
    def _close_spell(self, slot: int, rounds: int) -> None:
        scale, spell = self.scales[slot], self.spells[slot]
        taken = spell[TAKEN]
        shift = spell[SUM] / taken
        variance = abs(spell[SQUARES] / taken - shift * shift)
        if taken >= 8.0 and 0.0 < 100.0 * variance < scale[VARIANCE]:
            scale[WEIGHT] = 0.0
        share = taken / (taken + scale[WEIGHT])
        move = spell[ANCHOR] - scale[CENTRE] + shift
        scale[CENTRE] = spell[ANCHOR] + shift if share == 1.0 else scale[CENTRE] + share * move
        scale[VARIANCE] = share * variance + (1.0 - share) * (scale[VARIANCE] + share * move * move)
        scale[WEIGHT] = scale[WEIGHT] + taken if scale[WEIGHT] < 16384.0 else scale[WEIGHT]
        seen = scale[SEEN] = scale[SEEN] + taken

        # A missing number scores 0. So that a rare one says "present", it is moved away from 0.
        chances = rounds + 1.0 - scale[BORN] + (4.0 if scale[BORN] > 0.0 else 0.0)
        absence = 1.0 - seen / chances if seen < chances else 0.0
        deviation = math.sqrt(scale[VARIANCE])
        varies = deviation > 1e-14 * abs(scale[CENTRE])
        scale[GAIN] = (1.0 - 0.5 * absence) / deviation if varies else 0.0
        scale[OFFSET] = absence * absence
        scale[BOUND] = (math.sqrt(seen) if seen < 25.0 else 5.0) if varies else 0.0
        settled = varies and seen >= 4.0
        spell[LOWEST] = scale[CENTRE] - 10.0 * deviation if settled else -_LARGEST
        spell[HIGHEST] = scale[CENTRE] + 10.0 * deviation if settled else _LARGEST
        spell[LENGTH] = seen / 2.0 if seen < 2048.0 else 1024.0
        spell[SUM] = spell[SQUARES] = spell[TAKEN] = 0.0
