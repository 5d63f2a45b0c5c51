"""One side of a match, the context or an action, as a dense vector of bounded width."""

import math

import numpy as np

from feint.compiled import Floats, Ints, Part, Scratch, Singles, grown, kernel
from feint.compiled.bits import mix, unsigned
from feint.compiled.fields import scratch_zeros
from feint.compiled.lanes import clear
from feint.features.encoder import Encoder
from feint.features.keys import MAX_FEATURES

MOST_COLUMNS = 768
_VECTOR_COLUMNS = 512  # A longer vector is hashed onto its own first columns.
_SHARED_COLUMNS = 256  # Once all columns are taken, newcomers are hashed onto the last of them.
_VECTOR_WORTH = 8.0  # However long, a vector weighs as much as this many lone numbers.


@kernel
def run_length(keys: Ints, first: int) -> int:
    """The length of the vector that starts at `first`, or 1 for any other entry."""
    known, beyond = 1, len(keys) - first + 1 if keys[first] >= 0 else 2
    length = beyond - 1
    while known + 1 < beyond:
        if keys[first + length - 1] == keys[first] + 2 * (length - 1):
            known = length
        else:
            beyond = length
        length = (known + beyond) // 2
    return known


class Side(Part):
    """After `read`, the entries are in `dense[:width]`, and in `scores` by their own place.

    Column 0 is the intercept. A column's *field* is the key of the vector, category or lone number
    that it came from.
    """

    columns: Ints  # By slot, as is the next.
    gains: Floats
    field_keys: Ints
    width: int
    dense: Scratch[Singles]
    scores: Scratch[Floats]

    def __init__(self) -> None:
        self.columns, self.gains, self.width = np.zeros(0, np.int64), np.zeros(0), 1
        self.field_keys = np.zeros(MOST_COLUMNS, np.int64)
        self.dense, self.scores = (
            np.zeros(MOST_COLUMNS, np.float32),
            scratch_zeros([MAX_FEATURES], float),
        )

    def resize(self, slots: int) -> None:
        self.columns, self.gains = grown(self.columns, slots), grown(self.gains, slots)

    def forget(self, slots: Ints) -> None:
        self.columns[slots] = self.gains[slots] = 0

    @kernel
    def read(self, encoder: Encoder, keys: Ints, values: Floats) -> bool:
        """Returns False if a value is infinite."""
        if not encoder.encode(keys, values):
            return False
        dense, scores, columns, gains = self.dense, self.scores, self.columns, self.gains
        slots, scaled, count = encoder.guesses, encoder.values, 0
        clear(dense, self.width)
        dense[0] = 1.0
        for entry in range(len(keys)):
            slot, score = unsigned(slots[entry]), 0.0
            if slot != 0 and values[entry] == values[entry]:
                count += 1
                score = scaled[unsigned(count)]
                dense[unsigned(columns[slot])] += gains[slot] * score
            scores[entry] = score
        return True

    @kernel
    def admit(self, encoder: Encoder, keys: Ints, values: Floats, least_uses: int) -> None:
        """Give a column to each entry that has none, if it has been counted this often."""
        encoder.encode(keys, values)
        first = 0
        while first < len(keys):
            length, start = run_length(keys, first), self.width
            gain = math.sqrt(_VECTOR_WORTH / length) if length > _VECTOR_WORTH else 1.0
            for entry in range(first, first + length):
                slot = encoder.guesses[entry]
                if slot == 0 or values[entry] != values[entry] or self.columns[slot] != 0:
                    continue
                if encoder.uses[slot] < least_uses:
                    continue
                bits, taken = mix(encoder.vocabulary.keys[slot]), self.width - start
                if self.width < MOST_COLUMNS and taken < _VECTOR_COLUMNS:
                    self.columns[slot], self.gains[slot] = self.width, gain
                    self.field_keys[self.width] = keys[first]
                    self.width += 1
                else:
                    choices = taken if taken > _SHARED_COLUMNS else _SHARED_COLUMNS
                    self.columns[slot] = self.width - 1 - (bits & 0xFFFFFFFF) % choices
                    self.gains[slot] = gain if bits < 0 else -gain
            first += length
