"""What the default explorer promises, on problems whose answers are known."""

import json
from unittest.mock import Mock

import numpy as np
import pytest

import feint
from feint.explorers.parts.learned_weights import read_weights, weights_file
from feint.explorers.parts.rule import SIGNALS, Rule, RuleWeights, upper_confidence
from feint.models import Turn
from feint.models.bayes.refit import Refit
from feint.models.bayes.settings import SHIPPED


def play(bandit, rounds, chances, random, context=dict, pay=float):
    """`chances(context)` gives each offered action's chance of paying. Returns the decisions."""
    decisions = []
    for _ in range(rounds):
        seen = context()
        offered = chances(seen)
        decisions.append(decision := bandit.decide(seen, list(offered)))
        bandit.learn(decision, pay(random.random() < offered[decision.action]))
    return decisions


def share(decisions, best):
    return np.mean([decision.action == best(decision.context) for decision in decisions])


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_it_forgets_and_tries_a_new_action(random):
    bandit = feint.Bandit(seed=0)
    play(bandit, 4000, lambda _: {"a": 0.6, "b": 0.3}, random)
    play(bandit, 3000, lambda _: {"a": 0.1, "b": 0.3, "c": 0.9}, random)
    assert bandit.probabilities({}, ["a", "b", "c"])["c"] > 0.8


def test_it_tries_a_new_action_though_nothing_else_changed():
    def run(seed):
        bandit, random = feint.Bandit(seed=0), np.random.default_rng(seed)
        play(bandit, 10_000, lambda _: {"a": 0.6, "b": 0.3}, random)
        later = play(bandit, 1000, lambda _: {"a": 0.6, "b": 0.3, "c": 0.8}, random)
        assert share(later, lambda _: "c") >= 0.01
        return share(later[500:], lambda _: "c")

    assert np.mean([*map(run, range(8))]) > 0.8  # Now and then its first rewards are unlucky.


def test_a_new_action_s_first_luck_does_not_keep_it_in_the_lead(random):
    bandit, old = feint.Bandit(seed=0), {"a": 0.3, "b": 0.05}
    play(bandit, 20_000, lambda _: old, random, pay=lambda won: won + random.random() / 10)
    for _ in range(12):
        bandit.learn(bandit.decide({}, ["c"]), 1.0)
    later = play(bandit, 400, lambda _: old | {"c": 0.05}, random)
    assert share(later[200:], lambda _: "a") > 0.9
    lucky = bandit._driver.engine.turn.action_names.index("c")
    assert {row for _, row, _ in bandit.explorer.regime_changes()} <= {lucky}  # The rest is kept.


def test_it_tries_a_new_action_though_most_have_been_poor(random):
    bandit, old = feint.Bandit(seed=0), {f"poor-{i}": 0.05 for i in range(20)} | {"fair": 0.6}
    play(bandit, 5000, lambda _: old, random)
    later = play(bandit, 2500, lambda _: old | {"new": 0.9}, random)
    assert share(later[2000:], lambda _: "new") > 0.9


def test_it_follows_a_swap_of_the_right_actions(random):
    def context():
        return {"x": random.normal()}

    def chances(sign):
        return lambda c: {
            "up": 0.2 + 0.6 * (sign * c["x"] > 0),
            "down": 0.8 - 0.6 * (sign * c["x"] > 0),
        }

    bandit = feint.Bandit(seed=0)
    play(bandit, 3000, chances(1), random, context)
    later = play(bandit, 600, chances(-1), random, context)
    assert share(later[200:], lambda c: "up" if c["x"] < 0 else "down") > 0.85


@pytest.mark.parametrize("others", ["", "cdefgh"])
def test_it_finds_an_idle_action_that_got_better(others, random):
    bandit, rest = feint.Bandit(seed=0), {"a": 0.5} | dict.fromkeys(others, 0.1)
    play(bandit, 2000, lambda _: rest | {"b": 0.1}, random)
    play(bandit, 8000, lambda _: rest | {"b": 0.9}, random)
    assert bandit.probabilities({}, [*rest, "b"])["b"] > 0.8


def test_forced_exploration_is_not_taken_for_late_rewards(random):
    prompt, late = (feint.Bandit(["a", "b"], min_exploration=0.3, seed=0) for _ in range(2))
    for _ in range(100):
        decision = prompt.decide({})
        prompt.probabilities({"other": 1})
        prompt.learn(decision, float(decision.action == "a"))
    late.learn_many(decisions := late.decide_many([{}] * 100), [d.action == "a" for d in decisions])
    assert prompt._driver.engine.turn.delay == 0
    assert late._driver.engine.turn.delay > 50


def test_a_rare_segment_gets_its_own_action_in_a_long_run(random):
    def context():
        return {"x": random.normal(), "segment": "rare" if random.random() < 0.01 else "usual"}

    def chances(c):
        return {"a": 0.1, "b": 0.8} if c["segment"] == "rare" else {"a": 0.6, "b": 0.1}

    for seed in range(3):
        play(bandit := feint.Bandit(seed=seed), 12_000, chances, random, context)
        assert bandit.probabilities({"x": 0.0, "segment": "rare"}, ["a", "b"])["b"] > 0.8


@pytest.mark.parametrize(
    "chances",
    [{"a": 0.7, "b": 0.9}, {"a": 0.75, "b": 0.9, "c": 0.1}, {"a": 0.05, "b": 0.15, "c": 0.05}],
)
def test_it_does_not_assume_that_one_action_is_right(chances, random):
    for seed in range(5):
        decisions = play(feint.Bandit(seed=seed), 3000, lambda _: chances, random)
        assert share(decisions[2000:], lambda _: "b") > 0.8


def test_it_prefers_rare_large_rewards_when_they_are_worth_more(random):
    bandit = feint.Bandit(["cheap", "dear"], seed=0)
    for _ in range(3000):
        decision = bandit.decide({})
        chance, price = (0.5, 1.0) if decision.action == "cheap" else (0.15, 10.0)
        bandit.learn(decision, (random.random() < chance) * price * random.lognormal(0, 0.8))
    assert bandit.probabilities({})["dear"] > 0.8
    assert bandit.expected_rewards({})["dear"] == pytest.approx(1.5 * np.exp(0.32), rel=0.25)


def test_before_much_is_known_dear_offers_are_expected_to_sell_less(random):
    """All four sold once in ten tries, but a priori it is their revenues that are alike."""
    prices = {f"at {price}": {"price": price} for price in (5, 10, 15, 20)}
    bandit = feint.Bandit(prices, seed=0)
    for t in range(40):
        name, features = [*prices.items()][t % 4]
        bandit.learn(bandit.decide({}, {name: features}), features["price"] * (t // 4 == 3))
    expected = bandit.expected_rewards({})
    assert 1 < expected["at 20"] / expected["at 5"] < 3


def test_doubt_about_a_shared_effect_is_no_doubt_about_the_choice(random):
    bandit = feint.Bandit(["a", "b"], min_exploration=0.9, seed=0)
    for x in random.normal(size=(3000, 10)):
        bandit.learn(bandit.decide(x), x.sum() + 3 * random.normal())
    far = np.full(10, 2.5)
    bandit.probabilities(far)
    turn = bandit._driver.engine.turn
    assert turn.diagnostics.common_variance > turn.variances[:2].max()


def test_correlated_features_do_not_widen_the_intervals(random):
    bandit = feint.Bandit(["a", "b"], min_exploration=0.9, seed=0)
    for level in random.normal(size=3000):
        bandit.learn(bandit.decide(level + 0.05 * random.normal(size=30)), level + random.normal())
    found = bandit.estimates(np.ones(30))["a"]
    assert found.low < 1 < found.high < found.low + 0.5


def test_contexts_that_repeat_exactly_keep_the_posterior_finite():
    bandit = feint.Bandit(["a", "b", "c"], seed=0)
    for t in range(1, 13_000):
        decision = bandit.decide({"user": f"user-{t}", "visits": t % 11, "plan": "pq"[t % 2]})
        bandit.learn(decision, decision.action == "ab"[t % 2])
    assert np.isfinite(bandit.explorer.model.base.predictor.coefficients.factors).all()


def test_it_follows_a_change_in_the_size_of_sales_alone():
    def run(seed):
        bandit, random, chosen = feint.Bandit([0, 1, 2], seed=seed), np.random.default_rng(seed), []
        for t in range(2000):
            chosen.append((decision := bandit.decide({})).action)
            size = 49 if decision.action == (t >= 900) else 9
            bandit.learn(decision, size * (random.random() < 0.25))
        return chosen[1700:].count(1) / 300

    assert np.mean([*map(run, range(12))]) > 0.75


def test_sales_with_a_heavy_tail_are_no_change(random):
    bandit = feint.Bandit(["a", "b"], seed=0)
    play(
        bandit,
        20_000,
        lambda _: {"a": 0.3, "b": 0.2},
        random,
        pay=lambda won: won * random.lognormal(0, 1.3),
    )
    assert bandit.explorer.regime_changes() == []


def test_it_learns_a_curve_among_useless_features(random):
    def context():
        return dict(zip("xyabcdefgh", random.normal(size=10), strict=True))

    def best(c):
        return "in" if c["x"] ** 2 + c["y"] ** 2 < 1.4 else "out"

    def chances(c):
        return {action: float(action == best(c)) for action in ("in", "out")}

    decisions = play(feint.Bandit(seed=0), 1200, chances, random, context)
    assert share(decisions[800:], best) > 0.92


def test_it_takes_in_a_feature_that_comes_late(random):
    bandit = feint.Bandit(seed=0)
    play(bandit, 12_000, lambda _: {"a": 0.5, "b": 0.5}, random, lambda: {"x": random.normal()})
    later = play(
        bandit,
        9000,
        lambda c: {action: 0.8 if action == c["hint"] else 0.2 for action in "ab"},
        random,
        lambda: {"x": random.normal(), "hint": "ab"[random.integers(2)]},
    )
    assert share(later[-2000:], lambda c: c["hint"]) > 0.9


def test_it_notices_the_first_reward_after_a_long_silence(random):
    bandit = feint.Bandit(seed=0)
    play(bandit, 10_000, lambda _: {"a": 0.0, "b": 0.0}, random)
    later = play(bandit, 1500, lambda _: {"a": 0.05, "b": 0.3}, random)
    assert share(later[1000:], lambda _: "b") > 0.8


@pytest.mark.parametrize("outlier", [1e9, -1e9, 1e50])
@pytest.mark.parametrize("before", [50, 9000])
def test_one_wild_reward_does_not_wreck_it(outlier, before, random):
    def context():
        return {"x": random.normal()}

    def chances(c):
        return {"up": 0.1 + 0.8 * (c["x"] > 0), "down": 0.9 - 0.8 * (c["x"] > 0)}

    bandit = feint.Bandit(seed=0)
    play(bandit, before, chances, random, context)
    bandit.learn(bandit.decide(context()), outlier)
    later = play(bandit, 1000, chances, random, context)
    assert share(later[500:], lambda c: "up" if c["x"] > 0 else "down") > 0.9


def test_an_interrupted_refit_is_made_again(random, monkeypatch):
    bandit, chances = feint.Bandit(seed=0), {"a": 0.1, "b": 0.9}
    play(bandit, 200, lambda _: chances, random)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Refit, "run", Mock(side_effect=KeyboardInterrupt))
        play(bandit, 200, lambda _: chances, random)
    play(bandit, 1, lambda _: chances, random)
    assert bandit.probabilities({})["b"] > 0.9


def test_the_rule_is_its_formula(random):
    weights = RuleWeights(*(random.normal(0, 0.3, layer.shape) for layer in upper_confidence()))
    rule, turn = Rule(weights), Turn()
    turn.offered, turn.means[:2], turn.variances[:2] = 2, (0.6, 0.5), (0.01, 0.03)
    turn.diagnostics.noise, turn.diagnostics.prior_variance, turn.diagnostics.rounds = 0.2, 0.1, 30
    rule.distribute(turn)
    signals = dict(zip(SIGNALS, rule.signals, strict=True))  # Those of the last action.
    assert (signals["share of doubt"], signals["gap"]) == pytest.approx((0.75, 1 / 3))
    hidden = np.maximum(rule.signals @ weights.hidden, 0)
    bonus = np.exp(hidden @ weights.output + weights.bonus @ rule.signals)
    assert rule.scores[1] == pytest.approx(bonus * np.sqrt(0.03) - 0.1, abs=1e-5)
    assert rule.temperatures[1] == pytest.approx(0.2 * np.exp(weights.temperature @ rule.signals))
    odds = np.exp((rule.scores[:2] - rule.scores[:2].max()) / rule.temperatures[:2])
    assert turn.probabilities[:2] == pytest.approx(odds / odds.sum())


def test_an_action_that_has_seldom_paid_gets_the_larger_bonus():
    rule, turn = Rule(upper_confidence()), Turn()
    turn.offered, turn.rows[:4], turn.variances[:4] = 4, (1, 2, 3, 4), 0.01
    turn.diagnostics.personal_share, turn.diagnostics.rounds = 0.8, 400
    successes = np.array([0, 3, 8, 99])
    rewards = 0.2 * (np.arange(100) < successes[:, None])
    turn.plays[1:5], turn.reward_means[1:5] = 100, rewards.mean(axis=1)
    turn.reward_squares[1:5] = 100 * rewards.var(axis=1)
    rule.distribute(turn)
    assert rule.scores[:4] == pytest.approx(0.1 * np.exp(1.9 * 0.4 / np.sqrt(1 + successes)))


def test_it_finds_each_of_many_actions_that_suit_one_cluster_each(random):
    centres, bandit, found = random.normal(size=(16, 12)), feint.Bandit(list(range(16)), seed=0), []
    for right in random.integers(16, size=2500).tolist():
        decision = bandit.decide(centres[right] + 0.5 * random.normal(size=12))
        bandit.learn(decision, float(decision.action == right))
        found.append(right if decision.action == right else -1)
    assert set(found[-500:]) >= set(range(16))


def test_a_saved_bandit_carries_its_weights(tmp_path, random):
    path = tmp_path / "hot.weights"
    weights = read_weights(SHIPPED)._replace(rule=upper_confidence(temperature=1e4))
    path.write_bytes(weights_file(weights, {}))
    bandit = feint.Bandit(explorer=f"learned:weights={path}", seed=0)
    play(bandit, 50, lambda _: {"a": 0.5, "b": 0.5}, random)
    bandit.save(tmp_path / "model")
    path.unlink()
    # So high a temperature evens the two out, as the shipped weights would not.
    assert feint.load(tmp_path / "model").probabilities({})["b"] == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize(
    "damage",
    [{"rule": {"hidden": [[1.0]]}}, {"hyperpriors": {}}, {"settings": {}}, {"format": "other"}],
)
def test_damaged_weights_are_refused(tmp_path, damage):
    path = tmp_path / "damaged.weights"
    path.write_text(json.dumps(json.loads(SHIPPED.read_text()) | damage))
    with pytest.raises(ValueError, match="damaged"):
        feint.Bandit(explorer=f"learned:weights={path}")
