"""Where a context and an action can be compared: vectors of one length, and equal categories."""

import math

import numpy as np

from feint.compiled import Floats, Ints, Ints2, Part, Scratch, Singles, kernel
from feint.compiled.bits import mix
from feint.compiled.fields import scratch_zeros
from feint.compiled.simd import LANES, broadcast, clear, load, multiply_add, total

# Where each kind of term starts. PRODUCTS are element by element, of the first pair of vectors.
COSINE, DOT, SIZE, EQUAL, PRODUCTS, TERMS = 0, 3, 6, 9, 24, 88
_MOST_VECTORS = 8
_EMBEDDING = 16  # A vector this long is taken to have one unit, so that its cosine has a meaning.
Side = tuple[Ints, Floats, Floats]
"""Entries: their keys, their values as given, and their values scaled."""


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


class Comparisons(Part):
    """Each pair of fields has terms of its own. The last of a kind serve all unlisted pairs."""

    vector_pairs: Ints
    category_pairs: Ints
    vectors: Scratch[Ints2]  # The context's: where each starts, and its length.
    vector_count: Scratch[int]
    table: Scratch[Ints]  # The context's categories, by code: the entry's place plus 1.
    table_size: Scratch[int]

    def __init__(self) -> None:
        self.vector_pairs = np.zeros(DOT - COSINE - 1, np.int64)
        self.category_pairs = np.zeros(PRODUCTS - EQUAL - 1, np.int64)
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
    def compare(self, context: Side, action: Side, terms: Singles, listing: bool) -> None:
        """Fill `terms`. With `listing`, pairs not met before get terms of their own."""
        context_keys, context_values, context_scores = context
        keys, values, scores = action
        table, mask, entry = self.table, self.table_size - 1, 0
        clear(terms, TERMS)
        while entry < len(keys):
            length = run_length(keys, entry)
            for i in range(self.vector_count):
                if self.vectors[i, 1] == length:
                    first = self.vectors[i, 0]
                    pair = _pair(self.vector_pairs, context_keys[first], keys[entry], listing)
                    ours, theirs = slice(first, first + length), slice(entry, entry + length)
                    _multiply(context_scores[ours], scores[theirs], pair, terms)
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
def _multiply(ours: Floats, theirs: Floats, pair: int, terms: Singles) -> None:
    """With the action's size, a dot product can also express a distance."""
    length = len(ours)
    for i in range(length if pair == 0 and length <= TERMS - PRODUCTS else 0):
        terms[PRODUCTS + i] = ours[i] * theirs[i] / math.sqrt(length)
    usual = math.sqrt(length) if length < _EMBEDDING else 0.25 * length
    terms[DOT + pair] += _dot(ours, theirs) / usual
    terms[SIZE + pair] += _dot(theirs, theirs) / length - 1.0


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
    whole, sums = len(left) & -LANES, broadcast(0.0, left)
    for i in range(0, whole, LANES):
        sums = multiply_add(load(left, i), load(right, i), sums)
    dot = total(sums)
    for i in range(whole, len(left)):
        dot += left[i] * right[i]
    return dot  # type: ignore[no-any-return]
