import json

import numpy as np
import pytest
from scipy.stats import kstest

import feint
from feint import Range

FAST = "epsilon-greedy"


def reward_of(context, action):
    return 1 - ((action - 15 - 20 * context["x"]) / 20) ** 2


def play(bandit, rounds, seed=0):
    random, log = np.random.default_rng(seed), []
    for _ in range(rounds):
        decision = bandit.decide(context := {"x": random.random()})
        reward = reward_of(context, decision.action) + 0.05 * random.normal()
        bandit.learn(decision, reward)
        log.append(json.loads(decision.to_json()) | {"reward": reward})
    return log


def best_actions(bandit):
    return [bandit.decide({"x": x}, explore=False).action for x in (0.1, 0.3, 0.5, 0.7, 0.9)]


def test_a_fresh_range_is_uniform():
    decisions = feint.Bandit(Range(5, 50), explorer=FAST, seed=0).decide_many([{}] * 2000)
    assert [one.probability for one in decisions] == pytest.approx([1 / 45] * 2000)
    assert kstest([one.action for one in decisions], "uniform", (5, 45)).pvalue > 0.01


def test_actions_follow_the_reported_density():
    play(bandit := feint.Bandit(Range(5, 50), explorer="epsilon-greedy:epsilon=0.3", seed=0), 300)
    edges = np.linspace(5, 50, 4097)
    middles = ((edges[1:] + edges[:-1]) / 2).tolist()
    masses = np.array(list(bandit.probabilities({"x": 0.5}, middles).values())) * 45 / 4096
    assert masses.sum() == pytest.approx(1)
    decisions = bandit.decide_many([{"x": 0.5}] * 3000)
    actions = [one.action for one in decisions]
    assert kstest(actions, lambda at: np.interp(at, edges, np.r_[0, masses.cumsum()])).pvalue > 0.01
    stated = bandit.probabilities({"x": 0.5}, actions)
    assert [one.probability for one in decisions] == pytest.approx([stated[a] for a in actions])


@pytest.mark.parametrize("span", [Range(5, 50), Range(5, 50, step=0.5)], ids=repr)
def test_the_best_action_follows_the_context_live_and_from_the_log(span, tmp_path):
    log = play(bandit := feint.Bandit(span, explorer=FAST, min_exploration=0.3, seed=0), 1500)
    assert all(type(row["action"]) is float and row["action"] in span for row in log)
    assert best_actions(bandit) == pytest.approx([17, 21, 25, 29, 33], abs=3)
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, log)))
    fitted = feint.Bandit(span, explorer=FAST, seed=0).fit(tmp_path / "log.jsonl")
    assert fitted.expected_rewards({"x": 0.2}) == pytest.approx(
        bandit.expected_rewards({"x": 0.2}), abs=0.02
    )
    assert {one.action for one in bandit.summary().actions} == set(span.points())


@pytest.mark.parametrize("span", [Range(5, 50), Range(5, 50, step=2.5)], ids=repr)
def test_evaluate_finds_a_bandits_value(span):
    log = play(feint.Bandit(span, explorer="uniform", seed=1), 3000, seed=1)
    bandit = feint.Bandit(span, explorer=FAST, min_exploration=0.3, seed=0)
    assert feint.evaluate(log, bandit).lift > 0
    bandit.fit(log[:1000])
    contexts = [{"x": x} for x in np.linspace(0, 1, 2000)]
    truth = np.mean([reward_of(d.context, d.action) for d in bandit.decide_many(contexts)])
    judged = feint.evaluate(log, bandit)
    assert judged.low < truth < judged.high < truth + 0.4
    assert "learned from that part" in " ".join(judged.notes)


@pytest.mark.parametrize("span", [Range(5, 50), Range(5, 50, step=2.5)], ids=repr)
def test_json_and_a_save_change_nothing(span):
    direct, remote = (
        feint.Bandit(span, explorer=FAST, holdout=0.2, baseline=20, seed=0) for _ in range(2)
    )
    for turn, x in enumerate(np.random.default_rng(0).random(80)):
        ours, theirs = (one.decide({"x": x}, explore=turn % 9 > 0) for one in (direct, remote))
        copy = feint.Decision.from_json(theirs.to_json())
        assert (copy.action, copy.held_out) == (ours.action, ours.held_out)
        assert copy.probability == pytest.approx(ours.probability)
        assert not ours.held_out or (ours.action, ours.probability) == (20, 1)
        direct.learn(ours, reward_of({"x": x}, ours.action))
        remote.learn(copy, reward_of({"x": x}, ours.action))
        remote = feint.Bandit.from_bytes(remote.to_bytes()) if turn % 20 == 0 else remote
    assert remote.actions == span
    assert remote.lift() == direct.lift()


@pytest.mark.parametrize("span", [Range(5, 50), Range(5, 50, step=1)], ids=repr)
def test_a_plain_table_fits_even_between_a_grids_points(span):
    random = np.random.default_rng(0)
    rows = [{"x": random.random(), "action": random.uniform(5, 50)} for _ in range(800)]
    rows = [row | {"reward": reward_of(row, row["action"])} for row in rows]
    bandit = feint.Bandit(span, explorer=FAST, seed=0).fit(rows)
    assert bandit.rounds == 800
    assert best_actions(bandit) == pytest.approx([17, 21, 25, 29, 33], abs=4)


def test_simulate_is_the_same_as_single_calls():
    contexts = [{"x": x} for x in np.random.default_rng(0).random(200)]
    result = feint.simulate(
        contexts, actions=Range(5, 50), rewards=reward_of, explorer=FAST, shuffle=False
    )
    bandit = feint.Bandit(Range(5, 50), explorer=FAST, seed=0)
    for context, action in zip(contexts, result.actions, strict=True):
        decision = bandit.decide(context)
        assert decision.action == action
        bandit.learn(decision, reward_of(context, action))
    assert result.mean_reward > result.uniform_reward


def test_simulate_pays_for_nearness_to_a_label():
    rows = [{"x": x, "y": round(30 * x, 2)} for x in np.random.default_rng(0).random(300)]
    result = feint.simulate(rows, label="y", actions=Range(0, 30), explorer=FAST)
    targets = np.array([rows[row]["y"] for row in result.rows])
    assert result.rewards == pytest.approx(1 - abs(result.actions - targets) / 30)


def test_a_grid_has_round_numbers():
    assert Range(0, 0.5, step=0.1).points() == [0, 0.1, 0.2, 0.3, 0.4, 0.5]
    assert Range(1, 4.5, step=1).points() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Range(5, 5), "is empty"),
        (lambda: Range(0, np.inf), "high is inf"),
        (lambda: Range(0, 1, step=2), "from 2 to 10,000 points"),
        (lambda: Range(0, 1, step=1e-300), "from 2 to 10,000 points"),
        (lambda: Range(1e12, 1e12 + 1), "too narrow"),
        (lambda: feint.Bandit({"price": (5, 50)}), r"feint.Range\(5, 50\)"),
        (lambda: feint.Bandit(Range(0, 1), holdout=0.1, baseline=2), "baseline is 2"),
        (lambda: feint.Bandit(Range(0, 1), budget=1), "Take the cost off the reward"),
        (lambda: feint.Bandit(Range(0, 1)).rank({}, 2), "Use decide"),
        (lambda: feint.Bandit(Range(0, 1)).decide({}, ["a"]), "fixed when the bandit is made"),
        (lambda: feint.Bandit().decide({}, Range(0, 1)), "fixed when the bandit is made"),
        (lambda: feint.Bandit(Range(0, 1)).fit([{"action": "a", "reward": 1}]), "number"),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call()
