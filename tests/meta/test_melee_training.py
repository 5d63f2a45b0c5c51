"""MÊLÉE's training: its tasks, roll-in, roll-outs and regression, and what they add up to."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier
from typer.testing import CliRunner

import feint
from feint.cli.main import app
from feint.explorers.parts.melee_policy import SHIPPED, TERMS, greedy_weights, read_weights
from feint.explorers.parts.meta_features import OWN
from feint.formats import Table
from feint.meta.melee import immediate, look_ahead, regression, synthetic_task, train
from feint.meta.melee.episode import roll_in
from feint.meta.melee.tasks import Trial, draw_trial

TINY = {"iterations": 1, "episodes": 3, "workers": 1}


def episode_of(rounds, mu, weights=SHIPPED):
    table = synthetic_task(np.random.default_rng(0), rounds + 40, [0.5, 0.3, 0.2], 0.3)
    rows = np.arange(len(table))
    trial = Trial(table.take(rows[40:]), table.take(rows[:40]), calibrated=True, seed=5)
    return roll_in(trial, read_weights(weights), "sgd", mu)


def design_of(episode):
    """By round, action and weight."""
    columns = [[OWN.index(name) for name in term.split("*")] for term in TERMS]
    terms = np.stack([episode.own[:, :, factors].prod(axis=2) for factors in columns], axis=2)
    return np.einsum("rat,rs->rats", terms, episode.shared).reshape(*terms.shape[:2], -1)


@pytest.mark.parametrize("overlap", [0.0, 0.3, 0.8])
def test_two_classes_have_half_their_overlap_as_bayes_error(overlap):
    table = synthetic_task(np.random.default_rng(1), 20_000, [0.5, 0.5], overlap)
    points, labels = table.contexts.to_numpy(), table.labels
    tree = DecisionTreeClassifier(min_samples_leaf=10).fit(points[::2], labels[::2])
    assert points.shape[1] == 2
    assert 1 - tree.score(points[1::2], labels[1::2]) == pytest.approx(overlap / 2, abs=0.03)


def test_a_trial_holds_its_validation_rows_out():
    table = Table("ids", pl.DataFrame({"id": range(90)}), ["a", "b"], np.arange(90) % 2)
    trial = draw_trial(np.random.default_rng(0), [table])
    assert sorted([*trial.table.contexts["id"], *trial.validation.contexts["id"]]) == [*range(90)]
    assert len(trial._replace(calibrated=True).labelled()) == 30


def test_roll_in_follows_the_policy_with_true_propensities():
    episode = episode_of(3000, mu=0.3)
    scores = design_of(episode) @ read_weights(SHIPPED).ravel()
    followed = (episode.actions == scores.argmax(axis=1))[20:]  # At first, actions tie.
    assert episode.probabilities[20:] == pytest.approx(np.where(followed, 0.8, 0.1))
    assert followed.mean() == pytest.approx(0.8, abs=0.025)
    assert episode.own.min() >= 0 <= episode.shared.min()
    assert max(episode.own.max(), episode.shared.max()) <= 1 + 1e-9


def test_the_experts_lead_is_the_sum_of_the_roll_out_gaps():
    episode = episode_of(500, mu=0.1)
    values, table = immediate(episode), episode.trial.table
    gaps = values.max(axis=1) - values[np.arange(500), episode.actions]
    melee = feint.explorers.Melee(mu=0.1, labelled=episode.trial.labelled())
    earned = feint.simulate(table, explorer=melee, seed=5, shuffle=False).rewards.sum()
    assert 500 - earned == gaps.sum() > 0


def test_look_ahead_values_the_model_refitted_with_each_action():
    episode = episode_of(14, mu=1.0)
    assert episode.payoffs[range(9), episode.actions[:9]].any()  # Or else every action would tie.
    table, validation = episode.trial.table, episode.trial.validation
    contexts = table.contexts.to_dicts()
    values = look_ahead(episode, horizon=3, probes=100)
    for t, horizon in [(9, 3), (10, 3), (11, 2), (13, 0)]:
        later = []
        for last in table.actions:
            bandit = feint.Bandit(table.actions, explorer="greedy")
            for row, action in enumerate([*episode.actions[:t].tolist(), last]):
                bandit.learn(bandit.decide(contexts[row], [action]), action == table.labels[row])
            chosen = [decision.action for decision in bandit.decide_many(validation.contexts)]
            later.append(np.mean(chosen == validation.labels))
        gains = horizon * (later - np.mean(later))
        assert values[t] == pytest.approx(episode.payoffs[t] + gains)
    assert (values[9:12] != episode.payoffs[9:12]).any()


def test_learning_from_sums_is_ridge_regression_on_all_the_data():
    episodes = [episode_of(1500, mu=0.2), episode_of(200, mu=1.0)]
    sums = sum(regression.moments(e.own, e.shared, e.payoffs) for e in episodes)
    weights = regression.learn(sums, regression.usable_weights(regression.FEATURES))
    rows = np.vstack([np.dstack([design_of(e), e.payoffs]) for e in episodes])
    rows = (rows - rows.mean(axis=1, keepdims=True)).reshape(-1, rows.shape[2])
    terms, prior = rows[:, :-1], greedy_weights().ravel()
    twin = Ridge(regression.PENALTY, fit_intercept=False).fit(terms, rows[:, -1] - terms @ prior)
    assert weights.ravel() == pytest.approx(twin.coef_ + prior, abs=1e-3)


def test_training_lowers_held_out_regret_and_returns_the_best_iterate():
    steps = []
    trained = train(iterations=3, episodes=40, workers=1, progress=lambda *step: steps.append(step))
    assert max(trained.selection) > trained.selection[0]
    assert trained.rewards["trained"].mean() > trained.rewards["greedy"].mean()
    assert trained.check()[2]["gain"]["low"] > 0.1
    assert steps[-1][0] == steps[-1][1]

    misled = train(**TINY, roll_out=lambda episode: -episode.payoffs)
    assert misled.selection[1] < misled.selection[0]
    assert (misled.weights == greedy_weights()).all()


def test_the_shipped_policy_beats_greedy_on_fresh_tasks():
    random, gain = np.random.default_rng(12345), 0.0
    for trial in (draw_trial(random) for _ in range(200)):
        for sign, weights in [(1, SHIPPED), (-1, greedy_weights())]:
            melee = feint.explorers.Melee(weights=weights, labelled=trial.labelled())
            gain += sign * feint.simulate(trial.table, explorer=melee).mean_reward / 200
    assert gain > 0.005


def test_an_ablated_policy_has_no_weight_on_other_features():
    episode = episode_of(200, mu=0.2)
    sums = regression.moments(episode.own, episode.shared, episode.payoffs)
    terms, shared = regression.learn(sums, regression.usable_weights(["probability"])).nonzero()
    assert [TERMS[term] for term in terms] == ["probability", "probability*probability"]
    assert not shared.any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"roll_out": "lookahead"}, "Did you mean 'look-ahead'"),
        ({"roll_out": lambda episode: [0.0]}, "finite value for each round and action"),
        ({"features": ["entropi"]}, "Did you mean 'entropy'"),
        ({"episodes": 0}, "episodes is 0"),
        ({"tables": [feint.read_table("iris").take(np.arange(40, 60))]}, "iris has 20 rows"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        train(**TINY | settings)


@pytest.fixture
def meta_train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tables").mkdir()
    for seed in range(5):
        table = synthetic_task(np.random.default_rng(seed), 150, [0.9, 0.1], 0.8)
        table.contexts.with_columns(kind=table.labels).write_csv(f"tables/{seed}.csv")
    (tmp_path / "tables" / "index.csv").write_text("name,rows\nfirst,150\n")
    command = "meta-train --explorer melee --iterations 2 --episodes 5 --workers 1"
    return lambda more: CliRunner().invoke(app, f"{command} {more}", catch_exceptions=False)


def test_the_command_trains_on_a_folder_and_repeats_itself(meta_train, tmp_path):
    first = meta_train("--tables tables --label kind --json")
    result = json.loads(first.stdout)
    assert (result["tables"], result["out"]) == (5, "melee.weights")
    assert "Skipping index.csv" in first.stderr
    assert "untrained" in meta_train("--tables tables --label kind --out again").stdout
    assert (tmp_path / "again").read_bytes() == (tmp_path / "melee.weights").read_bytes()
    played = feint.simulate("tables/0.csv", label="kind", explorer="melee:weights=again")
    assert played.mean_reward > 0.7
    with pytest.raises(FileExistsError, match="--out"):
        meta_train("")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--explorer mele", "Did you mean 'melee'"),
        ("--out nowhere/weights", "folder that exists"),
        ("--label kind", "--tables FOLDER"),
        ("--tables tables/0.csv", "must be a folder"),
        ("--tables tables --label sort", "no table to train on"),
        ("--tables tables --label kind --out tables/1.csv", "would replace a table"),
    ],
)
def test_the_command_refuses_mistakes_before_training(meta_train, options, message):
    with pytest.raises((ValueError, OSError), match=message):
        meta_train(options)
