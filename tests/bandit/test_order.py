"""The order in which rewards come does not mislead, and waiting for them does not stall.

Play is uniform, so every action's true mean is known and every estimate can be held to it.
"""

import copy
import random
from collections import defaultdict

import numpy as np
import pytest

import feint

ACTIONS, LAG = range(3), 1500
RATES = np.array([0.1, 0.2, 0.3])
EXPLORERS = ["epsilon-greedy", "linucb"]


def uniform(explorer="linucb"):
    return feint.Bandit(ACTIONS, explorer=explorer, min_exploration=1.0, seed=0)


def estimates(bandit, context=None):
    return np.array(list(bandit.expected_rewards(context).values()))


def learned(bandit):
    """How many rewards have reached the explorer."""
    return bandit._driver.engine.turn.rounds


def reloaded(bandit):
    return feint.Bandit.from_bytes(bandit.to_bytes())


def clicks(rng, action, now=0):
    clicked = rng.random() < RATES[action]
    return float(clicked), rng.randrange(20) if clicked else LAG


def sales(rng, action, now):
    reward, delay = clicks(rng, action)
    return reward * rng.uniform(0.1, 1.9), delay


def common_clicks(rng, action, now):
    clicked = rng.random() < 0.6 + RATES[action]
    return float(clicked), 3 if clicked else LAG


def even_odds(rng, action, now):
    clicked = rng.random() < 0.3 + RATES[action]
    return float(clicked), 0 if clicked else LAG


def prompt_refusals(rng, action, now):
    reward, _ = clicks(rng, action)
    return reward, rng.randrange(LAG // 2, LAG) if reward else 0


def one_slow_action(rng, action, now):
    reward, delay = clicks(rng, action)
    return reward, delay if action == 1 else 0


def refunds(rng, action, now):
    refunded = rng.random() < RATES[action] / 2
    return (-1.0, rng.randrange(LAG // 2, LAG)) if refunded else (1.0, 0)


def time_outs(rng, action, now):
    latency = 1.0 if rng.random() < RATES[action] / 10 else rng.uniform(0, 0.01)
    return -10 * latency, int(LAG * latency)


def lost_rewards(rng, action, now):
    reward, delay = clicks(rng, action)
    return reward, delay if rng.random() < 0.9 else None


KINDS = {
    clicks: RATES,
    sales: RATES,
    common_clicks: 0.6 + RATES,
    prompt_refusals: RATES,
    one_slow_action: RATES,
    refunds: 1 - RATES,
    time_outs: -RATES - 0.05,
    lost_rewards: RATES,
}


class World:
    """`pay(rng, action, now)` gives a reward, and after how many decisions it comes, if ever."""

    def __init__(self, pay, seed=0):
        self.pay, self.rng, self.due, self.now = pay, random.Random(seed), defaultdict(list), 0

    def play(self, bandit, rounds, decide=None, context=lambda now: None):
        for self.now in range(self.now + 1, self.now + 1 + rounds):  # noqa: B020
            decision = (decide or bandit.decide)(context(self.now))
            reward, delay = self.pay(self.rng, decision.action, self.now)
            if delay is not None:
                self.due[self.now + delay].append((decision, reward))
            for outcome in self.due.pop(self.now, ()):
                bandit.learn(*outcome)
        return bandit

    def finish(self, bandit):
        for now in sorted(self.due):
            for outcome in self.due.pop(now):
                bandit.learn(*outcome)
        return bandit


def at_once(pay):
    return lambda *given: (pay(*given)[0], 0)


@pytest.mark.parametrize("warm", [0, 3000])
@pytest.mark.parametrize("pay", KINDS)
def test_estimates_are_true_while_some_rewards_are_late(pay, warm):
    bandit, world = World(at_once(pay), seed=1).play(uniform(), warm), World(pay)
    world.play(bandit, 2 * LAG)
    for _ in range(4):
        world.play(bandit, LAG // 2)
        assert learned(bandit) > 0.85 * (warm + world.now - 1.3 * LAG)
        assert estimates(bandit).mean() == pytest.approx(KINDS[pay].mean(), abs=0.045)
    world.finish(bandit)
    assert learned(bandit) >= bandit.rounds - (LAG if pay is lost_rewards else 0)


@pytest.mark.parametrize("explorer", [*EXPLORERS, feint.explorers.DEFAULT])
@pytest.mark.parametrize("pay", [clicks, sales, even_odds])
def test_a_warm_start_stands_until_the_first_zeros_come(explorer, pay):
    bandit = World(at_once(pay), seed=1).play(uniform(explorer), 3000)
    before = estimates(bandit)
    assert estimates(World(pay).play(bandit, LAG - 1)) == pytest.approx(before, abs=0.05)


@pytest.mark.parametrize("explorer", EXPLORERS)
def test_clicks_first_are_learned_exactly_as_if_they_had_come_in_order(explorer):
    late = World(clicks)
    late = late.finish(late.play(uniform(explorer), 3 * LAG))
    prompt = World(at_once(clicks)).play(uniform(explorer), 3 * LAG)
    assert estimates(late) == pytest.approx(estimates(prompt), abs=0.005)


def test_the_default_follows_a_real_change_while_zeros_are_late_and_invents_none():
    def pay(rng, action, now):
        return clicks(rng, action if now < 8000 else 2 - action)

    bandit, world = feint.Bandit(ACTIONS, seed=0), World(pay)
    world.play(bandit, 8000)
    assert bandit.explorer.regime_changes() == []
    assert bandit.probabilities()[2] > 0.8
    world.play(bandit, 8000)
    assert bandit.probabilities()[0] > 0.8
    assert abs(bandit.explorer.regime_changes()[0][0] - 8000) < 500


class Workers:
    """Copies that take turns to decide, and are each replaced after `life` decisions."""

    def __init__(self, count, life):
        self.count, self.life, self.made = count, life, 0
        self.copies = [feint.Bandit(ACTIONS, explorer="linucb", seed=n) for n in range(count)]

    def decide(self, context):
        worker = self.copies[self.made % self.count]
        if self.made // self.count % self.life == 0:
            worker._after_copy()  # As a load does, without the time that it takes.
        self.made += 1
        return worker.decide(context)


@pytest.mark.parametrize(("count", "life"), [(4, 10**6), (3, 200), (1, 30), (8, 5), (1, 1)])
@pytest.mark.parametrize("pay", [clicks, common_clicks])
def test_workers_may_decide_for_one_learner_and_reload_often(pay, count, life):
    bandit, world, workers = uniform(), World(pay), Workers(count, life)
    world.play(bandit, 2 * LAG, workers.decide)
    for _ in range(4):
        world.play(bandit, LAG // 2, workers.decide)
        assert learned(bandit) > world.now - 1.5 * LAG
        assert estimates(bandit).mean() == pytest.approx(KINDS[pay].mean(), abs=0.04)
    assert learned(world.finish(bandit)) >= bandit.rounds - (0 if life > 200 else LAG)


def test_one_wrong_clock_among_workers_does_not_stop_time():
    bandit, world, workers = uniform(), World(clicks), Workers(2, 5)
    bandit.learn(uniform().decide(time=1e13), 0.0)
    world.play(bandit, 30_000, workers.decide)
    assert learned(bandit) > world.now - 1.5 * LAG


def batch(bandit, size, rng, decide_many=None):
    """Rewards are whole stars for some and exact for others. Action `a` earns `a * x` more."""
    xs = rng.random(size)
    decisions = (decide_many or bandit.decide_many)(xs[:, None])
    actions = np.array([decision.action for decision in decisions])
    return decisions, xs, actions, actions * xs + rng.normal(2, 0.7, size)


ORDERS = {
    "reward": lambda xs, actions, rewards: rewards,
    "reward, falling": lambda xs, actions, rewards: -rewards,
    "feature": lambda xs, actions, rewards: xs,
    "action": lambda xs, actions, rewards: actions,
    "backwards": lambda xs, actions, rewards: -np.arange(len(xs)),
    "reward, then backwards": lambda xs, actions, rewards: -rewards - 1e-9 * np.arange(len(xs)),
}


@pytest.mark.parametrize("stars", [False, True])
@pytest.mark.parametrize("size", [1000, 12_000])
@pytest.mark.parametrize("key", ORDERS)
def test_a_batch_may_be_sorted_by_anything(key, size, stars):
    bandit, rng = uniform("epsilon-greedy"), np.random.default_rng(0)
    for _ in range(2):
        decisions, xs, actions, rewards = batch(bandit, size, rng)
        rewards = rewards.round() if stars else rewards
        order = np.argsort(ORDERS[key](xs, actions, rewards), kind="stable")
        bandit.learn_many([decisions[at] for at in order], rewards[order])
        assert learned(bandit) == pytest.approx(bandit.rounds, rel=0.02)
        assert estimates(bandit, [0.5]) == pytest.approx([2, 2.5, 3], abs=0.25)


def test_a_sorted_batch_from_several_workers_is_learned_to_its_end():
    bandit, rng = uniform("epsilon-greedy"), np.random.default_rng(0)
    workers = [copy.deepcopy(bandit) for _ in range(3)]

    def decide_many(rows):
        return [workers[rng.integers(3)].decide(row) for row in rows]

    decisions, _, _, rewards = batch(bandit, 3000, rng, decide_many)
    order = np.argsort(-rewards)
    bandit.learn_many([decisions[at] for at in order], rewards[order])
    assert learned(bandit) == 3000
    assert estimates(bandit, [0.5]) == pytest.approx([2, 2.5, 3], abs=0.25)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("share", [0.02, 0.3, 0.9])
@pytest.mark.parametrize("binary", [False, True])
def test_a_sample_of_each_batch_is_learned_at_once_while_play_improves(binary, share, shuffled):
    bandit, rng = feint.Bandit(ACTIONS, explorer="epsilon-greedy", seed=0), np.random.default_rng(0)
    for _ in range(6):
        decisions, _, _, rewards = batch(bandit, int(300 / share), rng)
        rewards = 1.0 * (rewards > 3) if binary else rewards + 10
        sample = rng.permutation(len(decisions))[:300]
        sample = sample if shuffled else np.sort(sample)
        bandit.learn_many([decisions[at] for at in sample], rewards[sample])
        assert learned(bandit) >= bandit.rounds - 3


def test_a_sample_is_soon_learned_though_it_is_unlike_a_long_past():
    bandit = World(lambda rng, *_: (rng.gauss(5, 1), 0)).play(uniform(), 20_000)
    World(lambda rng, *_: (rng.gauss(9, 1), 0 if rng.random() < 0.05 else None)).play(bandit, 4000)
    assert learned(bandit) == bandit.rounds


@pytest.mark.parametrize("peeks", [1, 3])
def test_decisions_that_were_only_looked_at_hold_nothing_up(peeks):
    bandit, rng = uniform(), random.Random(0)
    for rounds in range(1, 200):
        decision = [bandit.decide() for _ in range(peeks + 1)][-1]
        bandit.learn(decision, clicks(rng, decision.action)[0])
        assert learned(bandit) == rounds


def test_delays_that_say_nothing_cost_no_further_wait():
    def pay(rng, action, now):
        return clicks(rng, action)[0], int(rng.expovariate(1 / 300))

    bandit = World(pay).play(feint.Bandit(ACTIONS, explorer="linucb", seed=0), 6000)
    assert learned(bandit) == bandit.rounds


@pytest.mark.parametrize("life", [None, 5, 200])
@pytest.mark.parametrize("pay", [clicks, common_clicks, time_outs])
def test_a_save_and_load_changes_nothing_while_rewards_are_held(pay, life):
    ends = []
    for revive in (lambda bandit: bandit, reloaded):
        bandit = feint.Bandit(ACTIONS, explorer="epsilon-greedy", seed=0)
        world, decide = World(pay), life and Workers(3, life).decide
        for _ in range(6):
            bandit = revive(world.play(bandit, 700, decide, lambda now: {"x": now % 7}))
        ends.append((learned(bandit), bandit.expected_rewards({"x": 1})))
    assert ends[0] == ends[1]


def test_held_rounds_outlast_thinning_and_evictions():
    def context(now):
        return {"page": f"p{now // 5}" if now % 2 else None, "x": now % 3}

    bandit, world = uniform(), World(clicks)
    turn = bandit._driver.engine.turn
    turn.features.vocabulary.budget = 64
    world.play(bandit, 20_000, context=context)
    assert turn.history.size < 15_000
    world.finish(bandit)
    assert learned(bandit) == 20_000
    assert turn.from_unit(turn.reward_means[turn.plays > 0]).mean() == pytest.approx(0.2, abs=0.01)
    assert estimates(bandit, {"x": 1}) == pytest.approx(RATES, abs=0.05)


def test_a_model_is_not_rebuilt_from_a_history_that_lacks_its_rounds():
    bandit = World(at_once(common_clicks), seed=1).play(uniform(), 5000)
    engine = bandit._driver.engine
    engine.turn.history.keep(np.arange(0))
    explorer = bandit.explorer
    World(common_clicks).play(bandit, 2 * LAG)
    assert bandit.explorer is explorer
