"""Where a context and an action can be compared: vectors of one length, and equal categories."""

import math

import numpy as np

from feint.compiled import Floats, Ints, Ints2, Part, Scratch, Singles, kernel
from feint.compiled.bits import mix
from feint.compiled.fields import scratch_zeros
from feint.compiled.lanes import LANES, clear, load, multiply_add, spread, total
from feint.features.side import Side, run_length

# What an action's terms begin with: three wide models' predictions, and then the comparisons.
MAINS, CROSSES, PRODUCTS, COSINE, DOT, SIZE, EQUAL, EXTRAS = 0, 1, 2, 3, 6, 9, 12, 24
_MOST_VECTORS = 8
_PRODUCTS_PER_PAIR = 1024
_EMBEDDING = 16  # A vector this long is taken to have one unit, so that its cosine has a meaning.


class Comparisons(Part):
    """Each pair of fields has terms of its own. The last of a kind serve all unlisted pairs."""

    vector_pairs: Ints
    category_pairs: Ints
    span: int  # How many of `products` the listed pairs can fill.
    products: Scratch[Singles]  # Element by element, of the last action compared.
    vectors: Scratch[Ints2]  # The context's: where each starts, and its length.
    vector_count: Scratch[int]
    table: Scratch[Ints]  # The context's categories, by code: the entry's place plus 1.
    table_size: Scratch[int]

    def __init__(self) -> None:
        self.vector_pairs = np.zeros(DOT - COSINE - 1, np.int64)
        self.category_pairs = np.zeros(EXTRAS - EQUAL - 1, np.int64)
        self.products = np.zeros((DOT - COSINE) * _PRODUCTS_PER_PAIR, np.float32)
        self.vectors = np.zeros((_MOST_VECTORS, 2), np.int64)
        self.table = scratch_zeros([1 << 18], int)

    @kernel
    def index(self, keys: Ints, values: Floats) -> None:
        """Take in the context."""
        table, size, entry = self.table, 2, 0
        while size < 2 * len(keys):
            size *= 2
        for place in range(size):
            table[place] = 0
        self.table_size, self.vector_count = size, 0
        while entry < len(keys):
            length = run_length(keys, entry)
            if length > 1 and self.vector_count < _MOST_VECTORS:
                self.vectors[self.vector_count, 0] = entry
                self.vectors[self.vector_count, 1] = length
                self.vector_count += 1
            elif keys[entry] & 1 and values[entry] == values[entry]:
                place = int(values[entry]) & (size - 1)
                while table[place] != 0:
                    place = (place + 1) & (size - 1)
                table[place] = entry + 1
            entry += length

    @kernel
    def compare(
        self,
        context: tuple[Side, Ints, Floats],
        action: tuple[Side, Ints, Floats],
        terms: Floats,
        listing: bool,
    ) -> None:
        """Add to `terms`, and fill `products`. With `listing`, new pairs get their own terms."""
        _, context_keys, context_values = context
        _, keys, values = action
        table, mask, entry = self.table, self.table_size - 1, 0
        clear(self.products, self.span)
        while entry < len(keys):
            length = run_length(keys, entry)
            for i in range(self.vector_count):
                if self.vectors[i, 1] == length:
                    first = self.vectors[i, 0]
                    pair = _pair(self.vector_pairs, context_keys[first], keys[entry], listing)
                    end = pair * _PRODUCTS_PER_PAIR + min(length, _PRODUCTS_PER_PAIR)
                    if listing and end > self.span:
                        self.span = (end + 7) & -8
                    ours, theirs = slice(first, first + length), slice(entry, entry + length)
                    self._multiply(context[0].scores[ours], action[0].scores[theirs], pair, terms)
                    if length >= _EMBEDDING:
                        terms[COSINE + pair] += 4.0 * _cosine(context_values[ours], values[theirs])
            if keys[entry] & 1 and values[entry] == values[entry]:
                place = int(values[entry]) & mask
                while table[place] != 0:
                    other = table[place] - 1
                    if context_values[other] == values[entry]:
                        pair = _pair(self.category_pairs, context_keys[other], keys[entry], listing)
                        terms[EQUAL + pair] += 1.0
                    place = (place + 1) & mask
            entry += length

    @kernel
    def _multiply(self, ours: Floats, theirs: Floats, pair: int, terms: Floats) -> None:
        """With the action's size, a dot product can also express a distance."""
        products = self.products[pair * _PRODUCTS_PER_PAIR : self.span]
        dot, size, length = _dot(ours, theirs), _dot(theirs, theirs), len(ours)
        for i in range(min(length, _PRODUCTS_PER_PAIR, len(products))):
            products[i] = ours[i] * theirs[i]
        terms[DOT + pair] += dot / (math.sqrt(length) if length < _EMBEDDING else 0.25 * length)
        terms[SIZE + pair] += size / length - 1.0


@kernel
def _pair(listed: Ints, ours: int, theirs: int, listing: bool) -> int:
    key = (mix(ours) ^ theirs) | 1
    for place in range(len(listed)):
        if listed[place] == 0 and listing:
            listed[place] = key
        if listed[place] == key:
            return place
    return len(listed)


@kernel
def _cosine(ours: Floats, theirs: Floats) -> float:
    """0 if either has a gap, or is too large or too small to square."""
    sizes = math.sqrt(_dot(ours, ours)) * math.sqrt(_dot(theirs, theirs))
    return _dot(ours, theirs) / sizes if 0.0 < sizes < math.inf else 0.0


@kernel
def _dot(left: Floats, right: Floats) -> float:
    """Of arrays that are not padded."""
    whole, sums = len(left) & -LANES, spread(0.0, left)
    for i in range(0, whole, LANES):
        sums = multiply_add(load(left, i), load(right, i), sums)
    dot = total(sums)
    for i in range(whole, len(left)):
        dot += left[i] * right[i]
    return dot  # type: ignore[no-any-return]
