"""Online z-scores that outliers do not wreck.

A number is gathered in windows, each half as long as all before it, and clipped to ten deviations.
At a window's end its moments join the earlier ones, or replace them if they are a hundred times
tighter: the sign of an outlier that came before there was a scale to clip it by.

A counter or a clock scores 0, since every new value lies outside all that a model has seen. A long
whole number may be somebody's identifier, so it is rounded before it is counted.
"""

import math
from typing import Any

import numpy as np

from feint.compiled import Floats2, Ints, Part, grown, kernel
from feint.compiled.bits import mix, unsigned
from feint.features.units import UnitConverter

CENTRE, GAIN, BOUND, OFFSET, VARIANCE, WEIGHT, SEEN, BORN = range(8)
ANCHOR, SUM, SQUARES, TAKEN, LOWEST, HIGHEST, LENGTH, STEP = range(8)
PEAK, RISES, CHECK = range(3)
_LARGEST = 1e140  # Its square, summed over a window, is still finite.
_LONG = 1e6  # A whole number from here on may be an identifier.
_STEPS = 64.0  # To a deviation, on the grid that values are rounded to.
_KEPT_BITS = 13  # No value is rounded to fewer bits than these: about four digits.
_COUNTER_RISES, _MOST_RISES, _FALL = 10.0, 24.0, 4.0


class Scaler(Part):
    scales: Floats2  # By slot: CENTRE to BORN.
    windows: Floats2  # By slot: ANCHOR to STEP.
    trends: Floats2  # By slot: the highest value, the evidence that it rises, and a short hash.
    counters: Ints  # By slot: 1 for a counter or a clock.
    units: UnitConverter

    def __init__(self, capacity: int) -> None:
        self.scales, self.windows = np.zeros((capacity, 8)), np.zeros((capacity, 8))
        self.trends, self.counters = np.zeros((capacity, 3)), np.zeros(capacity, np.int64)
        self.units = UnitConverter(capacity)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "spells" not in state:
            return super().__setstate__(state)
        # Format 1. The scales stay, and the window in progress goes: it began at a raw value.
        Scaler.__init__(self, len(state["scales"]))
        self.scales[:], self.windows[:, LOWEST:STEP] = (
            state["scales"],
            state["spells"][:, LOWEST:STEP],
        )
        steps = np.sqrt(self.scales[:, VARIANCE]) / _STEPS
        self.windows[:, STEP] = np.where(steps > 0.0, steps, _LARGEST)

    def resize(self, capacity: int, evicted: Ints) -> None:
        for name in ("scales", "windows", "trends", "counters"):
            setattr(self, name, grown(getattr(self, name), capacity))
            getattr(self, name)[evicted] = 0
        self.units.resize(capacity, evicted)

    @kernel
    def start(self, slot: int, category: bool, rounds: int) -> None:
        """Open a slot. A category is always 1 when present, as is a number that came late."""
        self.scales[slot, OFFSET] = 1.0 if category or rounds > 0 else 0.0
        self.scales[slot, BORN] = rounds
        self.windows[slot, LOWEST] = -_LARGEST
        self.windows[slot, HIGHEST] = self.windows[slot, STEP] = _LARGEST

    @kernel
    def converted(self, slot: int, value: float) -> float:
        """A value in the slot's first units, which are those of every other method."""
        return value * self.units.factors[unsigned(slot)]  # type: ignore[no-any-return]

    @kernel
    def scaled(self, slot: int, value: float) -> float:
        scale = self.scales[unsigned(slot)]
        score = (value - scale[CENTRE]) * scale[GAIN]
        score = score if score < scale[BOUND] else scale[BOUND]
        score = score if score > -scale[BOUND] else -scale[BOUND]
        return score + scale[OFFSET]  # type: ignore[no-any-return]

    @kernel
    def anonymised(self, slot: int, value: float) -> float:
        """A number as it may be kept: rounded, if it is whole, long and not round already."""
        if _LONG <= abs(value) < 2.0**63 and value == np.floor(value) and int(value) % 1000 != 0:
            return _rounded(value, self.windows[slot, STEP])
        return value

    @kernel
    def observe(self, slot: int, value: float, rounds: int, weight: float) -> bool:
        """Returns whether the value was clipped."""
        window = self.windows[unsigned(slot)]
        is_usual = (window[LOWEST] < value) & (value < window[HIGHEST]) & (abs(value) < _LONG)
        taken = window[TAKEN]
        if (
            is_usual
            & (taken > 0.0)
            & (taken + weight < window[LENGTH])
            & (window[HIGHEST] < _LARGEST)
        ):
            self._add(slot, value, weight)
            return False
        return self._observe_with_care(slot, value, rounds, weight)

    @kernel
    def _add(self, slot: int, value: float, weight: float) -> None:
        window = self.windows[unsigned(slot)]
        deviation = value - window[ANCHOR]
        window[SUM] += weight * deviation
        window[SQUARES] += weight * deviation * deviation
        window[TAKEN] += weight

    @kernel
    def _observe_with_care(self, slot: int, value: float, rounds: int, weight: float) -> bool:
        window, value = self.windows[slot], self._anonymised_apart(slot, value)
        clipped = not window[LOWEST] < value < window[HIGHEST]
        if clipped:
            value = window[HIGHEST] if value > window[LOWEST] else window[LOWEST]
        if window[TAKEN] == 0.0:
            window[ANCHOR] = self._anchor(slot, value)
        self._add(slot, value, weight)
        first_change = window[HIGHEST] == _LARGEST and value != self.scales[slot, CENTRE]
        if (window[TAKEN] >= window[LENGTH] or first_change) and not self.units.suspects(slot):
            self._close_window(slot, rounds)
        return clipped

    @kernel
    def _anchor(self, slot: int, value: float) -> float:
        """Sums are taken about a point near the values, which keeps them precise."""
        if value == self.scales[slot, CENTRE] or self.scales[slot, SEEN] == 0.0:
            return value
        return _rounded(value, self.windows[slot, STEP])

    @kernel
    def _anonymised_apart(self, slot: int, value: float) -> float:
        """While rounding makes different numbers one, as it does timestamps, it is made finer."""
        scale, window = self.scales[slot], self.windows[slot]
        kept = self.anonymised(slot, value)
        if kept != value and scale[VARIANCE] == 0.0:
            check = float(mix(int(value)) & 0xFF)
            if kept == scale[CENTRE] and check != self.trends[slot, CHECK]:
                coarsest = abs(value) / 2.0**_KEPT_BITS
                window[STEP] = (window[STEP] if window[STEP] < coarsest else coarsest) / _STEPS
                scale[SEEN] += window[TAKEN]
                scale[WEIGHT] = window[SUM] = window[SQUARES] = window[TAKEN] = 0.0
                kept = self.anonymised(slot, value)
                scale[CENTRE], window[LENGTH] = kept, 0.0
            self.trends[slot, CHECK] = check
        return kept

    @kernel
    def is_suspect(self, slot: int, value: float) -> bool:
        """Whether a value may be part of a jump of units."""
        window = self.windows[unsigned(slot)]
        return self.units.is_alert(slot) or not window[LOWEST] < value < window[HIGHEST]

    @kernel
    def inspect(self, slot: int, value: float, sampled: bool) -> bool:
        """Look for a counter and for a jump of units. Returns whether to be shown the next value
        too, if it is not `sampled`."""
        value = self.anonymised(slot, value)
        if sampled and self.scales[slot, VARIANCE] > 0.0:
            self._follow_peak(slot, value)
        if self.units.observe(slot, value, sampled):
            window = self.windows[slot]  # It has values in the new units, unconverted.
            window[SUM] = window[SQUARES] = window[TAKEN] = 0.0
        return self.units.is_alert(slot)

    @kernel
    def _follow_peak(self, slot: int, value: float) -> None:
        """A counter keeps passing its highest value, and is never far below it. The hour of the
        day and a noisy trend are, and rewards that come a little late are not."""
        trend, step, centre = self.trends[slot], self.windows[slot, STEP], self.scales[slot, CENTRE]
        if abs(value) > _LARGEST or not 0.0 < step < _LARGEST:
            return
        if value > trend[PEAK] + step or trend[PEAK] == 0.0:
            trend[PEAK] = centre + step * np.floor((value - centre) / step)
            trend[RISES] += trend[RISES] < _MOST_RISES
        elif value < trend[PEAK] - 0.5 * _STEPS * step and trend[RISES] > -_MOST_RISES:
            trend[RISES] -= _FALL
        is_counter = trend[RISES] >= (1.0 if self.counters[slot] else _COUNTER_RISES)
        if is_counter != self.counters[slot]:
            self.counters[slot] = is_counter
            self._set_gain(slot)

    @kernel
    def _close_window(self, slot: int, rounds: int) -> None:
        scale, window = self.scales[slot], self.windows[slot]
        taken = window[TAKEN]
        shift = window[SUM] / taken
        variance = window[SQUARES] / taken - shift * shift
        variance = variance if variance > 1e-12 * shift * shift else 0.0  # Or else it is rounding.
        if taken >= 8.0 and 0.0 < 100.0 * variance < scale[VARIANCE]:
            scale[WEIGHT] = 0.0
        share = taken / (taken + scale[WEIGHT])
        move = window[ANCHOR] - scale[CENTRE] + shift
        scale[CENTRE] = window[ANCHOR] + shift if share == 1.0 else scale[CENTRE] + share * move
        scale[VARIANCE] = share * variance + (1.0 - share) * (scale[VARIANCE] + share * move * move)
        scale[WEIGHT] = scale[WEIGHT] + taken if scale[WEIGHT] < 16384.0 else scale[WEIGHT]
        seen = scale[SEEN] = scale[SEEN] + taken

        # A missing number scores 0. So that a rare one says "present", it is moved away from 0.
        chances = rounds + 1.0 - scale[BORN] + (4.0 if scale[BORN] > 0.0 else 0.0)
        absence = 1.0 - seen / chances if seen < chances else 0.0
        scale[OFFSET] = absence * absence
        deviation = self._set_gain(slot)
        settled = deviation > 0.0 and seen >= 4.0
        window[LOWEST] = scale[CENTRE] - 10.0 * deviation if settled else -_LARGEST
        window[HIGHEST] = scale[CENTRE] + 10.0 * deviation if settled else _LARGEST
        window[LENGTH] = seen / 2.0 if seen < 2048.0 else 1024.0
        window[STEP] = deviation / _STEPS if deviation > 0.0 else window[STEP]
        window[ANCHOR] = window[SUM] = window[SQUARES] = window[TAKEN] = 0.0

    @kernel
    def _set_gain(self, slot: int) -> float:
        """Returns the standard deviation, or 0 if the number does not vary."""
        scale = self.scales[slot]
        deviation, seen = math.sqrt(scale[VARIANCE]), scale[SEEN]
        deviation = deviation if deviation > 1e-14 * abs(scale[CENTRE]) else 0.0
        counts = deviation > 0.0 and self.counters[slot] == 0
        scale[GAIN] = (1.0 - 0.5 * math.sqrt(scale[OFFSET])) / deviation if counts else 0.0
        scale[BOUND] = (math.sqrt(seen) if seen < 25.0 else 5.0) if counts else 0.0
        return deviation


@kernel
def _rounded(value: float, step: float) -> float:
    """To its leading bits, by Veltkamp's splitting, or to a multiple of `step` if that is finer."""
    widened = value * (2.0 ** (53 - _KEPT_BITS) + 1.0)
    leading = widened - (widened - value)
    if step >= abs(value) / 2.0**_KEPT_BITS:
        return leading
    return step * np.rint(value / step)  # type: ignore[no-any-return]
