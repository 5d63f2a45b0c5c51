"""A small record of the rows learned, so that a bandit is never judged on them.

It keeps a mark for each of the latest 512 rows, and for ever fewer of the older ones. A mark packs
three hashes: of the row's context, of the actions and rewards just before it, and of its action.
"""

from typing import Any

import numpy as np
from numba.core import types

from feint.compiled import Floats, Ints, Part, kernel
from feint.compiled.bits import mix
from feint.compiled.kernels import primitive
from feint.features import Block

ACTION_BITS, KEY_BITS = 8, 27
CHECKSUM_MASK = 2**60 - 1
_LEVELS, _MARKS_PER_LEVEL = 20, 256
_ENTRIES_HASHED = 32


def _emit_bits(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.bitcast(values[0], context.get_value_type(types.int64))


@primitive(lambda number: types.int64(types.float64), _emit_bits)
def _bits(number: float) -> int:
    return int(np.float64(number).view(np.int64))


@kernel
def _context_hash(keys: Ints, values: Floats) -> int:
    first = max(0, len(values) - _ENTRIES_HASHED)
    keys, values, total = keys[first:], values[first:], 0
    for entry in range(len(values)):
        bits = _bits(values[entry]) if values[entry] == values[entry] else 0
        total += ((bits ^ bits >> 32) & 0xFFFFFFFF) * (keys[entry] & 0xFFFFFF)
    return mix(total)


class Provenance(Part):
    rows: int
    checksum: int  # Of all the rows, in any order.
    recent: int  # Of the latest 30 actions and rewards, in order.
    marks: Ints  # 0 is a free place.

    def __init__(self) -> None:
        self.marks = np.zeros(_LEVELS * _MARKS_PER_LEVEL, np.int64)

    @kernel
    def record(self, keys: Ints, values: Floats, action: int, reward: float) -> int:
        """Add a row, and return its mark."""
        context, outcome = _context_hash(keys, values), mix(mix(action) ^ _bits(reward + 0.0))
        mark: int = 1 << KEY_BITS | context & (2**KEY_BITS - 1)
        mark = mark << KEY_BITS | mix(self.recent) & (2**KEY_BITS - 1)
        mark = mark << ACTION_BITS | action & (2**ACTION_BITS - 1)
        self.checksum = (self.checksum + (mix(context ^ outcome) & CHECKSUM_MASK)) & CHECKSUM_MASK
        self.recent = ((self.recent << 2) + (outcome & CHECKSUM_MASK)) & CHECKSUM_MASK
        self.rows += 1

        # Every second row goes to level 0, every fourth to level 1, and so on.
        level, turn = 0, self.rows
        while turn & 1 == 0 and level < _LEVELS - 1:
            level, turn = level + 1, turn >> 1
        self.marks[level * _MARKS_PER_LEVEL + (turn >> 1) % _MARKS_PER_LEVEL] = mark
        return int(mark)

    @kernel
    def trace(
        self, contexts: Block, actions: Ints, rewards: Floats, marks: Ints, checksums: Ints
    ) -> None:
        """Add many rows, writing down each one's mark and the checksum after it."""
        for row in range(len(actions)):
            keys, values = contexts.entries(row)
            marks[row] = self.record(keys, values, actions[row], rewards[row])
            checksums[row] = self.checksum
