"""The saved form of a bandit: a safetensors file of arrays, one of which is JSON for the rest.

Kernels trust their state, so a checksum covers every byte. Loading never imports or runs what a
file names, apart from feint's own modules and, for a policy class that holds one, scikit-learn's.
"""

import hashlib
import json
import os
import secrets
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from feint import explorers, models
from feint.bandit.waiting import Waiting
from feint.compiled import Part, grown

FORMAT_VERSION = 2
_TREE, _CHECKSUM = "feint", "checksum"
_SCALARS = frozenset((type(None), bool, int, float, str))
_dtype_name = cache(str)


def _describe(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    """`value` as JSON, with its arrays moved to `arrays`."""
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
            items = [_describe(item, f"{path}.{i}", arrays) for i, item in enumerate(items)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        return {"dict": _describe([list(item) for item in value.items()], path, arrays)}
    if isinstance(value, Waiting):
        kept = np.frombuffer(value.to_bytes(), np.uint8)
        return {"waiting": _describe([value.wait, value.default_reward, kept], path, arrays)}
    if isinstance(value, Part):
        state = value.__getstate__()
        described = {name: _describe(state[name], f"{path}.{name}", arrays) for name in state}
        return {"part": value.class_name, "state": described}
    raise TypeError(
        f"{path} is a {type(value).__name__}, which a saved bandit cannot hold. Keep state in "
        "numbers, strings, arrays, lists and dicts, or pickle the bandit."
    )


def _rebuild(node: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(node, list):
        plain = _SCALARS.issuperset(map(type, node))
        return node if plain else [_rebuild(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return grown(arrays[node["array"]])
    if "waiting" in node:
        wait, default_reward, kept = _rebuild(node["waiting"], arrays)
        waiting = Waiting(wait, default_reward)
        waiting.restore(kept.tobytes())
        return waiting
    if "part" not in node:
        ((kind, items),) = node.items()
        return (tuple if kind == "tuple" else dict)(_rebuild(items, arrays))
    part = Part.__new__(_class_named(node["part"]))
    part.__setstate__({name: _rebuild(value, arrays) for name, value in node["state"].items()})
    return part


def _class_named(name: str) -> type[Part]:
    modules = [
        f"{package.__name__}.{module.replace('-', '_')}"
        for package in (() if name in Part.classes else (explorers, models))
        for module in package.names()
    ]
    # Some take a second to import, so the one that is named like the class comes first.
    for module in sorted(modules, key=lambda one: not one.replace("_", "").endswith(name.lower())):
        if name not in Part.classes:
            import_module(module)
    if name not in Part.classes:
        raise ValueError(f"it needs the class {name}. Import its module before loading")
    return Part.classes[name]


def _checksum(arrays: dict[str, Any]) -> bytes:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{_dtype_name(array.dtype)}{array.shape}".encode())
        digest.update(array.reshape(-1))
    return digest.digest()


def dump(state: dict[str, Any]) -> bytes:
    arrays: dict[str, Any] = {}
    tree = {name: _describe(value, name, arrays) for name, value in state.items()}
    # The standard module, because it keeps infinities and NaN.
    text = json.dumps({"version": FORMAT_VERSION, "state": tree})
    arrays[_TREE] = np.frombuffer(text.encode(), np.uint8)
    arrays[_CHECKSUM] = np.frombuffer(_checksum(arrays), np.uint8)
    return safetensors.numpy.save(arrays)


def parse(data: bytes, source: str) -> dict[str, Any]:
    try:
        arrays = safetensors.numpy.load(data)
        intact = arrays.pop(_CHECKSUM).tobytes() == _checksum(arrays)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        intact = False
    if not intact:
        raise ValueError(
            f"{source} is damaged, or was not saved by feint. Restore it from a copy, or make it "
            "again."
        )
    tree = json.loads(arrays[_TREE].tobytes())
    if tree["version"] > FORMAT_VERSION:
        raise ValueError(
            f"{source} has format version {tree['version']}, but this feint reads up to "
            f"{FORMAT_VERSION}. Upgrade feint."
        )
    try:
        return {name: _rebuild(node, arrays) for name, node in tree["state"].items()}
    except ValueError as error:
        raise ValueError(f"{source} cannot be loaded: {error}.") from None


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Readers, and a crash, see the whole old file or the whole new one."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Name a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    draft = target.with_name(f".{secrets.token_hex(8)}.feint-draft")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
