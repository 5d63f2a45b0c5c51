"""The ledger's time, in microseconds. It orders entries and measures waits, so it never jumps.

A process starts from the store's date, and then counts elapsed time. The *skew* is how far that
has come to be ahead of the date, which is 0 until someone sets the system's clock.
"""

import time
from functools import cache

SECOND = 1_000_000
DAY = 86_400 * SECOND
LEAST_SKEW = SECOND  # a smaller difference is only the time that a statement takes


def elapsed() -> int:
    return time.monotonic_ns() // 1000


class Clock:
    def __init__(self) -> None:
        self._offset = 0

    @property
    def is_set(self) -> bool:
        return self._offset != 0

    def now(self) -> int:
        return self._offset + elapsed()

    def catch_up(self, reached: int) -> None:
        """Take note of a time that the ledger has reached, perhaps by another process's count."""
        offset = reached - elapsed()
        self._offset = max(self._offset, offset) if self.is_set else offset


@cache
def clock_of(store: str) -> Clock:
    """The one clock that this process keeps for a store."""
    return Clock()
