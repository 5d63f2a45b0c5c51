import json
from collections import Counter
from itertools import permutations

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


def test_slots_have_features_in_their_context_and_log():
    bandit, log = feint.Bandit(["photo", "text", "ad"], explorer="squarecb", seed=0), []
    suits, random = {"wide": "photo", "narrow": "text"}, np.random.default_rng(0)
    for _ in range(400):
        shapes = random.permutation(list(suits)).tolist()
        for one in bandit.rank({"hour": 3}, slots=[{"shape": shape} for shape in shapes]):
            assert one.context == {"hour": 3, "slot": {"shape": shapes[one.slot]}}
            bandit.learn(one, reward := float(one.action == suits[shapes[one.slot]]))
            log.append(json.loads(one.to_json()) | {"reward": reward})
    assert np.mean([row["reward"] for row in log[400:]]) > 0.85
    fitted = feint.Bandit(bandit.actions, explorer="squarecb").fit(log)
    context = {"hour": 3, "slot": {"shape": "wide"}}
    assert fitted.expected_rewards(context) == pytest.approx(bandit.expected_rewards(context))


def test_exactly_the_pages_that_the_bars_allow_are_drawn():
    random, actions = np.random.default_rng(0), list("abcde")
    bandit = feint.Bandit(actions, explorer="squarecb", seed=0)
    for _ in range(25):
        bars = [[a for a in actions if random.random() < 0.6] for _ in range(3)]
        allowed = {
            page
            for page in permutations(actions, 3)
            if not any(a in barred for a, barred in zip(page, bars, strict=True))
        }
        slots = [{"barred": barred} for barred in bars]
        if not allowed:
            with pytest.raises(ValueError, match="cannot each have a different one"):
                bandit.rank({}, slots=slots)
            continue
        pages = [bandit.rank({}, slots=slots) for _ in range(15 * len(allowed))]
        chances = {
            tuple(one.action for one in page): np.prod([one.probability for one in page])
            for page in pages
        }
        assert chances.keys() == allowed
        assert sum(chances.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "needs k"),
        ({"k": ["a", "b"]}, "actions=actions"),
        ({"slots": 2}, "slots is 2"),
        ({"slots": [{}], "k": 2}, "k is 2, but there are 1"),
        ({"slots": [{"barred": "a"}]}, "bars 'a'"),
        ({"slots": [{"excluded": ["a"]}]}, "name it 'barred'"),
        ({"slots": [{"size": 1}], "context": [1.0, 2.0]}, "no place for a slot's features"),
    ],
)
def test_bad_slots_are_refused(given, words):
    with pytest.raises((TypeError, ValueError), match=words):
        feint.Bandit(["a", "b"], explorer="squarecb").rank(**given)
