"""A bilinear model too wide for a full covariance: least squares as if weights were independent."""

import numpy as np

from feint.compiled import Part, Scratch, Singles, Singles2, grown, kernel
from feint.compiled.lanes import (
    LANES,
    add_scaled,
    clear,
    dot,
    load,
    multiply_add,
    spread,
    store,
    total,
)

_NOISE_TO_SIGNAL = 2.0  # Assumed. The regression that takes in the prediction corrects its scale.


class Wide(Part):
    """Predicts `left' weights right`, where `left` is known first and serves many `right`s."""

    weights: Singles2
    squares: Singles2
    size: float  # The mean squared length of the products.
    seen: float
    collapsed: Scratch[Singles]

    def __init__(self) -> None:
        self.weights, self.squares = np.zeros((2, 1, 0), np.float32)
        self.collapsed = np.zeros(0, np.float32)

    def resize(self, rows: int, columns: int) -> None:
        if self.weights.shape == (rows, columns):
            return
        self.weights = grown(self.weights, rows, columns)
        self.squares = grown(self.squares, rows, columns)
        self.collapsed = np.zeros(columns, np.float32)

    @kernel
    def collapse(self, left: Singles) -> None:
        weights, collapsed = self.weights, self.collapsed
        clear(collapsed, len(collapsed))
        for row in range(len(weights)):
            if left[row] != 0.0:
                add_scaled(collapsed, weights[row], left[row], len(collapsed))

    @kernel
    def predict(self, right: Singles) -> float:
        return float(dot(self.collapsed, right, len(self.collapsed)))

    @kernel
    def teach(self, left: Singles, right: Singles, error: float) -> None:
        rows, columns = self.weights.shape
        size = 0.0
        for row in range(rows):
            size += left[row] * left[row]
        size *= dot(right, right, columns)
        if not size > 1e-12:
            return
        self.seen += 1.0
        self.size += (size - self.size) / self.seen
        prior, reach = spread(_NOISE_TO_SIGNAL * self.size, right), spread(0.0, right)
        for row in range(rows):
            squares, factor = self.squares[row], spread(left[row], right)
            for i in range(0, columns if left[row] != 0.0 else 0, LANES):
                products = factor * load(right, i)
                reach = reach + products * products / (prior + load(squares, i))
        step = spread(error / (1.0 + total(reach)), right)
        for row in range(rows):
            weights, squares = self.weights[row], self.squares[row]
            factor = spread(left[row], right)
            for i in range(0, columns if left[row] != 0.0 else 0, LANES):
                products, sums = factor * load(right, i), load(squares, i)
                store(weights, i, multiply_add(step, products / (prior + sums), load(weights, i)))
                store(squares, i, multiply_add(products, products, sums))
