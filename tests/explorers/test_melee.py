"""MÊLÉE at play: its calibration, its meta-features and its policy, each against a slow twin."""

import json
import math

import numpy as np
import polars as pl
import pytest
from scipy import optimize, special, stats
from sklearn.calibration import _sigmoid_calibration

import feint
from feint.bandit import read_offer
from feint.explorers.melee import Melee
from feint.explorers.parts import platt
from feint.explorers.parts.melee_policy import SHAPE, TERMS, greedy_weights, weights_file
from feint.explorers.parts.platt import Platt

ACTIONS = ["a", "b", "c"]


def examples(count, seed=0):
    """Contexts, each with the right action: mostly that of its largest feature."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, 3))
    rights = (rows + 0.5 * random.normal(size=rows.shape)).argmax(axis=1)
    return [
        (dict(zip("xyz", r, strict=True)), ACTIONS[a]) for r, a in zip(rows, rights, strict=True)
    ]


def play(bandit, rounds):
    decisions = []
    for context, right in rounds:
        decisions.append(bandit.decide(context))
        bandit.learn(decisions[-1], decisions[-1].action == right)
    return [(decision.action, decision.probability) for decision in decisions]


def best_chances(margins, rewards, precision, offsets=True):
    """By example and action, from a general optimiser."""
    wins, losses = rewards.sum(), (1 - rewards).sum()
    targets = rewards * (wins + 1) / (wins + 2) + (1 - rewards) / (losses + 2)

    def logits(curve):
        return curve[0] * margins + curve[1] + offsets * curve[2:]

    def loss(curve):
        prior = precision * ((curve[0] - 4) ** 2 + curve[1] ** 2) + curve[2:] @ curve[2:]
        return (np.logaddexp(0, logits(curve)) - targets * logits(curve)).sum() + prior / 2

    found = optimize.minimize(loss, np.zeros(2 + margins.shape[1]), tol=1e-9)
    return special.expit(logits(found.x))


def centred(scores):
    return scores - scores.mean(axis=1, keepdims=True)


def chances(curve, margins):
    """The actions of `margins` have the rows from 1 on."""
    return np.array([[curve.chance(m, row) for row, m in enumerate(one, 1)] for one in margins])


def fitted(scores, rewards):
    curve = Platt()
    curve.resize(0, 8)
    curve.fit_labelled(scores, rewards, 1 + np.arange(scores.shape[1]))
    return chances(curve, centred(scores))


@pytest.mark.parametrize("sign", [1, -1])
def test_two_actions_get_scikit_learns_platt_scaling_of_their_margin(sign):
    random = np.random.default_rng(0)
    scores = random.random((2000, 2))
    margins = scores[:, 1] - scores[:, 0]
    second = random.random(2000) < special.expit(sign * 4 * (margins - 0.3))
    a, b = _sigmoid_calibration(margins, second)
    found = fitted(scores, np.eye(2)[second.astype(int)])
    assert found[:, 1] == pytest.approx(special.expit(-a * margins - b), abs=2e-3)


@pytest.mark.parametrize(
    ("scores", "rewards"),
    [
        ([[0.5, 0.5]] * 3, [[0, 1], [0, 1], [1, 0]]),
        ([[0.1, 0.8], [0.9, 0.2]], [[0, 1], [1, 0]]),
        ([[0.2, 0.4, 0.9]], [[0, 0, 0]]),
        ([[-300, 250], [400, -200]], [[1, 0.1], [0, 0.8]]),
        ([[0.7]], [[1]]),
    ],
)
def test_platt_scaling_finds_the_minimum_on_awkward_pairs(scores, rewards):
    scores, rewards = np.array(scores, float), np.array(rewards, float)
    expected = best_chances(centred(scores), rewards, platt.FAINT)
    assert fitted(scores, rewards) == pytest.approx(expected, abs=2e-3)


def test_observed_rewards_calibrate_on_the_latest_and_never_reverse_the_model():
    random, curve = np.random.default_rng(0), Platt()
    curve.resize(0, 2)
    scores = random.random(400)
    rewards = 1.0 * (random.random(400) < scores**3)
    for pair in zip(scores.tolist(), rewards.tolist(), strict=True):
        curve.observe(*pair)
    curve.fit_observed()
    margins = scores[-256:, None] - 0.5
    expected = best_chances(margins, rewards[-256:, None], platt.FIRM, offsets=False)
    assert chances(curve, margins) == pytest.approx(expected, abs=1e-3)
    for score in scores.tolist():
        curve.observe(score, 1.0 - score)
    curve.fit_observed()
    assert curve.chance(0.4, 1) > curve.chance(-0.4, 1)


def test_labelled_examples_are_scored_again_as_the_model_changes():
    labelled = examples(30, seed=1)
    bandit = feint.Bandit(ACTIONS, explorer=Melee(labelled=labelled), seed=0)
    order = read_offer(ACTIONS).actions
    rewards = np.array([[1.0 * (action == right) for action in order] for _, right in labelled])
    for seed in range(2, 5):
        play(bandit, examples(5, seed))
        estimates = (bandit.expected_rewards(context) for context, _ in labelled)
        margins = centred(np.array([[each[action] for action in order] for each in estimates]))
        assert chances(bandit.explorer.platt, margins) == pytest.approx(
            best_chances(margins, rewards, platt.FAINT), abs=2e-3
        )


def test_calibration_can_overrule_the_models_ranking():
    labelled = [({}, "c")] * 24 + [({}, "a"), ({}, "b")] * 3
    bandit = feint.Bandit(ACTIONS, explorer=Melee(weights=greedy_weights(), labelled=labelled))
    bandit.fit([{"action": action, "reward": float(action == "a")} for action in ACTIONS])
    estimates = bandit.expected_rewards({})
    assert estimates["a"] > estimates["c"] and bandit.probabilities({})["c"] == 1


def test_labelled_rewards_in_any_units_act_as_right_actions():
    labelled = examples(30, seed=1)
    priced = [(x, {a: 50.0 if a == right else -10.0 for a in ACTIONS}) for x, right in labelled]
    one, other, neither = (
        play(feint.Bandit(ACTIONS, explorer=Melee(labelled=given), seed=0), examples(100))
        for given in (labelled, priced, ())
    )
    assert one == other != neither


def test_examples_that_name_no_offered_action_are_reported_once(caplog):
    bandit = feint.Bandit(ACTIONS, explorer=Melee(labelled=[({"x": 1}, "A")]), seed=0)
    plain = feint.Bandit(ACTIONS, explorer="melee", seed=0)
    assert play(bandit, examples(50)) == play(plain, examples(50))
    assert caplog.text.count("No labelled example names an offered action") == 1


def test_the_action_is_the_best_by_the_weights_on_the_papers_features():
    weights = np.random.default_rng(0).normal(size=SHAPE)
    bandit = feint.Bandit(ACTIONS, explorer=Melee(mu=0.3, weights=weights), seed=0)
    history = {action: [] for action in ACTIONS}
    for t, (context, right) in enumerate(examples(120)):
        if t >= 20:  # By now the rewards' range is known, and nothing ties.
            scores = np.array(list(bandit.expected_rewards(context).values()))
            if ((scores <= 0) | (scores >= 1)).any():  # Clipped, so not the model's own.
                continue
            chance = chances(bandit.explorer.platt, [scores - 0.5])[0]
            plays = [*map(len, history.values())]
            own = {
                "probability": chance / chance.sum(),
                "greedy": scores == scores.max(),
                "share": np.array(plays) / sum(plays),
                "mean": [np.mean(seen or [0]) for seen in history.values()],
                "variance": [4 * np.var(seen or [0]) for seen in history.values()],
                "chance": chance,
                "novelty": (np.array(plays) + 1.0) ** -0.5,
            }
            time = math.log(sum(plays) + 1, 3000)
            by_term = weights @ [1, stats.entropy(chance, base=3), time, 1 / 3, 0]
            terms = [np.prod([own[name] for name in term.split("*")], axis=0) for term in TERMS]
            best = ACTIONS[np.argmax(by_term @ terms)]
            expected = {a: 1 - 0.3 + 0.3 / 3 if a == best else 0.3 / 3 for a in ACTIONS}
            assert bandit.probabilities(context) == pytest.approx(expected)
        ((action, _),) = play(bandit, [(context, right)])
        history[action].append(1.0 * (action == right))
    assert bandit.rounds > 80


def test_greedy_weights_play_as_greedy_does():
    calibrated = feint.simulate("wine", explorer=Melee(weights=greedy_weights()))
    assert calibrated.actions == feint.simulate("wine", explorer="greedy").actions


def test_with_banditron_mistakes_fall_toward_the_floor_that_mu_sets():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=20_000)
    frame = pl.DataFrame(np.eye(3)[labels] + 0.3 * random.random((len(labels), 3)))
    table, explorer = frame.with_columns(y=labels), "melee:model=banditron,mu=0.15"
    # One run's mistakes come in bursts, so the rate is that of several.
    runs = [feint.simulate(table, label="y", explorer=explorer, seed=seed) for seed in range(5)]
    mistakes, floor = 1 - np.mean([run.rewards for run in runs], axis=0), 0.15 * 2 / 3
    assert mistakes[:200].mean() > floor + 0.05
    assert mistakes[-10_000:].mean() == pytest.approx(floor, abs=0.02)


def test_a_saved_bandit_carries_its_weights_and_examples(tmp_path):
    path = tmp_path / "own.weights"
    path.write_bytes(weights_file(np.random.default_rng(0).normal(size=SHAPE), {}))
    assert (
        feint.simulate("iris", explorer=f"melee:weights={path}").actions
        != feint.simulate("iris", explorer="melee").actions
    )
    bandit = feint.Bandit(ACTIONS, explorer=Melee(0.1, "sgd", path, examples(30, 1)), seed=0)
    play(bandit, examples(20, 2))
    bandit.save(tmp_path / "bandit.feint")
    path.unlink()
    assert play(feint.load(tmp_path / "bandit.feint"), examples(99)) == play(bandit, examples(99))


def test_labelled_examples_give_one_behaviour_however_it_is_driven():
    explorer, rounds = Melee(labelled=examples(30, 1)), examples(200)
    rows = [context | {"right": right} for context, right in rounds]
    simulated = feint.simulate(rows, label="right", explorer=explorer, shuffle=False)
    called = play(feint.Bandit(ACTIONS, explorer=explorer, seed=0), rounds)
    assert simulated.actions == [action for action, _ in called]


def test_calibration_leaves_what_action_features_teach_as_it_is():
    actions = {action: {"size": size} for size, action in enumerate(ACTIONS)}
    estimates = []
    for labelled in (examples(30, 1), ()):
        bandit = feint.Bandit(actions, explorer=Melee(mu=1.0, labelled=labelled), seed=0)
        play(bandit, examples(40))
        estimates.append(bandit.expected_rewards({"x": 1.0}, {"new": {"size": 0.5}}))
    assert estimates[0] == estimates[1]


GOOD = json.loads(weights_file(greedy_weights(), {}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "damaged"),
        (b"\xff\xfe\x00", "damaged"),
        (b"[" * 100_000, "damaged"),
        (json.dumps(GOOD).encode()[:-9], "damaged"),
        (json.dumps(GOOD | {"format": "other"}).encode(), "damaged"),
        (json.dumps(GOOD | {"weights": {}}).encode(), "damaged"),
        (json.dumps(GOOD).replace("1.0", "1e300").encode(), "finite"),
        (json.dumps(GOOD | {"version": 2, "weights": 0}).encode(), "version 2.*Upgrade"),
    ],
    ids=range(8),
)
def test_a_bad_file_of_weights_is_named(tmp_path, text, message):
    (tmp_path / "bad").write_bytes(text)
    with pytest.raises(ValueError, match=message):
        feint.Bandit(ACTIONS, explorer=f"melee:weights={tmp_path / 'bad'}")


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"weights": "nowhere.weights"}, FileNotFoundError, "nowhere.weights.*meta-train"),
        ({"weights": np.zeros(3)}, ValueError, "shape"),
        ({"mu": 2}, ValueError, "mu is 2"),
        ({"labelled": "table.csv"}, TypeError, "list of examples"),
        ({"labelled": [{"x": 1}]}, TypeError, "example 0"),
        ({"labelled": [({}, "a"), ({}, 1.5)]}, TypeError, "example 1 names the action 1.5"),
        ({"labelled": [({}, {"a": math.nan})]}, ValueError, "reward nan"),
        ({"labelled": [({"x": math.inf}, "a")]}, ValueError, "example 0.*'x' is inf"),
    ],
)
def test_bad_settings_are_named(settings, error, message):
    with pytest.raises(error, match=message):
        Melee(**settings)
