"""How the loops and their models reach the workers, which each ask again and again for news.

A model goes as a pickle with its arrays apart. Reading it as one block, or from its saved form,
would hold the interpreter's lock, and so every request, for as long as the copying takes.
"""

import gc
import pickle
import threading
import time
from contextlib import suppress
from multiprocessing import AuthenticationError, current_process
from multiprocessing.connection import Client, Connection, Listener
from typing import Any, NamedTuple, Self
from weakref import WeakSet

import numpy as np

from feint.api import Bandit
from feint.compiled import grown
from feint.production.pacing import Pacer
from feint.service.controls import apply_settings
from feint.service.ranking import rehearse
from feint.service.timings import Timings
from feint.store.loops import Loop
from feint.store.requests import Integers

POLL_SECONDS = 0.25
MOST_UNFREED_MODELS = 8
WORKER_PATIENCE_SECONDS = 30  # only a stalled one takes it, since a dead one is noticed at once


class SerialisedModel(NamedTuple):
    """A bandit as it was at one moment."""

    tree: bytes
    integers: Integers
    arrays: list[Any]
    kind: object = None  # the same for models that run the same kernels

    @classmethod
    def of(cls, bandit: Bandit, integers: Integers = frozenset()) -> Self:
        """No other thread may use the bandit meanwhile."""
        arrays: list[pickle.PickleBuffer] = []
        # With its seed each copy would repeat the last one's draws. With a wait of its own it would
        # learn from them, which is the ledger's job. `__getstate__` would copy every part first.
        state: dict[str, Any] = bandit._state() | {"seeded": False, "waiting": None}
        tree = pickle.dumps(state, protocol=5, buffer_callback=arrays.append)
        kind = state["engine"].compiled_type, state["engine"].turn.has_prior
        return cls(tree, integers, [bytes(array.raw()) for array in arrays], kind)

    def open(self) -> Bandit:
        """A copy that shares nothing with this."""
        arrays = [grown(np.frombuffer(array, np.uint8)) for array in self.arrays]
        bandit = Bandit.__new__(Bandit)
        bandit.__setstate__(pickle.loads(self.tree, buffers=arrays))
        return bandit


class Publisher:
    """The parent's end. Each change has an edition, and a worker gets those after its own."""

    def __init__(self) -> None:
        self.load_seconds = 0.0  # what the last model cost a worker
        self.timings: dict[object, Timings] = {}  # of each worker that has ever run
        self._edition = 0
        self._loops: dict[int, tuple[int, Loop]] = {}
        self._models: dict[int, tuple[int, SerialisedModel | None]] = {}
        self._in_use: dict[object, int] = {}  # each worker's edition
        self._compiled: set[object] = set()
        self._changed = threading.Condition()

    def model(self, loop: int) -> SerialisedModel | None:
        return self._models.get(loop, (0, None))[1]

    def publish_loop(self, loop: Loop) -> None:
        self._publish(self._loops, loop.id, loop)

    def publish_model(self, loop: int, model: SerialisedModel | None) -> None:
        """With None, the workers let the loop's model go."""
        if model and model.kind not in self._compiled:
            rehearse(model.open())  # which compiles it here, and not in each worker
            self._compiled.add(model.kind)
        self._publish(self._models, loop, model)

    def wait_for_workers(self) -> None:
        """Return once every living worker uses what has been published so far."""
        with self._changed:
            edition = self._edition
            self._changed.wait_for(
                lambda: all(used >= edition for used in self._in_use.values()),
                WORKER_PATIENCE_SECONDS,
            )

    def listen(self) -> Any:
        """Start to take subscribers, and return the address for them."""
        listener = Listener(backlog=64, authkey=current_process().authkey)

        def accept() -> None:
            while True:
                with suppress(AuthenticationError, EOFError, ConnectionError):
                    arguments = [listener.accept()]
                    threading.Thread(target=self._brief, args=arguments, daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        return listener.address

    def _publish(self, news: dict[int, Any], loop: int, value: object) -> None:
        with self._changed:
            self._edition += 1
            news[loop] = self._edition, value
            self._changed.notify_all()

    def _brief(self, worker: Connection) -> None:
        with worker, suppress(EOFError, OSError):
            while True:
                in_use, load_seconds, self.timings[worker] = worker.recv()
                self.load_seconds = load_seconds or self.load_seconds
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
            edition = self._edition
            loops = [loop for since, loop in self._loops.values() if since > in_use]
            models = {id: model for id, (since, model) in self._models.items() if since > in_use}
        worker.send((edition, loops, len(models)))
        for id, model in models.items():
            worker.send((id, model and (model.tree, model.integers, len(model.arrays))))
            for array in model.arrays if model else ():
                worker.send_bytes(array)


class Subscription:
    """A worker's end. It has every loop by name, and by id the models of those in use."""

    def __init__(self, address: Any) -> None:
        self.loops: dict[str, Loop] = {}
        self.models: dict[int, tuple[Bandit, Integers]] = {}
        self._parent = Client(address, authkey=current_process().authkey)
        self._by_id: dict[int, Loop] = {}
        self._pacing: dict[int, Pacer | None] = {}
        self._unfreed: WeakSet[object] = WeakSet()
        self._edition, self._load_seconds = 0, 0.0
        self.renew({})

    def renew(self, timings: Timings) -> None:
        """Report to the parent, and wait a little for news."""
        self._parent.send((self._edition, self._load_seconds, timings))
        edition, loops, models = self._parent.recv()
        for loop in loops:
            self._by_id[loop.id] = loop
            if loop.id in self.models:
                self._configure(loop.id, *self.models[loop.id])
        if loops:
            self.loops = {loop.name: loop for loop in self._by_id.values() if loop.name}
        for _ in range(models):
            id, model = self._parent.recv()
            if model is None:
                self._keep_pacing(id)
                self.models.pop(id, None)
            else:
                self._load(id, *model)
        self._edition = edition

    def _load(self, id: int, tree: bytes, integers: Integers, count: int) -> None:
        started = time.thread_time()
        arrays = [self._parent.recv_bytes() for _ in range(count)]
        bandit = SerialisedModel(tree, integers, arrays).open()
        rehearse(bandit, learn=False)
        if id in self.models:  # a first model may also load its kernels
            self._load_seconds = time.thread_time() - started
        self._configure(id, bandit, integers)
        self._keep_pacing(id)
        bandit.pacing = self._pacing.get(id)
        self.models[id] = bandit, integers
        self._hide_from_collector(bandit)

    def _hide_from_collector(self, bandit: Bandit) -> None:
        """A garbage collection that walked every loop's model would stall all requests."""
        self._unfreed.add(bandit.explorer)
        if len(self._unfreed) > len(self.models) + MOST_UNFREED_MODELS:  # some must have cycles
            gc.unfreeze()
        gc.collect()
        gc.freeze()

    def _configure(self, id: int, bandit: Bandit, integers: Integers) -> None:
        # Settings are checked against the model, so one that refuses them is about to be replaced.
        with suppress(ValueError):
            apply_settings(bandit, self._by_id[id].settings, integers)

    def _keep_pacing(self, id: int) -> None:
        """The record of spending outlives each copy of the model."""
        if id in self.models:
            self._pacing[id] = self.models[id][0].pacing
