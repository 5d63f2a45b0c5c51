"""Stores of format 1, as commit 46ace8c wrote them. They are never made again.

`ledger-1` learned 61 events with epsilon-greedy. Each `default-1` learned 160 with the default
explorer, 9 of them ahead of one that still waited. The PostgreSQL one's server was killed.
"""

import hashlib
import json
import lzma
import subprocess
import sys
from pathlib import Path

import pytest
from service import twin
from service.harness import Server, postgres_programs
from typer.testing import CliRunner

import feint
from feint.cli.main import app
from feint.service import changes
from feint.service.export import log_lines, read_store
from feint.service.replay import Replay
from feint.service.setup import open_store
from feint.store.ledger import Ledger

SHA_256 = {
    "ledger-1.sqlite.xz": "7263359bd38f6402cd6e66913dde98da54b33d94014d98a80be9b00d93da27c7",
    "default-1.sqlite.xz": "c85d1be0f9a838516281847cca3dac720c8bf59d8aab90fd3fff623c9bbc31b3",
    "default-1.postgresql.sql.xz": "c2e25c6531f3d94c21580ea3b87eb9371d2d7128d07c93de71275d4553ddd377",  # noqa: E501
}

# Migrate, and die without warning after the given number of statements.
KILLED = """
import os, signal, sys
from feint.store import schema
from feint.store.database import database_at

database, left = database_at(sys.argv[1]), int(sys.argv[2])
change = database.change

def change_or_die(*statement):
    global left
    if not (left := left - 1):
        os.kill(os.getpid(), signal.SIGKILL)
    return change(*statement)

database.change = change_or_die
schema.install(database)
"""


def unpacked(name):
    packed = (Path(__file__).parent / "stored" / name).read_bytes()
    assert hashlib.sha256(packed).hexdigest() == SHA_256[name]
    return lzma.decompress(packed)


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store" / "ledger.sqlite").write_bytes(unpacked("ledger-1.sqlite.xz"))
    return str(tmp_path / "store")


@pytest.fixture
def default_store(new_store, request):
    store = new_store()
    if "://" in store:
        store = request.getfixturevalue("postgres").new_database()  # the dump names its schema
        psql = [postgres_programs() / "psql", "-q", "-v", "ON_ERROR_STOP=1", store]
        subprocess.run(
            psql, input=unpacked("default-1.postgresql.sql.xz"), capture_output=True, check=True
        )
    else:
        Path(store, "ledger.sqlite").write_bytes(unpacked("default-1.sqlite.xz"))
    return store


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def assert_knows_the_weather(bandit, rounds=61, actions=("coat", "cap")):
    assert bandit.rounds == rounds
    for sky, right in [("snow", "coat"), ("sun", "cap")]:
        assert bandit.decide({"sky": sky}, actions, explore=False).action == right


def test_a_migration_survives_kills_and_the_store_serves_on(default_store):
    lines = list(log_lines(default_store))
    assert len(lines) == 161
    for statements in (4, 16, 22, 29):
        killed = subprocess.run([sys.executable, "-c", KILLED, default_store, str(statements)])
        assert killed.returncode == -9
        assert twin.query(default_store, "SELECT version FROM feint_head") == [(1,)]
    with Server(default_store) as server:
        server.reach(decisions=162, learned_events=161, late_rewards=1, unmatched_rewards=1)
        assert list(log_lines(default_store)) == lines
        assert_knows_the_weather(server.model(), 161, {"coat": {"warm": 1}, "cap": {}})
        assert server.configure()["rewardWaitTime"] == "PT5S"
        assert (
            server.rank("coat", "cap", eventId="e7")["rewardActionId"]
            == json.loads(lines[7])["action"]
        )
        assert b"from 161 decisions" in server.call("GET", "/").body
        for loop in (server, server.new_loop("other")):
            loop.reward(loop.rank(eventId="new")["eventId"], 1)
        server.reach(learned_events=162)
        server.expect(204, "DELETE", "/logs")
        assert server.model().rounds == 162
        pieces = twin.query(default_store, "SELECT piece FROM feint_pieces ORDER BY model, number")
        files = [] if "://" in default_store else Path(default_store).iterdir()
        for kept in (b"".join(piece for (piece,) in pieces), *map(Path.read_bytes, files)):
            assert b'"note": "private-text"' not in kept


def test_new_rules_reach_back_into_it(store):
    with Ledger(store) as ledger:
        loop = open_store(ledger)
        replay = Replay.resume(ledger, loop)
        replay.advance(ledger, ledger.tick())
        assert_knows_the_weather(replay.bandit(ledger))
        tally = replay.progress.tally
        assert (tally.late_rewards, tally.lift().rows) == (1, 61)
        changes.configure(ledger, loop, {"rewardWaitTime": "PT1H"})
        replay = Replay.resume(ledger, ledger.loops.again(loop))
        replay.advance(ledger, ledger.tick())
        assert replay.progress.tally.total.reward == tally.total.reward + 1 + 0.5


def test_it_exports_its_log_and_its_model(store, tmp_path):
    run("export", store, "--log", tmp_path / "log.jsonl", "--model", tmp_path / "model")
    assert_knows_the_weather(feint.load(tmp_path / "model"))
    assert run("export", store) == (tmp_path / "log.jsonl").read_text()
    rows = list(map(json.loads, run("export", store).splitlines()))
    assert [row["id"] for row in rows] == [f"e{number}" for number in range(60)] + ["late"]
    assert (rows[-1]["reward"], rows[-1]["actions"]) == (-1, ["a", "c"])
    fitted = [feint.Bandit(explorer="epsilon-greedy") for _ in range(2)]
    fitted[0].fit(tmp_path / "log.jsonl")
    fitted[1].fit(read_store(store))
    assert twin.state(fitted[0]) == twin.state(fitted[1])


def test_fit_and_evaluate_read_it(store, tmp_path):
    run("fit", store, "--out", tmp_path / "model", "--explorer", "epsilon-greedy")
    assert_knows_the_weather(feint.load(tmp_path / "model"))
    run("export", store, "--log", tmp_path / "log.jsonl")
    options = ["--json", "--explorer", "", "--out", tmp_path / "report.html"]
    direct, exported = (
        json.loads(run("evaluate", log, *options)) for log in (store, tmp_path / "log.jsonl")
    )
    assert direct["policies"] == exported["policies"] != []


def test_export_never_writes_over_the_ledger(store):
    with pytest.raises(ValueError, match="replace"):
        run("export", store, "--log", Path(store, "ledger.sqlite"))
