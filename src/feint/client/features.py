"""Contexts as JSON, with each value meaning what it does to a `Bandit`."""

import math
from typing import Any

import numpy as np

from feint.inputs import Copier, Path, place


def feature_objects(features: Any) -> list[Any]:
    """The service takes a list of objects, so a vector is given a name."""
    if features is None:
        return []
    value = _ForJson().container(features, ())
    return [value if isinstance(value, dict) else {"vector": value}]


class _ForJson(Copier):
    def value(self, value: Any, path: Path) -> Any:
        value = super().value(value, path)
        if type(value) is float and math.isinf(value):  # JSON would make it null
            raise ValueError(
                f"{place(path)} is {value}, but must be finite. Use None for a missing value."
            )
        return value

    def container(self, value: Any, path: Path) -> Any:
        copy = super().container(value, path)
        if isinstance(copy, np.ndarray):
            return [self.value(number, (*path, i)) for i, number in enumerate(copy.tolist())]
        return copy
