"""Choose a tree's cuts: the best of some random ones, by the fall in squared error.

One pass over a node's rounds judges eight cuts, each on a column of its own.
"""

import math

import numpy as np

from feint.compiled import Floats, Ints, Part, Singles, Singles2, kernel
from feint.compiled.bits import RandomStream
from feint.compiled.simd import LANES, broadcast, clear, is_below, load, multiply_add, store

_MOST_JUDGES = 384  # A large node is judged on a sample of its rounds.


class Grower(Part):
    """Working space for one refit. Each round has a kind, a value and a weight."""

    random: RandomStream
    columns: Ints  # The inputs' columns that vary, shuffled; then the first of them again.
    cells: Singles2  # By round, and by place in `columns`.
    kinds: Ints
    values: Singles
    weights: Singles
    by_kind: bool  # Whether each kind has its own mean, or kinds share a leaf's weight.
    tries: int
    order: Ints
    present: Ints  # The kinds in the node.
    totals: Singles2  # By kind: its weight and its value in the node.
    lefts: Singles2  # The same two to the left of each cut, a lane to a cut.
    cuts: Singles
    worths: Singles
    importances: Floats  # By column of the inputs.

    def __init__(self, random: RandomStream, inputs: Singles2, kinds: int, tries: float) -> None:
        varied = np.flatnonzero((inputs != inputs[0]).any(axis=0))
        shuffled = np.random.default_rng(random.below(2**53)).permutation(varied)
        self.random, self.order = random, np.arange(len(inputs))
        self.columns = np.resize(shuffled, len(varied) + LANES - 1 if len(varied) else 0)
        self.cells = inputs.take(self.columns, axis=1)
        self.tries = min(math.ceil(tries * math.sqrt(len(varied))), 64)
        self.present, self.importances = np.zeros(kinds, int), np.zeros(inputs.shape[1])
        self.totals, self.lefts = np.zeros((kinds, 2)), np.zeros((kinds, 2 * LANES))
        self.cuts, self.worths = np.zeros((2, LANES))

    @kernel
    def _draw_cuts(self, first: int, count: int, start: int) -> None:
        """Between two rounds, and a little toward the mean, for when those two are alike."""
        cells, order, cuts, random = self.cells, self.order, self.cuts, self.random
        mean, step, taken = broadcast(0.0, cuts), 1 + count // 24, 0.0
        for i in range(first, first + count, step):
            mean, taken = mean + load(cells[order[i]], start), taken + 1.0
        one = random.below(count)
        other, share = (one + 1 + random.below(count - 1)) % count, 0.8 * random.uniform()
        between = load(cells[order[first + one]], start) * broadcast(share, cuts)
        between = between + load(cells[order[first + other]], start) * broadcast(0.8 - share, cuts)
        store(cuts, 0, multiply_add(mean, broadcast(0.2 / taken, cuts), between))

    @kernel
    def _judge(self, first: int, last: int, step: int, start: int, kinds: int) -> None:
        """Fill `worths` with each cut's fall in squared error, or -1 if it divides nothing."""
        order, cells, lefts, worths = self.order, self.cells, self.lefts, self.worths
        cuts, zero, one = load(self.cuts, 0), broadcast(0.0, worths), broadcast(1.0, worths)
        left = whole = worth = zero
        for i in range(first, last, step):
            at = order[i]
            goes, sums = is_below(load(cells[at], start), cuts), lefts[self.kinds[at]]
            weight = broadcast(self.weights[at], worths)
            store(sums, 0, multiply_add(goes, weight, load(sums, 0)))
            store(
                sums, LANES, multiply_add(goes, broadcast(self.values[at], sums), load(sums, LANES))
            )
            left, whole = multiply_add(goes, weight, left), whole + weight
        divides = is_below(zero, left * (whole - left))
        for kind in self.present[:kinds]:
            sums, damping = lefts[kind], broadcast(1e-9, worths)
            if self.by_kind:
                left, whole = load(sums, 0), broadcast(self.totals[kind, 0], worths)
                damping = whole
            excess = load(sums, LANES) - broadcast(self.totals[kind, 1], worths) * left / whole
            worth = worth + excess * excess * whole / multiply_add(left, whole - left, damping)
            clear(sums, 2 * LANES)
        store(worths, 0, divides * worth + (divides - one))

    @kernel
    def split(self, first: int, last: int) -> tuple[int, float]:
        """The best of some random cuts: a place in `columns`, or -1 for none, and a threshold."""
        order, totals, kinds = self.order, self.totals, 0
        step = 1 + (last - first) // _MOST_JUDGES
        for i in range(first, last, step):
            kind = self.kinds[order[i]]
            if totals[kind, 0] == 0.0:
                self.present[kinds] = kind
                kinds += 1
            totals[kind, 0] += self.weights[order[i]]
            totals[kind, 1] += self.values[order[i]]
        best, place, cut, tried = -1.0, -1, 0.0, 0
        for _ in range(3 + self.tries // 2 if kinds > 1 or self.by_kind else 0):
            start = self.random.below(len(self.columns) - LANES + 1)
            self._draw_cuts(first, last - first, start)
            self._judge(first, last, step, start, kinds)
            for lane in range(LANES):
                if self.worths[lane] >= 0.0 and tried < self.tries:
                    tried += 1
                    if self.worths[lane] > best:
                        best, place, cut = self.worths[lane], start + lane, self.cuts[lane]
            if tried == self.tries:
                break
        for kind in self.present[:kinds]:
            totals[kind, 0] = totals[kind, 1] = 0.0
        if place >= 0:
            self.importances[self.columns[place]] += best * step
        return place, cut

    @kernel
    def partition(self, first: int, last: int, place: int, cut: float) -> int:
        order, cells, middle = self.order, self.cells, first
        for i in range(first, last):
            at = order[i]
            order[i], order[middle] = order[middle], at
            middle += cells[at, place] < cut
        return middle

    @kernel
    def draw_kinds(self, labels: Singles2) -> None:
        for i in range(len(labels)):
            self.kinds[i] = self.random.choose(labels[i], labels.shape[1])
