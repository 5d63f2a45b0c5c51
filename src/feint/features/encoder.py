"""Entries to scaled features in numbered slots."""

import math
from typing import Any

import numpy as np

from feint.compiled import Floats, Ints, Part, Scratch, grown, kernel
from feint.compiled.bits import mix, unsigned
from feint.compiled.fields import scratch_zeros
from feint.compiled.lanes import clear
from feint.features.keys import MAX_FEATURES, feature_key
from feint.features.names import entry_names
from feint.features.reader import Row
from feint.features.scaler import Scaler
from feint.features.vocabulary import Vocabulary

FEATURE_BUDGET = 16_384
_OPEN_ROUNDS = 16  # After these, a key must come twice to get a slot, which keeps ids out.
NAMED_AFTER = 5
_SAMPLED_AFTER = 4096  # Uses, after which one round in eight is enough to keep a number's scale.


class Encoder(Part):
    """After `encode`, a context is `count` pairs of `slots` and `values`, unscaled in `raw`.

    The first pair is the intercept: slot 0, value 1. Keys without a slot are left out.
    """

    vocabulary: Vocabulary
    scaler: Scaler
    uses: Ints
    sighted: Ints  # Recent keys that have no slot, by hash.
    rounds: int
    count: Scratch[int]
    slots: Scratch[Ints]
    values: Scratch[Floats]
    raw: Scratch[Floats]
    strangers: Scratch[int]
    stranger_keys: Scratch[Ints]
    guesses: Scratch[Ints]  # The slot that each position had last time.
    in_order: Scratch[bool]  # Whether the slots are 0, 1, 2 and so on.
    unnamed: Scratch[bool]

    def __init__(self) -> None:
        self.vocabulary = Vocabulary(FEATURE_BUDGET)
        self.scaler = Scaler(self.vocabulary.capacity)
        self.uses, self.sighted = np.zeros(self.vocabulary.capacity, np.int64), np.zeros(4096, int)
        self.slots, self.stranger_keys, self.guesses = scratch_zeros((3, MAX_FEATURES + 8), int)
        self.values, self.raw = scratch_zeros((2, MAX_FEATURES + 8), float)
        self.names: list[str | None] = [None] * self.vocabulary.capacity

    @kernel
    def encode(self, keys: Ints, values: Floats) -> bool:
        """Returns False if a value is infinite."""
        slots, scaled, raw, guesses = self.slots, self.values, self.raw, self.guesses
        known, scaler = self.vocabulary.keys, self.scaler
        scaled[0] = raw[0] = 1.0
        if self.in_order and self._fills_first_slots(keys, values):
            for i in range(len(keys)):
                slots[i + 1] = guesses[i] = i + 1
                raw[i + 1] = values[i]
            for i in range(len(keys)):
                scaled[i + 1] = scaler.scaled(i + 1, values[i])
            self.count, self.strangers = len(keys) + 1, 0
            return True
        count, strangers, disorder = 1, 0, 0
        for position in range(len(keys)):
            value = values[position]
            if not abs(value) < math.inf:
                if value == value:
                    return False
                continue
            key, slot = keys[position], guesses[position]
            if key & 1:
                key = feature_key(key, value)
            if known[unsigned(slot)] != key:
                slot = guesses[position] = self.vocabulary.find(key)
            if slot == 0:
                self.stranger_keys[strangers] = key
                strangers += 1
            else:
                at = unsigned(count)
                slots[at], raw[at], scaled[at] = slot, value, scaler.scaled(slot, value)
                disorder |= slot ^ count
                count += 1
        self.count, self.strangers, self.in_order = count, strangers, disorder == 0
        return True

    @kernel
    def _fills_first_slots(self, keys: Ints, values: Floats) -> bool:
        """Whether these are finite numbers with the slots 1, 2 and so on: the usual dense case."""
        known, differences = self.vocabulary.keys[1:], 0
        if len(keys) > len(known):
            return False
        for i in range(len(keys)):
            differences |= keys[i] ^ known[i] | keys[i] & 1 | (not abs(values[i]) < math.inf)
        return differences == 0

    @kernel
    def _welcome(self, key: int) -> bool:
        sighted = self.sighted[mix(key) & (len(self.sighted) - 1)] == key
        return sighted or self.rounds < _OPEN_ROUNDS

    @kernel
    def newcomers(self) -> int:
        """How many keys `admit` would give a slot."""
        count = 0
        for i in range(self.strangers):
            count += self._welcome(self.stranger_keys[i])
        return count

    @kernel
    def admit(self) -> None:
        for i in range(self.strangers):
            key = self.stranger_keys[i]
            if self._welcome(key) and self.vocabulary.room > 0:
                slot = self.vocabulary.admit(key, self.rounds + 1)
                self.scaler.start(slot, key & 1 == 1, self.rounds)
        for i in range(self.strangers):
            key = self.stranger_keys[i]
            self.sighted[mix(key) & (len(self.sighted) - 1)] = key

    @kernel
    def observe(self) -> None:
        """Count the encoded context toward the scales."""
        slots, raw, uses, rounds = self.slots, self.raw, self.uses, self.rounds
        known, last_used, scaler = self.vocabulary.keys, self.vocabulary.last_used, self.scaler
        sampled, youngest = rounds & 7 == mix(rounds >> 3) & 7, _SAMPLED_AFTER + 1
        for i in range(1, self.count):
            slot = unsigned(slots[i])
            last_used[slot], used = rounds + 1, uses[slot] + 1
            uses[slot], youngest = used, used if used < youngest else youngest
        for i in range(1, self.count if sampled or youngest <= _SAMPLED_AFTER else 0):
            slot = unsigned(slots[i])
            young = uses[slot] <= _SAMPLED_AFTER
            if uses[slot] == NAMED_AFTER:
                self.unnamed = True
            if known[slot] & 1 == 0 and (young or sampled):
                scaler.observe(slots[i], raw[i], rounds, 1.0 if young else 8.0)
        self.rounds = rounds + 1

    @kernel
    def fold(self, dense: Any, width: int) -> None:
        """Write the context into `dense[:width]`. Slots past it are hashed in, with a sign."""
        slots, values = self.slots, self.values
        clear(dense, width)
        if self.in_order and self.count <= width:
            for i in range(self.count):
                dense[i] = values[i]
            return
        for i in range(self.count):
            slot = slots[i]
            if slot < width:
                dense[unsigned(slot)] += values[i]
            else:
                bits = mix(slot)
                place = 1 + ((bits & 0xFFFFFFFF) * (width - 1) >> 32)
                dense[place] += values[i] if bits < 0 else -values[i]

    def make_room(self) -> Ints:
        """Make room for the encoded context's newcomers. Returns the slots that were emptied."""
        newcomers = self.newcomers()
        present = np.concatenate([self.slots[: self.count], np.zeros(newcomers, np.int64)])
        evicted = self.vocabulary.make_room(newcomers, present)
        capacity = self.vocabulary.capacity
        if len(evicted) or capacity > len(self.uses):
            self.scaler.resize(capacity, evicted)
            self.uses = grown(self.uses, capacity)
            self.uses[evicted] = 0
            self.names += [None] * (capacity - len(self.names))
            for slot in evicted:
                self.names[slot] = None
        return evicted

    def name_features(self, row: Row) -> None:
        """Keep readable names for those features of the row, just observed, that recur."""
        self.unnamed = False
        values = np.frombuffer(row[1])
        slots = self.guesses[: len(values)]
        due = np.flatnonzero((self.uses[slots] == NAMED_AFTER) & (values == values))
        for slot, name in zip(slots[due].tolist(), entry_names(row, due.tolist()), strict=True):
            self.name(slot, name)

    def name(self, slot: int, name: str | None) -> None:
        self.names[slot] = name and name[:200]
