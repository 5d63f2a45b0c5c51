"""Users' plain explorers and models get late rewards in order, and action features for nothing."""

import random

import numpy as np
import pytest

import feint
from feint.explorers import EpsilonGreedy, Explorer, ModelExplorer, favour_best
from feint.models import Model


class Diary(Explorer):
    """Plays uniformly, and writes down what it is taught."""

    def __init__(self):
        self.entries = []

    def distribute(self, turn):
        turn.probabilities[: turn.offered] = 1 / turn.offered * bool(turn.context)

    def learn(self, turn):
        self.entries.append([turn.context["t"], turn.actions[turn.chosen], sorted(turn.actions)])


def reloaded(bandit):
    return feint.Bandit.from_bytes(bandit.to_bytes())


def test_held_rounds_reach_it_in_order_with_their_own_contexts_and_actions():
    bandit = feint.Bandit(explorer=Diary(), seed=0)
    decisions = [bandit.decide({"t": t}, ["a", f"b{t % 3}"]) for t in range(300)]
    bandit.learn_many(decisions[19::20], [1] * 15)
    bandit = reloaded(bandit)
    bandit.learn_many([d for t, d in enumerate(decisions) if t % 20 != 19], [0] * 285)
    expected = [[t, d.action, sorted(d.probabilities)] for t, d in enumerate(decisions)]
    assert bandit.explorer.entries == expected
    assert reloaded(bandit)._driver.engine.turn.raw.held == {}


def test_open_decisions_keep_their_contexts_for_it_across_a_save():
    bandit = feint.Bandit(["a"], explorer=Diary(), wait=5)
    for t in range(10):
        bandit.decide({"t": t}, time=t)
        bandit = reloaded(bandit)
    assert [entry[0] for entry in bandit.explorer.entries] == [0, 1, 2, 3, 4]


class UniformAtFirst(ModelExplorer):
    def distribute(self, turn):
        if turn.rounds < 200:
            turn.probabilities[: turn.offered] = 1 / turn.offered
        else:
            self.estimate(turn)
            favour_best(turn, turn.means)


def test_its_model_learns_from_rounds_in_which_it_was_not_consulted():
    bandit, rng = (
        feint.Bandit(["up", "down"], explorer=UniformAtFirst("ridge"), seed=0),
        random.Random(0),
    )
    for _ in range(200):
        decision = bandit.decide({"x": (x := rng.uniform(-1, 1))})
        bandit.learn(decision, x if decision.action == "up" else -x)
    assert bandit.expected_rewards({"x": 0.5}) == pytest.approx({"up": 0.5, "down": -0.5}, abs=0.1)


class Averages(Model):
    def predict(self, turn):
        turn.means[: turn.offered] = turn.reward_means[turn.rows[: turn.offered]]

    def learn(self, turn):
        pass


@pytest.mark.parametrize("batch", [1, 50])
def test_a_plain_model_matches_actions_by_their_features(batch):
    bandit, rng = feint.Bandit(explorer=EpsilonGreedy(model=Averages()), seed=0), random.Random(0)
    for first in range(0, 400, batch):
        outcomes = []
        for t in range(first, first + batch):
            offer = {f"{t}/{i}": {"price": rng.random()} for i in range(3)}
            decision = bandit.decide({}, offer)
            outcomes.append((float(offer[decision.action]["price"] < 0.3), decision))
        outcomes.sort(key=lambda outcome: -outcome[0])
        bandit.learn_many([d for _, d in outcomes], np.array([r for r, _ in outcomes]))
    found = bandit.expected_rewards({}, {"cheap": {"price": 0.1}, "dear": {"price": 0.9}})
    assert found["cheap"] > found["dear"] + 0.4
