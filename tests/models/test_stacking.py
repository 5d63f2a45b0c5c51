"""The ensemble's members and tests, each against an answer reached another way."""

import numpy as np
import pytest
from scipy.optimize import minimize

import feint
from feint.compiled.bits import RandomStream
from feint.models import Turn
from feint.models.bayes.cusum import CusumDetector
from feint.models.bayes.settings import STARTING_VALUES
from feint.models.stacking.classifier import label
from feint.models.stacking.forest import Forest
from feint.models.stacking.grower import Grower
from feint.models.stacking.shiryaev import ShiryaevTest
from feint.models.stacking.stack import Stack


@pytest.mark.parametrize(("reward", "expected"), [(1.0, [1, 0, 0]), (0.0, [0, 0.6, 0.4])])
def test_a_label_is_the_posterior_over_the_right_action(reward, expected):
    labels = np.zeros(3, np.float32)
    label(np.array([0.5, 0.3, 0.2], np.float32), 0, reward, labels)
    assert labels == pytest.approx(expected)


def test_the_stack_finds_the_blend_of_least_error():
    random, stack = np.random.default_rng(0), Stack(np.ones(3), pull=1.0, fade=0.0)
    for member in range(3):
        stack.set_active(member, True)
    for errors in random.normal(size=(3000, 3)) * [1, 2, 10]:
        stack.record(errors)
    precisions = np.array([1, 1 / 4, 1 / 100])
    assert stack.weights == pytest.approx(precisions / precisions.sum(), abs=0.03)


def test_the_stack_s_weights_minimise_its_penalised_error():
    """The third member shares the first one's errors and doubles them, so its weight stops at 0."""
    random, usual = np.random.default_rng(0), np.array([0.5, 0.3, 0.2])
    errors = random.normal(size=(300, 3)) @ [[1, 0.3, 2], [0, 1.5, 0], [0, 0, 0.5]]
    stack = Stack(usual, pull=5.0, fade=2.0)
    for member in range(3):
        stack.set_active(member, True)
    for row in errors:
        stack.record(row)
    kept = np.r_[np.cumprod(1 - 2 / np.arange(310, 11, -1))[::-1], 1]
    pull = 5 * (1 + kept @ errors**2 @ stack.weights) / (1 + kept.sum())
    best = minimize(
        lambda w: (kept @ (errors @ w) ** 2 + pull * np.sum((w - usual) ** 2)) / 300,
        usual,
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    )
    assert stack.weights == pytest.approx(best.x, abs=0.01)


def test_a_few_errors_are_not_decisive_beside_a_member_that_has_made_none():
    stack = Stack(np.ones(2), 8.0, 0.0)
    for _ in range(9):
        stack.record(np.array([0.0, 1.3]))
    assert -10 < stack.lead(1, 0, 0.0) < 0


def test_the_forest_finds_an_interaction_among_useless_columns():
    random, forest = np.random.default_rng(0), Forest()
    inputs = random.normal(size=(1700, 8)).astype(np.float32)
    right = 1 + ((inputs[:, 0] > 0) & (inputs[:, 1] > 0))
    labels = np.eye(8, dtype=np.float32)[right[:1500]]
    importances = forest.refit(
        STARTING_VALUES,
        RandomStream(0),
        inputs[:1500],
        right[:1500],
        *np.ones((2, 1500)),
        labels,
        8,
    )
    guesses = []
    for row in inputs[1500:]:
        forest.predict(row)
        guesses.append(forest.means.argmax())
    assert np.mean(guesses == right[1500:]) > 0.97
    assert importances[:2].sum() > 0.85 * importances.sum()


def test_a_forest_s_estimate_is_the_shrunken_mean_of_the_rounds_in_its_leaves():
    random, forest, labels = np.random.default_rng(0), Forest(), np.zeros(8, np.float32)
    inputs, rows = random.normal(size=(420, 8)).astype(np.float32), random.integers(1, 4, 420)
    targets, weights = inputs[:, 0] * rows + random.normal(size=420), random.uniform(1, 3, 420)
    grown = inputs[:400], rows[:400], targets[:400], weights[:400]
    forest.refit(STARTING_VALUES, RandomStream(0), *grown, None, 8)
    for at in range(400, 420):
        forest.predict(inputs[at])
        forest.learn(labels, int(rows[at]), float(targets[at]), 0.0, float(weights[at]))

    def leaf(tree, point, node=0):
        child, column = divmod(int(forest.links[tree, node]), 1 << 16)
        if child < 0:
            return node
        return leaf(tree, point, child + int(point[column] >= forest.cuts[tree, node]))

    leaves = np.array([[leaf(tree, point) for point in inputs] for tree in range(forest.trees)])
    assert all(len(set(of_tree)) > 3 for of_tree in leaves)
    for at in range(5):
        forest.predict(inputs[at])
        masses = (leaves == leaves[:, [at]])[:, :, None] * weights[:, None] * np.eye(8)[rows]
        shares = masses / (masses.sum(axis=1, keepdims=True) + forest.prior) / forest.trees
        assert forest.means == pytest.approx(np.einsum("tra,r->a", shares, targets), abs=1e-4)
        assert forest.support == pytest.approx(shares.sum(axis=(0, 1)), abs=1e-4)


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


def test_shiryaev_s_test_proves_a_better_action_and_never_a_true_prediction():
    random, turn = np.random.default_rng(0), Turn()
    turn.offered, turn.chosen, turn.probability, turn.rows[:2] = 2, 1, 0.05, (1, 2)
    turn.plays[:] = 10

    def proofs(mean, rounds):
        test = ShiryaevTest()
        test.resize(3)
        targets = random.normal(mean, 1, rounds).tolist()
        return [test.refutes(turn, 5000.0, -1.0, target) for target in targets]

    assert not any(proofs(-1.0, 20_000))
    assert any(proofs(1.0, 25))


def test_cusum_dates_a_fall_and_ignores_rare_clicks():
    random, detector = np.random.default_rng(0), CusumDetector()
    errors = ((random.random(20_000) < 0.02) - 0.02) / 0.14
    assert not any(detector.observe(t, error, 0.1, 0.0) for t, error in enumerate(errors.tolist()))
    detector = CusumDetector()
    errors = random.normal(size=1100) - (np.arange(1100) >= 1000)
    assert any(detector.observe(t, error, 0.0, 0.0) for t, error in enumerate(errors.tolist()))
    assert abs(detector.onset - 1000) < 30


def test_a_folded_classifier_gives_the_same_shares():
    random, bandit = np.random.default_rng(0), feint.Bandit([0, 1, 2], seed=0)
    for context in random.normal(size=(300, 3)):
        decision = bandit.decide(context)
        bandit.learn(decision, float(decision.action == context.argmax()))
    model, shares = bandit.explorer.model, []
    for _ in range(2):
        bandit.probabilities(np.array([0.3, 0.2, 0.0]))
        shares.append(model.classifier.shares.copy())
        if not model.classifier.folded:
            model.classifier.fold(model.base.predictor.context)
    assert 0.05 < shares[0].max() < 0.99
    assert shares[1] == pytest.approx(shares[0], abs=1e-3)
