from collections import Counter

import numpy as np
import pytest

import feint


def test_each_probability_is_given_the_earlier_slots():
    bandit = feint.Bandit(["a", "b", "c"], explorer="squarecb:scale=2", seed=0)
    for action, reward in [("a", 1), ("b", 0.5), ("c", 0)] * 3:
        bandit.learn(bandit.decide({}, [action]), reward)
    counts, chances = Counter(), {}
    for _ in range(6000):
        first, second = bandit.rank({}, 2)
        assert {*second.probabilities} == {"a", "b", "c"} - {first.action}
        counts[first.action, second.action] += 1
        chances[first.action, second.action] = first.probability * second.probability
    assert first.probabilities == bandit.probabilities({})
    assert sum(chances.values()) == pytest.approx(1)
    assert {pair: count / 6000 for pair, count in counts.items()} == pytest.approx(
        chances, abs=0.02
    )


@pytest.mark.parametrize("passing", [False, True])
def test_slots_are_told_apart(passing):
    bandit, random = feint.Bandit(explorer="squarecb", seed=0), np.random.default_rng(0)
    suits = {"banner": 0, "card": 1, "link": 2}

    def offer(t):
        return {f"{kind} {t}": {"kind": kind} for kind in kinds} if passing else list(kinds)

    kinds = [*suits, "filler"]
    for t in range(500):
        for decision in bandit.rank({"x": random.normal()}, 3, offer(t)):
            bandit.learn(decision, suits.get(decision.action.split()[0]) == decision.slot)
    pages = [bandit.rank({"x": 0.0}, 3, offer("new")) for _ in range(50)]
    assert np.mean([[d.action.split()[0] for d in page] == [*suits] for page in pages]) > 0.8


def test_a_ranking_learns_the_same_through_json():
    direct, remote = (feint.Bandit(explorer="squarecb", seed=0) for _ in range(2))
    random = np.random.default_rng(0)
    for _ in range(20):
        context, actions = random.normal(size=3), dict(enumerate(random.normal(size=(4, 3))))
        pages = direct.rank(context, 3, actions), remote.rank(context, 3, actions)
        for slot, (one, other) in enumerate(zip(*pages, strict=True)):
            copy, reward = feint.Decision.from_json(other.to_json()), random.random()
            assert (copy.slot, copy.id, copy.probabilities) == (slot, other.id, one.probabilities)
            direct.learn(one, reward)
            remote.learn(copy, reward)


@pytest.mark.parametrize(("k", "error"), [(0, ValueError), (3, ValueError), (1.5, TypeError)])
def test_a_bad_k_is_refused(k, error):
    with pytest.raises(error, match=f"k is {k}"):
        feint.Bandit(["a", "b"], explorer="squarecb").rank({}, k)
