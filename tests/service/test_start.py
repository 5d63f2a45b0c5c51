"""Starting the service: its key, its address and its first model."""

import json
import socket
import sqlite3
import stat
import sys
from contextlib import closing

import psutil
import pytest
from service import twin
from service.harness import Server, free_port

from feint import Bandit, read_log
from feint.cli.commands import serve as command
from feint.service.keys import find_key
from feint.service.server import serve
from feint.service.setup import open_store
from feint.store.events import Draw, Event
from feint.store.ledger import Ledger
from feint.store.requests import read_question


def test_a_first_start_with_nothing_set_up(tmp_path):
    store = tmp_path / "new" / "store"
    with Server(store, env={"FEINT_API_KEY": ""}) as server:
        key = (store / "api-key").read_text().strip()
        assert server.call("GET", "/").status == 401
        server.headers = {"Ocp-Apim-Subscription-Key": key}
        server.reward(server.rank()["eventId"], 1)
        server.reach(learned_events=1)
        assert server.model().explorer.class_name == Bandit().explorer.class_name
        for path in (store, *store.iterdir()):
            assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path
        listening = [
            connection.laddr.ip
            for worker in psutil.Process(server.process.pid).children()
            for connection in worker.net_connections()
            if connection.status == "LISTEN"
        ]
        assert listening == ["127.0.0.1"]
        assert server.stop() == 0
        assert len(key) >= 32 and key not in server.output and "Traceback" not in server.output
    assert Bandit.from_bytes(twin.stored_model(str(store), "latest")).rounds == 1


def test_a_key_that_was_made_is_kept(tmp_path, monkeypatch):
    monkeypatch.delenv("FEINT_API_KEY", raising=False)
    assert find_key(str(tmp_path)) == find_key(str(tmp_path)) != find_key(str(tmp_path / "other"))
    (tmp_path / "api-key").write_text("\n")
    with pytest.raises(ValueError, match="api-key"):
        find_key(str(tmp_path))


def test_an_old_log_and_a_live_request_give_the_same_features(tmp_path):
    context = [{"user": {"sky": "sun"}}, {"user": {"age": 3}, "_note": "x"}]
    features = {"cap": [{"size": 1}, {"look": {"colour": "red"}}], "coat": []}
    logged = [{"_tag": id, "i": {"constant": 1, "id": id}, "j": j} for id, j in features.items()]
    event = {"_label_cost": -1, "_labelIndex": 0, "a": [1, 2], "p": [0.5, 0.5]}
    path = tmp_path / "old.json"
    path.write_text(json.dumps(event | {"c": {"FromUrl": context, "_multi": logged}}))
    [batch] = read_log(path)
    actions = [{"id": id, "features": j} for id, j in features.items()]
    live = read_question(
        json.dumps({"contextFeatures": context, "actions": actions}).encode(), False
    )
    assert batch.contexts[0] == live.slots[0].context == {"user": {"sky": "sun", "age": 3}}
    assert dict(zip(*batch.offer(0), strict=True)) == live.menu.features


def test_a_saved_model_starts_a_store_and_replaces_no_other_unasked(tmp_path):
    bandit, path = Bandit(["a", "b"], explorer="epsilon-greedy", seed=0), tmp_path / "model"
    for _ in range(50):
        decision = bandit.decide()
        bandit.learn(decision, float(decision.action == "b"))
    bandit.save(path)
    store = str(tmp_path / "store")
    with Server(store, "--model", path) as server:
        assert server.model().expected_rewards() == bandit.expected_rewards()
        # Each new model is a copy of a seeded one, and must not repeat the draws of the last.
        server.configure(explorationPercentage=1)
        drawn = set()
        for learned in range(1, 9):
            drawn.add((answer := server.rank(*"abcdefgh"))["rewardActionId"])
            server.reward(answer["eventId"], 0)
            server.reach(learned_events=learned)
            server.model()
        assert len(drawn) > 1
        with Ledger(store) as ledger:
            open_store(ledger, path)
            with pytest.raises(ValueError, match="add --replace"):
                open_store(ledger, explorer="uniform")
            assert server.model().rounds == 58
            open_store(ledger, path, replace=True)
            assert server.model().rounds == 50
            server.reward(server.rank()["eventId"], 0)
            server.reach(learned_events=9)
            notes = []
            open_store(ledger, path, replace=True, note=notes.append)  # as a supervisor would
            assert server.model().rounds == 51 and "is kept" in notes[0]
            open_store(ledger, explorer="epsilon-greedy", replace=True)
        assert server.model().rounds == 0


def test_mistakes_at_the_start(tmp_path):
    store, model = str(tmp_path / "store"), tmp_path / "model"
    Bandit([1, 2], explorer="uniform").save(model)
    for options, message in [
        ({"model": tmp_path / "absent"}, "no model file"),
        ({"model": model, "explorer": "uniform"}, "--model or --explorer"),
        ({"explorer": "lucky"}, "lucky"),
        ({"store": str(model)}, "is a file"),
    ]:
        with pytest.raises((ValueError, OSError), match=message):
            serve(**{"store": store, "port": 0} | options)
    taken = socket.create_server(("127.0.0.1", 0), reuse_port=True)
    with taken, pytest.raises(OSError, match="Change --host or --port"):
        serve(store, port=taken.getsockname()[1])
    assert list(tmp_path.iterdir()) == [model]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/db",
        "postgresql://me@127.0.0.1:{port}/db?password=hunter2",
        "postgresql://me:x@hunter2@127.0.0.1:{port}/db",
        "postgresql://me:hunter2/x@127.0.0.1:{port}/db",
        "postgresql://me:hunter2%zz@127.0.0.1:{port}/db",
        "postgresql://me:x?hunter2@127.0.0.1:{port}/db",
        "mysql://me:hunter2@127.0.0.1:{port}/db",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_no_message_holds_the_password(url):
    with pytest.raises((ValueError, OSError)) as error:
        serve(url.format(port=free_port()), port=0)
    assert "hunter2" not in str(error.value)


def test_a_database_must_be_able_to_hold_any_id(postgres):
    with pytest.raises(ValueError, match="LATIN1"):
        serve(postgres.new_database("LATIN1"), port=0)
    with Ledger(postgres.new_database("SQL_ASCII")) as ledger:
        loop = open_store(ledger, explorer="uniform")
        ledger.append([Event(loop.id, "雪", "Online", False, [Draw("é", 0, b"")])])
        [event] = ledger.decisions(loop, 0, 2**62)
        assert (event.id, event.draws[0].shown) == ("雪", "é")


def test_a_store_of_another_version_is_refused(tmp_path):
    with Ledger(str(tmp_path)) as ledger:
        open_store(ledger, explorer="uniform")
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite", isolation_level=None)) as database:
        database.execute("UPDATE feint_head SET version = 99")
    with pytest.raises(ValueError, match="format version 99"):
        serve(str(tmp_path), port=0)


def test_too_old_a_sqlite_is_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(ValueError, match=r"needs 3\.35"):
        serve(str(tmp_path), port=0)


@pytest.mark.parametrize(("module", "extra"), [("granian", "serve"), ("psycopg", "postgres")])
def test_a_missing_extra_gives_its_command(module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf'pip install "\.\[{extra}\]"'):
        command.run(store="postgresql://127.0.0.1/none", port=0)
