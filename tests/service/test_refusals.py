"""Bad requests get a 4xx in the protocol's form, and change nothing."""

import base64
import http.client
import json
import re
from contextlib import closing

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from service.harness import BASE, KEY, KEYED, rank_request, slots_request

from feint.service.routes import OPERATIONS


def with_context(text):
    return f'{{"contextFeatures": [{text}], "actions": [{{"id": "a", "features": []}}]}}'


BAD_RANKS = [
    ("", "truncated"),
    ("{", "truncated"),
    ("[]", "object"),
    (b'{"eventId": "\xff", "actions": []}', "UTF-8"),
    ({}, "actions"),
    ({"actions": []}, "length"),
    ({"actions": "a"}, "array"),
    ({"actions": [{"id": 1, "features": []}]}, "id"),
    ({"actions": [{"id": "a"}]}, "features"),
    ({"actions": [{"id": "a", "features": {}}]}, "features"),
    (rank_request("a", "b", "a"), "'a' is repeated"),
    (rank_request("a", excludedActions=["a"]), "every action is excluded"),
    (rank_request("a" * 257), "256"),
    (rank_request("a\0"), "NUL"),
    (rank_request(eventId="e\0"), "NUL"),
    (rank_request(eventId="e" * 257), "256"),
    (rank_request(deferActivation="yes"), "deferActivation"),
    (rank_request(*map(str, range(10_001))), "10000"),
    (rank_request(contextFeatures=[{"wide": [0] * 100_001}]), "100,000"),
    (with_context('{"x": NaN}'), "malformed"),
    (with_context('{"x": -Infinity}'), "malformed"),
    (with_context('{"x": 1e999}'), "range"),
    (with_context(f'{{"x": {10**400}}}'), "large"),
    (with_context('{"x": "\\ud800"}'), "surrogate"),
    (with_context('{"x":' * 17 + "1" + "}" * 17), "16 levels"),
    (with_context('{"x":' * 100_000 + "1" + "}" * 100_000), "nested"),
]
BAD_SLOTS = [
    (rank_request(), "slots"),
    (slots_request(), "length"),
    (slots_request("a", "a"), "'a' is repeated"),
    (slots_request("z"), "not offered"),
    (slots_request("a", excludedActions=["a"]), "excluded"),
    (slots_request(*map(str, range(51)), offered=list(map(str, range(51)))), "50"),
    (rank_request(slots=[{"id": "s", "baselineAction": action} for action in "ab"]), "'s' is rep"),
    (rank_request(slots=[{"id": "\0", "baselineAction": "a"}]), "NUL"),
]
BAD_REWARDS = ["", "1", "{}", '{"value": NaN}', '{"value": 1e999}', '{"value": 1e39}']
BAD_REWARDS += [{"value": value} for value in ("1", True, None, [1])]
BAD_SETTINGS = [
    ("[]", "object"),
    ({"explorationPercentage": 20}, "explorationPercentage"),
    ({"rewardWaitTime": "10 minutes"}, "ISO 8601"),
    ({"rewardWaitTime": "-PT5M"}, "PT1S"),
    ({"rewardWaitTime": "P99999999999D"}, "rewardWaitTime"),
    ({"rewardAggregation": "mean"}, "rewardAggregation"),
    ({"defaultReward": None}, "defaultReward"),
    ({"learningMode": "Offline"}, "learningMode"),
    ({"logRetentionDays": -2}, "logRetentionDays"),
    ({"logMirrorEnabled": True}, "feint export"),
    ({"defaultReward": 1, "rewardWait": "PT1M"}, "rewardWait"),
]


def refusal(server, status, method, path, body=None):
    error = server.expect(status, method, path, body).json["error"]
    return error["code"], error["message"]


def test_bad_bodies(server):
    for body, cause in BAD_RANKS:
        code, message = refusal(server, 400, "POST", "/rank", body)
        assert code == "InvalidRankRequest" and cause in message, message
    for body, cause in BAD_SLOTS:
        code, message = refusal(server, 400, "POST", "/multislot/rank", body)
        assert code == "InvalidRankRequest" and cause in message, message
    for body in BAD_REWARDS:
        assert refusal(server, 400, "POST", "/multislot/events/e/reward", body)
        assert refusal(server, 400, "POST", "/events/e/reward", body)[0] == "InvalidRewardRequest"
    for event_id in ("", "%00", "e" * 257):
        code, _ = refusal(server, 400, "POST", f"/events/{event_id}/activate")
        assert code == "InvalidEventIdToActivate"
    for body, cause in BAD_SETTINGS:
        code, message = refusal(server, 400, "PUT", "/configurations/service", body)
        assert code == "InvalidServiceConfiguration" and cause in message, message
    assert refusal(server, 404, "GET", "/evaluations")[0] == "ResourceNotFound"
    assert refusal(server, 405, "GET", "/rank")[0] == "OperationNotAllowed"
    assert server.configure() == server.defaults
    server.reach(decisions=0, rewards=0, backlog_entries=0)


def test_a_body_over_the_limit_is_refused_however_it_is_sent(server):
    padded = json.dumps(rank_request()).ljust(8 * 2**20).encode()
    server.expect(201, "POST", "/rank", padded)
    for body in (padded + b" ", iter([padded, b" "]), padded * 3):
        assert refusal(server, 413, "POST", "/rank", body)[0] == "PayloadSizeExceeded"
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("POST", f"{BASE}/rank", headers=KEYED | {"content-length": str(10**12)})
        assert connection.getresponse().status == 413
    server.reach(decisions=1)


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab_"), inner, max_size=3),
)


def test_whatever_is_accepted_can_be_learned(server):
    features = st.lists(
        st.dictionaries(st.text("ab_", max_size=2), ANY_JSON, max_size=3), max_size=3
    )
    accepted = []

    @settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=HealthCheck)
    @given(features, features, st.floats(-3e38, 3e38))
    def send(context, action, reward):
        request = {"contextFeatures": context, "actions": [{"id": "a", "features": action}]}
        answer = server.call("POST", f"{BASE}/rank", request)
        assert answer.status in (201, 400)
        if answer.status == 201:
            accepted.append(server.reward(answer.json["eventId"], reward))

    send()
    server.reach(learned_events=len(accepted))
    assert len(accepted) > 20
    assert server.call("GET", "/").status == 200


def test_everything_but_health_needs_the_key(server):
    basic = {"authorization": "Basic " + base64.b64encode(f"me:{KEY}".encode()).decode()}
    wrong = [{}, {"authorization": "Basic ?="}, {"authorization": f"Bearer {KEY}x"}]
    wrong += [{"Ocp-Apim-Subscription-Key": key} for key in ("", KEY[:-1], "é")]
    for operation in OPERATIONS:
        for headers in wrong if operation.method == "GET" else [*wrong, basic]:
            status = server.call(
                operation.method, re.sub("{.*}", "x", operation.path), headers=headers
            ).status
            assert status == (200 if operation.name == "health" else 401)
    for headers in (basic, {"authorization": f"Bearer {KEY}"}):
        assert server.call("GET", "/metrics", headers=headers).status == 200
    assert KEY not in server.output
