"""Python's garbage collector, held off while many objects are made."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def no_collections() -> Iterator[None]:
    """Otherwise each collection would scan the new objects again."""
    collecting = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if collecting:
            gc.enable()


@contextmanager
def starting_up() -> Iterator[None]:
    """For a command's imports. Modules stay for good, so no collection need ever scan them."""
    with no_collections():
        yield
        gc.freeze()
