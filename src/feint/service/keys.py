"""API keys: where the server's comes from, and what a request's allows."""

import base64
import binascii
import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import Any

import platformdirs

from feint.store.database import is_url
from feint.store.loops import Loop

KEY_HEADER = "ocp-apim-subscription-key"


class Access(IntEnum):
    NONE = 0
    RANK = 1  # rank, reward and activate in one loop
    LOOP = 2  # every call in one loop
    SERVER = 3


def find_key(store: str) -> tuple[str, str]:
    """The key, and where it is kept. Without FEINT_API_KEY the first call makes one."""
    if key := os.environ.get("FEINT_API_KEY", "").strip():
        return _checked(key, "FEINT_API_KEY")
    folder = platformdirs.user_config_path("feint") if is_url(store) else Path(store)
    path = folder / "api-key"
    if not path.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A temporary file is its owner's alone, and a link never replaces another process's key.
        with tempfile.NamedTemporaryFile("w", dir=folder) as file:
            print(secrets.token_urlsafe(32), file=file, flush=True)
            os.fsync(file.fileno())
            with suppress(FileExistsError):
                path.hardlink_to(file.name)
    return _checked(path.read_text().strip(), str(path))


def access_of(server_key: bytes, loop: Loop | None, method: str, headers: Any) -> Access:
    """What a request's key allows in a loop."""
    offered = _offered_key(method, headers)
    if secrets.compare_digest(offered, server_key):
        return Access.SERVER
    if loop is not None:
        digest = hashlib.sha256(offered).hexdigest()
        for known, access in [(loop.key_hash, Access.LOOP), (loop.rank_key_hash, Access.RANK)]:
            if known and secrets.compare_digest(digest, known):
                return access
    return Access.NONE


def hash_of(key: str | None, field: str) -> str | None:
    """A store keeps only this of a loop's key."""
    return None if key is None else hashlib.sha256(_checked(key, field)[0].encode()).hexdigest()


def _offered_key(method: str, headers: Any) -> bytes:
    """Clients send Personalizer's header, Prometheus a bearer token, a browser a password."""
    offered: str | None = headers.get(KEY_HEADER)
    if offered is not None:
        return offered.encode()
    scheme, _, credentials = str(headers.get("authorization", "")).partition(" ")
    if scheme.lower() == "bearer":
        return credentials.encode()
    # A browser adds its password to other sites' requests too, so that may only read.
    if scheme.lower() == "basic" and method == "GET":
        with suppress(binascii.Error):
            return base64.b64decode(credentials.encode()).partition(b":")[2]
    return b""


def _checked(key: str, place: str) -> tuple[str, str]:
    if not (key and key.isascii() and key.isprintable() and key == key.strip()):
        raise ValueError(
            f"the key in {place} cannot be sent in a header. Use printable ASCII, with no space at "
            "either end."
        )
    return key, place
