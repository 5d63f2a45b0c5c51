"""An event's life over HTTP."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from service.harness import BASE, KEYED, rank_request, slots_request
from typer.testing import CliRunner

from feint.cli.main import app
from feint.service.export import log_lines


def chances(answer):
    return {ranked["id"]: ranked["probability"] for ranked in answer["ranking"]}


@pytest.mark.parametrize("base", ["", "/v1.0", "/v1.1-preview.1", "/v1.1-preview.3"])
def test_every_path_style(server, base):
    path = f"/personalizer{base}/rank?api-version=2022-09-01-preview"
    assert server.call("POST", path, rank_request()).status == 201


def test_excluded_actions_keep_their_places(server):
    answer = server.rank(*"abcd", excludedActions=["a", "c", "unknown"])
    assert chances(answer) == {"a": 0, "b": 0.5, "c": 0, "d": 0.5}
    ids = list(chances(answer))
    assert (ids[0], ids[1], ids[2]) == ("a", answer["rewardActionId"], "c")


def test_actions_are_drawn_with_the_reported_probabilities(server):
    server.configure(explorationPercentage=1)
    server.train("c")
    server.reach(learned_events=40)
    server.configure(explorationPercentage=0.6)
    answers = [server.rank() for _ in range(400)]
    for answer in answers:
        assert chances(answer) == pytest.approx({"a": 0.2, "b": 0.2, "c": 0.6})
        assert "c" in list(chances(answer))[:2]
    assert 190 < Counter(answer["rewardActionId"] for answer in answers)["c"] < 290
    server.expect(204, "DELETE", "/model")
    assert chances(server.rank()) == pytest.approx(dict.fromkeys("abc", 1 / 3))


def test_a_repeated_rank_gets_the_first_answer(server):
    actions = [f"a{n}" for n in range(40)]
    with ThreadPoolExecutor(16) as pool:
        first, *repeats = pool.map(lambda _: server.rank(*actions, eventId="e"), range(32))
    assert repeats == [first] * 31
    server.reward("e", 1)
    assert server.rank(*reversed(actions), eventId="e") == first
    refusal = server.expect(409, "POST", "/rank", rank_request("another", eventId="e"))
    assert "other actions" in refusal.json["error"]["message"]
    server.reach(decisions=1, learned_events=1, backlog_entries=0)


def test_earliest_learns_at_once_and_only_once(server):
    server.rank(eventId="e")
    server.reach(waiting_events=1)
    server.reward("e", 0.25)
    server.reward("e", 100)
    server.reward("never ranked", 7)
    server.reach(
        rewards=3, unmatched_rewards=1, learned_events=1, reward_sum=0.25, waiting_events=0
    )


def test_the_wait_ends_in_a_sum_a_default_or_nothing_and_a_longer_one_takes_in_the_late(server):
    server.configure(rewardAggregation="Sum", defaultReward=-1)
    with server.within_one_wait():
        for event in ("summed", "late"):
            server.rank(eventId=event)
        server.rank(eventId="never shown", deferActivation=True)
        for event, value in [("summed", 2), ("summed", 4), ("never shown", 100)]:
            server.reward(event, value)
    server.reach(learned_events=2, never_activated_events=1, reward_sum=2 + 4 - 1)
    server.reward("late", 8)
    server.reach(late_rewards=1, reward_sum=5)
    server.configure(rewardWaitTime="PT1H", rewardAggregation="earliest")
    server.reach(late_rewards=0, learned_events=2, reward_sum=2 + 8, waiting_events=1)
    assert server.model().rounds == 2


def test_a_withdrawn_event_is_not_learned(server):
    server.rank(eventId="e")
    server.expect(204, "POST", "/events/e/withdraw")
    server.reward("e", 1)
    server.reach(never_activated_events=1, rewards=1, learned_events=0)


def test_the_tries_of_a_marked_call_count_once(server):
    server.configure(rewardAggregation="average")

    def call(path, body, mark):
        return server.call("POST", BASE + path, body, KEYED | {"x-ms-client-request-id": mark})

    with server.within_one_wait():
        [event] = {call("/rank", rank_request(), "one").json["eventId"] for _ in range(3)}
        for mark, value in [("two", 1), ("two", 1), ("three", 1), ("three", 4), ("two", 1)]:
            assert call(f"/events/{event}/reward", {"value": value}, mark).status == 204
    server.reach(decisions=1, rewards=3, reward_sum=2)


def test_slots_never_repeat_and_leave_a_tight_one_its_baseline(server):
    request = slots_request("a", "b", "c", withProbabilities=True)
    request["slots"][2]["excludedActions"] = ["a", "d"]
    firsts = Counter()
    for _ in range(30):
        slots = server.expect(201, "POST", "/multislot/rank", request).json["slots"]
        shown = [slot["rewardActionId"] for slot in slots]
        assert len(set(shown)) == 3 and shown[2] in "bc"
        assert slots[1]["probabilities"] == dict.fromkeys(set("abd") - {shown[0]}, 0.5)
        firsts[shown[0]] += 1
    assert set(firsts) == set("abd")


def test_a_slot_without_a_reward_gets_the_default_and_an_apprentice_shows_baselines(server):
    server.configure(defaultReward=-1, learningMode="Apprentice")
    request = slots_request("d", "b", eventId="e")
    body = {"reward": [{"slotId": "s1", "value": 5}, {"slotId": "unknown", "value": 7}]}
    with server.within_one_wait():
        answer = server.expect(201, "POST", "/multislot/rank", request)
        server.expect(204, "POST", "/multislot/events/e/reward", body)
    assert [slot["rewardActionId"] for slot in answer.json["slots"]] == ["d", "b"]
    server.reach(learned_events=1, reward_sum=4)
    rows = list(map(json.loads, log_lines(server.store)))
    found = [(row["slot"], row["action"], row["reward"], row["randomised"]) for row in rows]
    assert found == [(0, "d", -1, False), (1, "b", 5, False)]
    server.expect(409, "POST", "/rank", rank_request(*"abcd", eventId="e"))


def test_an_apprentice_shows_the_baseline_and_learns_to_imitate_it(server):
    server.configure(learningMode="Apprentice", explorationPercentage=1)
    for _ in range(40):
        answer = server.rank(excludedActions=["a"])
        assert list(chances(answer).items()) == [("a", 0), ("b", 1), ("c", 0)]
        server.reward(answer["eventId"], -5)
    server.reach(learned_events=40, reward_sum=-200)
    logged = {
        (row["action"], row["probability"]) for row in map(json.loads, log_lines(server.store))
    }
    assert logged == {("b", 1)}
    server.configure(learningMode="Online", explorationPercentage=0)
    assert chances(server.rank("c", "b")) == {"b": 1, "c": 0}


def test_logging_only_keeps_the_order_and_learns_nothing(server):
    server.configure(learningMode="LoggingOnly")
    answer = server.rank(*"dcba")
    assert (list(chances(answer)), answer["rewardActionId"]) == (list("dcba"), "d")
    server.reward(answer["eventId"], 1)
    server.reach(reward_sum=1, learned_events=0)


def test_feature_objects_are_merged_and_underscores_hide(server):
    context = [{"user": {"age": 3, "_ip": "x"}, "tag": "a"}, {"user": {"vip": True}, "tag": "b"}]
    request = rank_request(eventId="e", contextFeatures=[*context, {"_debug": {"n": 1}}])
    request["actions"][0]["features"] = [{"vector": [1, 2]}, {"_title": "A"}]
    chunks = iter([json.dumps(request).encode()])  # sent without a length
    assert server.call("POST", f"{BASE}/rank", chunks, KEYED).status == 201
    server.reward("e", 1)
    [row] = map(json.loads, log_lines(server.store))
    assert row["context"] == {"user": {"age": 3, "vip": True}, "tag": ["a", "b"]}
    assert row["action_features"] == [{"vector": [1, 2]}, {}, {}]


def test_fit_reads_the_store_of_a_running_service(server, tmp_path):
    server.train("b", events=5)
    command = ["fit", server.store, "--out", str(tmp_path / "model"), "--explorer", "greedy"]
    assert "Learned 5 rows" in CliRunner().invoke(app, command, catch_exceptions=False).stdout
