"""Read one raw context into entries, in an order that depends on their names alone."""

import math
import reprlib
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from feint.features.keys import MAX_DEPTH, MAX_FEATURES, ROOT, category_code, vector_keys
from feint.features.shape import MISMATCH, Shape

Context: TypeAlias = Mapping[Any, Any] | Sequence[Any] | np.ndarray[Any, Any] | None
Row: TypeAlias = tuple[bytes, bytes, Any]
"""A context's keys (int64), its values (float64), and a copy of it (None for a plain vector)."""

_FLOAT64 = np.dtype(np.float64)
_MOST_REMEMBERED_NAMES = 20_000


class Reader:
    """Reads contexts, and remembers the shapes of recent ones. Threads may share it."""

    def __init__(self) -> None:
        self.shapes: dict[tuple[Any, ...], Shape] = {}
        self.remembered_names = 0
        self.last = Shape(ROOT, {}, None)

    def read(self, context: Any) -> Row:
        if type(context) is dict:
            shape = self.last
            if len(context) == shape.flat_size:
                try:
                    return shape.keys, shape.flat_values(context), context.copy()
                except MISMATCH:
                    pass
        elif type(context) is np.ndarray:
            if context.dtype is _FLOAT64 and context.ndim == 1 and len(context) <= MAX_FEATURES:
                return vector_keys(ROOT, len(context)), context.tobytes(), None
            if context.ndim > 1:
                raise ValueError(
                    f"The context is an array of shape {context.shape}, but one context has one "
                    "axis. Pass one row, or use decide_many."
                )
        walk = _Walk(self)
        copy = walk.visit({} if context is None else context, ROOT, ())
        return b"".join(walk.keys), b"".join(walk.values), copy

    def remember(self, signature: tuple[Any, ...], shape: Shape) -> Shape:
        self.remembered_names += len(signature) + 8
        if self.remembered_names > _MOST_REMEMBERED_NAMES:
            self.shapes, self.remembered_names = {}, 0
        self.shapes[signature] = shape
        return shape


def context_of(row: Row) -> Any:
    return np.frombuffer(row[1]) if row[2] is None else row[2]


def entries(context: Context) -> Iterator[tuple[str, int, float]]:
    """Each entry's readable name, key and value."""
    names: list[str] = []
    walk = _Walk(Reader(), names)
    walk.visit({} if context is None else context, ROOT, ())
    keys = np.frombuffer(b"".join(walk.keys), np.int64).tolist()
    return zip(names, keys, np.frombuffer(b"".join(walk.values)).tolist(), strict=True)


def refuse_infinite(context: Context, place: str = "") -> None:
    for name, _, value in entries(context):
        if math.isinf(value):
            raise ValueError(
                f"{place}Feature {name!r} is {value}, but features must be finite. "
                "Use None or NaN for a missing value."
            )


def _dotted(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))


def _place(path: tuple[Any, ...]) -> str:
    return f"Feature {_dotted(path)!r}" if path else "The context"


class _Walk:
    """One pass over a context, which gathers its entries and, if given a list, their names."""

    __slots__ = ("keys", "names", "reader", "room", "values")

    def __init__(self, reader: Reader, names: list[str] | None = None) -> None:
        self.reader, self.names, self.room = reader, names, MAX_FEATURES
        self.keys: list[bytes] = []
        self.values: list[bytes] = []

    def visit(self, value: Any, key: int, path: tuple[Any, ...]) -> Any:
        """Add the entries of a container, and return a copy of it."""
        if len(path) >= MAX_DEPTH:
            raise ValueError(
                f"{_place(path)} is nested over {MAX_DEPTH} levels deep, the limit. Flatten it."
            )
        if type(value) is dict:
            add = self.mapping
        elif isinstance(value, np.ndarray) and value.ndim:
            add = self.array
        elif isinstance(value, list | tuple | set | frozenset):
            add = self.sequence
        elif isinstance(value, Mapping):
            add = self.mapping
        else:
            raise TypeError(
                f"{_place(path)} is {reprlib.repr(value)}, of type {type(value).__name__}. Use a "
                "1-D array, or a mapping of numbers, strings, booleans, None, lists and mappings."
            )
        # A container's place in its parent was counted there, and goes to its first entry.
        self.room -= len(value) - bool(path and len(value))
        if self.room < 0:
            raise ValueError(
                f"The context has over {MAX_FEATURES:,} features, the limit. Send fewer."
            )
        return add(value, key, path)

    def mapping(self, value: Any, key: int, path: tuple[Any, ...]) -> Any:
        copy = dict(value)
        shape = self.reader.shapes.get(signature := (key, *copy))
        if shape is None:
            shape = self.reader.remember(signature, Shape(key, copy, None))
        try:
            values = shape.values(copy)
        except MISMATCH:
            shape = self.reader.remember(signature, Shape(key, copy, shape))
            try:
                values = shape.values(copy)
            except MISMATCH:
                raise ValueError(
                    f"{_place(path)} holds a number too large for a float. Pass it as a string."
                ) from None
        self.keys.append(shape.keys)
        self.values.append(values)
        if self.names is not None:
            self.names += [_dotted((*path, name)) for name in shape.numbers]
            self.names += [f"{_dotted((*path, name))}={copy[name]}" for name in shape.texts]
        for name, child in shape.nested:
            if copy[name] is not None:
                copy[name] = self.visit(copy[name], child, (*path, name))
        if not path:
            self.reader.last = shape
        return copy

    def array(self, value: Any, key: int, path: tuple[Any, ...]) -> Any:
        if value.ndim > 1 or value.dtype.kind not in "fiub":
            return self.sequence(value.tolist(), key, path)
        numbers = value.astype(np.float64, copy=False)
        if type(value) is not np.ndarray:
            numbers = np.ma.filled(numbers, math.nan)
        return self.vector(numbers.tobytes(), key, path)

    def sequence(self, value: Any, key: int, path: tuple[Any, ...]) -> Any:
        first = next((item for item in value if item is not None), None)
        if isinstance(first, str) and all(item is None or isinstance(item, str) for item in value):
            return self.tags(sorted(set(value) - {None}), key, path)
        if isinstance(value, set | frozenset) and value:
            raise TypeError(f"{_place(path)} is a set, so it must hold strings alone. Use a list.")
        for numbers in (value, (math.nan if item is None else item for item in value)):
            try:
                return self.vector(struct.pack(f"{len(value)}d", *numbers), key, path)
            except MISMATCH:
                pass
        return list(self.mapping(dict(enumerate(value)), key, path).values())

    def vector(self, values: bytes, key: int, path: tuple[Any, ...]) -> Any:
        self.keys.append(vector_keys(key, len(values) // 8))
        self.values.append(values)
        if self.names is not None:
            self.names += [f"{_dotted(path)}[{i}]" for i in range(len(values) // 8)]
        return np.frombuffer(values)

    def tags(self, tags: list[str], key: int, path: tuple[Any, ...]) -> Any:
        self.keys.append(struct.pack("q", key + 1) * len(tags))
        self.values.append(struct.pack(f"{len(tags)}d", *map(category_code, tags)))
        if self.names is not None:
            self.names += [f"{_dotted(path)}={tag}" for tag in tags]
        return tags
