"""How the model and the settings reach the workers, which each ask in a loop for news.

A model goes as a pickle with its arrays apart. Reading it as one block, or from its saved form,
would hold the interpreter's lock, and so every request, for as long as the copying takes.
"""

import pickle
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import AuthenticationError, current_process
from multiprocessing.connection import Client, Connection, Listener
from typing import Any, NamedTuple, Self

import numpy as np

from feint.bandit import Learner
from feint.compiled import grown
from feint.service.ranking import rehearse
from feint.service.settings import Settings

POLL_SECONDS = 0.25
WORKER_PATIENCE_SECONDS = 3

Timing = tuple[str, int, float]  # a request's operation, status and seconds


class Parcel(NamedTuple):
    """A bandit as it was at one moment."""

    tree: bytes
    arrays: list[Any]

    @classmethod
    def of(cls, bandit: Learner) -> Self:
        arrays: list[pickle.PickleBuffer] = []
        # Without its seed, or each copy would repeat the last one's draws.
        state = bandit.__getstate__() | {"seeded": False}
        tree = pickle.dumps(state, protocol=5, buffer_callback=arrays.append)
        return cls(tree, [array.raw() for array in arrays])

    def open(self) -> Learner:
        """A copy that shares nothing with the parcel."""
        arrays = [grown(np.frombuffer(array, np.uint8)) for array in self.arrays]
        bandit = Learner.__new__(Learner)
        bandit.__setstate__(pickle.loads(self.tree, buffers=arrays))
        return bandit


class Bulletin:
    """The parent's end."""

    def __init__(self, settings: Settings, model: Parcel) -> None:
        self.settings = settings
        self.model = model
        self.load_seconds = 0.0  # what the last model cost a worker
        self._edition = self._model_edition = 1
        self._in_use: dict[object, int] = {}  # each worker's edition
        self._changed = threading.Condition()

    def publish(self, settings: Settings, model: Parcel | None) -> None:
        with self._changed:
            self._edition += 1
            self.settings = settings
            if model is not None:
                self.model, self._model_edition = model, self._edition
            self._changed.notify_all()

    def wait_for_workers(self) -> None:
        """Return once every living worker uses what has been published so far."""
        with self._changed:
            edition = self._edition
            self._changed.wait_for(
                lambda: all(used >= edition for used in self._in_use.values()),
                WORKER_PATIENCE_SECONDS,
            )

    def listen(self, observe: Callable[[list[Timing]], None]) -> Any:
        """Start to take subscribers, and return the address for them."""
        listener = Listener(backlog=64, authkey=current_process().authkey)

        def accept() -> None:
            while True:
                with suppress(AuthenticationError, EOFError, ConnectionError):
                    arguments = listener.accept(), observe
                    threading.Thread(target=self._brief, args=arguments, daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        return listener.address

    def _brief(self, worker: Connection, observe: Callable[[list[Timing]], None]) -> None:
        with worker, suppress(EOFError, OSError):
            while True:
                in_use, self.load_seconds, timings = worker.recv()
                observe(timings)
                self._send_news(worker, in_use)
        with self._changed:
            self._in_use.pop(worker, None)
            self._changed.notify_all()

    def _send_news(self, worker: Connection, in_use: int) -> None:
        """Wait a little for an edition later than the one that the worker uses."""
        with self._changed:
            self._in_use[worker] = in_use
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._edition > in_use, POLL_SECONDS)
            tree, arrays = self.model if self._model_edition > in_use else (b"", [])
            news = self._edition, self.settings, tree, len(arrays)
        worker.send(news)
        for array in arrays:
            worker.send_bytes(array)


class Subscription:
    """A worker's end. It always has a `bandit` to decide with, and the `settings`."""

    bandit: Learner
    settings: Settings

    def __init__(self, address: Any) -> None:
        self._parent = Client(address, authkey=current_process().authkey)
        self._edition, self._load_seconds = 0, 0.0
        self.renew([])

    def renew(self, timings: list[Timing]) -> None:
        """Report to the parent, and wait a little for news."""
        self._parent.send((self._edition, self._load_seconds, timings))
        edition, settings, tree, count = self._parent.recv()
        bandit = self._load(tree, count) if tree else self.bandit
        bandit.min_exploration = settings.exploration_percentage
        self.bandit, self.settings, self._edition = bandit, settings, edition

    def _load(self, tree: bytes, count: int) -> Learner:
        started = time.thread_time()
        bandit = Parcel(tree, [self._parent.recv_bytes() for _ in range(count)]).open()
        rehearse(bandit, learn=False)
        self._load_seconds = time.thread_time() - started if self._edition else 0.0
        return bandit
