"""The matcher's parts, against formulas in plain NumPy."""

import numpy as np
import pytest

import feint
from feint.features import read_context
from feint.features.side import MOST_COLUMNS
from feint.models.matching.basis import Basis, directions, share_budget
from feint.models.matching.comparisons import COSINE, EQUAL, EXTRAS
from feint.models.matching.evidence import Evidence, prior_for
from feint.models.matching.history import History


def whole_basis(fields):
    size = len(fields)
    return Basis(directions(np.eye(size), np.array(fields), size), size)


def terms_of(history, context, action):
    count = history.count
    ours, theirs = context.reduce(history.contexts[:count]), action.reduce(history.actions[:count])
    crosses = [np.kron(one, other) for one, other in zip(ours, theirs, strict=True)]
    return np.c_[history.extras[:count], crosses]


def trained(draw, rounds):
    bandit, random = feint.Bandit(explorer="linucb", seed=0), np.random.default_rng(0)
    for _ in range(rounds):
        context, actions = draw(random)
        bandit.learn(bandit.decide(context, actions), random.random())
    return bandit, bandit._driver.engine.matcher


def test_updates_and_predictions_are_those_of_the_exact_posterior():
    def draw(random):
        context = {"x": random.normal(), "sky": random.choice(["sun", "snow"])}
        return context, {0: {"y": random.normal(), "sky": random.choice(["sun", "fog"])}}

    bandit, matcher = trained(draw, 20)
    regression, history, random = matcher.regression, matcher.history, np.random.default_rng(1)
    size = len(regression.covariance)
    precision = np.linalg.inv(regression.covariance[:, :size])
    start, matcher.due, matcher.soonest = regression.weights[:size].copy(), 1000, 1000
    for _ in range(15):
        bandit.learn(bandit.decide(*draw(random)), random.uniform(0.3, 0.7))
    rows = terms_of(history, matcher.context_basis, matcher.action_basis)[20:]
    covariance = np.linalg.inv(precision + rows.T @ rows)
    weights = covariance @ (precision @ start + rows.T @ history.rewards[20:35])
    assert regression.weights[:size] == pytest.approx(weights, abs=1e-7)

    bandit.probabilities(*draw(random))
    crosses = np.kron(regression.context, regression.terms[EXTRAS : EXTRAS + regression.columns])
    row, turn = np.r_[regression.terms[:EXTRAS], crosses], bandit._driver.engine.turn
    assert turn.match_means[0] == pytest.approx(row @ weights)
    assert turn.match_variances[0] == pytest.approx(matcher.noise * row @ covariance @ row)


def test_comparisons_are_the_cosine_and_the_count_of_equal_categories():
    def draw(random):
        context = {"v": random.normal(size=21), "likes": ["jazz", "folk", "rock"], "n": 3}
        return context, {0: {"w": random.normal(size=21), "tags": ["rock", "jazz", "pop"], "n": 3}}

    bandit, matcher = trained(draw, 3)
    context, actions = draw(np.random.default_rng(5))
    bandit.probabilities(context, actions)
    ours, theirs, terms = context["v"], actions[0]["w"], matcher.regression.terms
    cosine = ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs)
    assert terms[COSINE : COSINE + 3] == pytest.approx([4 * cosine, 0, 0])
    assert terms[EQUAL:EXTRAS].tolist() == [2] + [0] * (EXTRAS - EQUAL - 1)


def test_a_side_keeps_columns_for_categories_that_come_after_a_long_vector():
    def draw(random):
        return {}, {0: {"v": random.normal(size=2000), "kind": f"kind {random.integers(5)}"}}

    _, matcher = trained(draw, 40)
    kind = read_context({"kind": "any"})[0]
    side = matcher.action
    assert side.width < MOST_COLUMNS
    assert np.sum(side.field_keys == np.frombuffer(kind, np.int64)) == 5


def test_directions_are_principal_components_and_frequent_categories():
    random = np.random.default_rng(0)
    loadings = np.linalg.qr(random.normal(size=(60, 2))).Q.T
    vectors = random.normal(size=(4000, 2)) * [3, 2] @ loadings + 0.05 * random.normal(
        size=(4000, 60)
    )
    kinds = np.eye(3)[random.choice(3, 4000, p=[0.01, 0.9, 0.09])]
    rows = np.c_[np.ones(4000), kinds, vectors]
    found = directions(rows.T @ rows / 4000, np.array([0, -3, -3, -3] + [8] * 60), 6)
    assert found.energies[:5] == pytest.approx([1, 9, 4, 0.9, 0.09], rel=0.15)
    assert np.abs(found.vectors[1:3, 4:] @ loadings.T) == pytest.approx(np.eye(2), abs=0.05)
    assert found.vectors[3].argmax() == 2


def test_the_budget_goes_to_the_side_that_needs_it():
    assert share_budget(np.ones(1), np.ones(137), 400) == (1, 137)
    assert share_budget(np.r_[1, 1, np.full(98, 1e-6)], np.ones(500), 400) == (2, 200)


def random_history(random, rounds):
    history = History()
    history.resize(rounds, 4, 3)
    history.contexts[:, :4] = np.c_[np.ones(rounds), random.normal(size=(rounds, 3))]
    history.actions[:, :3] = np.c_[np.ones(rounds), random.normal(size=(rounds, 2))]
    history.extras[:] = random.normal(size=(rounds, EXTRAS))
    history.rewards[:], history.weights[:], history.count = random.random(rounds), 1, rounds
    return history


def test_summed_rounds_follow_a_change_of_basis_and_of_scale():
    random = np.random.default_rng(0)
    summed, kept = (random_history(np.random.default_rng(1), 40) for _ in range(2))
    context, action = whole_basis([0, 8, 8, 8]), whole_basis([0, 6, 6])
    summed.settle(context, action)
    turns = [np.eye(4), np.eye(3)]
    for basis, turn in zip((context, action), turns, strict=True):
        turn[1:, 1:] = np.linalg.qr(random.normal(size=turn[1:, 1:].shape)).Q
        basis.vectors = turn @ basis.vectors
    summed.gram = summed.turned(*turns)
    for history in (summed, kept):
        history.rescale(0.3, 0.2)
    expected = kept.kept_gram(context, action, 0, 40)
    both = summed.gram + summed.kept_gram(context, action, 0, 20)
    assert both == pytest.approx(expected, abs=1e-4)


def test_evidence_finds_the_noise_and_the_group_that_matters():
    random = np.random.default_rng(0)
    history, bases = (
        random_history(random, 600),
        (whole_basis([0, 8, 8, 8]), whole_basis([0, 6, 6])),
    )
    cross = history.contexts[:, 1] * history.actions[:, 2]
    history.rewards[:] = 0.5 + 0.2 * cross + 0.05 * random.normal(size=600)
    evidence, prior = Evidence(), prior_for(*bases)
    weights, _, noise = evidence.fit(history.kept_gram(*bases, 0, 600), prior, 10)
    assert noise == pytest.approx(0.05**2, rel=0.2)
    assert weights[EXTRAS + 1 * 3 + 2] == pytest.approx(0.2, abs=0.01)
    assert evidence.relevance[8, 6] > 5 * evidence.relevance[8, 0]

    old = history.kept_gram(*bases, 0, 500)
    assert evidence.best_discount(old, history.kept_gram(*bases, 500, 600), prior) == 1
    history.rewards[500:] = 1 - history.rewards[500:]
    assert evidence.best_discount(old, history.kept_gram(*bases, 500, 600), prior) < 0.01
