"""Start the service: the trainer and the admin handlers here, and Granian's workers under them."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from granian import Granian
from granian.constants import Interfaces
from granian.log import LogLevels
from threadpoolctl import threadpool_limits

from feint.service.admin import Admin
from feint.service.keys import find_key
from feint.service.link import share
from feint.service.setup import open_store
from feint.service.trainer import Trainer
from feint.service.worker import Worker
from feint.store.ledger import Ledger

SHUTDOWN_SECONDS = 10
_TO_STDERR = {
    "handlers": {
        name: {"class": "logging.StreamHandler", "stream": "ext://sys.stderr"}
        for name in ("console", "access")
    }
}


def serve(
    store: str,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    model: Path | None = None,
    explorer: str | None = None,
    replace: bool = False,
    note: Callable[[str], None] = print,
) -> None:
    """Serve until SIGINT or SIGTERM. `model` or `explorer` is what a new store starts from."""
    address, port = _free_address(host, port)
    with Ledger(store) as ledger:
        default = open_store(ledger, model, explorer, replace=replace, note=note)
    key, key_place = find_key(store)
    note(f"The store is {ledger.name}, and the key is in {key_place}.")
    threadpool_limits(1)  # the cores are for requests, and busy ones make BLAS's threads spin
    trainer = Trainer(store, f"{socket.gethostname()} {address} {port}")
    note("Loading the model. Its first use on a machine compiles it, which takes up to a minute.")
    with ledger:
        trainer.sync(ledger, default.id, seconds=0)
    trainer.start()
    server = Granian(
        "feint",
        address=address,
        port=port,
        interface=Interfaces.RSGI,
        workers=workers,
        websockets=False,
        respawn_failed_workers=True,
        workers_kill_timeout=SHUTDOWN_SECONDS,
        log_level=LogLevels.warning,
        log_dictconfig=_TO_STDERR,
    )
    threading.Thread(target=_announce, args=[address, port, note], daemon=True).start()
    addresses = share(Admin(store, trainer)), trainer.publisher.listen()
    worker = partial(Worker, store, key, *addresses)
    try:
        server.serve(target_loader=worker, wrap_loader=False)
    finally:
        trainer.stop()


def _announce(address: str, port: int, note: Callable[[str], None]) -> None:
    """Say where the service is, once it can be reached there."""
    while True:
        with suppress(OSError), socket.create_connection((address, port)):
            break
        time.sleep(0.05)
    url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
    note(f"Serving on {url}. Its dashboard takes any user name, with the key as password.")


def _free_address(host: str, port: int) -> tuple[str, int]:
    """Granian would silently share a port that another server of this user holds."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            return probe.getsockname()[:2]  # type: ignore[no-any-return]
    except OSError as error:
        raise OSError(
            f"cannot listen on {host} port {port}: {error.strerror}. Change --host or --port."
        ) from None
