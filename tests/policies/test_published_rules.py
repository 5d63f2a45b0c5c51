"""Each explorer, round by round, against its paper's formulas in NumPy."""

import math

import numpy as np
import pytest
from policies.policy_worlds import World
from scipy.special import softmax

import feint
from feint import explorers

K, N, DELTA = 3, 20, 0.05


class Record:
    """A bandit in a `World`, with the papers' statistics worked out apart from it."""

    def __init__(self, kind, **settings):
        self.world = World()
        self.bandit = feint.Bandit(range(K), explorer=kind(self.world.policies, **settings), seed=1)
        self.explorer = self.bandit.explorer
        self.gains, self.seen = np.zeros(N), np.zeros(self.world.cells)

    def play(self, rounds):
        for t, (cell, chances, action, reward) in enumerate(
            self.world.play(self.bandit, rounds), 1
        ):
            advice = self.world.advice(cell)
            self.gains += advice[:, action] * reward / chances[action]
            self.seen[cell] += 1
            yield t, advice, chances, action, reward

    def weights(self):
        return np.array([self.explorer.mixture.get(policy, 0.0) for policy in range(N)])

    def variances(self, floor):
        """Checks that the bandit plays its mixture with this floor, and returns each policy's V."""
        total = np.zeros(N)
        for cell in range(self.world.cells):
            advice = self.world.advice(cell)
            chances = (1 - K * floor) * self.weights() @ advice + floor
            assert list(self.bandit.probabilities({"cell": cell}).values()) == pytest.approx(
                chances
            )
            total += self.seen[cell] / self.seen.sum() * advice @ (1 / chances)
        return total

    def regrets(self):
        return (self.gains.max() - self.gains) / self.seen.sum()


@pytest.mark.parametrize("horizon", [0, 300])
def test_exp4(horizon):
    losses = np.zeros(N)
    for t, advice, chances, action, reward in Record(explorers.Exp4, horizon=horizon).play(300):
        rate = math.sqrt(2 * math.log(N) / (K * (horizon or t)))
        if t > 2:
            assert chances == pytest.approx(softmax(-rate * losses) @ advice)
        losses += advice[:, action] * (1 - reward) / chances[action]


@pytest.mark.parametrize("horizon", [0, 300])
def test_exp4p(horizon):
    gains, spreads = np.zeros((2, N))
    for t, advice, chances, action, reward in Record(explorers.Exp4P, horizon=horizon).play(300):
        floor = min(1 / K, math.sqrt(math.log(N) / (K * (horizon or t))))
        bonus = math.sqrt(math.log(N / DELTA) / (K * (horizon or t)))
        weights = softmax(floor / 2 * (gains + bonus * spreads))
        if t > 2:
            assert chances == pytest.approx((1 - K * floor) * weights @ advice + floor)
        gains += advice[:, action] * reward / chances[action]
        spreads += advice @ (1 / chances)


@pytest.mark.parametrize(("scale", "rounds", "drops"), [(1, 200, False), (0.02, 600, True)])
def test_policy_elimination(scale, rounds, drops):
    record = Record(explorers.PolicyElimination, scale=scale, growth=0)
    alive = np.ones(N, bool)
    for t, *_ in record.play(rounds):
        doubt, next_doubt = (scale * math.log(4 * N * s * s / DELTA) for s in (t, t + 1))
        means, width = record.gains / t, 2 * math.sqrt(2 * K * doubt / t)
        alive &= means >= means[alive].max() - 2 * width
        assert record.explorer.survivors == alive.nonzero()[0].tolist()
        assert not record.weights()[~alive].any()
        floor = min(1 / (2 * K), math.sqrt(next_doubt / (2 * K * (t + 1))))
        assert record.variances(floor)[alive].max() <= 2 * K + 1e-6
    assert record.explorer.gains == pytest.approx(record.gains)
    assert alive[0] and (alive.sum() <= 5) == drops


def test_policy_elimination_drops_its_weight_at_once_and_starts_again_on_a_wider_range():
    record = Record(explorers.PolicyElimination, scale=0.02, growth=100)
    for _ in record.play(600):
        assert set(record.explorer.mixture) <= set(record.explorer.survivors)
    assert len(record.explorer.survivors) < N
    record.bandit.learn(record.bandit.decide({"cell": 0}), 100.0)
    assert len(record.explorer.survivors) == N


@pytest.mark.parametrize("scale", [1, 0.001])
def test_randomized_ucb(scale):
    record = Record(explorers.RandomizedUCB, scale=scale, growth=0)
    for t, *_ in record.play(200):
        before, now = (2 * scale * math.log(N * s / DELTA) for s in (t, t + 1))
        spreads = record.variances(min(1 / (2 * K), math.sqrt(now / (2 * K * (t + 1)))))
        if t > 1:  # The constraint over mixtures binds at one of two policies at most.
            shares = np.linspace(0, 1, 11)[:, None, None]
            spread, regret = (
                shares * v + (1 - shares) * v[:, None] for v in (spreads, record.regrets())
            )
            assert (spread <= np.maximum(4 * K, t * regret**2 / (180 * before)) + 1e-6).all()
            assert record.explorer.gap <= 0.01


@pytest.mark.parametrize("scale", [1, 0.0001])
def test_iltcb(scale):
    record, solves = Record(explorers.ILTCB, scale=scale), 0
    for t, *_ in record.play(1024):
        if t & (t - 1) == 0:
            floor = min(1 / (2 * K), math.sqrt(scale * math.log(16 * t * t * N / DELTA) / (K * t)))
            spreads = record.variances(floor)
        if t & (t - 1) == 0 and t > 1:
            penalties = record.regrets() / (100 * floor)
            assert (spreads <= 2 * K + penalties + 1e-6).all()
            assert record.weights() @ penalties <= 2 * K
            solves += 1
    assert solves == 10
    assert record.variances(floor) == pytest.approx(spreads)


def test_epoch_greedy():
    record, gains, epoch, owed = Record(explorers.EpochGreedy, growth=0), np.zeros(N), 0, 0
    for _, advice, chances, action, reward in record.play(600):
        if owed:
            (policy,) = record.explorer.mixture
            assert chances.tolist() == advice[policy].tolist()
            assert epoch == 1 or gains[policy] == pytest.approx(gains.max())
            owed -= 1
        else:
            assert chances == pytest.approx(np.full(K, 1 / K))
            gains += advice[:, action] * reward * K
            epoch += 1
            owed = math.ceil(math.sqrt(epoch / (K * math.log(N))))
    assert policy == 0


def test_epoch_greedy_keeps_exploring_when_rewards_come_in_batches():
    days = [{"sky": "snow", "wear": "coat"}, {"sky": "sun", "wear": "cap"}] * 2000
    shares = [
        (feint.simulate(days, label="wear", explorer="epoch-greedy", batch=batch).probabilities < 1)
        for batch in (1, 20)
    ]
    assert shares[1].mean() == pytest.approx(shares[0].mean(), rel=0.2)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("exp4p:delta=0", "delta is 0.0"),
        ("exp4:horizon=-1", "horizon is -1"),
        ("iltcb:policies=stump", "Did you mean 'stumps'"),
        ("iltcb:policies=regressor,policies.estimator=trees", "Did you mean 'tree'"),
        ("iltcb:policies=lookup", "feint.policies.Lookup"),
        ("randomized-ucb:tolerance=0", "tolerance is 0.0"),
        ("policy-elimination:scale=-1", "scale is -1.0"),
        ("epoch-greedy:growth=inf", "growth is inf"),
    ],
)
def test_bad_settings_are_refused(recipe, message):
    with pytest.raises(ValueError, match=message):
        explorers.make(recipe)
