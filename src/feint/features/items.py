"""What a walk has found, and how that becomes entries in the order of their keys."""

import numpy as np

from feint.compiled import Floats, Ints, Part, kernel
from feint.compiled.bits import unsigned
from feint.inputs import MAX_FEATURES

_BUCKET_BITS = 14
_DISORDER = 1024  # Items times descents, past which insertion alone may be slow.
_CROWDED = 32  # A bucket with more items, such as the tags of one key, is not left to insertion.


class Items(Part):
    """An *item* is one entry, or a whole vector, whose value is then its start in `elements`."""

    keys: Ints
    values: Floats
    lengths: Ints
    elements: Floats
    order: Ints  # Of the items by key. Contexts tend to repeat it, so it is kept.
    buckets: Ints
    count: int
    ordered: int
    filled: int

    def __init__(self) -> None:
        self.keys, self.lengths, self.order = np.empty((3, MAX_FEATURES + 1), np.int64)
        self.values, self.elements = np.empty((2, MAX_FEATURES + 1))
        self.buckets = np.empty(2**_BUCKET_BITS + 1, np.int64)

    @kernel
    def add(self, key: int, value: float) -> None:
        item = unsigned(self.count)
        self.keys[item], self.values[item] = key, value
        self.count += 1

    @kernel
    def add_vector(self, first_key: int, length: int) -> None:
        """Its numbers have been written to `elements`, from `filled` on."""
        self.lengths[self.count] = length
        self.add(first_key, float(self.filled))
        self.filled += length

    @kernel
    def _precedes(self, one: int, other: int) -> bool:
        keys, values, a, b = self.keys, self.values, unsigned(one), unsigned(other)
        return keys[a] < keys[b] or (keys[a] == keys[b] and values[a] < values[b])  # type: ignore[no-any-return]

    @kernel
    def _deal(self) -> int:
        """Keys are hashes, so their top bits nearly sort them. Returns the largest bucket."""
        keys, buckets, bits, largest = self.keys[: self.count], self.buckets, 1, 0
        while 1 << bits < 4 * len(keys) and bits < _BUCKET_BITS:
            bits += 1
        shift, middle = 63 - bits, 1 << bits - 1
        for bucket in range(2 * middle + 1):
            buckets[bucket] = 0
        for key in keys:
            buckets[unsigned((key >> shift) + middle + 1)] += 1
        start = 0
        for bucket in range(2 * middle + 1):
            largest = buckets[bucket] if buckets[bucket] > largest else largest
            start = buckets[bucket] = start + buckets[bucket]
        for item in range(len(keys)):
            at = unsigned((keys[item] >> shift) + middle)
            self.order[unsigned(buckets[at])] = item
            buckets[at] += 1
        return largest

    @kernel
    def _is_disordered(self) -> bool:
        """Whether insertion would be slow: many items, or many of them out of order."""
        order, descents = self.order, 0
        for i in range(1, self.count):
            descents += self._precedes(order[i], order[i - 1])
        return descents * self.count > _DISORDER

    @kernel
    def sort(self) -> None:
        """Buckets and then Shell's sort, unless the last context's order fits."""
        order, count = self.order, self.count
        fitting = 1 if count == self.ordered else 0
        while 0 < fitting < count and not self._precedes(order[fitting], order[fitting - 1]):
            fitting += 1
        if fitting >= count:
            return
        # A text's words crowd a bucket too, but come in order.
        crowded = self._deal() > _CROWDED and self._is_disordered()
        self.ordered, gap = count, count if crowded else 2
        while gap > 1:
            gap = gap * 5 // 13 | 1
            for i in range(gap, count):
                item, place = order[i], i
                while place >= gap and self._precedes(item, order[place - gap]):
                    order[place] = order[place - gap]
                    place -= gap
                order[place] = item

    @kernel
    def lay_out(self, keys: Ints, values: Floats) -> int:
        """Write the entries in order, with each tag once. Returns how many there are."""
        count = 0
        for item in self.order[: self.count]:
            key, value = self.keys[unsigned(item)], self.values[unsigned(item)]
            if key >= 0:
                elements = self.elements[int(value) : int(value) + self.lengths[item]]
                to_keys, to_values = keys[count:], values[count:]
                for i in range(len(elements)):
                    to_keys[i], to_values[i] = key + 2 * i, elements[i]
                count += len(elements)
            elif count == 0 or key != keys[count - 1] or value != values[count - 1]:
                keys[unsigned(count)], values[unsigned(count)] = key, value
                count += 1
        return count
