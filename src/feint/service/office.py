"""The operations that are not on the fast path. They run beside the trainer, in the parent."""

import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any

import msgspec

from feint.service import changes
from feint.service.ledger import Ledger
from feint.service.metrics import Metrics
from feint.service.openapi import describe
from feint.service.protocol import (
    DONE,
    DateRange,
    LogProperties,
    ModelProperties,
    Reply,
    json_reply,
    moment,
    refusing,
)
from feint.service.trainer import Trainer


class Office:
    def __init__(self, store: str, trainer: Trainer, metrics: Metrics) -> None:
        self._store, self._trainer, self._monitor = store, trainer, metrics
        # Matplotlib is slow to import, and the start should not wait for it.
        threading.Thread(target=import_module, args=["feint.service.dashboard"]).start()

    def answer(self, name: str, body: bytes) -> Reply:
        """Carry out the operation of that name in `routes.OPERATIONS`."""
        operation: Callable[[Ledger, bytes], Reply] = getattr(self, f"_{name}")
        with Ledger(self._store) as ledger:
            return operation(ledger, body)

    def _get_settings(self, ledger: Ledger, _: bytes) -> Reply:
        return json_reply(ledger.head().settings)

    def _put_settings(self, ledger: Ledger, body: bytes) -> Reply:
        with refusing("InvalidServiceConfiguration"):
            settings = changes.configure(ledger, msgspec.json.decode(body, type=dict[str, Any]))
        self._trainer.sync()
        return json_reply(settings)

    def _export_model(self, *_: object) -> Reply:
        self._trainer.sync()
        bulletin = self._trainer.bulletin
        bandit = bulletin.model.open()
        bandit.min_exploration = bulletin.settings.exploration_percentage
        return Reply(200, bandit.to_bytes(), [("content-type", "application/octet-stream")])

    def _reset_model(self, ledger: Ledger, _: bytes) -> Reply:
        changes.replace_model(ledger)
        return self._done()

    def _model_properties(self, *_: object) -> Reply:
        progress = self._trainer.status.progress
        return json_reply(ModelProperties(moment(progress.created), moment(progress.modified)))

    def _log_properties(self, ledger: Ledger, _: bytes) -> Reply:
        first, last = (None if time is None else moment(time) for time in ledger.span())
        return json_reply(LogProperties(DateRange(first, last)))

    def _delete_log(self, ledger: Ledger, _: bytes) -> Reply:
        changes.delete_log(ledger)
        return self._done()

    def _dashboard(self, ledger: Ledger, _: bytes) -> Reply:
        from feint.service.dashboard import page

        headers = [
            ("content-type", "text/html; charset=utf-8"),
            ("cache-control", "no-store"),
            ("x-frame-options", "DENY"),
        ]
        return Reply(200, page(ledger, self._trainer.status).encode(), headers)

    def _metrics(self, *_: object) -> Reply:
        return self._monitor.reply()

    def _openapi(self, *_: object) -> Reply:
        return json_reply(describe())

    def _done(self) -> Reply:
        self._trainer.sync()
        return DONE
