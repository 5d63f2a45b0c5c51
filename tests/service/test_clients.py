"""Microsoft's two Python clients against a real server."""

import random

import pytest
from azure.ai.personalizer import PersonalizerAdministrationClient, PersonalizerClient
from azure.cognitiveservices import personalizer as first_generation
from azure.cognitiveservices.personalizer.models import RankableAction, RankRequest
from azure.core.credentials import AzureKeyCredential
from azure.core.exceptions import ClientAuthenticationError, HttpResponseError
from msrest.authentication import CognitiveServicesCredentials
from service.harness import KEY, rank_request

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
    for call in (
        lambda: client.rank_multi_slot({}),
        lambda: client.reward_multi_slot("e", {}),
        lambda: client.activate_multi_slot("e"),
    ):
        with pytest.raises(HttpResponseError) as refusal:
            call()
        assert refusal.value.error.code == "InvalidMultiSlotApiAccess"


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
    assert admin.update_service_configuration(copied) == settings
    assert admin.get_service_configuration() == settings

    server.reward(server.rank(eventId="secret-id")["eventId"], 1)
    server.rank()
    server.reach(learned_events=1)
    assert (exported().rounds, exported().min_exploration) == (1, 0.3)
    before, dates = admin.get_model_properties(), admin.get_log_properties()["dateRange"]
    assert before["creationTime"] < dates["from"] < before["lastModifiedTime"] < dates["to"]

    admin.delete_logs()
    assert admin.get_log_properties() == {"dateRange": {"from": None, "to": None}}
    assert exported().rounds == 1
    admin.reset_model()
    assert exported().rounds == 0
    assert admin.get_model_properties()["creationTime"] > dates["to"]
