"""What always holds, on the default explorer. The conformance suite covers the others."""

import copy
import enum
import json
import math
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from bandit.twins import differences
from scipy import stats

import feint

ACTIONS = ["a", "b", "c"]


def game(rounds, seed=0):
    random = np.random.default_rng(seed)
    for _ in range(rounds):
        x, y = random.normal(size=2).tolist()
        context = {"x": x, "y": None if y > 1 else y, "kind": "pq"[y > 0]}
        yield context, "a" if x > 0.3 else "b" if y > 0 else "c"


def play(bandit, rounds):
    decisions = []
    for context, right in rounds:
        decisions.append(bandit.decide(context))
        bandit.learn(decisions[-1], decisions[-1].action == right)
    return decisions


def outcomes(decisions):
    return [(decision.action, decision.probabilities) for decision in decisions]


def accuracy(rounds):
    decisions = play(feint.Bandit(ACTIONS, seed=0), rounds)
    return np.mean([d.action == right for d, (_, right) in zip(decisions, rounds, strict=True)])


@pytest.fixture
def bandit():
    bandit = feint.Bandit(ACTIONS, seed=0)
    play(bandit, game(60))
    return bandit


def test_actions_are_drawn_with_the_reported_probabilities(bandit):
    bandit.min_exploration = 0.3
    chances = bandit.probabilities({"x": 1.0})
    decisions = bandit.decide_many([{"x": 1.0}] * 6000)
    counts = Counter(decision.action for decision in decisions)
    assert all(decision.probability == chances[decision.action] for decision in decisions)
    expected = [6000 * chances[action] for action in ACTIONS]
    assert stats.chisquare([counts[action] for action in ACTIONS], expected).pvalue > 0.001


def test_min_exploration_is_spread_evenly_over_those_offered(bandit):
    before = bandit.probabilities({"x": 1.0}, ["a", "b"])
    bandit.min_exploration = 0.2
    expected = {action: 0.8 * chance + 0.1 for action, chance in before.items()}
    assert bandit.probabilities({"x": 1.0}, ["a", "b"]) == pytest.approx(expected)


def test_without_exploring_the_best_estimate_is_taken(bandit):
    for context, _ in game(20, seed=1):
        decision, expected = bandit.decide(context, explore=False), bandit.expected_rewards(context)
        assert (expected[decision.action], decision.probability) == (max(expected.values()), 1)


def test_the_options_of_decide_are_keywords():
    with pytest.raises(TypeError, match="positional"):
        feint.Bandit(explorer="uniform").decide({}, ["a", "b"], False)


def test_a_ranking_has_no_repeats_and_conditional_probabilities():
    ranking = feint.Bandit(ACTIONS, seed=0).rank({}, 3)
    assert sorted(decision.action for decision in ranking) == ACTIONS
    assert [decision.slot for decision in ranking] == [0, 1, 2]
    assert [decision.probability for decision in ranking] == pytest.approx([1 / 3, 1 / 2, 1])


def test_deciding_changes_the_random_stream_and_a_count_alone(bandit):
    before = bandit.to_bytes()
    bandit.probabilities({"new": "key"}, ["new"]), bandit.expected_rewards({"x": 1e9})
    assert bandit.to_bytes() == before
    bandit.decide({"new": "key"}, ["new", "a"]), bandit.rank({}, 2), bandit.decide_many([{"z": 1}])
    changed = differences(*map(feint.Bandit.from_bytes, (before, bandit.to_bytes())))
    assert changed == {".sampler.draws", ".buffer.streams.decided", ".undecided"}


def test_a_decision_keeps_its_own_copy(bandit):
    bandit, twin = copy.deepcopy(bandit), copy.deepcopy(bandit)
    context, actions = {"x": 1.0, "deep": {"tags": ["t"], "v": np.ones(2)}}, ["a", "b"]
    twin.learn(twin.decide(context, actions), 1.0)
    decision = bandit.decide(context, actions)
    context["deep"]["v"] *= 9
    context["deep"]["tags"].clear(), context.clear(), actions.clear(), decision.context.clear()
    assert decision.context["deep"]["tags"] == ["t"]
    bandit.learn(feint.Decision.from_json(decision.to_json()), 1.0)
    assert differences(bandit, twin) == set()


@pytest.mark.parametrize("batch", [1, 25])
def test_single_calls_batches_and_simulate_agree(batch):
    contexts, labels = zip(*game(200), strict=True)
    single, many, decisions = feint.Bandit(ACTIONS, seed=3), feint.Bandit(ACTIONS, seed=3), []
    frame = pl.DataFrame(contexts)
    for first in range(0, 200, batch):
        drawn = [single.decide(context) for context in contexts[first : first + batch]]
        rewards = [d.action == label for d, label in zip(drawn, labels[first:], strict=False)]
        for decision, reward in zip(drawn, rewards, strict=True):
            single.learn(decision, reward)
        together = many.decide_many(frame[first : first + batch])
        many.learn_many(together, np.array(rewards))
        assert outcomes(together) == outcomes(drawn)
        decisions += drawn
    table = frame.with_columns(right=pl.Series(labels))
    result = feint.simulate(table, label="right", seed=3, shuffle=False, batch=batch)
    assert result.actions == [decision.action for decision in decisions]
    assert result.probabilities.tolist() == [decision.probability for decision in decisions]
    for bandit in (single, many):
        bandit.expect_columns(frame.columns)
    assert differences(single, many, result.bandit) == set()


def test_arrays_lists_and_their_batches_agree():
    rows = np.random.default_rng(0).integers(9, size=(40, 3))
    played = []
    for form in (np.float64, np.float32, np.int16, list):
        bandit = feint.Bandit(ACTIONS, seed=0)
        given = rows.tolist() if form is list else np.asfortranarray(rows, form)
        decisions = play(bandit, zip(given, ACTIONS * 20, strict=False))
        played.append(outcomes(decisions + bandit.decide_many(given)))
    assert played[1:] == played[:-1]


@pytest.mark.parametrize(
    "revive",
    [lambda b: pickle.loads(pickle.dumps(b)), lambda b: feint.Bandit.from_bytes(b.to_bytes())],
)
def test_only_a_seeded_bandit_repeats_itself_when_copied(revive):
    def draws(bandit):
        return [decision.action for decision in revive(bandit).decide_many([{}] * 60)]

    seeded, free = feint.Bandit(ACTIONS, seed=0), feint.Bandit(ACTIONS)
    assert draws(seeded) == draws(seeded)
    assert draws(free) != draws(free)
    assert revive(seeded).decide().id != revive(seeded).decide().id


def test_units_matter_only_through_rounding():
    """The history rounds features, for privacy. Now and then that moves one across a tree's cut."""
    rounds, apart = list(game(300)), []
    plain, scaled = feint.Bandit(ACTIONS, seed=0), feint.Bandit(ACTIONS[::-1], seed=0)
    for context, right in rounds[:100]:
        one, other = plain.decide(context), scaled.decide(context | {"x": 1e-3 * context["x"] - 40})
        apart.append(one.probabilities != pytest.approx(other.probabilities, abs=0.01))
        plain.learn(one, one.action == right)
        scaled.learn(other, 1e6 * (other.action == right) - 17)
    assert sum(apart) <= 5


@pytest.mark.parametrize(
    "clutter", [lambda t: f"user-{t}", lambda t: 1.7e9 + 60 * t, lambda t: 42, lambda t: None]
)
def test_an_id_a_timestamp_or_a_constant_does_little_harm(clutter):
    rounds = list(game(1500))
    cluttered = [(context | {"z": clutter(t)}, right) for t, (context, right) in enumerate(rounds)]
    assert accuracy(cluttered) > accuracy(rounds) - 0.03 > 0.75


@pytest.mark.parametrize("explorer", dict.fromkeys([feint.explorers.DEFAULT, "linucb", "squarecb"]))
def test_state_stops_growing_as_categories_and_actions_pass_through(explorer):
    bandit, sizes = feint.Bandit(explorer=explorer, seed=0), []
    turn = bandit._driver.engine.turn
    turn.features.vocabulary.budget, turn.known_actions.budget = 128, 32
    for t in range(12_000):
        decision = bandit.decide({"x": t % 7, "page": f"p{t // 3}"}, [t // 9, t // 9 + 1])
        bandit.learn(decision, t % 2)
        if t in (9000, 11_999):
            sizes.append(len(bandit.to_bytes()))
    assert sizes[1] < 1.01 * sizes[0]
    assert (turn.features.vocabulary.capacity, turn.known_actions.capacity) == (128, 32)


MISTAKES = [
    (lambda b, d: b.learn(d, math.nan), "reward is nan.*learn 0"),
    (lambda b, d: b.learn(d, -math.inf), "reward is -inf"),
    (lambda b, d: b.learn(d, 10**400), "finite"),
    (lambda b, d: b.learn(d, "1"), "reward is '1', but must be a number"),
    (lambda b, d: b.learn(d, None), "reward is None"),
    (lambda b, d: b.learn("a", 1.0), "got 'a', but needs the Decision"),
    (lambda b, d: b.decide({"x": {"v": [1, math.inf]}}), r"'x.v\[1\]' is inf.*Use None"),
    (lambda b, d: b.decide(np.array([-np.inf])), "is -inf"),
    (lambda b, d: b.rank({"x": math.inf}, 2), "'x' is inf"),
    (lambda b, d: b.rank({}, 4), "k is 4, but only 3"),
    (lambda b, d: b.rank({}, 0), "k is 0"),
    (lambda b, d: b.decide({}, []), "empty"),
    (lambda b, d: b.decide({}, ["a", "b", "a"]), "'a' is offered more than once"),
    (lambda b, d: b.decide({}, "ab"), "actions is 'ab'"),
    (lambda b, d: b.decide({}, [1, 2.5]), "2.5 is a float"),
    (lambda b, d: b.decide({}, [True]), "True is a bool"),
    (lambda b, d: b.decide({}, [["a"]]), "is a list"),
    (lambda b, d: b.decide({}, range(10**12)), "10,000 actions"),
    (lambda b, d: b.decide({}, {"a": {"price": math.inf}}), "Action 'a'.*'price' is inf"),
    (lambda b, d: b.decide(np.zeros(100_001)), "100,000 features"),
    (lambda b, d: b.decide_many([{}, {"x": math.inf}]), "Row 1: Feature 'x' is inf"),
    (lambda b, d: b.decide_many([{}, {}, "text"]), "Row 2: The context is 'text'"),
    (lambda b, d: b.decide_many(pd.DataFrame({"x": [1, math.inf]})), "Row 1"),
    (lambda b, d: b.decide_many({"x": 1}), "For one context, use decide"),
    (lambda b, d: b.decide_many(np.ones(3)), "2-D array"),
    (lambda b, d: b.learn_many([d, d], [1.0, math.nan]), "Row 1: The reward is nan"),
    (lambda b, d: b.learn_many([d, None], [1.0, 1.0]), "Row 1: learn got None"),
    (lambda b, d: b.learn_many([d, d], [1.0]), "2 decisions but 1 rewards"),
    (lambda b, d: setattr(b, "min_exploration", 1.5), "min_exploration is 1.5"),
    (lambda b, d: feint.Bandit(explorer="linucd"), "Did you mean 'linucb'"),
    (lambda b, d: feint.Bandit(explorer="linucb:alpha=-1"), "alpha is -1"),
    (lambda b, d: feint.Bandit(explorer="linucb:alpha=big"), "must be a number"),
    (lambda b, d: feint.Bandit(explorer="linucb:alfa=1"), "Did you mean 'alpha'"),
    (lambda b, d: feint.Bandit(seed=-1), "seed is -1"),
    (lambda b, d: feint.Bandit().decide(), "no actions"),
    (lambda b, d: feint.Decision.from_json("{}"), "not what Decision.to_json"),
    (
        lambda b, d: feint.Decision.from_json(
            json.dumps(json.loads(d.to_json()) | {"action": "z"})
        ),
        "'z' is not among its actions",
    ),
]


def test_bad_input_is_named_and_changes_nothing(bandit):
    decision = bandit.decide({"x": 0.5})
    before = bandit.to_bytes()
    for mistake, message in MISTAKES:
        with pytest.raises((TypeError, ValueError), match=message):
            mistake(bandit, decision)
        assert bandit.to_bytes() == before, message


@pytest.mark.parametrize("recipe", ["linucb:alpha=0.3", feint.explorers.LinUCB(alpha=0.3)])
def test_a_trained_bandits_explorer_starts_afresh_in_another(recipe):
    trained = feint.Bandit(ACTIONS, explorer=recipe, seed=0)
    first = play(trained, game(60))
    again = feint.Bandit(
        ACTIONS, explorer=feint.Bandit.from_bytes(trained.to_bytes()).explorer, seed=0
    )
    assert outcomes(play(again, game(60))) == outcomes(first)


def test_the_limits_themselves_are_allowed():
    bandit = feint.Bandit(seed=0)
    for context, actions in [(np.arange(100_000.0), ["a", "b"]), ({"x": 1.0}, range(10_000))]:
        for reward in (0, 1):
            decision = bandit.decide(context, actions)
            bandit.learn(decision, reward)
        assert sum(decision.probabilities.values()) == pytest.approx(1)


class Plan(str, enum.Enum):  # noqa: UP042
    BASIC = "basic"
    PRO = "pro"


@pytest.mark.parametrize("actions", [list(Plan), np.array(["p", "q"]), np.arange(2), [1, "1"]])
def test_actions_of_any_kind_are_themselves_after_json_a_save_and_a_pickle(actions):
    bandit = feint.Bandit(actions, explorer="linucb", seed=0)
    for _ in range(30):
        decision = pickle.loads(pickle.dumps(bandit.decide()))
        revived = feint.Decision.from_json(decision.to_json())
        assert (revived, revived.time) == (decision, decision.time)
        bandit.learn(revived, decision.action == actions[1])
    assert bandit.probabilities()[actions[1]] == 1
    assert feint.Bandit.from_bytes(bandit.to_bytes()).probabilities() == bandit.probabilities()
