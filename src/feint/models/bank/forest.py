"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), with leaves that learn online.

A leaf holds a weighted sum and a weight for each action. Trees are grown on one of two things: the
right action, drawn afresh for each tree from the contest's labels, or the played action's target.
"""

import math

import numpy as np

from feint.compiled import (
    Floats,
    Floats2,
    Ints,
    Ints2,
    Part,
    Scratch,
    Singles,
    Singles2,
    Singles3,
    kernel,
)
from feint.compiled.bits import RandomStream
from feint.compiled.lanes import LANES, add_scaled, clear, load, multiply_add, spread, store
from feint.models.bank.settings import Settings

_TREES = 24
_MOST_LEAVES = 1024
_MOST_CELLS = 800_000


class Grower(Part):
    """Working space for one refit. Each round has a class, a value and a weight."""

    random: RandomStream
    columns: Singles2
    varied: Ints
    classes: Ints
    values: Floats
    weights: Floats
    by_class: bool  # Whether each class has its own mean, or classes share a leaf's weight.
    tries: int
    smallest: int
    order: Ints
    spans: Ints2
    sums: Floats2  # Weights and weighted values by class: of the node, then of its left side.
    present: Ints
    importances: Floats

    @kernel
    def _worth(self, count: int, left: float, whole: float) -> float:
        """The fall in squared error from the split that `sums` holds."""
        sums, worth = self.sums, 0.0
        for k in range(count):
            kind = self.present[k]
            if self.by_class:
                left, whole = sums[2, kind], sums[0, kind]
            excess = sums[3, kind] - sums[1, kind] * left / whole
            worth += (
                excess
                * excess
                * whole
                / (left * (whole - left) + (whole if self.by_class else 1e-9))
            )
            sums[2, kind] = sums[3, kind] = 0.0
        return worth

    @kernel
    def split(self, first: int, last: int) -> tuple[int, float]:
        """The best of some random cuts, as a column and a threshold. The column is -1 for none."""
        order, classes, values, weights, sums = (
            self.order,
            self.classes,
            self.values,
            self.weights,
            self.sums,
        )
        step = 1 + (last - first) // 384  # A large node is judged on a sample.
        count, whole = 0, 0.0
        for i in range(first, last, step):
            kind = classes[order[i]]
            if sums[0, kind] == 0.0:
                self.present[count] = kind
                count += 1
            sums[0, kind] += weights[order[i]]
            sums[1, kind] += values[order[i]]
            whole += weights[order[i]]
        best, best_column, best_cut, tried = -1.0, -1, 0.0, 0
        for _ in range(4 * self.tries if count > 1 or self.by_class else 0):
            column = self.varied[self.random.below(len(self.varied))]
            cells = self.columns[column]
            one = other = cells[order[first + self.random.below(last - first)]]
            start = self.random.below(last - first)
            for i in range(first + start, last + start):
                other = cells[order[i if i < last else i - last + first]]
                if other != one or i > first + start + 64:
                    break
            if other == one:
                continue
            cut, left = one + (other - one) * (0.05 + 0.9 * self.random.uniform()), 0.0
            for i in range(first, last, step):
                at = order[i]
                goes = 1.0 if cells[at] < cut else 0.0
                sums[2, classes[at]] += goes * weights[at]
                sums[3, classes[at]] += goes * values[at]
                left += goes * weights[at]
            worth = self._worth(count, left, whole)
            if worth > best and 0.0 < left < whole * 0.999999:
                best, best_column, best_cut = worth, column, cut
            tried += 1
            if tried == self.tries:
                break
        for k in range(count):
            sums[0, self.present[k]] = sums[1, self.present[k]] = 0.0
        if best_column >= 0:
            self.importances[best_column] += best * step
        return best_column, best_cut

    @kernel
    def partition(self, first: int, last: int, column: int, cut: float) -> int:
        order, cells, middle = self.order, self.columns[column], first
        for i in range(first, last):
            at = order[i]
            order[i], order[middle] = order[middle], at
            middle += cells[at] < cut
        return middle

    @kernel
    def draw_classes(self, labels: Singles2) -> None:
        for i in range(len(labels)):
            self.classes[i] = self.random.choose(labels[i], labels.shape[1])


class Forest(Part):
    """After `predict`, `means` and `support` have each row's estimate and the weight behind it."""

    trees: int
    width: int
    prior: float  # The weight of the prior in each leaf.
    links: Ints2  # A node's column and its left child (the right one is next), or its leaf.
    cuts: Singles2
    sums: Singles3
    weights: Singles3
    leaves: Scratch[Ints]
    means: Scratch[Singles]
    support: Scratch[Singles]

    def __init__(self) -> None:
        self.links, self.cuts = np.zeros((0, 0), int), np.zeros((0, 0))
        self.sums, self.weights = np.zeros((2, 0, 0, 0))
        self.leaves, self.means, self.support = np.zeros(128, int), np.zeros(0), np.zeros(0)

    @kernel
    def holds(self, row: int) -> bool:
        return self.trees > 0 and row < self.width

    def forget(self, rows: Ints) -> None:
        rows = rows[rows < self.width]
        self.sums[..., rows] = self.weights[..., rows] = 0.0

    @kernel
    def predict(self, inputs: Singles) -> None:
        """`means` is the leaves' average, and `support` the share of it that is not the prior's."""
        links, cuts, leaves, means, support = (
            self.links,
            self.cuts,
            self.leaves,
            self.means,
            self.support,
        )
        for tree in range(self.trees):
            leaves[tree] = 0
        moving = True
        while moving:  # All trees descend together, so that their loads overlap.
            moving = False
            for tree in range(self.trees):
                node = leaves[tree]
                link = links[tree, node]
                below = (link >> 16) + (inputs[link & 0xFFFF] >= cuts[tree, node])
                leaves[tree] = below if link >= 0 else node
                moving |= link >= 0
        clear(means, self.width)
        clear(support, self.width)
        prior, each = spread(self.prior, means), spread(1.0 / (self.trees + 1e-9), means)
        for tree in range(self.trees):
            leaf = leaves[tree] = ~(links[tree, leaves[tree]] >> 16)
            sums, weights = self.sums[tree, leaf], self.weights[tree, leaf]
            for i in range(0, self.width, LANES):
                share = each / (load(weights, i) + prior)
                store(means, i, multiply_add(load(sums, i), share, load(means, i)))
                store(support, i, multiply_add(load(weights, i), share, load(support, i)))

    @kernel
    def _add(
        self, tree: int, leaf: int, labels: Singles, row: int, target: float, weight: float
    ) -> None:
        sums, weights = self.sums[tree, leaf], self.weights[tree, leaf]
        if weight > 0.0:
            add_scaled(sums, labels, weight, self.width)
            for i in range(0, self.width, LANES):
                store(weights, i, load(weights, i) + spread(weight, weights))
        sums[row] += (1.0 - weight) * target
        weights[row] += 1.0 - weight

    @kernel
    def learn(self, labels: Singles, row: int, target: float, weight: float) -> None:
        """The played row has `target` for certain; the others have their labels with `weight`."""
        for tree in range(self.trees):
            self._add(tree, self.leaves[tree], labels, row, target, weight)

    @kernel
    def _grow(self, grower: Grower, labels: Singles2, rows: Ints, targets: Floats) -> None:
        spans = grower.spans
        for tree in range(self.trees):
            if not grower.by_class:
                grower.draw_classes(labels)
            spans[0, 0], spans[0, 1] = 0, len(rows)
            node, nodes, leaves = 0, 1, 0
            while node < nodes:
                first, last, column, cut = spans[node, 0], spans[node, 1], -1, 0.0
                if last - first >= grower.smallest and nodes + 2 <= self.links.shape[1]:
                    column, cut = grower.split(first, last)
                if column >= 0:
                    self.links[tree, node], self.cuts[tree, node] = nodes << 16 | column, cut
                    middle = grower.partition(first, last, column, self.cuts[tree, node])
                    spans[nodes, 0], spans[nodes, 1] = first, middle
                    spans[nodes + 1, 0], spans[nodes + 1, 1] = middle, last
                    nodes += 2
                else:
                    self.links[tree, node] = ~leaves << 16
                    for at in grower.order[first:last]:
                        weight = 0.0 if grower.by_class else grower.weights[at]
                        self._add(
                            tree,
                            leaves,
                            labels[0 if grower.by_class else at],
                            rows[at],
                            targets[at],
                            weight,
                        )
                    leaves += 1
                node += 1

    def refit(
        self,
        settings: Settings,
        random: RandomStream,
        inputs: Singles2,
        rows: Ints,
        targets: Floats,
        labels: Singles2 | None,
        width: int,
    ) -> Floats:
        """Grow on the contest's `labels`, if given. Returns how much each column mattered."""
        count, grower = len(rows), Grower()
        grower.random, grower.columns, grower.by_class = random, inputs.T, labels is None
        grower.varied = np.flatnonzero(np.ptp(grower.columns, axis=1) > 0)
        grower.importances = np.zeros(inputs.shape[1])
        self.trees, self.width = _TREES if len(grower.varied) else 0, width
        if labels is None:
            labels = np.zeros((1, width), np.float32)
            grower.classes, grower.weights, grower.values = rows, np.ones(count), targets
            grower.smallest, self.prior = (
                2 + int(settings["reward_leaf"] * math.sqrt(count)),
                settings["reward_prior"],
            )
            self.trees //= 2
        else:
            grower.classes = np.zeros(count, int)
            grower.weights = grower.values = confidence(labels)
            grower.smallest, self.prior = (
                max(2, round(settings["label_leaf"])),
                settings["label_prior"],
            )
        grower.tries = min(math.ceil(settings["tries"] * math.sqrt(len(grower.varied))) + 1, 32)
        leaves = min(
            2 * count // grower.smallest + 2, _MOST_CELLS // (width * self.trees or 1), _MOST_LEAVES
        )
        grower.order, grower.spans = np.arange(count), np.zeros((2 * leaves, 2), int)
        grower.sums, grower.present = np.zeros((4, width)), np.zeros(width, int)
        self.links, self.cuts = (
            np.zeros((self.trees, 2 * leaves - 1), t) for t in (int, np.float32)
        )
        self.sums, self.weights = np.zeros((2, self.trees, leaves, width), np.float32)
        self.means, self.support = np.zeros((2, width))
        self._grow(grower, labels, rows, targets)
        return grower.importances


def confidence(labels: Singles2) -> Floats:
    return np.einsum("ij,ij->i", labels, labels).clip(1e-3, 1).astype(float)  # type: ignore[no-any-return]
