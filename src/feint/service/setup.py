"""Make or migrate a store, and give its default loop the model that the command line names."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from feint import explorers
from feint.api import Bandit
from feint.service import changes
from feint.store import schema
from feint.store.ledger import Ledger
from feint.store.locations import DEFAULT_LOOP
from feint.store.loops import Loop
from feint.store.settings import Settings

_REPLACING = ", with --replace"


def open_store(
    ledger: Ledger,
    model: Path | None = None,
    explorer: str | None = None,
    *,
    replace: bool = False,
    note: Callable[[str], None] = print,
) -> Loop:
    """Return the default loop. Starting again with the same arguments changes nothing."""
    if model and explorer:
        raise ValueError("a saved model has its own explorer. Give --model or --explorer.")
    if replace and not (model or explorer):
        raise ValueError("--replace needs --model or --explorer.")
    version = schema.version_of(ledger.database)
    bandit, source = _saved(model) if model else _untrained(explorer or explorers.DEFAULT)
    if version != schema.VERSION:
        if version:
            note(f"Migrating the store from format {version} to {schema.VERSION}.")
        schema.install(ledger.database)
    options = source + _REPLACING * replace
    loop = ledger.loops.named(DEFAULT_LOOP) or changes.create_loop(
        ledger, DEFAULT_LOOP, bandit, Settings(), started_from=options
    )
    present = loop.started_from.removesuffix(_REPLACING)
    if not replace:
        if (model or explorer) and source != present:
            raise ValueError(
                f"the store {ledger.name} already has a model, started from {present}. To keep "
                "it, leave out --model and --explorer. To discard it, add --replace."
            )
        options = present
    elif options != loop.started_from:
        changes.replace_model(ledger, loop, bandit, "started with --replace")
    elif version:
        note(
            "The last start had the same --replace, so all that was learned since is kept. "
            "To go back to that model again, restore its version, or PUT it to /model."
        )
    if options != loop.started_from:
        changes.amend(ledger, loop, started_from=options)
    return ledger.loops.again(loop)


def _untrained(explorer: str) -> tuple[Bandit, str]:
    return Bandit(explorer=explorer), f"the explorer {explorer}"


def _saved(path: Path) -> tuple[Bandit, str]:
    bandit = Bandit.load(path)
    return bandit, f"a file with SHA-256 {hashlib.sha256(path.read_bytes()).hexdigest()}"
