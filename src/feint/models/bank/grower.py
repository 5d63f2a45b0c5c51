"""Choose a tree's cuts: the best of a few random ones, by the fall in squared error."""

from feint.compiled import Floats, Floats2, Ints, Ints2, Part, Singles2, kernel
from feint.compiled.bits import RandomStream


class Grower(Part):
    """Working space for one refit. Each round has a class, a value and a weight."""

    random: RandomStream
    columns: Singles2
    varied: Ints
    kinds: Ints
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
            balance = left * (whole - left) + (whole if self.by_class else 1e-9)
            worth += excess * excess * whole / balance
            sums[2, kind] = sums[3, kind] = 0.0
        return worth

    @kernel
    def split(self, first: int, last: int) -> tuple[int, float]:
        """The best of some random cuts, as a column and a threshold. The column is -1 for none."""
        order, classes, sums = self.order, self.kinds, self.sums
        values, weights = self.values, self.weights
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
            self.kinds[i] = self.random.choose(labels[i], labels.shape[1])
