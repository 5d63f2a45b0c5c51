"""The committed store of format version 1, which `make_stored.py` wrote."""

import json
import lzma
from pathlib import Path

import pytest
from service import twin
from typer.testing import CliRunner

import feint
from feint.cli.main import app
from feint.service import changes
from feint.service.export import read_store
from feint.service.ledger import Ledger
from feint.service.replay import Replay


@pytest.fixture
def store(tmp_path):
    packed = Path(__file__).parent / "stored" / "ledger-1.sqlite.xz"
    (tmp_path / "store").mkdir()
    (tmp_path / "store" / "ledger.sqlite").write_bytes(lzma.decompress(packed.read_bytes()))
    return str(tmp_path / "store")


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def assert_knows_the_weather(bandit):
    assert bandit.rounds == 61
    for sky, right in [("snow", "coat"), ("sun", "cap")]:
        assert bandit.decide({"sky": sky}, ["coat", "cap"], explore=False).action == right


def test_the_service_takes_it_up(store):
    with Ledger(store) as ledger:
        assert ledger.exists()
        replay = Replay.resume(ledger, ledger.head())
        assert_knows_the_weather(replay.bandit)
        tally = replay.progress.tally
        assert (tally.late_rewards, tally.lift_with([]).rows) == (1, 61)
        changes.configure(ledger, {"rewardWaitTime": "PT1H"})
        replay = Replay.resume(ledger, ledger.head())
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
