"""How the model and the settings reach the workers, which each ask in a loop for news."""

import threading
from typing import NamedTuple

from feint.service.settings import Settings

POLL_SECONDS = 0.25
WORKER_PATIENCE_SECONDS = 3


class News(NamedTuple):
    edition: int
    settings: Settings
    model: bytes | None  # None if the worker already has it


class Bulletin:
    def __init__(self, settings: Settings, model: bytes) -> None:
        self.settings = settings
        self.model = model
        self.load_seconds = 0.0  # what the last model cost a worker
        self._edition = self._model_edition = 1
        self._in_use: dict[int, int] = {}  # each worker's edition
        self._changed = threading.Condition()

    def publish(self, settings: Settings, model: bytes | None) -> None:
        with self._changed:
            self._edition += 1
            self.settings = settings
            if model is not None:
                self.model, self._model_edition = model, self._edition
            self._changed.notify_all()

    def news(self, worker: int, in_use: int) -> News:
        """Wait a little for an edition later than the one that the worker uses."""
        with self._changed:
            self._in_use[worker] = in_use
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._edition > in_use, POLL_SECONDS)
            model = self.model if self._model_edition > in_use else None
            return News(self._edition, self.settings, model)

    def wait_for_workers(self) -> None:
        """Return once every living worker uses what has been published so far."""
        with self._changed:
            edition = self._edition

            def behind() -> list[int]:
                return [worker for worker, used in self._in_use.items() if used < edition]

            self._changed.wait_for(lambda: not behind(), WORKER_PATIENCE_SECONDS)
            for worker in behind():
                del self._in_use[worker]
