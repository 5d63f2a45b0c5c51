"""Thinning keeps exact totals, and the history gives back the rounds that it keeps."""

import numpy as np
import pytest

import feint
from feint.models._history import CONTEXT, OFFER, OFFER_END
from feint.models._thinning import thin


@pytest.mark.parametrize("seed", range(5))
def test_thinning_keeps_each_action_s_rounds_and_clicks_exactly(seed):
    random = np.random.default_rng(seed)
    rows = random.choice([1, 2, 5, 700], 20_000, p=[0.9, 0.09, 0.0098, 0.0002])
    clicks = 1.0 * (random.random(20_000) < 0.002 * np.sqrt(rows))
    weights = random.choice([1.0, 3.5], 20_000)
    kept, factors = thin(rows, clicks, weights * np.linspace(0.5, 1, 20_000), weights, 2000)
    assert len(kept) == pytest.approx(2000, rel=0.02)
    assert np.all(np.diff(kept) > 0)
    for counted in (weights, weights * clicks):
        found = np.bincount(rows[kept], factors * counted[kept])
        assert found == pytest.approx(np.bincount(rows, counted))
    assert clicks[kept].sum() > 0.9 * clicks.sum()


def test_thinning_keeps_a_rare_loss_and_the_course_of_time():
    random, ones = np.random.default_rng(0), np.ones(20_000)
    rewards = random.normal(np.linspace(0, 1, 20_000), 0.3) - 100 * (np.arange(20_000) % 999 == 0)
    kept, factors = thin(np.ones(20_000, int), rewards, ones, ones, 2000)
    found = np.bincount(kept // 5000, factors * rewards[kept]) / np.bincount(kept // 5000, factors)
    assert found == pytest.approx(rewards.reshape(4, -1).mean(axis=1), abs=0.04)


@pytest.mark.parametrize("rounds", [0, 3, 50])
def test_thinning_copes_with_few_rounds_and_equal_rewards(rounds):
    ones = np.ones(rounds)
    kept, factors = thin(np.ones(rounds, int), 0 * ones, ones, ones, 10)
    assert (len(kept), factors.sum()) == (min(rounds, 10), pytest.approx(rounds))


def test_every_round_that_stays_is_the_one_that_was_played():
    """Its time names it. Offers change, features are evicted, and the record is thinned."""
    bandit, played = feint.Bandit(explorer="linucb", seed=0), []
    turn = bandit._driver.engine.turn
    turn.features.vocabulary.budget = 64
    for t in range(12_000):
        context = {"x": t % 13, "tags": [f"t{t // 40}", "u", "v"][: 1 + t % 3]}
        played.append(decision := bandit.decide(context, range(t // 7 % 3, 4), time=t))
        bandit.learn(decision, t % 5)
    history, places = turn.history, turn.history.learned()
    assert len(places) < 8192
    assert history.counts[places].sum() == pytest.approx(12_000, rel=0.03)
    out = np.zeros(8, int), np.zeros(8), np.zeros(8)
    for place in places[::7].tolist():
        decision, span = played[t := int(history.times[place])], history.spans[place]
        offer = [turn.action_names[row] for row in history.offers[span[OFFER] : span[OFFER_END]]]
        assert sorted(offer) == sorted(decision.probabilities)
        assert turn.action_names[history.rows[place]] == decision.action
        assert (history.orders[place], history.rewards[place]) == (t, t % 5)
        count = history.read(place, CONTEXT, turn.features.scaler, out)
        names = {turn.features.names[slot]: raw for slot, raw in zip(out[0][:count], out[1])}  # noqa: B905
        assert names.pop("x") == t % 13
        assert set(names) <= {None, "", *(f"tags={tag}" for tag in decision.context["tags"])}
