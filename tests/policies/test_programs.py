"""The solvers, against every policy of the class listed in full, and against SciPy."""

import math
from functools import partial

import numpy as np
import pytest
from policies.policy_worlds import every_stump, random_examples, variances
from scipy.optimize import linprog, minimize

from feint.explorers.parts import regret_program
from feint.explorers.parts.low_variance import descend
from feint.explorers.parts.regret_program import RegretProgram
from feint.policies import PolicyClass, Stumps


class Rows(PolicyClass):
    """Given plays, which only the oracle may compare."""

    def __init__(self, plays):
        super().__init__()
        self.plays = plays

    def argmax(self, examples, rewards):
        return int((self.plays @ rewards).argmax())

    def apply(self, policy, examples):
        return self.plays[policy]


def small_case(seed):
    random = np.random.default_rng(seed)
    examples = random_examples(random, actions=2 + seed % 3, ragged=seed % 2)
    plays = random.permutation(every_stump(examples))[:25]
    return examples, plays, 10 ** random.uniform(-3, -1), 10 ** random.uniform(-2, 0.5)


def mixed_play(policies, examples, mixture):
    assert sum(mixture.values()) == pytest.approx(1) and min(mixture.values()) >= 0
    return sum(weight * policies.play(policy, examples) for policy, weight in mixture.items())


def regrets_of(examples, plays):
    return (plays @ examples.rewards).max() - plays @ examples.rewards


def assert_papers_constraint(examples, plays, mixed, share, allowance):
    """No mixture Q has E[V] > max{4K, 4K·(E[Δ] / d)²}: a linear program for each level of E[Δ]."""
    spread, regrets = variances(examples, plays, mixed, share), regrets_of(examples, plays)
    for level in allowance * np.array([1, 1.2, 2, 5]):
        worst = -linprog(-spread, [regrets], [level], [np.ones(len(plays))], [1]).fun
        assert worst <= 4 * examples.mean_offered * (level / allowance) ** 2 * (1 + 1e-7)


def generic_minimum(examples, plays, share, allowance):
    regrets, limit = regrets_of(examples, plays), 4 * examples.mean_offered

    def room(x):
        spread = variances(examples, plays, x[:-1] @ plays, share)
        return 1 + x[-1] * (regrets / allowance - 1) - spread / limit

    result = minimize(
        lambda x: x[:-1] @ regrets,
        np.r_[np.full(len(plays), 1 / len(plays)), 0],
        method="SLSQP",
        bounds=[(0, 1)] * (len(plays) + 1),
        constraints=[
            {"type": "ineq", "fun": room},
            {"type": "eq", "fun": lambda x: x[:-1].sum() - 1},
        ],
        options={"ftol": 1e-11, "maxiter": 500},
    )
    assert room(result.x).min() > -1e-7
    return result.fun


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("tolerance", [1e-2, 1e-6])
def test_randomized_ucb_reaches_a_generic_solvers_minimum(seed, tolerance):
    examples, plays, share, allowance = small_case(seed)
    policies = Rows(plays)
    mixture, gap, _ = RegretProgram(policies, examples, share, allowance).solve([], tolerance)
    mixed = mixed_play(policies, examples, mixture)
    regret = (plays @ examples.rewards).max() - mixed @ examples.rewards
    least = generic_minimum(examples, plays, share, allowance)
    assert least > 1e-3
    assert -1e-7 < regret - least < gap + 1e-7
    assert gap <= tolerance
    assert_papers_constraint(examples, plays, mixed, share, allowance)


@pytest.mark.parametrize("budget", [1, 1000])
@pytest.mark.parametrize("seed", range(4))
def test_randomized_ucb_bounds_every_stump_even_when_cut_short(seed, budget, monkeypatch):
    monkeypatch.setattr(regret_program, "_MOST_POLICIES", budget)
    examples, _, share, allowance = small_case(seed)
    mixture, gap, _ = RegretProgram(Stumps(), examples, share, allowance).solve([], 1e-3)
    mixed = mixed_play(Stumps(), examples, mixture)
    assert_papers_constraint(examples, every_stump(examples), mixed, share, allowance)
    assert (gap <= 1e-3) == (budget > 1)


@pytest.mark.parametrize("price", [0, 20, 500])
@pytest.mark.parametrize("seed", range(6))
def test_coordinate_descent_meets_its_bounds(seed, price):
    examples, _, share, _ = small_case(seed)
    policies, plays, actions = Stumps(), every_stump(examples), examples.mean_offered
    oracle = partial(policies.ask, examples)
    mixture = descend(policies, examples, oracle, oracle(examples.rewards), share, price)
    mixed = mixed_play(policies, examples, mixture)
    limits = 2 * actions + price * regrets_of(examples, plays)
    assert (variances(examples, plays, mixed, share) <= limits * (1 + 1e-8)).all()
    regret = (plays @ examples.rewards).max() - mixed @ examples.rewards
    assert price * regret <= 2 * actions + 1e-9
    assert policies.oracle_calls - 2 <= 4 * math.log(1 / share) * actions / share


@pytest.mark.parametrize("share", [0.01, 0.3, 0.9])
@pytest.mark.parametrize("seed", range(4))
def test_minimax_lemma(seed, share):
    """Some mixture gives every policy V ≤ K / (1 − Kμ), and any mixture's own V is at most K."""
    examples, plays, _, _ = small_case(seed)
    actions, random = examples.mean_offered, np.random.default_rng(seed)
    for weights in random.dirichlet(np.full(len(plays), 0.2), 20):
        assert weights @ variances(examples, plays, weights @ plays, share) <= actions + 1e-9
    weights = np.full(len(plays), 1 / len(plays))
    for _ in range(2000):  # Raises the mean logarithm of the chances, whose maximum is the witness.
        weights *= variances(examples, plays, weights @ plays, share)
        weights /= weights.sum()
    assert variances(examples, plays, weights @ plays, share).max() <= actions / (1 - share)
