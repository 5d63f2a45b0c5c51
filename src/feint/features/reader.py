"""Read one raw context into entries, in an order that depends on their names alone."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np

from feint.compiled.kernels import bind
from feint.features.characters import CHARACTERS
from feint.features.walker import Walker
from feint.inputs import MAX_FEATURES, Copier

Context: TypeAlias = Mapping[Any, Any] | Sequence[Any] | np.ndarray[Any, Any] | None
Row: TypeAlias = tuple[bytes, bytes, Any]
"""A context's keys (int64), its values (float64), and a copy of it (None for a plain vector)."""

_FLOAT64 = np.dtype(np.float64)
WALKER = Walker()
if hasattr(os, "register_at_fork"):  # The thread that was walking does not exist in the child.
    os.register_at_fork(after_in_child=lambda: setattr(WALKER, "busy", False))


@cache
def walk() -> Callable[[Any, bool], Row]:
    """The walker's kernel. Where the copy that it gives is None, use `read_unusual`."""
    return bind(WALKER.read, object(), False)


def read_context(context: Any) -> Row:
    row = walk()(context, False)
    return read_unusual(context) if row[2] is None else row


class _ForWalker(Copier):
    def text(self, text: str) -> str:
        text = super().text(text)
        CHARACTERS.learn(text)
        return text


def read_unusual(context: Any) -> Row:
    if type(context) is np.ndarray and context.dtype is _FLOAT64 and context.ndim == 1:
        return vector_keys(len(context)), context.tobytes(), None
    if context is None:
        return b"", b"", {}
    copy = _ForWalker().container(context, ())
    row = walk()(copy, True)
    if row[2] is None:  # The walker is busy.
        spare = Walker()
        row = bind(spare.read, object(), False)(copy, True)
        spare.let_go()
    return row


@lru_cache(maxsize=64)
def vector_keys(length: int) -> bytes:
    return read_unusual(np.broadcast_to(np.float32(0), min(length, MAX_FEATURES + 1)))[0]


def context_of(row: Row) -> Any:
    return np.frombuffer(row[1]) if row[2] is None else row[2]


def category_code(text: str) -> float:
    """The value of a category's entry."""
    return memoryview(read_context([text])[1]).cast("d")[-1]  # Any words have a lower key.
