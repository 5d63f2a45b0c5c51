"""Actions with features, through the public calls."""

import pickle

import numpy as np
import pytest

import feint
from feint.bandit import Stream, read_offer
from feint.features import read_block

EXPLORER = "linucb:alpha=0.4"
TOPICS = ["arts", "cars", "food", "golf"]


def play(bandit, game):
    """The decisions, and the share of the best expected reward that the last third earned."""
    decisions, regrets, gaps = [], [], []
    for context, actions, means, noise in game:
        decisions.append(decision := bandit.decide(context, actions))
        bandit.learn(decision, means[decision.action] + noise)
        best = max(means.values())
        regrets.append(best - means[decision.action])
        gaps.append(best - np.mean(list(means.values())))
    last = slice(-len(game) // 3, None)
    return decisions, 1 - np.sum(regrets[last]) / np.sum(gaps[last])


def strangers(context, action, reward, rounds=300, seed=0):
    """A game in which no action is offered twice."""
    random, game = np.random.default_rng(seed), []
    for t in range(rounds):
        ours = context(random)
        actions = {f"{seed}/{t}/{i}": action(random) for i in range(8)}
        means = {name: float(reward(ours, theirs)) for name, theirs in actions.items()}
        game.append((ours, actions, means, 0.3 * random.normal()))
    return game


def vector(size):
    return lambda random: random.normal(size=size)


def category(name, levels):
    return lambda random: {name: levels[random.integers(len(levels))]}


def topical(seed):
    centres = np.random.default_rng(seed).normal(size=(4, 100))

    def draw(random):
        topic = random.integers(4)
        return centres[topic] + 0.5 * random.normal(size=100)

    return draw, lambda embedding: np.argmax(centres @ embedding)


READERS, ARTICLES = topical(1), topical(2)
WORDS = [f"word {i}" for i in range(30)]
SIGNS = np.resize([1, -1], 40)
KINDS = {
    "main effect": (lambda random: None, vector(12), lambda _, a: a[0] - a[5], 100),
    "dot product": (vector(200), vector(200), lambda x, a: x @ a / 14, 100),
    "distance": (vector(2), vector(2), lambda x, a: -np.sum((x - a) ** 2), 200),
    "element-wise": (vector(40), vector(40), lambda x, a: x @ (SIGNS * a) / 6, 500),
    "unequal lengths": (vector(3), vector(5), lambda x, a: x[0] * a[4] - x[2] * a[1], 200),
    "two spaces": (READERS[0], ARTICLES[0], lambda x, a: READERS[1](x) == ARTICLES[1](a), 300),
    "shared tags": (
        lambda random: {"likes": random.choice(WORDS, 5).tolist()},
        lambda random: {"tags": random.choice(WORDS, 3).tolist()},
        lambda x, a: len({*x["likes"]} & {*a["tags"]}),
        100,
    ),
    "crossed categories": (
        category("age", ["a", "c", "f", "g"]),
        category("topic", TOPICS),
        lambda x, a: x["age"] == a["topic"][0],
        200,
    ),
    "category by number": (
        category("plan", ["free", "paid"]),
        lambda random: {"price": 1e6 * random.random()},
        lambda x, a: a["price"] / (1e6 if x["plan"] == "paid" else -1e6),
        200,
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_actions_never_seen_are_matched(kind):
    assert play(feint.Bandit(explorer=EXPLORER, seed=0), strangers(*KINDS[kind]))[1] > 0.75


WITHOUT_ESTIMATES = {"uniform", "banditron", "exp4", "exp4p", "policy-elimination"}
WITHOUT_ESTIMATES |= {"randomized-ucb", "iltcb", "epoch-greedy"}


@pytest.mark.parametrize("explorer", sorted({*feint.explorers.names()} - WITHOUT_ESTIMATES))
def test_every_explorer_that_works_from_estimates_matches(explorer):
    game = strangers(vector(3), vector(3), np.dot, 400)
    assert play(feint.Bandit(explorer=explorer, seed=0), game)[1] > 0.5


def test_an_action_earns_a_record_beside_its_features():
    random, game = np.random.default_rng(0), []
    actions = {name: {"topic": "golf"} for name in "abcd"}
    for _ in range(400):
        means = {"a": 0.0, "b": 0.0, "c": 0.5, "d": 0.0}
        game.append((random.normal(size=100), actions, means, 0.3 * random.normal()))
    play(bandit := feint.Bandit(explorer=EXPLORER, seed=0), game)
    best = [bandit.decide(x, actions, explore=False).action for x in random.normal(size=(50, 100))]
    assert best == ["c"] * 50


def test_twins_learn_their_own_contexts():
    random, game = np.random.default_rng(0), []
    for x in random.normal(size=400).tolist():
        game.append(({"x": x}, {"a": [1, 2], "b": [1, 2]}, {"a": x, "b": -x}, random.normal()))
    assert play(feint.Bandit(explorer=EXPLORER, seed=0), game)[1] > 0.85


def test_a_match_that_reverses_is_learned_again():
    bandit = feint.Bandit(explorer=EXPLORER, seed=0)
    play(bandit, strangers(vector(3), vector(3), np.dot, 1500))
    assert play(bandit, strangers(vector(3), vector(3), lambda x, a: -x @ a, 150, 1))[1] > 0.9


def test_the_rounds_of_evicted_actions_still_teach_their_features():
    bandit = feint.Bandit(explorer=EXPLORER, seed=0)
    play(bandit, strangers(vector(3), vector(3), np.dot, 1600))
    turn = bandit._driver.engine.turn
    assert len(turn.history.learned()) < 1100  # The others' actions have been evicted.
    assert bandit.explorer.model.shared.age == pytest.approx(1600, rel=0.01)


def test_expected_rewards_are_in_the_users_units():
    bandit = feint.Bandit(explorer=EXPLORER, seed=0)
    play(bandit, strangers(vector(1), vector(1), lambda x, a: 500 + 20 * x @ a))
    expected = bandit.expected_rewards([1.0], {"up": [0.5], "down": [-0.5]})
    assert expected == pytest.approx({"up": 510, "down": 490}, abs=3)


def messy(rounds, scale=1.0):
    """Both sides have numbers, gaps, categories and vectors. Some actions stay and some pass."""

    def side(random):
        number = None if random.random() < 0.1 else scale * random.normal()
        return {
            "n": number,
            "topic": TOPICS[random.integers(4)],
            "v": scale * random.normal(size=20),
        }

    game = strangers(side, side, lambda x, a: (x["topic"] == a["topic"]) / scale, rounds)
    for t, (context, actions, means, noise) in enumerate(game):
        actions["old"], means["old"] = {"topic": "golf", "late": t > 30}, 0.25 / scale
        game[t] = context, list(actions) if t % 17 == 9 else actions, means, noise / scale
    return game


def outcome(decisions):
    return [(decision.action, decision.probabilities) for decision in decisions]


@pytest.fixture(scope="module")
def reference():
    return outcome(play(feint.Bandit(explorer="squarecb", seed=0), messy(120))[0])


def test_saving_pickling_and_looking_change_nothing(reference):
    bandit, game, decisions = feint.Bandit(explorer="squarecb", seed=0), messy(120), []
    for t, (context, actions, means, noise) in enumerate(game):
        decisions.append(decision := bandit.decide(context, actions))
        if t % 10 == 0:
            before = bandit.to_bytes()
            bandit.expected_rewards({"new": "key"}, {"other": np.ones(20), "old": {"n": 7}})
            assert bandit.to_bytes() == before
            bandit = pickle.loads(pickle.dumps(bandit)) if t % 20 else bandit.from_bytes(before)
            decision = feint.Decision.from_json(decision.to_json())
        bandit.learn(decision, means[decision.action] + noise)
    assert outcome(decisions) == reference


def test_units_and_order_do_not_matter(reference):
    game = [
        (dict(reversed(context.items())), type(actions)(reversed(pairs)), means, noise)
        for context, actions, means, noise in messy(120, scale=4096.0)
        for pairs in [actions.items() if isinstance(actions, dict) else actions]
    ]
    assert outcome(play(feint.Bandit(explorer="squarecb", seed=0), game)[0]) == reference


def test_a_stream_plays_as_single_calls_do(reference):
    contexts, actions, means, noises = zip(*messy(120), strict=True)
    offers = list(map(read_offer, actions))
    rewards = [np.array([*one.values()]) + noise for one, noise in zip(means, noises, strict=True)]
    stream = Stream.queries(read_block(list(contexts)), offers, rewards)
    feint.Bandit(explorer="squarecb", seed=0).run(stream)
    assert stream.probabilities.tolist() == [chances[action] for action, chances in reference]


@pytest.mark.parametrize("wrap", [lambda v: v, lambda v: {"v": v, "tags": ["a"]}])
def test_features_changed_in_place_are_read_again(wrap):
    bandit, values = feint.Bandit(explorer=EXPLORER), np.ones(4, np.float32)
    actions = {"a": wrap(values)}
    first, second = bandit.decide({}, actions), bandit.decide({}, actions)
    values[2] = 5
    third = bandit.decide({}, actions)
    assert first.offer.features[0] is second.offer.features[0]
    assert "[1.0,1.0,1.0,1.0]" in first.to_json()
    assert "[1.0,1.0,5.0,1.0]" in third.to_json()


@pytest.mark.parametrize(
    ("context", "features", "complaint"),
    [
        ({}, {"price": np.inf}, "Action 'bad'.*'price' is inf"),
        ({}, {"price": object()}, "Action 'bad'.*'price'"),
        ({"x": -np.inf}, {"price": 1}, "'x' is -inf"),
    ],
)
def test_bad_features_are_named_every_time_and_change_nothing(context, features, complaint):
    bandit = feint.Bandit(explorer=EXPLORER, seed=0)
    play(bandit, messy(5))
    before = bandit.to_bytes()
    for _ in range(2):
        with pytest.raises((TypeError, ValueError), match=complaint):
            bandit.decide(context, {"good": {"price": 2}, "bad": features})
    assert bandit.to_bytes() == before


def test_extreme_features_and_rewards_give_valid_estimates():
    bandit = feint.Bandit(explorer=EXPLORER, seed=0)
    for size in [0.0] * 5 + [1e-300, 1.0, -1e9, 1e300, -1e300, np.nan, 0.0, 1.0] * 3:
        actions = {"a": np.full(20, size), "b": {"n": -size}, "c": {}}
        bandit.learn(bandit.decide(np.full(20, size), actions), np.nan_to_num(size))
        assert np.isfinite([*bandit.expected_rewards(np.ones(20), actions).values()]).all()


def test_the_model_stops_growing_as_actions_and_their_ids_pass_through(monkeypatch):
    monkeypatch.setattr("feint.models._history._LONG", 1500)
    bandit, sizes = feint.Bandit(explorer="squarecb", seed=0), []
    for t in range(4000):
        actions = {n: {"title": f"story {n}", "good": n % 2} for n in range(2 * t, 2 * t + 6)}
        decision = bandit.decide({}, actions)
        bandit.learn(decision, decision.action % 2)
        if t >= 2000 and t % 100 == 0:
            sizes.append(len(bandit.to_bytes()))
    assert max(sizes[10:]) < 1.02 * max(sizes[:10])
    assert bandit.decide({}, {"x": {"good": 0}, "y": {"good": 1}}, explore=False).action == "y"
