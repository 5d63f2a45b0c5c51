"""A loop's earlier models, which can be restored."""

from feint.api import Bandit
from feint.service import changes
from feint.service.progress import read_progress
from feint.service.protocol import ModelVersion, Refusal, moment
from feint.store.clock import DAY
from feint.store.ledger import Ledger
from feint.store.loops import Loop
from feint.store.snapshots import Superseded, Version


def described(version: Version) -> ModelVersion:
    return ModelVersion(version.number, moment(version.date), version.reason, version.rounds)


def keep(ledger: Ledger, loop: Loop, bandit: Bandit) -> Version:
    bandit.configure()
    snapshots, contents = ledger.snapshots(loop), bandit.to_bytes()
    with ledger.exclusively() as head:
        model = ledger.write_model(loop, contents).model
        return snapshots.add_version(model, head.date, "saved", bandit.rounds)


def keep_daily(ledger: Ledger, loop: Loop) -> None:
    """Make the latest snapshot a version, if the last is a day old and has learned less."""
    snapshots, date = ledger.snapshots(loop), ledger.head().date
    newest = snapshots.versions()[:1]
    if any(abs(date - version.date) < DAY for version in newest):
        return
    with ledger.exclusively():
        latest = snapshots.read("latest")
        rounds = read_progress(latest).rounds
        if all(version.rounds != rounds for version in newest):
            snapshots.add_version(latest.model, date, "daily", rounds)


def contents(ledger: Ledger, loop: Loop, number: str) -> bytes:
    snapshots = ledger.snapshots(loop)
    for version in snapshots.versions():
        if str(version.number) == number:
            try:
                return snapshots.model(version.model)
            except Superseded:
                return contents(ledger, loop, number)
    message = f"there is no model version {number[:40]!r}. See GET /model/versions."
    raise Refusal(404, "ResourceNotFound", message)


def restore(ledger: Ledger, loop: Loop, number: str) -> None:
    bandit = Bandit.from_bytes(contents(ledger, loop, number))
    changes.replace_model(ledger, loop, bandit, f"restored from version {number}")
