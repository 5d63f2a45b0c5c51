"""`wait`, `reward` and `time`."""

import pickle
import random
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from bandit.twins import differences

import feint
from feint.bandit import waiting

ACTIONS = ["a", "b"]


def bandit(**options):
    return feint.Bandit(ACTIONS, explorer="linucb", seed=0, **options)


def mean_rewards(one):
    return {record.action: record.mean_reward for record in one.summary().actions}


def test_a_decision_is_learned_once_with_its_sum_or_the_default():
    one = bandit(wait=timedelta(minutes=1), default_reward=-1)
    sold, _ = one.decide({}, ["a"], time=0), one.decide({}, ["b"], time=0)
    one.reward(sold.id, 30), one.reward(sold.id, -10)
    one.decide(time=59.9)
    assert one.rounds == 0
    one.decide(time=60), one.decide(time=61)
    assert one.rounds == 2
    assert mean_rewards(one) == pytest.approx({"a": 20, "b": -1})


def test_rewards_that_cancel_are_not_taken_for_none():
    one = bandit(wait=1, default_reward=5)
    decision = one.decide({}, ["a"], time=0)
    one.reward(decision.id, 1), one.reward(decision.id, -1)
    one.decide(time=2)
    assert mean_rewards(one)["a"] == 0


def play(one, revive=lambda one: one, by_hand=False):
    """Each reward comes 7 seconds late. `by_hand` keeps the queue that a `wait` of 20 replaces."""
    rng, played = random.Random(0), []
    for now in range(300):
        context = {"x": rng.gauss(0, 1), "tag": f"t{now % 3}", "n": now % 5}
        if by_hand and now >= 20:
            one.learn(*played[now - 20])
        decision = one.decide(context, time=now)
        played.append((decision, float((decision.action == "a") == (context["x"] > 0))))
        if not by_hand and now >= 7 and played[now - 7][1]:
            one.reward(played[now - 7][0].id, 1)
        one = revive(one) if now % 70 == 10 else one
    return one, [decision.probabilities for decision, _ in played]


def test_a_wait_does_what_a_queue_of_ones_own_would():
    assert differences(play(bandit(wait=20))[0], play(bandit(), by_hand=True)[0]) == set()


@pytest.mark.parametrize(
    "revive",
    [lambda b: pickle.loads(pickle.dumps(b)), lambda b: feint.Bandit.from_bytes(b.to_bytes())],
)
def test_open_decisions_and_their_rewards_outlast_a_save(revive):
    (plain, chances), (revived, again) = play(bandit(wait=20)), play(bandit(wait=20), revive)
    assert again == chances
    assert revived.expected_rewards({"x": 1.0}) == plain.expected_rewards({"x": 1.0})
    assert [f.name for f in revived.summary().features] == [
        f.name for f in plain.summary().features
    ]


def test_batches_and_rankings_wait_too_and_learn_closes_a_decision():
    one = bandit(wait=10)
    decisions = [*one.decide_many([{}] * 3, time=0), *one.rank({}, 2, time=5)]
    one.learn(decisions[0], 1)
    one.decide(time=10)
    assert one.rounds == 3
    one.reward(decisions[-1].id, 1)
    one.decide(time=15)
    assert one.rounds == 5


def test_a_time_may_be_given_in_any_usual_form():
    noon = datetime(2030, 1, 1, 12, tzinfo=UTC)
    forms = [
        noon,
        noon.replace(tzinfo=None),
        noon.astimezone(timezone(timedelta(hours=-5))),
        np.datetime64("2030-01-01T12:00"),
        np.int64(noon.timestamp()),
    ]
    assert {bandit().decide(time=form).time for form in forms} == {noon.timestamp()}


def test_the_oldest_decision_is_closed_once_too_many_are_open(monkeypatch):
    monkeypatch.setattr(waiting, "MOST_OPEN", 10)
    one = bandit(wait=100)
    for _ in range(25):
        one.decide(time=0)
    assert one.rounds == 15


MISTAKES = [
    (lambda b, d: b.reward("nobody", 1), "No open decision has the id 'nobody'"),
    (lambda b, d: b.reward(None, 1), "No open decision has the id None"),
    (lambda b, d: b.reward(d.id, np.nan), "is nan"),
    (lambda b, d: b.reward(d.id, 1e308), "sum to inf"),
    (lambda b, d: b.decide(time="noon"), "time is 'noon'"),
    (lambda b, d: b.decide(time=np.datetime64("NaT", "s")), "time is"),
    (lambda b, d: b.decide({"x": np.inf}, time=99), "'x' is inf"),
    (lambda b, d: b.rank({}, 3, time=99), "k is 3"),
    (lambda b, d: bandit().reward(d.id, 1), "Make it with a wait"),
    (lambda b, d: bandit(wait=timedelta(0)), "wait is 0"),
    (lambda b, d: bandit(default_reward=1), "Give a wait too"),
]


def test_a_mistake_is_named_and_moves_nothing():
    one = bandit(wait=10)
    one.reward((decision := one.decide(time=0)).id, 1e308)
    before = one.to_bytes()
    for mistake, message in MISTAKES:
        with pytest.raises((TypeError, ValueError), match=message):
            mistake(one, decision)
        assert one.to_bytes() == before, message
