"""The parts of the default's reward model, each against an answer reached another way."""

import numpy as np
import pytest

import feint
from feint.compiled.bits import RandomStream
from feint.models import Turn
from feint.models._cholesky import inverse_cholesky, packing
from feint.models.bank.alarm import Alarm
from feint.models.bank.audit import Audit
from feint.models.bank.contest import label
from feint.models.bank.forest import Forest
from feint.models.bank.gauge import Gauge
from feint.models.bank.grower import Grower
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


@pytest.mark.parametrize("by_kind", [False, True])
def test_a_cut_s_worth_is_the_fall_in_squared_error(by_kind):
    random = np.random.default_rng(0)
    inputs = np.c_[random.normal(size=(200, 3)), np.ones(200)].astype(np.float32)
    kinds = 1 + (inputs[:, 1] + random.normal(size=200) > 0)
    values = inputs[:, 0] + random.normal(size=200) if by_kind else np.ones(200)
    grower = Grower(RandomStream(0), inputs, 8, tries=4.0)
    grower.kinds, grower.values, grower.weights = kinds, values, np.ones(200)
    grower.by_kind = by_kind

    place, cut = grower.split(0, 200)

    def squared_error(chosen):
        groups = (values[chosen & (kinds == k)] if by_kind else kinds[chosen] == k for k in (1, 2))
        return sum(len(group) * group.var() for group in groups)

    column = grower.columns[place]
    left = inputs[:, column] < cut
    fall = squared_error(left | ~left) - squared_error(left) - squared_error(~left)
    assert column == (0 if by_kind else 1)
    # By kind, a side with few rounds is discounted a little.
    assert grower.importances[column] == pytest.approx(fall, rel=0.1 if by_kind else 1e-4)


def test_the_audit_proves_a_better_action_and_never_a_true_prediction():
    random, turn = np.random.default_rng(0), Turn()
    turn.offered, turn.chosen, turn.probability, turn.rows[:2] = 2, 1, 0.05, (1, 2)
    turn.plays[:] = 10

    def proofs(mean, rounds):
        audit = Audit()
        audit.resize(3)
        targets = random.normal(mean, 1, rounds).tolist()
        return [audit.refutes(turn, 5000, -1.0, target) for target in targets]

    assert not any(proofs(-1.0, 20_000))
    assert any(proofs(1.0, 25))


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
    assert basis.features[:size] == pytest.approx(
        basis.features_of(newest, size)[0, :size], abs=2e-3
    )


def test_rough_variances_follow_the_covariance_s_diagonal_between_refits():
    random, bandit = np.random.default_rng(0), feint.Bandit(["a", "b"], seed=0)
    schedule, regression = bandit.explorer.model.schedule, bandit.explorer.model.members.regression
    while not 200 < bandit.rounds == schedule.next_refit - 1:
        bandit.learn(bandit.decide(random.normal(size=3)), random.random())
    size, cells = regression.size, packing(regression.size)
    for row in (1, 2):
        factor = np.zeros(cells.shape)
        factor[cells] = regression.factors[row]
        diagonal = (factor**2).sum(axis=0)[:size]
        assert regression.diagonals[row, :size] == pytest.approx(diagonal, rel=1e-3)


def test_a_folded_contest_gives_the_same_shares():
    random, bandit = np.random.default_rng(0), feint.Bandit([0, 1, 2], seed=0)
    for context in random.normal(size=(300, 3)):
        decision = bandit.decide(context)
        bandit.learn(decision, float(decision.action == context.argmax()))
    members, shares = bandit.explorer.model.members, []
    for _ in range(2):
        bandit.probabilities(np.array([0.3, 0.2, 0.0]))
        shares.append(members.contest.shares.copy())
        if not members.contest.folded:
            members.contest.fold(members.basis)
    assert 0.05 < shares[0].max() < 0.99
    assert shares[1] == pytest.approx(shares[0], abs=1e-3)


def test_in_a_long_run_the_priors_stay_within_what_rewards_can_be():
    random, bandit = np.random.default_rng(0), feint.Bandit(["a", "b"], seed=0)
    model = bandit.explorer.model
    while not MOST_ROUNDS < bandit.rounds == model.schedule.next_refit - 1:
        bandit.learn(bandit.decide(random.normal(size=2)), random.random())
    model.members.regression.contrast[:] = 1e6
    bandit.learn(bandit.decide(random.normal(size=2)), random.random())
    # The evidence may take one step from the bound.
    assert model.members.regression.contrast.max() * model.members.gauge.scale**2 <= np.e
