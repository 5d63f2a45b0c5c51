import json

import numpy as np
import pytest
from scipy.optimize import linprog

import feint

FAST = "epsilon-greedy"
QUALITY = {"small": 0.3, "medium": 0.6, "large": 0.8}
COSTS = {"small": 1.0, "medium": 4.0, "large": 20.0}


def play(bandit, rounds, worth=1.0, seed=0):
    random, decisions = np.random.default_rng(seed), []
    for _ in range(rounds):
        decisions.append(decision := bandit.decide())
        bandit.learn(decision, worth * (QUALITY[decision.action] + 0.05 * random.normal()))
    return decisions


@pytest.mark.parametrize("explorer", [FAST, "squarecb", "bagging"])
@pytest.mark.parametrize(("worth", "best"), [(3, "small"), (30, "medium"), (300, "large")])
def test_reward_less_cost_is_maximised(explorer, worth, best):
    bandit = feint.Bandit(list(COSTS), costs=COSTS, explorer=explorer, min_exploration=0.1, seed=0)
    decisions = play(bandit, 1000, worth)
    assert np.mean([one.action == best for one in decisions[500:]]) > 0.5
    assert bandit.decide(explore=False).action == best
    assert bandit.expected_rewards()[best] == pytest.approx(worth * QUALITY[best], rel=0.1)


@pytest.mark.parametrize("budget", [2.0, 8.0, 15.0])
@pytest.mark.parametrize(("money", "worth"), [(1.0, 1.0), (1e-6, 1e4)])
def test_a_budget_is_kept_and_spent_as_the_best_mix_would(budget, money, worth):
    costs = {action: money * cost for action, cost in COSTS.items()}
    bandit = feint.Bandit(list(COSTS), costs=costs, budget=money * budget, explorer=FAST, seed=0)
    decisions = play(bandit, 3000, worth)
    pace = np.cumsum([one.cost for one in decisions]) / np.arange(1, 3001) / (money * budget)
    assert pace[199:].max() <= 1.05
    assert pace[-1] == pytest.approx(1, abs=0.02)
    assert bandit.pacing.spent == pytest.approx(sum(one.cost for one in decisions))
    quality = np.array(list(QUALITY.values()))
    best = -linprog(-quality, [list(COSTS.values())], [budget], [[1, 1, 1]], [1]).fun
    assert np.mean([QUALITY[one.action] for one in decisions]) > best - 0.05


def test_a_budget_holds_against_forced_exploration_with_true_probabilities():
    bandit = feint.Bandit(
        list(COSTS), costs=COSTS, budget=1.5, explorer=FAST, min_exploration=1, seed=0
    )
    expected = dict.fromkeys(COSTS, 0.0)
    for _ in range(3000):
        foreseen, decision = bandit.probabilities(), bandit.decide()
        assert decision.probabilities == foreseen
        expected["medium"] += foreseen["medium"] - (decision.action == "medium")
    assert abs(expected["medium"]) < 60
    assert bandit.pacing.spent <= 1.02 * 1.5 * 3000


def test_an_ample_budget_is_not_spent_for_its_own_sake():
    costs = {"small": 9.0, "medium": 5.0, "large": 1.0}
    bandit = feint.Bandit(list(costs), costs=costs, budget=8, explorer=FAST, seed=0)
    assert np.mean([one.cost for one in play(bandit, 1000)[500:]]) < 2


def test_budget_that_went_unspent_is_spent_later():
    bandit = feint.Bandit(list(COSTS), costs=COSTS, budget=8, explorer=FAST, seed=0)
    for _ in range(1000):
        bandit.learn(bandit.decide(actions=["small"]), QUALITY["small"])
    costs = [one.cost for one in play(bandit, 4000)]
    assert bandit.pacing.spent / 5000 == pytest.approx(8, rel=0.02)
    assert np.mean(costs[-2000:]) == pytest.approx(8, rel=0.1)


def test_a_new_budget_or_price_list_keeps_the_other_settings():
    bandit = feint.Bandit(list(COSTS), costs=COSTS, budget=8, holdout=0.1, explorer=FAST, seed=0)
    play(bandit, 100)
    bandit.budget, bandit.costs = 5, COSTS | {"large": 10}
    with pytest.raises(ValueError, match="cheapest action costs 1"):
        bandit.budget = 0.5
    assert (bandit.budget, bandit.costs["large"], bandit.lift().decisions) == (5, 10, 100)


def test_a_calls_costs_override_and_are_logged():
    bandit = feint.Bandit(list(COSTS), costs=dict.fromkeys(COSTS, 0), explorer=FAST, seed=0)
    play(bandit, 500)
    decision = bandit.decide(costs={"large": 0.5}, explore=False)
    assert decision.action == "medium"
    assert json.loads(decision.to_json())["costs"] == [0, 0, 0.5]
    assert feint.Decision.from_json(decision.to_json()).to_json() == decision.to_json()
    batch = bandit.decide_many([{}, {}], costs=np.array([[0, 1, 1], [0, 0, 0]]), explore=False)
    assert batch.to_frame()["action"].to_list() == ["small", "large"]


def test_evaluate_plays_a_bandit_with_the_logs_costs():
    logger, log = feint.Bandit(list(COSTS), explorer=FAST, min_exploration=1, seed=0), []
    for _ in range(600):
        decision = logger.decide(costs=COSTS)
        log.append(json.loads(decision.to_json()) | {"reward": QUALITY[decision.action]})
    judged = feint.evaluate(log, feint.Bandit(list(COSTS), explorer=FAST))
    assert judged.value == pytest.approx(QUALITY["small"], abs=0.06)


def test_batches_and_a_save_change_nothing():
    single, other = (
        feint.Bandit(list(COSTS), costs=COSTS, budget=5, explorer=FAST, seed=0) for _ in range(2)
    )
    for _ in range(20):
        ours, theirs = [single.decide() for _ in range(10)], other.decide_many([{}] * 10)
        assert [d.probabilities for d in ours] == [d.probabilities for d in theirs]
        single.learn_many(ours, [QUALITY[one.action] for one in ours])
        other.learn_many(theirs, [QUALITY[one.action] for one in theirs])
        other = feint.Bandit.from_bytes(other.to_bytes())
    assert other.pacing == single.pacing


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"budget": -1}, "budget is -1"),
        ({"budget": 0.5}, "cheapest action costs 1"),
        ({"budget": 2, "holdout": 0.1, "baseline": "large"}, "hold-out.* averages 2.9"),
        ({"costs": {"small": 1}}, "has no cost"),
        ({"costs": COSTS | {"large": np.nan}}, "cost of 'large' is nan"),
        ({"explorer": "uniform"}, "cannot weigh costs"),
    ],
)
def test_bad_settings_are_refused(settings, words):
    with pytest.raises(ValueError, match=words):
        feint.Bandit(list(COSTS), **{"costs": COSTS, "explorer": FAST} | settings)


def test_bad_calls_change_nothing():
    bandit, twin = (feint.Bandit(list(COSTS), budget=5, explorer=FAST, seed=0) for _ in range(2))
    for call, words in [
        (lambda: bandit.decide(), "has no cost"),
        (lambda: bandit.decide(costs={"Large": 1}), "'Large', which is not among"),
        (lambda: bandit.rank({}, 3, costs=[1, 50, 50]), "cheapest offered actions average 33"),
        (lambda: bandit.decide(costs=[1, 2]), "2 costs for 3 actions"),
        (lambda: bandit.decide(costs=[100, 200, 300]), "cheapest offered actions average 100"),
        (lambda: bandit.decide_many([{}, {}], costs=[COSTS, {}]), "Row 1: .* has no cost"),
        (lambda: bandit.decide_many(np.array([[0], [np.inf]]), costs=COSTS), "Row 1: .*inf"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
    ours, theirs = (one.decide_many([{}] * 40, costs=COSTS) for one in (bandit, twin))
    assert [(d.action, d.serial) for d in ours] == [(d.action, d.serial) for d in theirs]
    assert bandit.pacing == twin.pacing
