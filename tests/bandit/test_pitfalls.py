"""Faults that users of other bandit libraries have met."""

import math
import sys
import threading
import tracemalloc
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import feint


@pytest.fixture(
    params=dict.fromkeys([feint.explorers.DEFAULT, "linucb", "squarecb", "epsilon-greedy"])
)
def explorer(request):
    return request.param


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def trained(explorer, rounds, pays, context=lambda t: {}):
    """`pays` maps each action to its reward, or to a function of the context."""
    bandit = feint.Bandit(list(pays), explorer=explorer, seed=0)
    for t in range(rounds):
        decision = bandit.decide(context(t))
        reward = pays[decision.action]
        bandit.learn(decision, reward(context(t)) if callable(reward) else reward)
    return bandit


def test_huge_features_and_rewards_do_not_overflow(explorer):
    bandit = trained(explorer, 500, {"gold": 1e9, "tin": -1e9}, lambda t: {"basket": 3e6})
    assert 0.8 < bandit.probabilities({"basket": 3e6})["gold"] <= 1


def test_the_context_is_used(explorer):
    pays = {"coat": lambda c: c["sky"] == "snow", "cap": lambda c: c["sky"] == "sun"}
    skies = np.random.default_rng(0).choice(["snow", "sun"], 2000).tolist()
    bandit = trained(explorer, 2000, pays, lambda t: {"sky": skies[t]})
    assert bandit.probabilities({"sky": "snow"})["coat"] > 0.8
    assert bandit.probabilities({"sky": "sun"})["cap"] > 0.8


def test_an_empty_context_finds_the_last_action(explorer, tmp_path):
    bandit = trained(explorer, 1000, {"a": 0, "b": 0, "c": 0, "d": 1})
    bandit.save(tmp_path / "model")
    assert feint.load(tmp_path / "model").probabilities({}) == bandit.probabilities({})
    assert bandit.probabilities({})["d"] > 0.8


def test_an_action_that_was_not_offered_never_comes_back(explorer):
    decision = trained(explorer, 500, {"taxi": 1, "bus": 0}).decide({}, ["bus"])
    assert (decision.action, decision.probabilities) == ("bus", {"bus": 1.0})


def test_ties_share_evenly(explorer):
    bandit = feint.Bandit(["a", "b", "c"], explorer=explorer, seed=0)
    decisions = [bandit.decide({}) for _ in range(3000)]
    assert [decision.probability for decision in decisions] == pytest.approx([1 / 3] * 3000)
    counts = Counter(decision.action for decision in decisions)
    assert [counts[action] for action in "abc"] == pytest.approx([1000] * 3, abs=100)


@pytest.mark.parametrize("shift", [0, 100])
def test_no_range_of_rewards_is_assumed(explorer, shift):
    bandit = trained(explorer, 500, {"slow": shift - 40, "fast": shift - 5, "skip": shift - 15})
    assert bandit.probabilities({})["fast"] > 0.8
    assert bandit.expected_rewards({})["fast"] == pytest.approx(shift - 5, abs=1)


def test_decisions_that_are_never_rewarded_keep_no_memory():
    bandit = feint.Bandit(["a", "b"], seed=0)

    def decide(users):
        for user in users:
            bandit.decide({"user": f"u{user}", f"key{user}": [1.0]}, ["a", 10**9 + user])
        return tracemalloc.get_traced_memory()[0]

    decide(range(1))
    tracemalloc.start()
    try:
        # The first stretch fills the cache of the actions' keys, with some that no test has used.
        sizes = [decide(range(*ends)) for ends in pairwise([0, 17_000, 19_000, 21_000, 23_000])]
    finally:
        tracemalloc.stop()
    # A leak shows in every stretch. A bounded cache that rebuilds its table shows in one.
    assert min(later - size for size, later in pairwise(sizes)) < 10_000


@pytest.mark.parametrize("count", [0, 1, 3, 4, 9])
def test_a_batch_has_the_probabilities_of_single_calls(explorer, count):
    rows = np.random.default_rng(0).normal(size=(100, 4))
    pays = {action: lambda x, action=action: x[action] for action in range(4)}
    bandit = trained(explorer, 100, pays, rows.__getitem__)
    batch = [decision.probabilities for decision in bandit.decide_many(rows[:count])]
    assert batch == [bandit.decide(row).probabilities for row in rows[:count]]


def test_threads_play_while_another_saves(explorer, tmp_path, eager_switching):
    bandit, ids, saved = feint.Bandit(["a", "b"], explorer=explorer), [], []

    def play(thread):
        for t in range(200):
            context = {"x": math.sin(t), "nested": {"tag": [f"t{thread}-{t // 20}"]}}
            decision = bandit.decide(context, ["a", "b", t // 50])
            assert decision.context == context
            bandit.learn(decision, t * (decision.action == "a"))
            ids.append(decision.id)

    players = [threading.Thread(target=play, args=(thread,)) for thread in range(8)]
    for player in players:
        player.start()
    while not saved or any(player.is_alive() for player in players):
        bandit.save(tmp_path / "model")
        loaded = feint.load(tmp_path / "model")
        engine = loaded._driver.engine
        assert engine.turn.plays.sum() + engine.buffer.held == loaded.rounds
        saved.append(loaded.rounds)
    for player in players:
        player.join()
    assert len(set(ids)) == bandit.rounds == bandit._driver.engine.turn.plays.sum() == 1600
    assert saved == sorted(saved)


@pytest.mark.parametrize(
    "given", [{0: 5.0, 1: 7.0}, {5.0, 7.0}, b"57", pd.DataFrame([[5.0, 7.0]]), 5.0, np.array(5.0)]
)
def test_what_iterates_over_anything_but_its_rows_is_no_column(given):
    bandit = feint.Bandit([0, 1], explorer="epsilon-greedy")
    with pytest.raises(TypeError, match="an entry for each row"):
        bandit.learn_many(bandit.decide_many([{}, {}]), given)
    with pytest.raises((TypeError, ValueError), match="units"):
        bandit.decide_many([{}, {}], units=given)
    assert bandit.rounds == 0


def test_a_frames_column_names_are_not_taken_for_actions():
    with pytest.raises(TypeError, match="a mapping from each to its features"):
        feint.Bandit(pd.DataFrame({"id": ["a", "b"], "topic": ["arts", "sport"]}))
