"""The rounds so far, kept by kernels for an oracle to read."""

import numpy as np

from feint.compiled import Floats, Ints, Part, Scratch, grown, kernel
from feint.compiled.bits import mix
from feint.compiled.fields import scratch_zeros
from feint.features import MAX_FEATURES, Encoder
from feint.features.scaler import GAIN
from feint.models._base import Trainable
from feint.models._history import blurred
from feint.models._turn import Turn
from feint.models.policies._examples import Examples

MOST_PAIRS = 1 << 18
MOST_ENTRIES = 1 << 22
_LEAST_PROBABILITY = 1e-12  # So that a sum of weights stays finite.


@kernel
def importance(turn: Turn) -> float:
    return 1.0 / (turn.probability if turn.probability > _LEAST_PROBABILITY else _LEAST_PROBABILITY)


@kernel
def kept_value(features: Encoder, at: int) -> float:
    """Blurred as in the bandit's history: no id is kept, and a late round looks as it did."""
    return blurred(features.raw[at], features.scaler.scales[features.slots[at], GAIN])


class Sight(Part):
    """All that a policy class can see of a round's context: `size` keys with their values."""

    size: Scratch[int]
    keys: Scratch[Ints]
    values: Scratch[Floats]

    def __init__(self) -> None:
        self.keys = scratch_zeros([MAX_FEATURES + 8], int)
        self.values = scratch_zeros([MAX_FEATURES + 8], float)

    @kernel
    def show_features(self, turn: Turn) -> None:
        features = turn.features
        self.size = features.count - 1
        for i in range(self.size):
            self.keys[i] = features.vocabulary.keys[features.slots[i + 1]]
            self.values[i] = kept_value(features, i + 1)

    def examples(self, turn: Turn) -> Examples:
        """This round alone."""
        return Examples(
            np.ones(1),
            np.array([0, self.size]),
            self.keys[: self.size],
            self.values[: self.size],
            np.array([0, turn.offered]),
            turn.known_actions.keys[turn.rows[: turn.offered]],
            np.zeros(turn.offered),
        )


class PolicyHistory(Trainable):
    """Rounds that look alike and have the same offer share a record, which loses nothing.

    Past either budget, the older half of the records is dropped. The arrays are as in `Examples`.
    """

    size: int
    counts: Floats
    marks: Ints  # By context: a hash of its sight and its offer.
    index: Ints  # Contexts by mark. When two collide, one gets a second record.
    entry_starts: Ints
    keys: Ints
    values: Floats
    pair_starts: Ints
    actions: Ints
    gains: Floats
    weights: Floats  # By pair: the sum of 1 / probability.
    waiting: Scratch[bool]  # Whether the last round found no room.

    def __init__(self) -> None:
        self.counts, self.values, self.gains, self.weights = np.zeros((4, 0))
        self.marks, self.keys, self.actions = np.zeros((3, 0), np.int64)
        self.index, self.entry_starts, self.pair_starts = np.zeros((3, 1), np.int64)

    @kernel
    def _mark(self, turn: Turn, sight: Sight) -> int:
        mark, bits = sight.size, sight.values.view(np.int64)
        for i in range(sight.size):
            mark ^= mix(mix(sight.keys[i]) ^ bits[i])
        for position in range(turn.offered):
            mark = mix(mark ^ turn.known_actions.keys[turn.rows[position]])
        return mark

    @kernel
    def _append(self, turn: Turn, sight: Sight) -> bool:
        at = self.size
        entry, pair = self.entry_starts[at], self.pair_starts[at]
        if (
            at == len(self.counts)
            or entry + sight.size > len(self.keys)
            or pair + turn.offered > len(self.actions)
        ):
            return False
        for i in range(sight.size):
            self.keys[entry + i], self.values[entry + i] = sight.keys[i], sight.values[i]
        for position in range(turn.offered):
            self.actions[pair + position] = turn.known_actions.keys[turn.rows[position]]
        self.entry_starts[at + 1], self.pair_starts[at + 1] = (
            entry + sight.size,
            pair + turn.offered,
        )
        self.size += 1
        return True

    @kernel
    def record(self, turn: Turn, sight: Sight) -> None:
        """Add the round. If there is no room, `catch_up` must follow."""
        mark = self._mark(turn, sight)
        place = mark & (len(self.index) - 1)
        at = self.index[place]
        found = at < self.size and self.marks[at] == mark
        if not (found and self.pair_starts[at + 1] - self.pair_starts[at] == turn.offered):
            at = self.size
            if not self._append(turn, sight):
                self.waiting = turn.upkeep_due = True
                return
            self.index[place], self.marks[at] = at, mark
        pair, weight = self.pair_starts[at] + turn.chosen, importance(turn)
        self.counts[at] += 1.0
        self.gains[pair] += weight * turn.reward
        self.weights[pair] += weight

    def catch_up(self, turn: Turn, sight: Sight) -> None:
        if not self.waiting:
            return
        self.waiting = False
        entries, pairs = self.entry_starts[self.size], self.pair_starts[self.size]
        full = entries + sight.size > MOST_ENTRIES or pairs + turn.offered > MOST_PAIRS
        first = (self.size + 1) // 2 if full else 0
        self.size -= first
        capacity = 1 << (2 * self.size + 8).bit_length() - 1
        self.counts = grown(self.counts[first : first + self.size], capacity)
        self.marks = grown(self.marks[first : first + self.size], capacity)
        self.index = np.zeros(4 * capacity, np.int64)
        self.index[self.marks[: self.size] & (4 * capacity - 1)] = np.arange(self.size)
        self._repack("entry_starts", ("keys", "values"), first, sight.size, MOST_ENTRIES)
        self._repack(
            "pair_starts", ("actions", "gains", "weights"), first, turn.offered, MOST_PAIRS
        )
        self.record(turn, sight)

    def _repack(
        self, starts: str, columns: tuple[str, ...], first: int, needed: int, most: int
    ) -> None:
        kept = getattr(self, starts)[first : first + self.size + 1]
        setattr(self, starts, grown(kept - kept[0], len(self.counts) + 1))
        least = kept[-1] - kept[0] + needed
        for name in columns:
            column = getattr(self, name)[kept[0] : kept[-1]]
            setattr(self, name, grown(column, max(least, min(2 * least, most))))

    def rescale(self, turn: Turn, factor: float, shift: float) -> None:
        self.gains[:] = factor * self.gains + shift * self.weights

    def examples(self) -> Examples:
        size = self.size
        entries, pairs = self.entry_starts[size], self.pair_starts[size]
        return Examples(
            self.counts[:size],
            self.entry_starts[: size + 1],
            self.keys[:entries],
            self.values[:entries],
            self.pair_starts[: size + 1],
            self.actions[:pairs],
            self.gains[:pairs],
        )
