"""Fitted state: an explorer's parts as they lie in memory, which only the same revision reads."""

import hashlib
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

from feint import explorers, models
from feint.compiled import Part
from feint.saving.file import Arrays, decode_each, encode_each

REVISION = 2  # Raise it when a field's meaning changes. A change of fields is noticed anyway.
_RESERVED = frozenset([*vars(Part), "_words", "_reals", "class_name"])


class MissingClass(ValueError):
    pass


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("feint.")


def parts_of(part: Part) -> Iterator[Part]:
    """It, and then those inside it."""
    yield part
    for child in part.children().values():
        yield from parts_of(child)


@cache
def _layout(kind: type[Part]) -> str:
    fields = (
        (name, getattr(field.kind, "__name__", field.kind), field.scratch)
        for name, field in kind.fields.items()
    )
    return f"{kind.class_name}{sorted(fields)}"


def revision(explorer: Part) -> str:
    """Of feint's own parts, so that an upgrade leaves alone an explorer that is all a user's."""
    kinds: set[Any] = {kind for part in parts_of(explorer) for kind in type(part).__mro__}
    layouts = (f"{REVISION}{_layout(kind)}" for kind in kinds if is_built_in(kind) and kind.fields)
    return hashlib.sha256(" ".join(sorted(layouts)).encode()).hexdigest()[:16]


def class_named(name: str) -> type[Part]:
    """It imports nothing but feint's own explorers and models."""
    modules = [
        f"{package.__name__}.{module.replace('-', '_')}"
        for package in (() if name in Part.classes or "." in name else (explorers, models))
        for module in package.names()
    ]
    # Some take a second to import, so the one that is named like the class comes first.
    for module in sorted(modules, key=lambda one: not one.replace("_", "").endswith(name.lower())):
        if name not in Part.classes:
            import_module(module)
    if name not in Part.classes:
        raise MissingClass(f"it needs the class {name}. Import its module before loading")
    return Part.classes[name]


def state_of(part: Part) -> dict[str, Any]:
    return {name: value for name, value in part.__getstate__().items() if name != "origin"}


def set_state(part: Part, state: dict[str, Any]) -> None:
    if reserved := _RESERVED.intersection(state):
        raise ValueError(f"{min(reserved)} is not state")
    part.__setstate__(state)


def describe(part: Part, path: str, arrays: Arrays) -> dict[str, Any]:
    return {"part": part.class_name, "state": encode_each(state_of(part), path, arrays, describe)}


def restore(node: dict[str, Any], arrays: Arrays) -> Any:
    """Run none of its kernels until it has passed `checks.check`."""
    part = Part.__new__(class_named(node["part"]))
    set_state(part, decode_each(node["state"], arrays, restore))
    return part
