"""A few dense features of a context or an action: an intercept, its columns or their principal
components, and what a Laplace kernel on landmarks adds to those (Williams and Seeger, 2001)."""

import numpy as np

from feint.compiled import Floats, Floats2, Ints, Part, Scratch, Singles, Singles2, grown, kernel
from feint.compiled.simd import (
    LANES,
    broadcast,
    clear,
    dot,
    larger,
    load,
    multiply_add,
    padded,
    root,
    store,
    total,
)
from feint.features import Encoder
from feint.models._history import History

MOST_FEATURES = 256
INTERCEPT, LINEAR, CURVED = range(3)
NARROW = 128  # Columns.
_MOST_COLUMNS = 4096
_MOST_CELLS = 6_000_000
_LEAST_SHARE = 1e-3  # Of the rounds, for a feature to get a column.
_CURVES_KEPT = 16  # Among the leading features, however many linear ones there are.


@kernel
def multiply(matrix: Singles2, vector: Singles, rows: int, out: Singles) -> None:
    """`out = matrix @ vector`, for whole lanes of rows."""
    for row in range(0, rows, 4):
        a, b, c, d = matrix[row], matrix[row + 1], matrix[row + 2], matrix[row + 3]
        first = second = third = fourth = broadcast(0.0, out)
        for i in range(0, len(a), LANES):
            values = load(vector, i)
            first = multiply_add(load(a, i), values, first)
            second = multiply_add(load(b, i), values, second)
            third = multiply_add(load(c, i), values, third)
            fourth = multiply_add(load(d, i), values, fourth)
        out[row], out[row + 1] = total(first), total(second)
        out[row + 2], out[row + 3] = total(third), total(fourth)


class KernelBasis(Part):
    """`read` fills `inputs`, the dense columns, and `features`."""

    part: int  # Of the history's rounds: CONTEXT or ACTION.
    column_of: Ints  # By slot; -1 for none.
    centres: Singles
    scales: Singles
    landmarks: Singles2
    landmark_norms: Singles
    sharpness: float
    softness: float
    projection: Singles2  # From `joined`.
    size: int
    leading: int  # How many features the regression can afford.
    groups: Ints  # By feature: INTERCEPT, LINEAR or CURVED.
    relevance: Floats  # By slot.
    inputs: Scratch[Singles]
    joined: Scratch[Singles]  # The scaled inputs, the similarities, and a lane that starts with 1.
    features: Scratch[Singles]

    def __init__(self, part: int) -> None:
        self.part, self.leading = part, 1
        self.column_of, self.groups = np.zeros(0, int), np.zeros(1, int)
        self.relevance = np.zeros(0)
        self.centres, self.scales, self.landmark_norms, self.inputs = np.zeros((4, 0))
        self.landmarks, self.projection = np.zeros((0, 0)), grown(np.ones((1, 1)), LANES, LANES)
        self.size, self.joined = 1, np.zeros(LANES)
        self.features = np.zeros(MOST_FEATURES)

    def resize(self, slots: int) -> None:
        self.column_of = grown(self.column_of, slots, fill=-1)
        self.relevance = grown(self.relevance, slots, fill=1.0)

    def forget(self, slots: Ints) -> None:
        slots = slots[slots < len(self.column_of)]
        self.column_of[slots], self.relevance[slots] = -1, 1.0

    @kernel
    def _to_similarities(self, products: Singles, scaled: Singles) -> None:
        """In place, from products with the landmarks. A rational stand-in for exp(-distance)."""
        own = broadcast(dot(scaled, scaled, len(self.scales)), products)
        one, softness = broadcast(1.0, products), broadcast(self.softness, products)
        sharpness = broadcast(self.sharpness, products)
        for i in range(0, len(products), LANES):
            both = load(products, i)
            squares = own + load(self.landmark_norms, i) - both - both
            distances = root(larger(squares, one - one) + softness)
            near = one / multiply_add(distances, sharpness, one)
            store(products, i, near * near * near * near)

    @kernel
    def _all_to_similarities(self, products: Singles2, scaled: Singles2) -> None:
        for i in range(len(products)):
            self._to_similarities(products[i], scaled[i])

    @kernel
    def read(self, slots: Ints, values: Floats, size: int) -> None:
        """Work out the first `size` features."""
        inputs, joined, features = self.inputs, self.joined, self.features
        column_of, width = self.column_of, len(self.scales)
        clear(inputs, width)
        for i in range(len(slots)):
            if slots[i] < len(column_of) and column_of[slots[i]] >= 0:
                inputs[column_of[slots[i]]] = values[i]
        for i in range(0, width, LANES):
            store(joined, i, (load(inputs, i) - load(self.centres, i)) * load(self.scales, i))
        multiply(self.landmarks, joined, len(self.landmarks), joined[width:])
        self._to_similarities(joined[width:-LANES], joined)
        joined[-LANES] = 1.0
        multiply(self.projection, joined, padded(size), features)

    def choose_columns(self, encoder: Encoder, history: History, places: Ints) -> None:
        """Give a column to each slot that recurs, the commonest first."""
        self.resize(encoder.vocabulary.capacity)
        slots = history.slots[history.entries_of(places, self.part, self.part + 1)]
        uses, rounds = np.bincount(slots, minlength=len(self.column_of)), len(places)
        slots = 1 + np.flatnonzero(uses[1:] >= max(min(2, rounds / 8), _LEAST_SHARE * rounds))
        if len(slots) > (most := min(_MOST_COLUMNS, _MOST_CELLS // rounds)):
            slots = np.sort(slots[np.argsort(-uses[slots], kind="stable")[:most]])
        self.column_of = np.full(len(uses), -1)
        self.column_of[slots] = np.arange(len(slots))
        self.inputs = np.zeros(padded(len(slots)))

    def inputs_of(self, encoder: Encoder, history: History, places: Ints) -> Singles2:
        self.resize(encoder.vocabulary.capacity)
        inputs = np.zeros((len(places), len(self.inputs)), np.float32)
        history.fill(places, self.part, encoder.scaler, self.column_of, inputs)
        return inputs

    def _similarities(self, scaled: Singles2) -> Singles2:
        products: Singles2 = scaled @ self.landmarks.T
        self._all_to_similarities(products, scaled)
        return products

    def features_of(self, inputs: Singles2, size: int) -> Singles2:
        """The first `size` features of many contexts."""
        scaled, width = (inputs - self.centres) * self.scales, len(self.scales)
        projection = self.projection[: padded(size)]
        features: Singles2 = self._similarities(scaled) @ projection[:, width:-LANES].T
        features += scaled @ projection[:, :width].T
        features += projection[:, -LANES]
        return features

    def note_relevance(self, importances: Floats, weight: float) -> None:
        """Blend in how much each column has mattered."""
        slots = np.flatnonzero(self.column_of >= 0)
        if (found := importances[self.column_of[slots]]).sum() > 0:
            self.relevance[slots] += weight * (found / found.mean() - self.relevance[slots])

    def refit(
        self, settings: dict[str, float], inputs: Singles2, leading: int, landmarks: int, seed: int
    ) -> None:
        """Draw landmarks from these rounds, and put the strongest features among the `leading`."""
        self.sharpness, self.softness = settings["sharpness"], settings["softness"]
        self._weigh_columns(inputs, settings["least_relevance"])
        scaled = (inputs - self.centres) * self.scales
        points = distinct_rows(scaled, np.random.default_rng(seed))[:landmarks]
        count, width = points.shape
        self.landmarks = grown(points, padded(count))
        self.landmark_norms = (self.landmarks**2).sum(axis=1)
        self.joined = np.zeros(width + padded(count) + LANES, np.float32)
        room = max(leading - 1 - _CURVES_KEPT, leading * 3 // 4)
        # Columns are kept as they are if they fit, so that the evidence can single some out.
        axes = np.eye(width, dtype=np.float32)[:, self.scales > 0]
        if axes.shape[1] > room:
            axes = _principal_axes(scaled[-2048:] if width <= max(count, NARROW) else points)
        similarities = self._similarities(points)[:, :count].astype(float)
        self._lay_out(
            axes, *_curves(points @ axes, similarities, settings["overlap"]), room, leading
        )

    def _weigh_columns(self, inputs: Singles2, least_relevance: float) -> None:
        """Stretch the columns that have mattered, keeping the contexts' mean square at 1."""
        slots = np.flatnonzero(self.column_of >= 0)
        weights, variances = np.zeros(inputs.shape[1]), inputs.var(axis=0)
        weights[self.column_of[slots]] = least_relevance + self.relevance[slots]
        weights[variances < 1e-8] = 0.0
        self.centres = inputs.mean(axis=0)
        self.scales = np.sqrt(weights / (weights @ variances or 1))

    def _lay_out(
        self, axes: Singles2, curves: Floats2, removed: Floats2, room: int, leading: int
    ) -> None:
        width = len(axes)
        linear = min(axes.shape[1], MOST_FEATURES * 3 // 4)
        curved = min(curves.shape[1], MOST_FEATURES - 1 - linear)
        groups = np.repeat([INTERCEPT, LINEAR, CURVED], [1, linear, curved])
        projection = np.zeros((len(groups), len(self.joined)), np.float32)
        projection[groups == LINEAR, :width] = axes.T[:linear]
        projection[groups == CURVED, :width] = -(axes @ removed[1:, :curved]).T
        projection[groups == CURVED, width : width + len(curves)] = curves.T[:curved]
        projection[:, -LANES] = np.r_[1.0, np.zeros(linear), -removed[0, :curved]]
        late = np.arange(1 + room, 1 + linear)
        early = np.delete(np.arange(len(groups)), late)
        order = np.insert(early, min(leading, len(early)), late)
        self.size, self.groups = len(groups), groups[order]
        self.leading = min(leading, self.size)
        self.projection = grown(projection[order], padded(self.size))


def distinct_rows(points: Singles2, random: np.random.Generator) -> Singles2:
    order = random.permutation(len(points))
    fingerprints = (points * np.sqrt(np.arange(2.0, points.shape[1] + 2))).sum(axis=1)
    _, firsts = np.unique(fingerprints[order], return_index=True)
    return points[order[np.sort(firsts)]]


def _curves(lines: Singles2, similarities: Floats2, overlap: float) -> tuple[Floats2, Floats2]:
    """The kernel's eigenfunctions, less what the landmarks' linear features already say.

    Returns their weights on the similarities, and on the intercept and those features.
    """
    design = np.c_[np.ones(len(lines)), lines]
    penalties = np.r_[1e-6, np.full(lines.shape[1], overlap)]
    fit = np.linalg.solve(design.T @ design + np.diag(penalties), design.T)
    rest = np.eye(len(lines)) - design @ fit
    strengths, shapes = np.linalg.eigh((rest @ similarities @ rest).astype(np.float32))
    kept = np.flatnonzero(strengths > 1e-4 * max(strengths[-1], 0.1))[::-1]
    curves = rest @ (shapes[:, kept] / np.sqrt(strengths[kept]))
    return curves, fit @ similarities @ curves


def _principal_axes(points: Singles2) -> Singles2:
    """Unit columns, widest first, from the smaller of the two Gram matrices."""
    tall = points.shape[0] >= points.shape[1]
    spreads, vectors = np.linalg.eigh(points.T @ points if tall else points @ points.T)
    kept = np.flatnonzero(spreads > 1e-5 * spreads.sum())[::-1]
    return vectors[:, kept] if tall else points.T @ (vectors[:, kept] / np.sqrt(spreads[kept]))
