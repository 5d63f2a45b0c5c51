import pickle

import numpy as np
import pytest
from policies.policy_worlds import World, every_stump, random_examples
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import BayesianRidge, LogisticRegression

import feint
from feint import conformance, explorers
from feint.conformance.games import messy_game, play, require_same
from feint.models.policies import _history
from feint.policies import Functions, Lookup, Regressor, Stumps


class Hunches(Functions):
    functions = (
        lambda context, actions: "ab"[context.get("x", 0) > 0],
        lambda context, actions: {"a": 0.25, "c": 0.75},
        lambda context, actions: None,
        lambda context, actions: actions[0],
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_stump_oracle_is_exact(seed):
    random = np.random.default_rng(seed)
    examples = random_examples(random, 1 + seed, seed % 4, 1 + seed % 5, ragged=seed % 3)
    plays, stumps = every_stump(examples), Stumps()
    for rewards in [*random.normal(size=(10, plays.shape[1])), np.zeros(plays.shape[1])]:
        found = stumps.play(stumps.argmax(examples, rewards), examples)
        assert np.isclose(plays, found).all(axis=1).any()
        assert found @ rewards == pytest.approx((plays @ rewards).max())


@pytest.mark.parametrize("values", [(1.0, 1.001), (-1.7e308, 1.7e308), (0, 5e-324)])
def test_a_stump_splits_any_two_numbers_that_the_history_tells_apart(values):
    bandit = feint.Bandit(["low", "high"], explorer="epoch-greedy", seed=0)
    for side in [0, 1] * 100:
        decision = bandit.decide({"x": values[side]})
        bandit.learn(decision, decision.action == ["low", "high"][side])
    assert [max(p, key=p.get) for p in (bandit.probabilities({"x": x}) for x in values)] == [
        "low",
        "high",
    ]


LOOKUP = Lookup("sky", [{"sun": "a", "snow": "b"}, {"sun": "new", "fog": "a"}, {"snow": 3}, {}])


@pytest.mark.parametrize("policies", [Stumps(), LOOKUP, Hunches(), Regressor()], ids=type)
def test_the_bandit_plays_what_the_solver_planned(policies):
    """The per-round path and the oracle's agree, with gaps, late keys and changing offers."""
    bandit = feint.Bandit(explorer=explorers.ILTCB(policies, scale=0.01), seed=0)
    explorer, game = bandit.explorer, messy_game(64)
    play(bandit, game)
    for context, rewards in game[-10:]:
        before = explorer.history.examples().counts.copy()
        decision = bandit.decide(context, list(rewards))
        bandit.learn(decision, 0.5)
        examples = explorer.history.examples()
        at = (examples.counts - np.pad(before, (0, len(examples) - len(before)))).argmax()
        plays = [w * explorer.policies.play(p, examples) for p, w in explorer.mixture.items()]
        planned = sum(plays)[examples.pair_starts[at] : examples.pair_starts[at + 1]]
        planned += explorer.uniform_share * (1 / len(rewards) - planned)
        assert [decision.probabilities[a] for a in decision.offer.actions] == pytest.approx(planned)
    if policies.listed:
        rewards, everyone = examples.rewards, range(policies.listed)
        earned = [explorer.policies.play(policy, examples) @ rewards for policy in everyone]
        assert explorer.policies.scorer(everyone, examples)(rewards) == pytest.approx(earned)


@pytest.mark.parametrize(
    "kind", [explorers.Exp4P, explorers.PolicyElimination, explorers.RandomizedUCB]
)
def test_functions_conform(kind):
    conformance.check(kind(Hunches()))


def test_a_regressor_conforms():
    conformance.check("epoch-greedy:policies=regressor")


def test_functions_and_tables_of_the_same_policies_play_alike():
    def chances(listed):
        world = World()
        functions = [lambda context, _, t=t: t[context["cell"]] for t in world.tables]
        policies = world.policies if listed else Functions(functions)
        bandit = feint.Bandit(range(3), explorer=explorers.Exp4(policies), seed=0)
        return np.array([chances for _, chances, *_ in world.play(bandit, 100)])

    assert chances(True) == pytest.approx(chances(False))


@pytest.mark.parametrize("estimator", ["tree", BayesianRidge(), ExtraTreesRegressor(2)], ids=str)
def test_any_regressor_is_saved_and_resumes(estimator):
    explorer, game = explorers.EpochGreedy(Regressor(estimator), growth=0.5), messy_game()
    bandit = feint.Bandit(explorer=explorer, seed=0)
    play(bandit, game[:30])
    loaded = feint.Bandit.from_bytes(bandit.to_bytes())
    require_same(play(loaded, game[30:]), play(bandit, game[30:]), "Loaded")


def test_a_regressor_tells_more_than_two_actions_apart():
    days = [{"sky": sky, "wear": sky * 2} for sky in "abcd"] * 200
    played = feint.simulate(days, label="wear", explorer="epoch-greedy:policies=regressor")
    assert played.rewards[played.probabilities == 1][-100:].all()


class Homemade(RegressorMixin, BaseEstimator):
    def fit(self, inputs, targets):
        return self


def first_offered(context, actions):
    return actions[0]


@pytest.mark.parametrize("policies", [Functions([first_offered]), Regressor(Homemade())], ids=type)
def test_users_code_is_pickled_but_never_saved(policies):
    bandit = feint.Bandit(["a", "b"], explorer=explorers.Exp4(policies))
    with pytest.raises(TypeError, match=r"(?i)pickle the bandit"):
        bandit.to_bytes()
    assert pickle.loads(pickle.dumps(bandit)).probabilities() == {"a": 0.5, "b": 0.5}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Lookup("sky", []), "one or more mappings"),
        (lambda: Lookup("sky", [{None: "a"}]), "the key None"),
        (lambda: Lookup("sky", [{"sun": 1.5}]), "the action 1.5"),
        (lambda: Functions(["a"]), "one or more functions"),
        (lambda: Regressor(LogisticRegression()), "must be a scikit-learn regressor"),
        (
            lambda: feint.Bandit(
                ["a"], explorer=explorers.Exp4(Functions([lambda *_: {"a": 2}]))
            ).decide(),
            "Function 0 returned {'a': 2}",
        ),
    ],
)
def test_bad_classes_are_refused(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_the_history_merges_what_a_class_cannot_tell_apart():
    world = World()
    bandit = feint.Bandit(range(3), explorer=explorers.ILTCB(world.policies), seed=0)
    list(world.play(bandit, 200))
    examples = bandit.explorer.history.examples()
    assert (len(examples), examples.rounds) == (4, 200)


@pytest.mark.parametrize("budget", ["MOST_PAIRS", "MOST_ENTRIES"])
def test_the_history_keeps_the_latest_rounds_within_its_budget(budget, monkeypatch):
    monkeypatch.setattr(_history, budget, 100)
    bandit, gains = feint.Bandit(["a", "b"], explorer="iltcb", seed=0), []
    for t in range(500):
        decision = bandit.decide({"t": t, "again": t})
        bandit.learn(decision, 10 * (t % 2) + 5)
        gains.append(t % 2 / decision.probability)
    examples = bandit.explorer.history.examples()
    assert 25 <= len(examples) <= 50
    assert examples.values[::2].tolist() == list(range(500 - len(examples), 500))
    assert examples.gains.reshape(-1, 2).sum(axis=1) == pytest.approx(gains[-len(examples) :])


def test_estimates_and_greedy_decisions_follow_the_context():
    days = [{"sky": "snow", "wear": "coat"}, {"sky": "sun", "wear": "cap"}] * 200
    bandit = feint.simulate(days, label="wear", explorer="iltcb").bandit
    chosen = [bandit.decide({"sky": sky}, explore=False).action for sky in ("snow", "sun")]
    assert chosen == ["coat", "cap"]
