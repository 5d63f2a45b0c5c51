"""The API key: where it comes from, and whether a request holds it."""

import base64
import binascii
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from feint.service.database import is_url

KEY_HEADER = "ocp-apim-subscription-key"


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


def holds_key(key: bytes, method: str, headers: Any) -> bool:
    """Clients send Personalizer's header, Prometheus a bearer token, a browser a password."""
    offered = headers.get(KEY_HEADER)
    if offered is not None:
        return secrets.compare_digest(offered.encode(), key)
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return secrets.compare_digest(credentials.encode(), key)
    # A browser adds its password to other sites' requests too, so that may only read.
    if scheme.lower() == "basic" and method == "GET":
        with suppress(binascii.Error):
            password = base64.b64decode(credentials.encode()).partition(b":")[2]
            return secrets.compare_digest(password, key)
    return False


def _checked(key: str, place: str) -> tuple[str, str]:
    if not (key and key.isascii() and key.isprintable()):
        raise ValueError(f"the key in {place} cannot be sent in a header. Use printable ASCII.")
    return key, place
