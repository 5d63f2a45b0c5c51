"""MÊLÉE's exploration policy: one scorer that all actions share, and the file of its weights.

A term is the product of two of an action's own meta-features. Its weight is a linear function of
the round's shared ones, which alone could not tell actions apart.
"""

import os
from itertools import combinations_with_replacement
from typing import Any

import msgspec
import numpy as np

from feint.compiled import Floats, Floats2, Part, Scratch, kernel
from feint.compiled.simd import LANES, add_scaled, broadcast, clear, load, multiply_add, total
from feint.explorers.parts import weight_files
from feint.explorers.parts.meta_features import OWN, SHARED, MetaFeatures

SHIPPED = weight_files.FOLDER / "melee.json"
_PAIRS = list(combinations_with_replacement(range(len(OWN)), 2))[1:]
FIRST, SECOND = np.transpose(_PAIRS)
TERMS = [f"{OWN[first]}*{OWN[second]}".removeprefix("one*") for first, second in _PAIRS]
SHAPE = (len(TERMS), len(SHARED))
_LARGEST_WEIGHT = 1e100


class MeleePolicy(Part):
    forms: Floats2  # For each shared feature, a quadratic form in the own ones.
    form: Scratch[Floats]

    def __init__(self, weights: Floats2) -> None:
        self.forms, self.form = np.zeros((len(SHARED), LANES * LANES)), np.zeros(LANES * LANES)
        self.forms[:, FIRST * LANES + SECOND] = weights.T

    @kernel
    def score(self, features: MetaFeatures, count: int, scores: Floats) -> None:
        form = self.form
        clear(form, len(form))
        for i in range(len(self.forms)):
            add_scaled(form, self.forms[i], features.shared[i], len(form))
        for position in range(count):
            own, sums = features.own[position], broadcast(0.0, form)
            for i in range(LANES):
                sums = multiply_add(broadcast(own[i], form), load(form, i * LANES), sums)
            scores[position] = total(sums * load(own, 0))


def greedy_weights() -> Floats2:
    """The policy that plays the action with the highest calibrated probability."""
    weights = np.zeros(SHAPE)
    weights[TERMS.index("probability"), SHARED.index("one")] = 1.0
    return weights


class _Contents(msgspec.Struct):
    weights: dict[str, dict[str, float]]


def weights_file(weights: Floats2, training: dict[str, Any]) -> bytes:
    """The weights as JSON, by term and shared feature, with a note of how they were trained."""
    rows = [dict(zip(SHARED, row, strict=True)) for row in weights.tolist()]
    return weight_files.encode(
        "melee", training, {"weights": dict(zip(TERMS, rows, strict=True))}, 1
    )


def read_weights(source: str | os.PathLike[str] | Floats2) -> Floats2:
    """Check an array of weights, or read them from a file."""
    if not isinstance(source, str | os.PathLike | np.ndarray):
        raise TypeError(f"weights is {source!r}, but must be the path of a file, or an array.")
    weights = source
    if not isinstance(weights, np.ndarray):
        weights = weight_files.read(weights, "melee", _Contents, _from_file)
    if weights.shape != SHAPE or not (np.abs(weights) < _LARGEST_WEIGHT).all():
        raise ValueError(f"melee's weights must be finite, of shape {SHAPE}. Train them again.")
    return weights


def _from_file(contents: _Contents) -> Floats2:
    return np.array([[contents.weights[term][name] for name in SHARED] for term in TERMS])
