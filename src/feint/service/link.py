"""Calls from the workers to the office in their parent, over an authenticated local socket."""

import threading
from multiprocessing.managers import BaseManager
from typing import Any


class _Link(BaseManager):
    pass


def share(office: object) -> Any:
    """Start taking calls for the office, and return the address to `connect` to."""
    _Link.register("office", lambda: office, exposed=["answer"])
    server = _Link().get_server()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.address


def connect(address: Any) -> Any:
    _Link.register("office")
    link: Any = _Link(address)
    link.connect()
    return link.office()
