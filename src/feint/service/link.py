"""Calls from the workers to their parent's admin handlers, over an authenticated local socket."""

import threading
from multiprocessing.managers import BaseManager
from typing import Any


class _Link(BaseManager):
    pass


def share(admin: object) -> Any:
    """Start taking calls for the handlers, and return the address to `connect` to."""
    _Link.register("admin", lambda: admin, exposed=["answer", "refresh", "serve_loop"])
    server = _Link().get_server()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.address


def connect(address: Any) -> Any:
    _Link.register("admin")
    link: Any = _Link(address)
    link.connect()
    return link.admin()
