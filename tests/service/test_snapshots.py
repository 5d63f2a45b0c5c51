"""Models that are stored in pieces, and handed to the workers."""

import gc
import weakref

import pytest
from service import twin

from feint import Bandit
from feint.service.publisher import MOST_UNFREED_MODELS, Publisher, SerialisedModel, Subscription
from feint.service.setup import open_store
from feint.store import snapshots
from feint.store.ledger import Ledger
from feint.store.snapshots import Snapshot, Superseded


@pytest.fixture
def ledger(new_store, monkeypatch):
    with Ledger(new_store()) as ledger:
        ledger.loop = open_store(ledger, explorer="uniform")
        monkeypatch.setattr(snapshots, "PIECE_BYTES", 10)
        yield ledger


def contents(position):
    return str(position).encode() * 35


def place(ledger, written, position):
    stored = ledger.snapshots(ledger.loop)
    with ledger.exclusively():
        stored.place("latest", Snapshot(0, position, stored.whole(written), b"{}"))


def latest(ledger):
    stored = ledger.snapshots(ledger.loop)
    return stored.model(stored.read("latest").model)


@pytest.mark.parametrize("positions", [(1, 2), (2, 1)])
def test_the_later_of_two_writers_wins_whole(ledger, positions):
    written = {n: ledger.write_model(ledger.loop, contents(n)) for n in positions}
    for position in positions:
        place(ledger, written[position], position)
    ledger.delete_unused_models(ledger.loop)
    assert latest(ledger) == contents(2)
    left = ledger.database.rows("SELECT count(*) FROM feint_pieces WHERE model = ?", written[1][0])
    assert left == [(0,)]


def test_a_model_that_lost_a_piece_is_never_put_in_place(ledger):
    before, written = latest(ledger), ledger.write_model(ledger.loop, contents(1))
    assert ledger.snapshots(ledger.loop).delete_unused_piece(0, [written.model])
    with pytest.raises(Superseded):
        place(ledger, written, 1)
    assert latest(ledger) == before


def test_a_worker_frees_replaced_models_even_with_cycles(ledger, request):
    request.addfinalizer(gc.unfreeze)
    publisher, model = Publisher(), SerialisedModel.of(Bandit(explorer="uniform"))
    publisher.publish_loop(ledger.loop)
    worker, loaded = Subscription(publisher.listen()), weakref.WeakSet()
    for _ in range(2 * MOST_UNFREED_MODELS):
        publisher.publish_model(ledger.loop.id, model)
        worker.renew({})
        explorer = worker.models[ledger.loop.id][0].explorer
        explorer.cycle = [explorer]
        loaded.add(explorer)
        assert not any(one is explorer for one in gc.get_objects())
    assert len(loaded) <= MOST_UNFREED_MODELS + 1


def test_a_serialised_model_is_the_bandit_at_one_moment():
    bandit = Bandit(["a", "b"], explorer="epsilon-greedy", seed=0)
    bandit.learn(bandit.decide({"x": 1}), 1.0)
    model, state = SerialisedModel.of(bandit), twin.state(bandit)
    for one in (bandit, model.open()):
        one.learn(one.decide({"x": 2}), 0.0)
    assert twin.state(model.open()) == state != twin.state(bandit)
