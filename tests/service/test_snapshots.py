"""Models that are stored in pieces, and handed to the workers."""

import numpy as np
import pytest
from service import twin

from feint import Bandit
from feint.service import snapshots
from feint.service.bulletin import Parcel
from feint.service.ledger import Ledger
from feint.service.snapshots import Snapshot


def snapshot(position):
    return Snapshot(0, position, b"{}", np.random.default_rng(position).bytes(35))


@pytest.fixture
def store(new_store, monkeypatch):
    monkeypatch.setattr(snapshots, "PIECE_BYTES", 10)
    store = new_store()
    with Ledger(store) as ledger:
        ledger.create(snapshot(0), "a test")
    return store


def between_pieces(ledger, interruption):
    """Call `interruption` once, when the ledger has stored one more piece."""
    database = ledger.database

    def change_then_interrupt(*statement):
        del database.change_gently
        database.change_gently(*statement)
        interruption()

    database.change_gently = change_then_interrupt


def pieces(store):
    return twin.query(store, "SELECT count(*) FROM feint_pieces WHERE role = 'latest'")[0][0]


@pytest.mark.parametrize("rivals", [1, 2, 3])
def test_the_later_of_two_writers_wins_whole(store, rivals):
    with Ledger(store) as ledger, Ledger(store) as rival:
        between_pieces(ledger, lambda: rival.snapshots.keep("latest", snapshot(rivals)))
        ledger.snapshots.keep("latest", snapshot(2))
        assert ledger.snapshots.read("latest") == snapshot(max(2, rivals))
        assert ledger.snapshots.read("origin") == snapshot(0)
    assert pieces(store) == 4


def test_a_crash_between_pieces_leaves_the_earlier_model(store):
    def crash():
        raise KeyboardInterrupt

    with Ledger(store) as ledger:
        between_pieces(ledger, crash)
        with pytest.raises(KeyboardInterrupt):
            ledger.snapshots.keep("latest", snapshot(1))
        assert (ledger.snapshots.read("latest"), pieces(store)) == (snapshot(0), 5)
        ledger.snapshots.keep("latest", snapshot(2))
    assert pieces(store) == 4


def test_a_parcel_is_the_bandit_at_one_moment():
    bandit = Bandit(["a", "b"], explorer="epsilon-greedy", seed=0)
    bandit.learn(bandit.decide({"x": 1}), 1.0)
    parcel, state = Parcel.of(bandit), twin.state(bandit)
    for one in (bandit, parcel.open()):
        one.learn(one.decide({"x": 2}), 0.0)
    assert twin.state(parcel.open()) == state != twin.state(bandit)
