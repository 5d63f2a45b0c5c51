"""Lists of feature objects, as in Azure Personalizer's requests and logs, read as one mapping."""

from collections.abc import Sequence
from typing import Any


def merge_features(objects: Sequence[dict[str, Any]], hides: bool = True) -> dict[str, Any]:
    """`hides` is False if no key can start with an underscore, which marks it as no feature."""
    if hides:
        objects = list(map(_visible, objects))
    if len(objects) == 1:
        return objects[0]
    merged: dict[str, Any] = {}
    for features in objects:
        merged |= features
    if len(merged) == sum(map(len, objects)):
        return merged
    repeats: dict[str, list[Any]] = {}
    for features in objects:
        for name, value in features.items():
            repeats.setdefault(name, []).append(value)
    return {name: _joined(values) for name, values in repeats.items()}


def _joined(values: list[Any]) -> Any:
    if len(values) == 1:
        return values[0]
    if all(type(value) is dict for value in values):
        return merge_features(values, hides=False)
    return values


def _visible(value: Any) -> Any:
    if type(value) is dict:
        return {name: _visible(inner) for name, inner in value.items() if name[:1] != "_"}
    return list(map(_visible, value)) if type(value) is list else value
