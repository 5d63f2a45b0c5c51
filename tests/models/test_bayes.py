"""The Bayesian regression and its hyperprior, each against a slow and obvious twin."""

import numpy as np
import pytest
from scipy import stats

from feint.models._cholesky import absorb, inverse_cholesky, packed, packing, whiten
from feint.models.bayes import hyperprior
from feint.models.bayes.hyperprior import GRID, GROUPS, OWN, SHARED, Evidence, Hyperprior, infer
from feint.models.bayes.posterior import Posterior, Sums

WIDTH, OWN_WIDTH = 5, 3
CLOSE = {"rel": 2e-3, "abs": 2e-4}  # The design is in single precision.


class Dense:
    """One Gaussian model of all weights: the shared ones, and then each action's own."""

    def __init__(self, rounds, shared):
        random, count = np.random.default_rng(0), len(rounds)
        actions = np.repeat(np.arange(count), rounds)
        design = random.normal(size=(len(actions), WIDTH)).astype(np.float32)
        noises, targets = random.uniform(0.5, 2, len(actions)), random.normal(size=len(actions))
        shared, self.own = shared * random.uniform(0.5, 2, WIDTH), random.uniform(0.2, 2, OWN_WIDTH)
        sums = Sums.of(design, np.r_[0, np.cumsum(rounds)], OWN_WIDTH, 1 / noises, targets)
        self.posterior = Posterior(sums, shared, self.own)

        prior = np.diag(np.r_[shared, np.zeros(count * OWN_WIDTH)])
        prior[WIDTH:, WIDTH:] = np.kron(np.eye(count) - 1 / count, np.diag(self.own))
        own = np.eye(count)[actions, :, None] * design[:, None, :OWN_WIDTH]
        inputs = np.c_[design, own.reshape(len(actions), -1)]
        marginal = inputs @ prior @ inputs.T + np.diag(noises)
        gain = prior @ inputs.T @ np.linalg.inv(marginal)
        self.means, self.covariance = gain @ targets, prior - gain @ inputs @ prior
        self.evidence = stats.multivariate_normal(cov=marginal).logpdf(targets)
        self.evidence -= stats.norm(0, np.sqrt(noises)).logpdf(targets).sum()

    def of_action(self, action):
        """The covariance of its shared plus its own weights."""
        adding = np.eye(WIDTH, len(self.means))
        adding[:OWN_WIDTH] += np.eye(OWN_WIDTH, len(self.means), WIDTH + action * OWN_WIDTH)
        return adding @ self.covariance @ adding.T


@pytest.fixture(params=[[9], [12, 0, 1], [30, 4, 7, 15]], ids=["one", "untried", "four"])
def rounds(request):
    return request.param


@pytest.fixture(params=[1e-4, 0.3, 20.0], ids=["compete", "independent", "together"])
def dense(request, rounds):
    return Dense(rounds, request.param)


def test_the_posterior_is_that_of_one_dense_model(dense):
    posterior = dense.posterior
    assert np.r_[posterior.shared, posterior.own.ravel()] == pytest.approx(dense.means, **CLOSE)
    variances = np.r_[posterior.shared_variances, posterior.own_variances.ravel()]
    assert variances == pytest.approx(dense.covariance.diagonal(), **CLOSE)
    assert posterior.log_evidence() == pytest.approx(dense.evidence, abs=0.005)


@pytest.mark.parametrize(("first", "last"), [(0, WIDTH), (1, 4), (0, OWN_WIDTH)])
def test_each_action_s_covariance_is_the_dense_model_s(dense, rounds, first, last):
    span = slice(first, last)
    untried = dense.covariance[:WIDTH, :WIDTH] + np.diag(np.r_[dense.own, 0, 0])
    expected = [untried, *map(dense.of_action, range(len(rounds)))]
    found = dense.posterior.covariances(np.arange(len(rounds)), first, last, np.arange(0))
    assert found == pytest.approx(np.array(expected)[:, span, span], **CLOSE)


def test_given_the_shared_weights_each_action_is_known_only_by_its_own_rounds():
    """Two actions and one input, which is always 1. The second action was never played."""
    ones, own = np.ones(50), 0.5
    sums = Sums.of(ones[:, None].astype("f4"), np.array([0, 50, 50]), 1, ones, ones)
    posterior = Posterior(sums, np.array([3.0]), np.array([own]))
    found = posterior.covariances(np.arange(2), 0, 1, np.arange(1))[1:].ravel()
    assert found == pytest.approx([1 / (1 / own + 50), own], **CLOSE)


@pytest.mark.parametrize("rounds", [(1000, 1000), (2000, 10), (40_000, 100)])
def test_many_rounds_under_a_tight_shared_prior_leave_true_variances(rounds):
    signs, ones = np.repeat([1.0, -1.0], rounds), np.ones(sum(rounds))
    sums = Sums.of(ones[:, None].astype("f4"), np.r_[0, np.cumsum(rounds)], 1, ones, signs + 0.1)
    posterior, inputs = Posterior(sums, np.array([1e-3]), np.array([0.5])), np.c_[ones, signs]
    covariance = np.linalg.inv(inputs.T @ inputs + np.diag([1e3, 4]))
    means = posterior.shared[0], posterior.own[0, 0]
    assert means == pytest.approx(covariance @ inputs.T @ (signs + 0.1), abs=0.005)
    variances = posterior.shared_variances[0], posterior.own_variances[0, 0]
    assert variances == pytest.approx(covariance.diagonal(), rel=0.01)


@pytest.mark.parametrize("size", [1, 8, 53])
def test_the_inverse_cholesky_factor_is_numpy_s(size):
    points = np.random.default_rng(0).normal(size=(2, 90, size))
    precisions = points.swapaxes(1, 2) @ points
    expected = np.linalg.inv(np.linalg.cholesky(precisions))
    assert inverse_cholesky(precisions) == pytest.approx(expected)
    assert inverse_cholesky(precisions[0]) == pytest.approx(expected[0])


def test_a_singular_precision_gives_a_finite_factor():
    assert np.isfinite(inverse_cholesky(np.ones((4, 4)))).all()


def test_absorbing_an_observation_adds_to_the_precision():
    random, size = np.random.default_rng(0), 16
    points, features = random.normal(size=(40, size)), random.normal(size=size).astype("f4")
    precision = points.T @ points
    factor, (whitened, gain) = packed(inverse_cholesky(precision)), np.zeros((2, size), "f4")
    variance = features @ np.linalg.solve(precision, features)
    assert whiten(factor, features, size, whitened) == pytest.approx(variance, rel=1e-4)
    assert absorb(factor, whitened, size, 0.5, gain) == pytest.approx(variance + 0.5, rel=1e-4)
    assert gain == pytest.approx(np.linalg.solve(precision, features), abs=1e-5)
    after = np.zeros((size, size))
    after[packing(size)] = factor
    expected = np.linalg.inv(precision + np.outer(features, features) / 0.5)
    assert after.T @ after == pytest.approx(expected, abs=1e-5)


def measured(features, values, noises):
    """Evidence, by way of a posterior, that each weight was seen once with this noise."""
    priors = np.full(len(values), 0.7)
    variances = 1 / (1 / priors + 1 / noises)
    return Evidence.of(np.array(features), priors, variances * values / noises, variances)


def test_evidence_is_the_posterior_with_the_prior_divided_out():
    evidence = measured([0, 0], np.array([1.5, -0.2]), np.array([0.1, 2.0]))
    assert evidence.precisions == pytest.approx([10, 0.5])
    assert evidence.squares == pytest.approx([15**2, 0.1**2])


def test_inference_is_a_sum_over_every_kind_of_task_and_every_variance():
    """Feature 0 is alone in an even group, and features 1 and 2 stray from another's variance."""
    random, groups = np.random.default_rng(0), np.array([OWN, SHARED + 1, SHARED + 1])
    prior = Hyperprior(np.array([0.3, 0.7]), random.dirichlet(np.ones(len(GRID)), (2, len(GROUPS))))
    values, noises = np.array([1.0, 3.0, 0.05]), np.array([0.2, 0.1, 0.01])
    found = infer(prior, groups, [measured([0, 1, 2], values, noises)], 1.2)

    seen = stats.norm(0, np.sqrt(GRID + noises[:, None])).pdf(values[:, None])
    strays = hyperprior._straying(1.2)
    joint = np.einsum(
        "k,ka,kg,gb,gc,a,b,c->agbc",
        *(prior.shares, prior.chances[:, OWN], prior.chances[:, SHARED + 1], strays, strays, *seen),
    )
    joint /= joint.sum()
    for feature, axis in enumerate("abc"):
        chances, kept = np.einsum(f"agbc->{axis}", joint), GRID / (GRID + noises[feature])
        variance = found.by_feature[feature]
        assert variance / (variance + noises[feature]) == pytest.approx(chances @ kept)
    assert strays[12] @ GRID == pytest.approx(GRID[12], rel=0.01)
    assert found.by_group[SHARED + 1] == pytest.approx(found.by_feature[1:].mean())
