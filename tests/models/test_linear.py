"""SGD and ridge, and the rules over them, against twins written from the formulas."""

import numpy as np
import pytest

import feint
from feint.bandit import Stream, read_offer
from feint.features import read_block
from feint.models import _cholesky

ACTIONS = ["a", "b", "c"]


class Ridge:
    def __init__(self, size, penalty):
        self.precision = {a: np.diag([1.0] + [penalty] * (size - 1)) for a in ACTIONS}
        self.moment = {a: np.zeros(size) for a in ACTIONS}

    def mean(self, action, x):
        return 0.5 + x @ np.linalg.solve(self.precision[action], self.moment[action])

    def variance(self, action, x):
        return x @ np.linalg.solve(self.precision[action], x)

    def learn(self, action, x, reward, chance):
        self.precision[action] += np.outer(x, x)
        self.moment[action] += (reward - 0.5) * x


class SGD:
    def __init__(self, size, target):
        self.weights = {a: np.zeros(size) for a in ACTIONS}
        self.squares = {a: np.ones(size) for a in ACTIONS}
        self.target = target

    def mean(self, action, x):
        return 0.5 + self.weights[action] @ x

    def variance(self, action, x):
        return (x**2 / self.squares[action]).sum()

    def learn(self, played, x, reward, chance):
        for action in [played] if self.target == "direct" else ACTIONS:
            mean, hit = self.mean(action, x), action == played
            estimates = {
                "direct": reward,
                "ips": hit * reward / chance,
                "dr": mean + hit * (reward - mean) / chance,
            }
            self.squares[action] += x**2
            step = 0.1 * x / np.sqrt(self.squares[action])
            self.weights[action] += step * (estimates[self.target] - mean) / (1 + step @ x)


def evenly_to_best(scores):
    best = np.isclose(scores, scores.max(), rtol=0, atol=1e-12)
    return best / best.sum()


def inverse_gap(means, gamma):
    chances = 1 / (len(means) + gamma * (means.max() - means))
    return chances + evenly_to_best(means) * (1 - chances.sum())


RULES = {
    "greedy": lambda means, variances, t: evenly_to_best(means),
    "epsilon-greedy": lambda means, variances, t: 0.95 * evenly_to_best(means) + 0.05 / 3,
    "squarecb": lambda means, variances, t: inverse_gap(means, 10 * np.sqrt(t + 1)),
    "linucb": lambda means, variances, t: evenly_to_best(means + np.sqrt(variances)),
}


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("recipe", "twin"),
    [
        ("linucb", lambda: Ridge(64, 1.0)),
        ("linucb:model.penalty=7", lambda: Ridge(64, 7.0)),
        ("linucb:model=sgd", lambda: SGD(64, "direct")),
        ("greedy", lambda: SGD(64, "direct")),
        ("squarecb", lambda: SGD(64, "direct")),
        ("epsilon-greedy:model.target=ips", lambda: SGD(64, "ips")),
        ("epsilon-greedy:model.target=dr", lambda: SGD(64, "dr")),
    ],
)
def test_explorer_follows_its_twin(recipe, twin, sparse):
    """The twin is given the scaled features, whose own tests are elsewhere."""
    random, twin, rule = np.random.default_rng(0), twin(), RULES[recipe.partition(":")[0]]
    bandit = feint.Bandit(ACTIONS, explorer=recipe, seed=0)
    turn = bandit._driver.engine.turn

    def features():
        x, count = np.zeros(64), turn.features.count
        x[turn.features.slots[:count]] = turn.features.values[:count]
        return x

    for t in range(300):
        context = {"c": f"v{random.integers(50)}"} if sparse else random.normal(size=5 + t // 20)
        decision = bandit.decide(context)
        means = np.array([twin.mean(action, features()) for action in ACTIONS])
        variances = np.array([twin.variance(action, features()) for action in ACTIONS])
        assert list(decision.probabilities.values()) == pytest.approx(rule(means, variances, t))
        assert turn.means[list(decision.offer.positions.values())] == pytest.approx(means)
        if t == 0:  # Fix the unit scale, which the twins know nothing of.
            bandit._driver.engine.rewards, turn.low, turn.high = 1, 0.0, 1.0
        reward = float(random.random() < 0.3 + 0.2 * ACTIONS.index(decision.action))
        bandit.learn(decision, reward)
        twin.learn(decision.action, features(), reward, decision.probability)


@pytest.mark.parametrize("size", [1, 7, 8, 21])
def test_the_factor_is_the_inverse_root_of_the_precision(size):
    width, random = -(-size // 8) * 8, np.random.default_rng(size)
    factor, precision = _cholesky.diagonal_factor(np.ones(width)), np.eye(size)
    x, whitened, gain = np.zeros((3, width))
    for noise in random.uniform(0.1, 2, 30):
        x[:size] = random.normal(size=size)
        lever = np.linalg.solve(precision, x[:size])
        assert _cholesky.whiten(factor, x, size, whitened) == pytest.approx(lever @ x[:size])
        total = _cholesky.absorb(factor, whitened, size, noise, gain)
        assert (total, *gain[:size]) == pytest.approx((noise + lever @ x[:size], *lever))
        precision += np.outer(x[:size], x[:size]) / noise
    square = np.zeros((width, width))
    square[_cholesky.packing(width)] = factor
    assert square[:size, :size] == pytest.approx(np.linalg.inv(np.linalg.cholesky(precision)))


def test_ridge_stays_sound_over_three_million_nearly_collinear_rounds():
    random, rows, passes = np.random.default_rng(0), 100_000, 30
    base = random.uniform(-1, 1, (rows, 1))
    contexts = base * [1, 1, 1, -2, 1] + random.normal(size=(rows, 5)) * [0, 0, 1e-9, 1e-6, 1e-3]
    rewards = 3 + 2 * base[:, 0] + random.uniform(-1, 1, rows)
    bandit = feint.Bandit(["a"], explorer="linucb:model.penalty=1e-6", seed=0)
    block, turn = read_block(contexts), bandit._driver.engine.turn
    for _ in range(passes):
        bandit.run(Stream.log(block, [read_offer(["a"])], [0] * rows, np.ones(rows), rewards))
    for value in (-0.8, 0.0, 0.5):
        context = value * np.array([1, 1, 1, -2, 1])
        assert bandit.expected_rewards(context)["a"] == pytest.approx(3 + 2 * value, abs=0.05)
        bandit.probabilities(context)
        # A regression on one uniform feature has this variance, and the copies can only add to it.
        assert 0.9 < turn.variances[0] * rows * passes / (1 + 3 * value**2) < 5


@pytest.mark.parametrize("explorer", ["linucb", "greedy"])
def test_estimates_keep_their_units_when_the_range_widens(explorer):
    bandit = feint.Bandit(["a", "b"], explorer=explorer, seed=0)
    for t in range(400):
        bandit.learn(bandit.decide({"x": t % 2}, ["a"]), 10 + 2 * (t % 2))
    bandit.learn(bandit.decide({}, ["b"]), -20)
    assert [bandit.expected_rewards({"x": x})["a"] for x in (0, 1)] == pytest.approx(
        [10, 12], abs=0.2
    )


@pytest.mark.parametrize("explorer", ["linucb", "greedy"])
def test_a_newcomer_inherits_nothing_from_an_evicted_action_or_feature(explorer):
    bandit = feint.Bandit(explorer=explorer, seed=0)
    turn = bandit._driver.engine.turn
    turn.known_actions.budget = turn.features.vocabulary.budget = 16
    for t in range(200):
        for _ in range(8):
            bandit.learn(bandit.decide({}, [t]), 1.0)
            bandit.learn(bandit.decide({"c": f"v{t}"}, ["own"]), 1.0)
            bandit.learn(bandit.decide({}, ["own"]), 0.0)
    assert len(bandit.actions) < 16
    bandit.learn(bandit.decide({}, ["new"]), 0.5)
    for _ in range(2):
        bandit.learn(bandit.decide({"c": "new"}, ["new"]), 0.5)
    expected = bandit.expected_rewards({"c": "new"}, ["new", "own", 0])
    assert expected == pytest.approx(
        {"new": 0.5, "own": bandit.expected_rewards({})["own"], 0: 0.5}
    )


def test_ridge_refuses_a_penalty_that_would_overflow():
    with pytest.raises(ValueError, match=r"penalty is 1e-100.*1e-30 or more"):
        feint.Bandit(explorer="linucb:model.penalty=1e-100")
