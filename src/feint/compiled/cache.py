"""Where compiled code is kept between runs."""

import contextlib
import hashlib
import logging
import os
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import platformdirs
from numba.core import caching


@cache
def folder() -> Path:
    """One folder per version of the kernels: numba alone would miss an edit to a callee."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if b"@kernel" in source or path.parent.name == "compiled":
            digest.update(source)
    root = os.environ.get("FEINT_CACHE") or platformdirs.user_cache_dir("feint")
    return Path(root, digest.hexdigest()[:16])


@cache
def announce() -> None:
    logging.getLogger("feint").warning("feint is compiling; later runs will start at once.")


def cache_for(function: Any, signature: tuple[Any, ...]) -> Any:
    """A cache of one signature's own, since two processes that share an index can mix theirs up."""

    class Locator(caching.UserWideCacheLocator):  # type: ignore[misc]
        @classmethod
        def from_function(cls, function: Any, path: str) -> Any:
            return cls(function, path)

        def get_cache_path(self) -> str:
            return str(folder())

        def get_source_stamp(self) -> int:
            return 0

        def get_disambiguator(self) -> str:
            return hashlib.sha256(f"{function.__module__}{signature}".encode()).hexdigest()[:16]

    class Store(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (Locator,)

    class Cache(caching.FunctionCache):  # type: ignore[misc]
        _impl_class = Store

        def load_overload(self, signature: Any, context: Any) -> Any:
            # Kernels need none of numba's runtime, whose start-up the base class would wait for.
            with contextlib.suppress(OSError):
                try:
                    if loaded := self._load_overload(signature, context):
                        return loaded
                except (EOFError, UnpicklingError):  # Cut short, as by a crash.
                    self.flush()
            announce()
            return None

        def save_overload(self, signature: Any, result: Any) -> None:
            # With nowhere to write, every run compiles.
            with contextlib.suppress(OSError):
                super().save_overload(signature, result)

    return Cache(function)
