import copy
import pickle

import numpy as np
import pytest

import feint

BAYES = "epsilon-greedy:model=hierarchical,epsilon=1"


def taught(explorer, rounds=1500, **settings):
    bandit = feint.Bandit(["a", "b", "c"], explorer=explorer, seed=0, **settings)
    random = np.random.default_rng(0)
    for _ in range(rounds):
        x, noise = random.normal(size=2)
        decision = bandit.decide({"x": x, "noise": noise, "town": str(random.integers(3))})
        mean = {"a": 10 + 2 * x, "b": 10, "c": 7}[decision.action]
        bandit.learn(decision, mean + random.normal())
    return bandit


@pytest.fixture(scope="module")
def bandit():
    return taught(BAYES)


def test_intervals_are_as_wide_as_a_regressions(bandit):
    context = {"x": 1.0, "noise": 0.0, "town": "1"}
    estimates = bandit.estimates(context)
    for action, truth in {"a": 12, "b": 10, "c": 7}.items():
        one = estimates[action]
        assert one.mean == bandit.expected_rewards(context)[action]
        assert one.low - 0.1 < truth < one.high + 0.1
        assert 0.5 < (one.high - one.low) / (2 * 2.57 * (4 / 500) ** 0.5) < 2
    assert estimates["a"].best == pytest.approx(1)


def test_best_is_shared_where_actions_are_level_and_heeds_costs(bandit):
    found = [
        bandit.estimates({"x": x, "noise": 0, "town": "1"}) for x in np.linspace(-0.3, 0.3, 61)
    ]
    assert all(sum(one.best for one in row.values()) == pytest.approx(1) for row in found)
    chances = [row["a"].best for row in found]
    assert chances == sorted(chances)
    assert any(0.3 < chance < 0.7 for chance in chances)
    assert bandit.estimates({"x": 1}, costs=[9, 9, 0])["c"].best == pytest.approx(1)


@pytest.mark.parametrize("explorer", ["uniform", "squarecb", "linucb"])
def test_any_explorer_has_estimates(explorer):
    fresh = feint.Bandit(["a", "b"], explorer=explorer).estimates()
    assert list(fresh.values()) == [(0, -np.inf, np.inf, 0.5)] * 2
    estimates = taught(explorer, 300, min_exploration=1).estimates({"x": 0, "town": "1"})
    assert estimates["c"].low < estimates["c"].mean < estimates["c"].high < estimates["b"].mean


def test_explain_finds_the_key_that_makes_the_lead(bandit):
    why = bandit.explain({"noise": 1.0, "x": 1.5, "town": "2", "new": "key"})
    assert (why.action, why.runner_up, next(iter(why))) == ("a", "b", "x")
    assert why == pytest.approx({"x": 3, "noise": 0, "town": 0, "new": 0}, abs=0.4)
    assert why.lead == pytest.approx(3, abs=0.4)
    with pytest.raises(ValueError, match="at least two"):
        bandit.explain({}, ["a"])


def test_asking_changes_no_decision(bandit):
    asked, twin, context = copy.deepcopy(bandit), copy.deepcopy(bandit), {"x": 0.1, "town": "0"}
    for _ in range(30):
        ours, theirs = asked.decide(context), twin.decide(context)
        asked.estimates({"x": 3.0})
        asked.explain({"x": -2.0})
        asked.learn(ours, 9.0)
        twin.learn(theirs, 9.0)
    assert asked.expected_rewards(context) == twin.expected_rewards(context)


def test_a_batch_is_a_frame_and_a_list():
    bandit = taught("squarecb", 50)
    decisions = bandit.decide_many([{"x": x} for x in range(5)], time=86_400)
    frame = decisions.to_frame()
    assert len(decisions) == 5
    assert "data" not in vars(decisions)
    assert frame.drop("time").rows() == [(d.id, d.action, d.probability) for d in decisions]
    assert frame["time"][0].isoformat() == "1970-01-02T00:00:00+00:00"
    assert decisions.to_frame().equals(frame)
    assert decisions == list(decisions) == pickle.loads(pickle.dumps(decisions))
    assert decisions[:2] + decisions[2:] == [] + decisions == copy.copy(decisions)  # noqa: RUF005
    assert decisions[1:].to_frame().equals(frame[1:])
    assert bandit.decide_many([]).to_frame().shape == (0, 4)


def test_a_simulations_bandit_is_a_whole_one():
    bandit = feint.simulate("iris", explorer="squarecb").bandit
    assert type(bandit) is feint.Bandit
    assert bandit.fit([{"action": bandit.actions[0], "reward": 1}]).rounds == 151
