"""Where compiled code is kept between runs: one file for each kernel, signature and processor."""

import contextlib
import hashlib
import logging
import os
import pickle
import sys
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core import caching, compiler, serialize

_CHECKSUM_BYTES = hashlib.sha256().digest_size


@cache
def folder() -> Path:
    """One folder per version of the source: a kernel has its callees and constants built in."""
    digest = hashlib.sha256(f"{sys.version} {numba.__version__} {llvmlite.__version__}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes() + b"\0")
    root = os.environ.get("FEINT_CACHE") or platformdirs.user_cache_dir("feint")
    return Path(root, digest.hexdigest()[:16])


@cache
def announce() -> None:
    logging.getLogger("feint").warning("feint is compiling; later runs will start at once.")


def _checksum(path: Path, code: bytes) -> bytes:
    """It covers the name, so that one kernel's file cannot stand in for another's."""
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + code).digest()


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Numba's own cache has no checksum, and an index that two processes can mix up."""

    def __init__(self, function: Any, variant: tuple[Any, ...]) -> None:
        self._function, self._variant = function, variant

    def _path(self, codegen: Any) -> Path:
        name, processor = self._function.__qualname__, codegen.magic_tuple()
        identity = f"{self._function.__module__} {name} {self._variant} {processor}"
        digest = hashlib.sha256(identity.encode()).hexdigest()[:32]
        return folder() / f"{self._function.__name__}-{digest}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        path, data = self._path(context.codegen()), b""
        with contextlib.suppress(OSError):
            data = path.read_bytes()
        if data[:_CHECKSUM_BYTES] != _checksum(path, code := data[_CHECKSUM_BYTES:]):
            announce()
            return None
        return compiler.CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # Addresses that hold in this process alone.
            return
        path, code = self._path(result.codegen), serialize.dumps(result._reduce())
        # With nowhere to write, every run compiles. A file that is half written counts as damaged.
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_checksum(path, code) + code)
