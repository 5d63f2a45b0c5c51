"""Each rival's probabilities, round after round, against its formula or a slow twin."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

import feint
from feint.compiled.bits import RandomStream
from feint.explorers.parts.normal_race import NormalRace

ACTIONS = ["a", "b", "c", "d"]
COLOURS = ["red", "green", "blue"]
PRIMING = 2


def primed(explorer):
    """A bandit that knows the rewards' range and the colours, from actions never offered again."""
    bandit = feint.Bandit(ACTIONS, explorer=explorer, seed=0)
    for action, reward in [("low", 0), ("high", 1)]:
        bandit.learn(bandit.decide({"tags": COLOURS}, [action]), reward)
    return bandit


def rounds(bandit, count=150):
    """Yield the round's number, features, estimates, probabilities, action and reward."""
    random = np.random.default_rng(1)
    for t in range(PRIMING + 1, PRIMING + 1 + count):
        colour = random.integers(3)
        context = {"tags": [COLOURS[colour]]}
        means = bandit.expected_rewards(context)
        decision = bandit.decide(context)
        action = ACTIONS.index(decision.action)
        reward = 0.3 * random.random() + 0.7 * (action == colour)
        yield (
            t,
            np.r_[1.0, np.eye(3)[colour]],
            np.array([means[a] for a in ACTIONS]),
            np.array([decision.probabilities[a] for a in ACTIONS]),
            action,
            reward,
        )
        bandit.learn(decision, reward)


def greedy(scores):
    leaders = np.isclose(scores, scores.max(), rtol=0, atol=1e-12)
    return leaders / leaders.sum()


def mixed(scores, epsilon):
    return (1 - epsilon) * greedy(scores) + epsilon / len(scores)


def fastcb(t, means):
    costs, leaders = 1 - means, greedy(means)
    others = costs.min() / (4 * costs.min() + 3 * math.sqrt(t) * (costs - costs.min()))
    return np.where(leaders > 0, leaders * (1 - others[leaders == 0].sum()), others)


class Steps:
    """Linear models with the implicit AdaGrad step, one for each action."""

    def __init__(self, rate=0.1):
        self.rate, self.weights, self.squares = rate, np.zeros((4, 4)), np.ones((4, 4))

    def predict(self, x):
        return 0.5 + self.weights @ x

    def step(self, action, x, error, weight=1.0):
        self.squares[action] += weight * x**2
        direction = self.rate * weight * x / np.sqrt(self.squares[action])
        self.weights[action] += error * direction / (1 + direction @ x)


@pytest.mark.parametrize(
    ("explorer", "formula"),
    [
        ("epsilon-decreasing", lambda t, means: mixed(means, 0.1 / t)),
        ("epsilon-decreasing:epsilon=4,power=0.5", lambda t, m: mixed(m, min(1, 4 / t**0.5))),
        ("tau-first:tau=40", lambda t, means: mixed(means, t <= 40)),
        ("fastcb:scale=3", fastcb),
    ],
)
def test_probabilities_follow_the_formula(explorer, formula):
    for t, _, means, probabilities, _, _ in rounds(primed(explorer)):
        assert probabilities == pytest.approx(formula(t, means))


@pytest.mark.parametrize(("freeze", "distinct"), [("true", 1), ("false", 10)])
def test_tau_first_can_stop_learning(freeze, distinct):
    bandit = primed(f"tau-first:tau=20,freeze={freeze}")
    later = [tuple(bandit.expected_rewards({}).values()) for t, *_ in rounds(bandit, 28) if t > 20]
    assert len(set(later)) == distinct


def test_logistic_steps_along_the_gradient_of_the_log_loss():
    twin = Steps(rate=0.2)
    for _, x, means, _, action, reward in rounds(primed("fastcb")):
        assert means == pytest.approx(1 / (1 + np.exp(-4 * twin.weights @ x)))
        twin.step(action, x, reward - means[action])


def test_eg_follows_exponentiated_gradient():
    bandit, draws = feint.Bandit(ACTIONS, explorer="eg-epsilon-greedy", seed=0), RandomStream(0, 1)
    candidates, weights = 0.05 * np.arange(1, 11) + 0.01, np.ones(10)

    def chances():
        return 0.95 * weights / weights.sum() + 0.005

    def update(likelihoods, reward):
        posterior = np.cumsum(chances() * likelihoods)
        drawn = np.searchsorted(posterior, draws.uniform() * posterior[-1])
        return weights * np.exp(0.1 * (reward * np.eye(10)[drawn] + 0.01) / chances())

    for action, reward, unit in [("low", 0, 0.5), ("high", 1, 1.0)]:
        bandit.learn(bandit.decide({}, [action]), reward)
        weights = update(1.0, unit)
    for _, _, means, probabilities, action, reward in rounds(bandit):
        assert probabilities == pytest.approx(mixed(means, chances() @ candidates))
        weights = update(np.array([mixed(means, each)[action] for each in candidates]), reward)


def test_banditron_is_the_papers_perceptron():
    weights = np.zeros((4, 4))
    for _, x, _, probabilities, action, reward in rounds(primed("banditron:gamma=0.3")):
        assert probabilities == pytest.approx(mixed(weights @ x, 0.3))
        weights -= np.outer(greedy(weights @ x), x)
        weights[action] += x * reward / probabilities[action]


def lifted(votes, floor, everyone):
    """Bisect for the one factor at which the floored votes sum to 1."""
    low, high, eligible = 0.0, 1.0, (votes > 0) | everyone
    for _ in range(60):
        factor = (low + high) / 2
        probabilities = np.maximum(factor * votes, floor) * eligible
        low, high = (factor, high) if probabilities.sum() < 1 else (low, factor)
    return probabilities


@pytest.mark.parametrize(("name", "size"), [("cover", 3), ("cover-nu", 16)])
def test_cover_matches_its_twin(name, size):
    policies, split = [Steps() for _ in range(size)], 0
    bandit = primed(f"{name}:policies={size},psi=0.5")
    for t, x, means, probabilities, action, reward in rounds(bandit):
        floor, votes = min(1 / 4, 1 / math.sqrt(4 * t)), np.zeros(4)
        robust = means + np.eye(4)[action] * (reward - means) / probabilities[action]
        for index, policy in enumerate(policies):
            scores, smoothed = policy.predict(x), np.maximum(votes, floor)
            targets = robust + (index > 0) * 0.5 * floor / (smoothed / smoothed.sum())
            for each in range(4):
                policy.step(each, x, targets[each] - scores[each])
            votes += greedy(scores) / size
        assert probabilities == pytest.approx(lifted(votes, floor, name == "cover"))
        split += votes.max() < 0.99
    assert split > 20


@pytest.mark.parametrize("greedy_first", [False, True])
def test_bagging_matches_its_twin(greedy_first):
    models, draws = [Steps() for _ in range(5)], RandomStream(0, 1)
    draws.draws = PRIMING * (5 - greedy_first)
    bandit = primed(f"bagging:models=5,greedy={greedy_first}")
    for _, x, means, probabilities, action, reward in rounds(bandit, 80):
        scores = [model.predict(x) for model in models]
        assert means == pytest.approx(np.mean(scores, axis=0))
        assert probabilities == pytest.approx(np.mean([greedy(each) for each in scores], axis=0))
        for index, model in enumerate(models):
            count = 1 if greedy_first and index == 0 else stats.poisson.ppf(draws.uniform(), 1)
            model.step(action, x, reward - scores[index][action], count)


def test_regcb_plays_the_highest_prediction_among_near_best_fits():
    precisions, clipped = np.tile(np.eye(4), (4, 1, 1)), 0
    for t, x, means, probabilities, action, _ in rounds(primed("regcb:mellowness=0.3,model=ridge")):
        # The fits within the budget form an ellipsoid; its furthest point along x lies on A⁻¹x.
        bounds = []
        for mean, precision in zip(means, precisions, strict=True):
            move = np.linalg.solve(precision, x)
            move *= math.sqrt(0.3 * math.log(4 * t) / (move @ precision @ move))
            bounds.append(mean + move @ x)
        assert probabilities == pytest.approx(greedy(np.clip(bounds, 0, 1)))
        precisions[action] += np.outer(x, x)
        clipped += max(bounds) > 1
    assert clipped


def test_thompson_has_the_law_of_sampling_weights():
    precisions, random = np.tile(np.eye(4), (4, 1, 1)), np.random.default_rng(0)
    for _, x, means, probabilities, action, _ in rounds(primed("thompson"), 40):
        covariances = 0.25**2 * np.linalg.inv(precisions)
        noise = [random.multivariate_normal(np.zeros(4), c, 20_000) @ x for c in covariances]
        winners = np.argmax(means[:, None] + noise, axis=0)
        assert probabilities == pytest.approx(np.bincount(winners, minlength=4) / 20_000, abs=0.015)
        precisions[action] += np.outer(x, x)


def race(means, deviations):
    contest, wins = NormalRace(), np.zeros(len(means))
    contest.deviations[: len(means)] = deviations
    contest.chances(np.array(means, float), len(means), wins)
    return wins


@pytest.mark.parametrize(("count", "spread"), [(1, 1), (2, 3), (3, 0), (5, 2), (8, 12), (60, 0.2)])
def test_race_matches_adaptive_quadrature(count, spread):
    random = np.random.default_rng(count)
    deviations = np.exp(-spread * random.random(count))
    means = deviations * random.normal(size=count)

    def chance(i):
        def others_below(z):
            scores = (means[i] + deviations[i] * z - means) / deviations
            return stats.norm.pdf(z) * np.prod(stats.norm.cdf(np.delete(scores, i)))

        steps = np.clip((means - means[i]) / deviations[i], -7, 7)[:8]
        return integrate.quad(others_below, -8, 8, points=steps, epsabs=1e-6)[0]

    expected = [chance(i) for i in range(min(count, 8))]
    assert race(means, deviations)[:8] == pytest.approx(expected, abs=1e-4)


def test_race_of_thousands_keeps_its_accuracy():
    # One score that never varies wins if all 4,999 others fall below it.
    wins = race([3.7, *np.zeros(4999)], [1e-9, *np.ones(4999)])
    assert wins[0] == pytest.approx(stats.norm.cdf(3.7) ** 4999, abs=2e-3)
    assert np.ptp(wins[1:]) == 0


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("cover_nu", "Did you mean 'cover-nu'"),
        ("thomson", "Did you mean 'thompson'"),
        ("cover:polices=4", "Did you mean 'policies'"),
        ("cover:policies=0", "policies is 0"),
        ("bagging:models=1000", "limit is 256"),
        ("banditron:gamma=0", "gamma is 0"),
        ("thompson:noise=nan", "noise is nan"),
        ("eg-epsilon-greedy:smoothing=2", "smoothing is 2"),
        ("tau-first:tau=0.02", "whole number"),
    ],
)
def test_a_mistaken_recipe_is_refused(recipe, message):
    with pytest.raises(ValueError, match=message):
        feint.explorers.make(recipe)
