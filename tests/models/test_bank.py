"""The parts of the default's reward model, each against an answer reached another way."""

import numpy as np
import pytest

import feint
from feint.compiled.bits import RandomStream
from feint.models._cholesky import inverse_cholesky
from feint.models.bank.alarm import Alarm
from feint.models.bank.contest import label
from feint.models.bank.forest import Forest
from feint.models.bank.gauge import Gauge
from feint.models.bank.history import MOST_ROUNDS
from feint.models.bank.regression import joint_posterior
from feint.models.bank.settings import STARTING_VALUES
from feint.models.bank.stack import Stack


@pytest.mark.parametrize("average", [1e-3, 1 / 3, 20.0], ids=["compete", "independent", "together"])
def test_joint_posterior_is_that_of_one_large_regression(average):
    random, actions, size = np.random.default_rng(0), 3, 4
    features = random.normal(size=(actions, 6, size))
    grams, moments = features.swapaxes(1, 2) @ features, random.normal(size=(actions, size))
    prior = np.kron(np.eye(actions) - 1 / actions + average, np.eye(size))
    precision = np.linalg.inv(prior)
    for a in range(actions):
        precision[a * size : (a + 1) * size, a * size : (a + 1) * size] += grams[a]
    covariance = np.linalg.inv(precision)
    blocks = covariance.reshape(actions, size, actions, size)

    means, covariances, of_average = joint_posterior(grams, moments, np.full(size, average))

    assert means.ravel() == pytest.approx(covariance @ moments.ravel())
    assert covariances == pytest.approx(np.einsum("aiaj->aij", blocks))
    assert of_average == pytest.approx(np.einsum("aibi->i", blocks) / actions**2)


def test_inverse_cholesky_inverts_by_halves():
    points = np.random.default_rng(0).normal(size=(2, 90, 53))
    precisions = points.swapaxes(1, 2) @ points
    assert inverse_cholesky(precisions) == pytest.approx(
        np.linalg.inv(np.linalg.cholesky(precisions))
    )


@pytest.mark.parametrize(("reward", "expected"), [(1.0, [1, 0, 0]), (0.0, [0, 0.6, 0.4])])
def test_a_label_is_the_posterior_over_the_right_action(reward, expected):
    labels = np.zeros(3, np.float32)
    label(np.array([0.5, 0.3, 0.2], np.float32), 0, reward, labels)
    assert labels == pytest.approx(expected)


def test_the_stack_finds_the_blend_of_least_error():
    random, stack = np.random.default_rng(0), Stack(np.ones(3), pull=1.0, fade=0.0)
    for member in range(3):
        stack.set_awake(member, True)
    for errors in random.normal(size=(3000, 3)) * [1, 2, 10]:
        stack.record(errors)
    precisions = np.array([1, 1 / 4, 1 / 100])
    assert stack.weights == pytest.approx(precisions / precisions.sum(), abs=0.03)


def test_the_forest_finds_an_interaction_among_useless_columns():
    random, forest = np.random.default_rng(0), Forest()
    inputs = random.normal(size=(1700, 8)).astype(np.float32)
    right = 1 + ((inputs[:, 0] > 0) & (inputs[:, 1] > 0))
    labels = np.eye(8, dtype=np.float32)[right[:1500]]
    importances = forest.refit(
        STARTING_VALUES, RandomStream(0), inputs[:1500], right[:1500], np.ones(1500), labels, 8
    )
    guesses = []
    for row in inputs[1500:]:
        forest.predict(row)
        guesses.append(forest.means.argmax())
    assert np.mean(guesses == right[1500:]) > 0.97
    assert importances[:2].sum() > 0.85 * importances.sum()


def test_the_alarm_dates_a_fall_and_ignores_rare_clicks():
    random, alarm = np.random.default_rng(0), Alarm()
    errors = ((random.random(20_000) < 0.02) - 0.02) / 0.14
    assert all(alarm.observe(t, error, 0.1, 0.0) < 0 for t, error in enumerate(errors.tolist()))
    alarm = Alarm()
    errors = random.normal(size=1100) - (np.arange(1100) >= 1000)
    onsets = [alarm.observe(t, error, 0.0, 0.0) for t, error in enumerate(errors.tolist())]
    assert abs(next(onset for onset in onsets if onset >= 0) - 1000) < 30


@pytest.mark.parametrize("cause", ["nothing", "action", "context"])
def test_the_gauge_keeps_only_what_explains_a_sale_s_size(cause):
    random, gauge = np.random.default_rng(0), Gauge()
    rows, features = random.integers(1, 3, 3000), random.normal(size=(3000, 8)).astype(np.float32)
    effect = {"nothing": 1, "action": rows, "context": np.exp(features[:, 1] / 2)}[cause]
    rewards = (random.random(3000) < 0.3) * effect * random.lognormal(0, 0.7, 3000)
    rewards /= rewards.max()
    gauge.resize(3)
    gauge.refit(3000, rewards, rows, features, False)
    targets = gauge.targets(rewards, rows) * gauge.scale + gauge.centre
    sold = rewards > 0
    ratio = targets[sold & (rows == 2)].mean() / targets[sold & (rows == 1)].mean()
    assert ratio == pytest.approx(2 if cause == "action" else 1, rel=0.15)
    assert (targets[sold].std() > 0.7 * rewards[sold].std()) == (cause == "context")


def test_single_rounds_and_refits_see_the_same_features_after_the_history_wraps():
    random, bandit = np.random.default_rng(0), feint.Bandit(["a", "b"], seed=0)
    for t in range(MOST_ROUNDS + 300):
        context = {"x": random.normal(), "kind": f"k{t % 3}"} | (
            {"late": t % 7} if t > 8000 else {}
        )
        bandit.learn(bandit.decide(context), random.random())
    model, turn = bandit.explorer.model, bandit._driver.engine.turn
    basis = model.members.basis
    newest = basis.inputs_of(turn.features, model.history, model.history.held()[-1:])
    bandit.probabilities(context)
    size = model.members.regression.size
    assert len(model.history.held()) == MOST_ROUNDS
    assert basis.inputs == pytest.approx(newest[0])
    assert basis.features[:size] == pytest.approx(basis.features_of(newest)[0, :size], abs=2e-3)
