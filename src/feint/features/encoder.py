"""Entries to scaled features in numbered slots."""

import math
from typing import Any

import numpy as np

from feint.compiled import Floats, Ints, Part, Scratch, grown, kernel
from feint.compiled.bits import mix, unsigned
from feint.compiled.fields import scratch_zeros
from feint.compiled.simd import clear
from feint.features.keys import feature_key, vector_key
from feint.features.names import entry_names, upgraded_names
from feint.features.reader import Row
from feint.features.scaler import Scaler
from feint.features.vocabulary import Vocabulary
from feint.inputs import MAX_FEATURES

FEATURE_BUDGET = 16_384
_OPEN_ROUNDS = 16  # After these, a key must come twice to get a slot, which keeps ids out.
UNNAMED, DUE, NAMED = range(3)
NOT_KEPT: dict[str, Any] = {}  # The context of a row that was saved as its entries alone.
# A rare feature may point to one person. A name takes 5 uses and one round in 100, and is dropped
# below one in 128.
_NAMED_AFTER, _NAMED_SHARE, _UNNAMED_SHARE = 5, 100, 128
_NAMES_REVIEWED = 256  # Rounds between two looks for names to drop.
_INSPECTED_UNTIL = 128  # Uses, after which a sample of values shows a counter or a jump of units.
_SAMPLED_AFTER = 4096  # Uses, after which one round in eight is enough to keep a number's scale.


class Encoder(Part):
    """After `encode`, a context is `count` pairs of `slots` and `values`.

    The first pair is the intercept: slot 0, value 1. Keys without a slot are left out. `raw` has
    the values unscaled, each in the units that its slot began with.
    """

    vocabulary: Vocabulary
    scaler: Scaler
    uses: Ints
    field_keys: Ints  # By slot: the key of its entry, which all categories in one place share.
    naming: Ints  # By slot: UNNAMED, DUE or NAMED.
    sighted: Ints  # Recent keys that have no slot, each as 16 bits, which many others share.
    rounds: int
    alert: bool  # Whether some number's units may be changing.
    has_counter: bool  # It may stop being one, which should be seen soon.
    count: Scratch[int]
    slots: Scratch[Ints]
    values: Scratch[Floats]
    raw: Scratch[Floats]
    unseen: Scratch[int]
    unseen_keys: Scratch[Ints]
    unseen_fields: Scratch[Ints]
    guesses: Scratch[Ints]  # The slot that each position had last time.
    in_order: Scratch[bool]  # Whether the slots are 0, 1, 2 and so on.
    unnamed: Scratch[bool]
    name_changes: Scratch[int]
    form: Scratch[int]  # A hash of what `is_unfamiliar` last saw, and of what it is to let pass.
    accepted_form: Scratch[int]

    def __init__(self) -> None:
        self.vocabulary = Vocabulary(FEATURE_BUDGET)
        self.scaler = Scaler(self.vocabulary.capacity)
        self.uses, self.sighted = np.zeros(self.vocabulary.capacity, np.int64), np.zeros(4096, int)
        self.field_keys, self.naming = np.zeros((2, self.vocabulary.capacity), np.int64)
        self.slots, self.guesses = scratch_zeros((2, MAX_FEATURES + 8), int)
        self.unseen_keys, self.unseen_fields = scratch_zeros((2, MAX_FEATURES + 8), int)
        self.values, self.raw = scratch_zeros((2, MAX_FEATURES + 8), float)
        self._names: list[str | None] = [None] * self.vocabulary.capacity

    @property
    def names(self) -> list[str | None]:
        """By slot, for the features that are common enough to have one."""
        kept = (self.naming == NAMED).tolist()
        return [name if keep else None for name, keep in zip(self._names, kept, strict=True)]

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_names": self.names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "names" not in state:
            return super().__setstate__(state)
        Encoder.__init__(self)  # Format 1 named every feature, and had whole keys in `sighted`.
        for name in ("vocabulary", "scaler", "uses", "rounds"):
            setattr(self, name, state[name])
        common = self.uses >= _NAMED_AFTER + self.rounds // _NAMED_SHARE
        names = [name if keep else None for name, keep in zip(state["names"], common, strict=True)]
        self.field_keys, self._names = upgraded_names(self.vocabulary.keys, names)
        self.naming = NAMED * common

    @kernel
    def encode(self, keys: Ints, values: Floats) -> bool:
        """Returns False if a value is infinite."""
        slots, scaled, raw, guesses = self.slots, self.values, self.raw, self.guesses
        known, scaler = self.vocabulary.keys, self.scaler
        scaled[0] = raw[0] = 1.0
        if self.in_order and self._fills_first_slots(keys, values):
            for i in range(len(keys)):
                slots[i + 1] = guesses[i] = i + 1
                raw[i + 1] = scaler.converted(i + 1, values[i])
            for i in range(len(keys)):
                scaled[i + 1] = scaler.scaled(i + 1, raw[i + 1])
            self.count, self.unseen = len(keys) + 1, 0
            return True
        count, unseen, disorder = 1, 0, 0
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
                self.unseen_keys[unseen], self.unseen_fields[unseen] = key, keys[position]
                unseen += 1
            else:
                at, value = unsigned(count), scaler.converted(slot, value)
                slots[at], raw[at], scaled[at] = slot, value, scaler.scaled(slot, value)
                disorder |= slot ^ count
                count += 1
        self.count, self.unseen, self.in_order = count, unseen, disorder == 0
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
    def is_unfamiliar(self) -> bool:
        """Whether the encoded context may be a known one in another form. It then has no known
        feature, a string where a number was learned, a new vector, or a new number for a usual."""
        if self.unseen == 0 or self.rounds < _NAMED_AFTER:
            return False
        suspect, has_number, last = self.count == 1, False, 0
        form = 2 * self.name_changes + suspect
        for i in range(self.unseen):
            field = self.unseen_fields[i]
            if field != last:
                form, last = mix(form ^ field), field
                if field >= 0:
                    suspect = True
                    break
                has_number |= field & 1 == 0
                if field & 1 and (
                    self._is_named(field - 1) or self._is_named(vector_key(field - 1))
                ):
                    form, suspect = mix(form ^ self.unseen_keys[i]), True
        self.form = form
        return form != self.accepted_form and (suspect or (has_number and self._lacks_a_number()))

    @kernel
    def _lacks_a_number(self) -> bool:
        """Whether one that nearly every round had is missing. Those have the first slots."""
        known, uses, usual = self.vocabulary.keys, self.uses, self.rounds * 9 // 10
        end, missing = self.vocabulary.end if self.vocabulary.end < 256 else 256, 0
        for slot in range(1, end):
            missing += (uses[slot] > usual) & (known[slot] & 1 == 0)
        for slot in self.slots[1 : self.count if missing else 0]:
            missing -= (uses[slot] > usual) & (known[slot] & 1 == 0) & (slot < end)
        return missing > 0

    @kernel
    def _is_named(self, key: int) -> bool:
        return self.naming[self.vocabulary.find(key)] == NAMED  # type: ignore[no-any-return]

    @kernel
    def _welcome(self, key: int) -> bool:
        sighted = self.sighted[mix(key) & (len(self.sighted) - 1)] == _short_hash(key)
        return sighted or self.rounds < _OPEN_ROUNDS

    @kernel
    def newcomers(self) -> int:
        """How many keys `admit` would give a slot."""
        count = 0
        for i in range(self.unseen):
            count += self._welcome(self.unseen_keys[i])
        return count

    @kernel
    def admit(self) -> None:
        for i in range(self.unseen):
            key = self.unseen_keys[i]
            if self._welcome(key) and self.vocabulary.room > 0:
                slot = self.vocabulary.admit(key, self.rounds + 1)
                self.field_keys[slot] = self.unseen_fields[i]
                self.scaler.start(slot, key & 1 == 1, self.rounds)
        for i in range(self.unseen):
            key = self.unseen_keys[i]
            self.sighted[mix(key) & (len(self.sighted) - 1)] = _short_hash(key)

    @kernel
    def observe(self) -> None:
        """Count the encoded context toward the scales."""
        slots, uses, rounds = self.slots, self.uses, self.rounds
        last_used = self.vocabulary.last_used
        sampled, youngest = rounds & 7 == mix(rounds >> 3) & 7, _SAMPLED_AFTER + 1
        for i in range(1, self.count):
            slot = unsigned(slots[i])
            last_used[slot], used = rounds + 1, uses[slot] + 1
            uses[slot], youngest = used, used if used < youngest else youngest
        known, scaler, raw, alert = self.vocabulary.keys, self.scaler, self.raw, self.alert
        for i in range(1, self.count if sampled or youngest <= _SAMPLED_AFTER else 0):
            slot = unsigned(slots[i])
            young = uses[slot] <= _SAMPLED_AFTER
            if known[slot] & 1 == 0 and (young or sampled):
                alert |= scaler.observe(slots[i], raw[i], rounds, 1.0 if young else 8.0)
        # Inspection is slower, and takes one round in 16 at first, and later one in 64.
        period = 2 if youngest <= _SAMPLED_AFTER else 8
        sampled = sampled and (rounds >> 3 & period - 1 == 0 or self.has_counter)
        if sampled or alert or youngest <= _INSPECTED_UNTIL:
            self._inspect(sampled)
        self.rounds = rounds + 1
        if self.rounds % _NAMES_REVIEWED == 0:
            self._drop_rare_names()

    @kernel
    def _inspect(self, sampled: bool) -> None:
        """Look for features to name, for counters, and for jumps of units."""
        slots, raw, uses, naming = self.slots, self.raw, self.uses, self.naming
        known, scaler, alert, has_counter = self.vocabulary.keys, self.scaler, False, False
        common = _NAMED_AFTER + self.rounds // _NAMED_SHARE
        for i in range(1, self.count):
            slot = unsigned(slots[i])
            if naming[slot] == UNNAMED and uses[slot] >= common:
                naming[slot], self.unnamed = DUE, True
            if known[slot] & 1 == 0:
                due = sampled or uses[slot] <= _INSPECTED_UNTIL
                if due or scaler.is_suspect(slots[i], raw[i]):
                    alert |= scaler.inspect(slots[i], raw[i], due)
                has_counter |= scaler.counters[slot] == 1
        self.alert, self.has_counter = alert, has_counter

    @kernel
    def _drop_rare_names(self) -> None:
        least = _NAMED_AFTER + self.rounds // _UNNAMED_SHARE
        for slot in range(self.vocabulary.end):
            if self.naming[slot] != UNNAMED and self.uses[slot] < least:
                self.naming[slot] = UNNAMED
                self.name_changes += 1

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
            self.uses, self.field_keys = (
                grown(self.uses, capacity),
                grown(self.field_keys, capacity),
            )
            self.naming = grown(self.naming, capacity)
            self.uses[evicted] = self.naming[evicted] = 0
            self.name_changes += 1
            self._names += [None] * (capacity - len(self._names))
            for slot in evicted:
                self._names[slot] = None
        return evicted

    def name_features(self, row: Row) -> None:
        """Keep readable names for those features of the row, just observed, that are due."""
        self.unnamed = False
        if row[2] is NOT_KEPT:  # A later row will name them.
            self.naming[self.naming == DUE] = UNNAMED
        values = np.frombuffer(row[1])
        slots = self.guesses[: len(values)]
        due = np.flatnonzero((self.naming[slots] == DUE) & (values == values))
        for slot, name in zip(slots[due].tolist(), entry_names(row, due.tolist()), strict=True):
            self.naming[slot] = NAMED
            self.name(slot, name)

    def name(self, slot: int, name: str | None) -> None:
        self._names[slot] = name and name[:200]
        self.name_changes += 1


@kernel
def _short_hash(key: int) -> int:
    return 1 + (mix(key) >> 32 & 0xFFFF)
