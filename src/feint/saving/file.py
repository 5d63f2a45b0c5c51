"""The container: a safetensors file of arrays, one of which is JSON and one a checksum of all."""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from feint.compiled import Part, grown

Arrays = dict[str, Any]
_TREE, _CHECKSUM = "feint", "checksum"
_SCALARS = frozenset((type(None), bool, int, float, str))
_dtype_name = cache(str)


def encode(
    value: Any, path: str, arrays: Arrays, of_part: Callable[[Any, str, Arrays], Any] | None = None
) -> Any:
    """`value` as JSON, with its arrays moved to `arrays`, and its parts as `of_part` gives them."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        arrays[path] = np.asarray(value, order="C")
        return {"array": path}
    if isinstance(value, list | tuple):
        items = list(value)
        if not _SCALARS.issuperset(map(type, items)):
            items = [encode(item, f"{path}.{i}", arrays, of_part) for i, item in enumerate(items)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        return {"dict": encode([list(item) for item in value.items()], path, arrays, of_part)}
    if isinstance(value, Part) and of_part:
        return of_part(value, path, arrays)
    raise TypeError(
        f"{path} is a {type(value).__name__}, which a saved bandit cannot hold. Keep state in "
        "numbers, strings, arrays, lists and dicts, or pickle the bandit."
    )


def decode(node: Any, arrays: Arrays, to_part: Callable[[Any, Arrays], Any] | None = None) -> Any:
    if isinstance(node, list):
        plain = _SCALARS.issuperset(map(type, node))
        return node if plain else [decode(item, arrays, to_part) for item in node]
    if not isinstance(node, dict):
        return node
    if "array" in node:  # Each is taken once, so that no two attributes share one.
        array = arrays.pop(node["array"])
        return grown(array) if to_part else array  # A model's are aligned for SIMD.
    if "tuple" in node:
        return tuple(decode(node["tuple"], arrays, to_part))
    if "dict" in node or not to_part:
        return dict(decode(node["dict"], arrays, to_part))
    return to_part(node, arrays)


def encode_each(values: dict[str, Any], path: str, *how: Any) -> dict[str, Any]:
    return {name: encode(value, f"{path}.{name}", *how) for name, value in values.items()}


def decode_each(nodes: dict[str, Any], *how: Any) -> dict[str, Any]:
    return {name: decode(node, *how) for name, node in nodes.items()}


def _checksum(arrays: Arrays) -> bytes:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{_dtype_name(array.dtype)}{array.shape}".encode())
        digest.update(array.reshape(-1))
    return digest.digest()


def pack(tree: dict[str, Any], arrays: Arrays) -> bytes:
    # The standard module, because it keeps infinities and NaN.
    arrays = arrays | {_TREE: np.frombuffer(json.dumps(tree).encode(), np.uint8)}
    return safetensors.numpy.save(arrays | {_CHECKSUM: np.frombuffer(_checksum(arrays), np.uint8)})


def unpack(data: bytes, source: str) -> tuple[dict[str, Any], Arrays]:
    try:
        arrays = safetensors.numpy.load(data)
        if arrays.pop(_CHECKSUM).tobytes() == _checksum(arrays):
            tree = json.loads(arrays.pop(_TREE).tobytes())
            if type(tree["version"]) is int:
                return tree, arrays
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RecursionError):
        pass
    raise ValueError(
        f"{source} is damaged, or was not saved by feint. Restore it from a copy, or make it again."
    )
