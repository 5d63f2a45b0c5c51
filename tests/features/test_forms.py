"""A known context in another form is read rightly or refused, and a new one stays ordinary."""

import json
import random

import numpy as np
import pytest

import feint


def named(x):
    return {"price": x, "user": {"zip": "123"}, "taste": [x, 1 - x]}


def trained(form):
    bandit, rng = feint.Bandit([0, 1], explorer="epsilon-greedy", seed=0), random.Random(0)
    for _ in range(200):
        x = rng.random()
        decision = bandit.decide(form(x))
        bandit.learn(decision, decision.action == (x > 0.5))
    return bandit


OTHER_FORMS = [
    (lambda x: {"price": x}, lambda x: {"PRICE": x}),
    (lambda x: {"price": x}, lambda x: {" Price": str(x)}),
    (lambda x: {"high": x > 0.5}, lambda x: {"high": str(x > 0.5)}),
    (lambda x: {"band": str(int(4 * x))}, lambda x: {"band": int(4 * x)}),
    (
        lambda x: {"a": {"my band": f"b{int(4 * x)}"}},
        lambda x: {"A": {"my_band": f"b{int(4 * x)}"}},
    ),
    (lambda x: {"price": x}, lambda x: [{"price": x}]),
    (lambda x: np.array([x, 1 - x]), lambda x: [[x, 1 - x]]),
    (lambda x: np.array([x, 1 - x]), lambda x: [str(x), str(1 - x)]),
    (named, lambda x: named(x) | {"price": str(x)}),
    (named, lambda x: named(x) | {"price": np.array([x])}),
    (named, lambda x: {key.replace("price", "PRICE"): item for key, item in named(x).items()}),
    (named, lambda x: named(x) | {"taste": np.array([[x, 1 - x]])}),
    (named, lambda x: named(x) | {"taste": [[x], [1 - x]]}),
]


@pytest.mark.parametrize(("form", "other"), OTHER_FORMS)
def test_another_form_is_read_rightly_by_every_call(form, other):
    def answers(give):
        bandit, values = feint.Bandit.from_bytes(data), [0.1, 0.9, 0.3] * 3
        decisions = [bandit.decide(give(x)) for x in values]
        decisions += [*bandit.decide_many(list(map(give, values))), *bandit.rank(give(0.2), 2)]
        expected = [bandit.expected_rewards(give(x)) for x in values]
        # As from a process that had not learned the features.
        fresh = feint.Bandit([0, 1], explorer="epsilon-greedy", seed=0)
        bandit.learn_many([fresh.decide(give(x)) for x in values], values)
        contexts = [json.loads(decision.to_json())["context"] for decision in decisions]
        return (
            contexts,
            [one.action for one in decisions],
            expected,
            bandit.probabilities(form(0.4)),
        )

    data = trained(form).to_bytes()
    assert answers(other) == answers(form)


@pytest.mark.parametrize(
    ("form", "other", "message"),
    [
        (named, np.ones(3), r"is a vector.*'price', 'taste', 'user.zip'"),
        (named, [0.5], "is a vector"),
        (named, [0.5, "123"], "is a vector"),
        (named, {"context": named(0.5)}, "has 'context.price'.*learned 'price'"),
        (named, {"zip": "123"}, "has 'zip'.*learned 'user.zip'"),
        (lambda x: [x], {"price": 1.0}, r"\{'price': 1.0\}.*vectors alone"),
        (lambda x: [x], np.ones((1, 1)), r"shape \(1, 1\)"),
    ],
)
def test_a_form_that_cannot_be_read_is_refused_each_time(form, other, message):
    bandit = trained(form)
    before = bandit.to_bytes()
    for call in (bandit.decide, bandit.probabilities, lambda c: bandit.decide_many([form(1.0), c])):
        with pytest.raises(ValueError, match=message):
            call(other)
    assert bandit.to_bytes() == before


@pytest.mark.parametrize(
    "context",
    [{}, {"user": {"zip": "999"}}, {"new": 1.0, "also": "7"}, {"price": "n/a"}, {"v": [1.0, 2.0]}],
)
def test_new_keys_and_categories_are_ordinary(context):
    bandit = trained(named)
    for _ in range(30):
        decision = bandit.decide(context)
        assert decision.context == context
        bandit.learn(decision, decision.action)
    assert bandit.rounds == 230
