"""The operations that are not on the fast path. They run beside the trainer, in the parent."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from feint import explorers
from feint.api import Bandit
from feint.service import changes, dashboard, versions
from feint.service.controls import apply_settings
from feint.service.follower import Follower, Status
from feint.service.keys import Access, hash_of
from feint.service.metrics import backlog_of, exposition, figures
from feint.service.openapi import describe
from feint.service.protocol import (
    DONE,
    HTML,
    DateRange,
    LogProperties,
    ModelProperties,
    Refusal,
    Reply,
    json_reply,
    moment,
    no_such_loop,
    refusing,
)
from feint.service.routes import Request
from feint.service.timings import total
from feint.service.trainer import Trainer
from feint.store.database import Unavailable
from feint.store.ledger import Ledger
from feint.store.locations import DEFAULT_LOOP, LOOP_NAME
from feint.store.loops import Loop
from feint.store.settings import Settings

WAKING_SECONDS = 0.1  # of learning, while a request waits for a loop's model
_FILE = [("content-type", "application/octet-stream")]
_KEYS = {"key": "key_hash", "rankKey": "rank_key_hash"}
_DESCRIPTIVE = ("name", "hasKey", "hasRankKey")  # what a GET adds, and a PUT may give back


class Admin:
    def __init__(self, store: str, trainer: Trainer) -> None:
        self._store, self._trainer = store, trainer

    def answer(self, name: str, request: Request) -> Reply:
        """Carry out the operation of that name in `routes.OPERATIONS`."""
        operation: Callable[[Ledger, Request], Reply] = getattr(self, f"_{name}")
        with Ledger(self._store) as ledger:
            try:
                return operation(ledger, request)
            except changes.NoSuchLoop:
                raise no_such_loop(request.target.loop) from None

    def refresh(self) -> None:
        """Tell the workers of a loop that another replica may just have made."""
        with Ledger(self._store) as ledger:
            self._trainer.refresh(ledger)
        self._trainer.publisher.wait_for_workers()

    def serve_loop(self, loop: int) -> None:
        """Give the workers the model of a loop that has been idle."""
        with Ledger(self._store) as ledger, suppress(changes.NoSuchLoop):
            self._trainer.sync(ledger, loop, seconds=WAKING_SECONDS)

    def _list_loops(self, ledger: Ledger, _: Request) -> Reply:
        loops = [loop for loop in ledger.loops.changed_after(0) if loop.name]
        return json_reply([_described(loop) for loop in sorted(loops, key=lambda one: one[1:2])])

    def _get_loop(self, ledger: Ledger, request: Request) -> Reply:
        return json_reply(_described(_loop(ledger, request)))

    def _put_loop(self, ledger: Ledger, request: Request) -> Reply:
        name = request.target.loop
        existing = ledger.loops.named(name)
        with refusing("InvalidServiceConfiguration"):
            if not LOOP_NAME.fullmatch(name):
                raise ValueError(
                    f"{name[:80]!r} cannot name a loop. Use up to 64 letters, digits and _ . -, "
                    "starting with a letter or digit."
                )
            fields = msgspec.json.decode(request.body or b"{}", type=dict[str, Any])
            for field in _DESCRIPTIVE:
                fields.pop(field, None)
            keys = {
                column: hash_of(_text(fields, field), field)
                for field, column in _KEYS.items()
                if field in fields
            }
            _check_keys_differ((existing._asdict() if existing else {}) | keys)
            explorer = _text(fields, "explorer")
            source = f"the explorer {explorer or explorers.DEFAULT}"
            if existing is None:
                bandit, settings = Bandit(explorer=explorer or explorers.DEFAULT), Settings()
                first = {"started_from": source, **keys}
                loop = changes.create_loop(ledger, name, bandit, settings.updated(fields), **first)
            elif explorer and source != existing.started_from:
                raise ValueError(
                    f"the loop {name!r} was started from {existing.started_from}. To change its "
                    "explorer, PUT a saved bandit to its /model."
                )
            else:
                loop = existing
            changes.configure(ledger, loop, fields)
            if keys:
                changes.amend(ledger, loop, **keys)
        self._take_up(ledger, loop)
        return json_reply(_described(ledger.loops.again(loop)), 200 if existing else 201)

    def _delete_loop(self, ledger: Ledger, request: Request) -> Reply:
        if request.target.loop == DEFAULT_LOOP:
            message = "the default loop cannot be deleted. DELETE its /logs and /model."
            raise Refusal(400, "OperationNotAllowed", message)
        changes.delete_loop(ledger, _loop(ledger, request))
        self.refresh()
        return DONE

    def _get_settings(self, ledger: Ledger, request: Request) -> Reply:
        return json_reply(_loop(ledger, request).settings.as_dict())

    def _put_settings(self, ledger: Ledger, request: Request) -> Reply:
        loop = _loop(ledger, request)
        with refusing("InvalidServiceConfiguration"):
            fields = msgspec.json.decode(request.body, type=dict[str, Any])
            settings = changes.configure(ledger, loop, fields)
        self._take_up(ledger, loop)
        return json_reply(settings.as_dict())

    def _export_model(self, ledger: Ledger, request: Request) -> Reply:
        return Reply(200, self._served(ledger, _loop(ledger, request)).to_bytes(), _FILE)

    def _import_model(self, ledger: Ledger, request: Request) -> Reply:
        loop = _loop(ledger, request)
        with refusing("InvalidModelImportFormat"):
            bandit = Bandit.from_bytes(request.body, source="The body")
            changes.replace_model(ledger, loop, bandit, "uploaded")
        return self._take_up(ledger, loop)

    def _reset_model(self, ledger: Ledger, request: Request) -> Reply:
        changes.replace_model(ledger, loop := _loop(ledger, request), None, "reset")
        return self._take_up(ledger, loop)

    def _model_properties(self, ledger: Ledger, request: Request) -> Reply:
        status = self._status(ledger, self._follower(request))
        return json_reply(ModelProperties(moment(status.created), moment(status.modified)))

    def _list_versions(self, ledger: Ledger, request: Request) -> Reply:
        stored = ledger.snapshots(_loop(ledger, request)).versions()
        return json_reply(list(map(versions.described, stored)))

    def _save_version(self, ledger: Ledger, request: Request) -> Reply:
        loop = _loop(ledger, request)
        version = versions.keep(ledger, loop, self._served(ledger, loop))
        return json_reply(versions.described(version), 201)

    def _export_version(self, ledger: Ledger, request: Request) -> Reply:
        loop = _loop(ledger, request)
        return Reply(200, versions.contents(ledger, loop, request.target.argument), _FILE)

    def _restore_version(self, ledger: Ledger, request: Request) -> Reply:
        with refusing("InvalidServiceConfiguration"):
            versions.restore(ledger, loop := _loop(ledger, request), request.target.argument)
        return self._take_up(ledger, loop)

    def _log_properties(self, ledger: Ledger, request: Request) -> Reply:
        dates = ledger.span(_loop(ledger, request)) or [ledger.head().date]
        return json_reply(LogProperties(DateRange(moment(dates[0]), moment(dates[-1]))))

    def _delete_log(self, ledger: Ledger, request: Request) -> Reply:
        changes.delete_log(ledger, loop := _loop(ledger, request))
        return self._take_up(ledger, loop)

    def _dashboard(self, ledger: Ledger, request: Request) -> Reply:
        follower, bandit = self._follower(request), None
        with suppress(Unavailable):
            bandit = self._served(ledger, follower.loop, learn=False)
        names = [str(one.loop.name) for one in self._others(request)]
        status = self._status(ledger, follower)
        page = dashboard.page(ledger, follower, status, bandit, request.url, sorted(names))
        return Reply(200, page.encode(), HTML)

    def _metrics(self, ledger: Ledger, request: Request) -> Reply:
        labelled = {one.loop.name: one for one in self._others(request)}
        loops = {}
        for label, follower in ({None: self._follower(request)} | labelled).items():
            with suppress(changes.NoSuchLoop):
                loop, status = follower.loop, self._status(ledger, follower)
                learns = self._trainer.replicas.learns(loop.id)
                loops[label] = figures(status, backlog_of(ledger, loop, status), learns)
        return exposition(total(list(self._trainer.publisher.timings.values())), loops)

    def _openapi(self, *_: object) -> Reply:
        return json_reply(describe())

    def _take_up(self, ledger: Ledger, loop: Loop) -> Reply:
        """Answer a change only once this replica's workers act on it."""
        if self._trainer.publisher.model(loop.id):
            self._trainer.sync(ledger, loop.id)
        else:
            self.refresh()
        return DONE

    def _served(self, ledger: Ledger, loop: Loop, *, learn: bool = True) -> Bandit:
        follower = self._trainer.sync(ledger, loop.id, learn=learn)
        if (model := self._trainer.publisher.model(loop.id)) is None:
            raise changes.NoSuchLoop
        return apply_settings(model.open(), follower.loop.settings, model.integers)

    def _follower(self, request: Request) -> Follower:
        """This needs no store, so that monitoring works while the store does not."""
        for follower in self._trainer.followers.values():
            if follower.loop.name == request.target.loop:
                return follower
        raise changes.NoSuchLoop

    def _others(self, request: Request) -> list[Follower]:
        """The server's key sees every loop at the root."""
        if (request.target.loop, request.access) != (DEFAULT_LOOP, Access.SERVER):
            return []
        return [one for one in self._trainer.followers.values() if one.loop.name != DEFAULT_LOOP]

    def _status(self, ledger: Ledger, follower: Follower) -> Status:
        while follower.status is None:
            self._trainer.refresh(ledger)
            if follower.loop.id not in self._trainer.followers:
                raise changes.NoSuchLoop
            with follower.lock:
                follower.step(ledger, 0, self._trainer.replicas.learns(follower.loop.id))
        return follower.status


def _loop(ledger: Ledger, request: Request) -> Loop:
    if (loop := ledger.loops.named(request.target.loop)) is None:
        raise changes.NoSuchLoop
    return loop


def _described(loop: Loop) -> dict[str, Any]:
    facts = loop.name, bool(loop.key_hash), bool(loop.rank_key_hash)
    return dict(zip(_DESCRIPTIVE, facts, strict=True)) | loop.settings.as_dict()


def _check_keys_differ(hashes: dict[str, Any]) -> None:
    full, limited = map(hashes.get, _KEYS.values())
    if full and full == limited:
        raise ValueError("key and rankKey are the same, so rankKey limits nothing. Change one.")


def _text(fields: dict[str, Any], name: str) -> str | None:
    """Take out a field that is not a setting."""
    value = fields.pop(name, None)
    if value is None or isinstance(value, str):
        return value
    raise ValueError(f"{name} is a {type(value).__name__}. Give a string, or null for none.")
