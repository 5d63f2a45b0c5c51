"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), with leaves that learn online.

A leaf holds a weighted sum and a weight for each action. Trees are grown on one of two things: the
right action, drawn for each tree from the classifier's labels, or the played action's target.
"""

import math

import numpy as np

from feint.compiled import (
    Floats,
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
from feint.compiled.simd import LANES, add_scaled, broadcast, clear, load, multiply_add, store
from feint.models.stacking.grower import Grower

_TREES = {"label": 24, "reward": 12}
_MOST_LEAVES = 1024
_MOST_CELLS = 800_000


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
        if self.trees == 0:
            return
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
        prior, each = broadcast(self.prior, means), broadcast(1.0 / (self.trees + 1e-9), means)
        for tree in range(self.trees):
            leaf = leaves[tree] = ~(links[tree, leaves[tree]] >> 16)
            sums, weights = self.sums[tree, leaf], self.weights[tree, leaf]
            for i in range(0, self.width, LANES):
                share = each / (load(weights, i) + prior)
                store(means, i, multiply_add(load(sums, i), share, load(means, i)))
                store(support, i, multiply_add(load(weights, i), share, load(support, i)))

    @kernel
    def _add(
        self,
        tree: int,
        leaf: int,
        labels: Singles,
        row: int,
        target: float,
        weight: float,
        mass: float,
    ) -> None:
        sums, weights = self.sums[tree, leaf], self.weights[tree, leaf]
        if weight > 0.0:
            add_scaled(sums, labels, weight, self.width)
            for i in range(0, self.width, LANES):
                store(weights, i, load(weights, i) + broadcast(weight, weights))
        sums[row] += (mass - weight) * target
        weights[row] += mass - weight

    @kernel
    def learn(self, labels: Singles, row: int, target: float, weight: float, mass: float) -> None:
        """The played row has `target` with `mass`; the others have their labels with `weight`."""
        for tree in range(self.trees):
            self._add(tree, self.leaves[tree], labels, row, target, weight, mass)

    @kernel
    def _grow(
        self,
        grower: Grower,
        spans: Ints2,
        smallest: int,
        labels: Singles2,
        rows: Ints,
        targets: Floats,
    ) -> None:
        for tree in range(self.trees):
            if not grower.by_kind:
                grower.draw_kinds(labels)
            spans[0, 0], spans[0, 1] = 0, len(rows)
            node, nodes, leaves = 0, 1, 0
            while node < nodes:
                first, last, place, cut = spans[node, 0], spans[node, 1], -1, 0.0
                if last - first >= smallest and nodes + 2 <= self.links.shape[1]:
                    place, cut = grower.split(first, last)
                if place >= 0:
                    self.links[tree, node] = nodes << 16 | grower.columns[place]
                    self.cuts[tree, node] = cut
                    middle = grower.partition(first, last, place, cut)
                    spans[nodes, 0], spans[nodes, 1] = first, middle
                    spans[nodes + 1, 0], spans[nodes + 1, 1] = middle, last
                    nodes += 2
                else:
                    self.links[tree, node] = ~leaves << 16
                    for at in grower.order[first:last]:
                        weight = 0.0 if grower.by_kind else float(grower.weights[at])
                        label = labels[0 if grower.by_kind else at]
                        mass = float(grower.weights[at]) if grower.by_kind else 1.0
                        self._add(tree, leaves, label, rows[at], targets[at], weight, mass)
                    leaves += 1
                node += 1

    def refit(
        self,
        settings: dict[str, float],
        random: RandomStream,
        inputs: Singles2,
        rows: Ints,
        targets: Floats,
        weights: Floats,
        labels: Singles2 | None,
        width: int,
    ) -> Floats:
        """Grow on the classifier's `labels`, if given. Returns how much each column mattered."""
        count, on = len(rows), "reward" if labels is None else "label"
        grower = Grower(random, inputs, width, settings[f"{on}_tries"])
        self.trees, self.width = _TREES[on] if len(grower.columns) else 0, width
        grower.by_kind, self.prior = labels is None, settings[f"{on}_prior"]
        if labels is None:
            labels = np.zeros((1, width), np.float32)
            grower.kinds, grower.weights, grower.values = rows, weights, weights * targets
            smallest = 2 + int(settings["reward_leaf"] * math.sqrt(count))
        else:
            grower.kinds = np.zeros(count, int)
            grower.weights = grower.values = np.einsum("ij,ij->i", labels, labels).clip(1e-3, 1)
            smallest = 2 + int(settings["label_leaf"] * math.sqrt(count - targets.sum()))
        leaves = min(
            2 * count // smallest + 2, _MOST_CELLS // (width * self.trees or 1), _MOST_LEAVES
        )
        spans, nodes = np.zeros((2 * leaves, 2), int), (self.trees, 2 * leaves - 1)
        self.links, self.cuts = np.zeros(nodes, int), np.zeros(nodes, np.float32)
        self.sums, self.weights = np.zeros((2, self.trees, leaves, width), np.float32)
        self.means, self.support = np.zeros((2, width))
        self._grow(grower, spans, smallest, labels, rows, targets)
        return grower.importances
