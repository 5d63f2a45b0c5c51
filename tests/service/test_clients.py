"""Microsoft's two Python clients against a real server."""

import io
import random

import pytest
from azure.ai.personalizer import PersonalizerAdministrationClient, PersonalizerClient
from azure.cognitiveservices import personalizer as first_generation
from azure.cognitiveservices.personalizer.models import RankableAction, RankRequest
from azure.core.credentials import AzureKeyCredential
from azure.core.exceptions import ClientAuthenticationError, HttpResponseError
from msrest.authentication import CognitiveServicesCredentials
from service.harness import KEY, rank_request, slots_request

from feint import Bandit

CREDENTIAL = AzureKeyCredential(KEY)


def test_the_first_client_teaches_the_service_a_context(server):
    client = first_generation.PersonalizerClient(server.url, CognitiveServicesCredentials(KEY))
    actions = [RankableAction(id=name, features=[{"size": len(name)}]) for name in ("coat", "cap")]
    right, draw = {"snow": "coat", "sun": "cap"}, random.Random(0)

    def rank(sky):
        return client.rank(RankRequest(actions=actions, context_features=[{"out": {"sky": sky}}]))

    server.configure(explorationPercentage=1)
    for sky in draw.choices(list(right), k=150):
        answer = rank(sky)
        client.events.reward(answer.event_id, float(answer.reward_action_id == right[sky]))
    server.reach(learned_events=150)
    server.configure(explorationPercentage=0.2)
    for sky, action in right.items():
        chances = {ranked.id: ranked.probability for ranked in rank(sky).ranking}
        assert chances[action] == pytest.approx(0.9)

    client.rank(RankRequest(actions=actions, event_id="a/b c", defer_activation=True))
    client.events.reward("a/b c", 1.0)
    client.events.activate("a/b c")
    server.reach(learned_events=151)


@pytest.mark.parametrize(
    "event_id", ["plain", "a/reward", "100%", "a%2Fb", "é ?#+&'\"\n", "x" * 256]
)
def test_the_second_client_ranks_rewards_and_activates(server, event_id):
    client = PersonalizerClient(server.url + "/", CREDENTIAL)
    answer = client.rank(rank_request(eventId=event_id, deferActivation=True))
    assert (answer["eventId"], answer["rewardActionId"]) == (event_id, answer["ranking"][0]["id"])
    client.reward(event_id, {"value": 0.5})
    client.activate(event_id)
    server.reach(learned_events=1, reward_sum=0.5)


def test_the_second_client_understands_refusals(server):
    with pytest.raises(ClientAuthenticationError):
        PersonalizerClient(server.url, AzureKeyCredential("wrong")).rank(rank_request())
    client = PersonalizerClient(server.url, CREDENTIAL)
    with pytest.raises(HttpResponseError) as refusal:
        client.rank_multi_slot(slots_request("a", "a"))
    assert refusal.value.error.code == "InvalidRankRequest"


def test_the_second_client_teaches_the_service_its_slots(server):
    client = PersonalizerClient(server.url, CREDENTIAL)
    request, right = slots_request("a", "b", deferActivation=True), {"s0": "c", "s1": "a"}
    request["slots"][0] |= {"features": [{"size": "large"}], "excludedActions": ["d"]}
    request["slots"][1] |= {"features": [{"size": "small"}], "positionFeatures": []}
    server.configure(explorationPercentage=1)
    for _ in range(80):
        answer = client.rank_multi_slot(request)
        first, second = (slot["rewardActionId"] for slot in answer["slots"])
        assert first not in (second, "d")
        for slot in answer["slots"]:
            value = float(slot["rewardActionId"] == right[slot["id"]])
            client.reward_multi_slot(
                answer["eventId"], {"reward": [{"slotId": slot["id"], "value": value}]}
            )
        client.activate_multi_slot(answer["eventId"])
    server.reach(learned_events=80)
    assert server.model().rounds == 160
    server.configure(explorationPercentage=0)
    best = [{"id": id, "rewardActionId": action} for id, action in right.items()]
    assert client.rank_multi_slot(request | {"eventId": "e"}) == {"slots": best, "eventId": "e"}


def test_the_administration_client(server):
    admin = PersonalizerAdministrationClient(server.url, CREDENTIAL)

    def exported():
        return Bandit.from_bytes(b"".join(admin.export_model()))

    settings = admin.get_service_configuration()
    assert settings == {
        "rewardWaitTime": "PT10M",
        "defaultReward": 0,
        "rewardAggregation": "earliest",
        "explorationPercentage": 0.05,
        "modelExportFrequency": "PT5M",
        "logRetentionDays": -1,
        "learningMode": "Online",
    }
    settings |= {"rewardWaitTime": "PT4H", "explorationPercentage": 0.3}
    copied = settings | {"logMirrorEnabled": False, "modelRetrainDays": 0}
    copied |= {"isInferenceExplainabilityEnabled": False}
    assert admin.update_service_configuration(copied) == settings
    assert admin.get_service_configuration() == settings

    server.reward(server.rank(eventId="secret-id")["eventId"], 1)
    server.rank()
    server.reach(learned_events=1)
    assert (exported().rounds, exported().min_exploration) == (1, 0.3)
    before, dates = admin.get_model_properties(), admin.get_log_properties()["dateRange"]
    assert before["creationTime"] < dates["from"] < before["lastModifiedTime"] < dates["to"]

    admin.delete_logs()
    empty = admin.get_log_properties()["dateRange"]
    assert empty["from"] == empty["to"] > dates["to"]
    assert exported().rounds == 1
    saved = b"".join(admin.export_model())
    admin.reset_model()
    assert exported().rounds == 0
    assert admin.get_model_properties()["creationTime"] > dates["to"]
    admin.import_model(io.BytesIO(saved))
    assert exported().rounds == 1
