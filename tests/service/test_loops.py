"""Loops, their keys and their model versions."""

import json

import numpy as np
import pytest
from service import twin
from service.harness import BASE, GREEDY, rank_request, until
from service.world import World

import feint
from feint.explorers import DEFAULT
from feint.service import changes, follower, versions
from feint.service.export import log_lines
from feint.service.trainer import Trainer
from feint.store.clock import DAY
from feint.store.ledger import Ledger


def favourite(loop):
    return max(loop.rank()["ranking"], key=lambda ranked: ranked["probability"])["id"]


def test_a_loop_has_its_own_settings_model_and_log(server, loop):
    for one, paying in [(server, "b"), (loop, "c")]:
        one.configure(explorationPercentage=1)
        one.train(paying)
        one.reward(one.rank(eventId="same id")["eventId"], ord(paying) / 100)
        one.reach(decisions=41, learned_events=41)
    changed = server.call("PUT", "/loops/fresh", {"explorationPercentage": 0})
    assert (changed.status, server.configure()["explorationPercentage"]) == (200, 1)
    assert changed.json == server.call("GET", "/loops/fresh").json
    assert server.call("PUT", "/loops/fresh", changed.json).json == changed.json
    assert [one["name"] for one in server.call("GET", "/loops").json] == ["default", "fresh"]
    assert b'feint_decisions_total{loop="fresh"} 41' in server.call("GET", "/metrics").body
    source = f"{server.store}/loops/fresh"
    assert json.loads(list(log_lines(source))[-1])["reward"] == 0.99
    assert feint.Bandit(explorer="greedy").fit(source).decide().action == "c"
    server.expect(204, "DELETE", "/logs")
    assert (favourite(loop), loop.metrics()["rewards"]) == ("c", 41)

    [(id,)] = twin.query(server.store, "SELECT loop FROM feint_loops WHERE name = 'fresh'")
    assert server.call("DELETE", "/loops/fresh").status == 204
    loop.expect(404, "POST", "/rank", rank_request())
    for table in ("decisions", "signals", "snapshots", "versions", "pieces"):
        assert not twin.query(server.store, f"SELECT 1 FROM feint_{table} WHERE loop = {id}")
    assert server.new_loop("fresh", explorer=GREEDY).model().rounds == 0


def test_what_each_key_allows(running, loop):
    keys = {"key": "the loop's", "rankKey": "the app's"}
    assert "the app" not in running.call("PUT", "/loops/fresh", keys).body.decode()
    assert "the app" not in str(twin.query(running.store, "SELECT * FROM feint_loops"))

    def statuses(key):
        calls = [("POST", f"/loops/fresh{BASE}/rank"), ("POST", "/loops/fresh/events/e/activate")]
        calls += [("GET", "/loops/fresh/model"), ("GET", "/loops/fresh/"), ("PUT", "/loops/fresh")]
        calls += [("POST", f"{BASE}/rank"), ("GET", "/loops"), ("GET", "/loops/absent")]
        headers = {"Ocp-Apim-Subscription-Key": key}
        return [running.call(*call, rank_request(), headers).status for call in calls]

    assert statuses("the loop's") == [201, 204, 200, 200, 403, 401, 401, 401]
    assert statuses("the app's") == [201, 204, 403, 403, 403, 401, 401, 401]
    running.call("PUT", "/loops/fresh", {"rankKey": None})
    assert set(statuses("the app's")) == set(statuses("")) == {401}


def test_a_refused_loop_is_not_made(running):
    for name, body, cause in [
        ("-x", {}, "cannot name a loop"),
        ("x" * 65, {}, "cannot name a loop"),
        ("x", {"explorer": "lucky"}, "lucky"),
        ("x", {"key": ""}, "printable"),
        ("x", {"rankKey": 7}, "string"),
        ("x", {"key": "k", "rankKey": "k"}, "limits nothing"),
        ("x", {"wait": 60}, "Use rewardWaitTime"),
        ("x/", {"rewardWaitTime": 60}, "such as PT10M"),
        ("default", {"explorer": "uniform"}, "PUT a saved bandit"),
    ]:
        answer = running.call("PUT", f"/loops/{name}", body)
        assert answer.status == 400 and cause in answer.json["error"]["message"]
    assert [running.call("DELETE", f"/loops/{x}").status for x in ("x", "default")] == [404, 400]
    assert len(running.call("GET", "/loops/").json) == 1


def test_versions_are_kept_restored_and_frozen(loop):
    def listed():
        return [(v["reason"], v["rounds"]) for v in loop.expect(200, "GET", "/model/versions").json]

    loop.configure(explorationPercentage=1)
    loop.train("b")
    good = loop.expect(201, "POST", "/model/versions").json["version"]
    saved = loop.expect(200, "GET", f"/model/versions/{good}").body
    loop.train("c", 10)
    loop.expect(204, "POST", f"/model/versions/{good}/restore")
    assert twin.state(loop.model()) == twin.state(feint.Bandit.from_bytes(saved))
    loop.configure(frozen=True)
    loop.train("c", 10)
    loop.reach(decisions=60, waiting_events=0, learned_events=50)
    assert loop.model().rounds == 40
    loop.configure(frozen=False)
    loop.train("b", 5)
    assert loop.model().rounds == 45
    kept = [("frozen", 40), ("restored from version 2", 40), ("replaced", 50), ("saved", 40)]
    assert listed() == [*kept, ("created", 0)]
    loop.expect(404, "POST", "/model/versions/99/restore")
    for body in (b"", saved[:-1]):
        loop.expect(400, "PUT", "/model", body)
    assert loop.model().rounds == 45


def test_an_uploaded_model_with_integer_actions_serves_and_learns(loop):
    bandit = feint.Bandit([1, 2], explorer=GREEDY, min_exploration=1, seed=0)
    for _ in range(30):
        decision = bandit.decide()
        bandit.learn(decision, float(decision.action == 2))
    loop.configure(explorationPercentage=0)
    loop.expect(204, "PUT", "/model", bandit.to_bytes())
    answer = loop.rank("1", "2")
    assert answer["ranking"] == [{"id": "2", "probability": 1}, {"id": "1", "probability": 0}]
    loop.reward(answer["eventId"], 0)
    assert loop.model().expected_rewards()[2] < bandit.expected_rewards()[2]


def test_an_upload_brings_its_budget_and_settings_that_cannot_hold_are_refused(loop):
    bandit = feint.Bandit(
        [1, 2], explorer=GREEDY, costs={1: 1, 2: 5}, budget=2, holdout=0.1, baseline=1, wait=1
    )
    loop.expect(204, "PUT", "/model", bandit.to_bytes())
    before = loop.configure()
    assert (before["costs"], before["budget"], before["baseline"]) == ({"1": 1, "2": 5}, 2, ["1"])
    loop.reward(loop.rank("1", "2")["eventId"], 1)
    assert (loop.model().costs, loop.model().rounds) == (bandit.costs, 1)
    for bad in (
        {"budget": 0.5},
        {"budget": -1},
        {"holdout": 1},
        {"baseline": "3"},
    ):
        loop.expect(400, "PUT", "/configurations/service", bad)
    for bad in (feint.Bandit(feint.Range(0, 1)), feint.Bandit(["unpriced"], explorer=GREEDY)):
        loop.expect(400, "PUT", "/model", bad.to_bytes())
    assert loop.configure() == before
    assert loop.configure(baseline=1)["baseline"] == "1"
    assert not {"budget", "holdout", "baseline"} & set(loop.configure(budget=None, holdout=None))


@pytest.fixture
def world(tmp_path, monkeypatch):
    with Ledger(str(tmp_path)) as ledger:
        yield World(ledger, str(tmp_path), monkeypatch)


def test_a_version_is_kept_on_each_day_of_learning_up_to_twenty(world):
    for day in range(50):
        world.wait(DAY)
        if day % 2:
            world.rank()
            world.signal((world.ids[-1], 1.0))
            world.follow()
        versions.keep_daily(world.ledger, world.loop)
    stored = world.ledger.snapshots(world.loop).versions()
    assert [version.rounds for version in stored] == list(range(25, 5, -1))


@pytest.mark.parametrize("retention", [False, True])
def test_deleted_events_leave_no_round_in_any_stored_model(tmp_path, monkeypatch, retention):
    with Ledger(str(tmp_path)) as ledger:
        world = World(ledger, str(tmp_path), monkeypatch, DEFAULT)
        world.configure(logRetentionDays=1)
        for count in (30, 10):
            world.wait(2 * DAY)
            for _ in range(count):
                world.rank()
                world.signal((world.ids[-1], world.draw.random()))
            versions.keep(ledger, world.loop, world.model())
        (changes.apply_retention if retention else changes.delete_log)(ledger, world.loop)
        snapshots, found = ledger.snapshots(world.loop), set()
        for (model,) in twin.query(world.store, "SELECT DISTINCT model FROM feint_pieces"):
            bandit = feint.Bandit.from_bytes(snapshots.model(model))
            history = bandit._driver.engine.turn.history  # a forgotten round has lost its time
            found.add((bandit.rounds, np.isfinite(history.times[: history.size]).sum()))
        assert found == {(0, 0), (30, 0), (40, 0), (40, 10 * retention)}


def test_an_idle_loop_gives_up_its_model_and_still_ends_its_waits(world, monkeypatch):
    monkeypatch.setattr(follower, "IDLE_SECONDS", 0.2)
    world.rank()
    world.rank()
    world.signal(("e0", 1.0))
    trainer = Trainer(world.store, "replica")
    one = trainer.sync(world.ledger, world.loop.id)
    assert one.is_served
    trainer.start()
    try:
        until(lambda: one.replay is None and not one.is_served)
        world.wait(DAY)
        until(lambda: one.status.tally.learned == 2 and one.replay is None)
    finally:
        trainer.stop()
    assert feint.Bandit.from_bytes(twin.stored_model(world.store, "latest")).rounds == 2
