"""What a store's model starts from."""

import hashlib
import time
from pathlib import Path

import msgspec

from feint import explorers
from feint.bandit import Learner
from feint.service.changes import replace_model
from feint.service.ledger import Ledger
from feint.service.replay import Progress
from feint.service.snapshots import Snapshot


def open_store(
    ledger: Ledger, model: Path | None = None, explorer: str | None = None, *, replace: bool = False
) -> None:
    """Make the store if it is new. Starting again with the same arguments changes nothing."""
    if model and explorer:
        raise ValueError("a saved model has its own explorer. Give --model or --explorer.")
    if replace and not (model or explorer):
        raise ValueError("--replace needs --model or --explorer.")
    exists = ledger.exists()
    if exists and not (model or explorer):
        return
    bandit, label = _saved(model) if model else _untrained(explorer or explorers.DEFAULT)
    if not exists:
        now = time.time_ns() // 1000
        progress = msgspec.json.encode(Progress(created=now, modified=now))
        ledger.create(Snapshot(0, 0, progress, bandit.to_bytes()), label)
    # Another replica may have made the store first.
    if (model or explorer) and (present := ledger.founding_model()) != label:
        if not replace:
            raise ValueError(
                f"the store {ledger.name} already has a model, started from {present}. To keep "
                "it, leave out --model and --explorer. To discard it, add --replace."
            )
        replace_model(ledger, bandit)
        ledger.refound(label)


def _untrained(explorer: str) -> tuple[Learner, str]:
    return Learner(explorer=explorer), f"the explorer {explorer}"


def _saved(path: Path) -> tuple[Learner, str]:
    bandit = Learner.load(path)
    for action in bandit.actions:
        if not isinstance(action, str):
            raise ValueError(
                f"{path} knows the action {action} as a number, and would not recognise the id "
                f"'{action}' in a request. Train it with strings for actions."
            )
    return bandit, f"a file with SHA-256 {hashlib.sha256(path.read_bytes()).hexdigest()}"
