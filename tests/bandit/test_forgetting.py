"""A saved bandit gives away no identifier, and after `forget_history` no context either."""

from random import Random

import numpy as np
import pytest
from bandit import stored_cases as cases

import feint
from feint import explorers
from feint.bandit import maintenance
from feint.policies import Lookup
from feint.saving.rounds import Entries


def history_of(bandit):
    return bandit._driver.engine.turn.history


def contexts_of(bandit):
    entries, contexts = Entries.of(history_of(bandit)), {}
    for place, slot, value in zip(entries.rounds, entries.slots, entries.values, strict=True):
        contexts.setdefault(place, set()).add((slot, value))
    return [frozenset(contexts.get(place, ())) for place in range(history_of(bandit).size)]


def people(explorer, rounds):
    bandit, random = feint.Bandit(["a", "b"], explorer=explorer, seed=0), Random(0)
    for t in range(rounds):
        context = {"age": random.gauss(40, 9), "pay": random.expovariate(1), "user": f"u{t % 40}"}
        decision = bandit.decide(context, time=t)
        bandit.learn(decision, float((decision.action == "a") == (context["age"] > 40)))
    return bandit


@pytest.mark.parametrize("rounds", [0, 1, 4, 7, 300])
def test_no_stored_round_stays_a_real_one(rounds):
    bandit = people("epsilon-greedy", rounds)
    real, tallies = contexts_of(bandit), bandit.summary().actions
    bandit.forget_history()
    for context in contexts_of(bandit):  # One blurred number may match by chance.
        assert len(context) <= 2  # No user is left.
        assert not any(context and context <= one for one in real)
    assert not history_of(bandit).serials.any()
    assert bandit.summary().actions == tallies
    assert feint.Bandit.from_bytes(bandit.to_bytes()).rounds == rounds


def test_later_rounds_and_synthetic_ones_are_left_alone():
    bandit = people("epsilon-greedy", 300)
    real = contexts_of(bandit)
    bandit.forget_history(before=200)
    once = contexts_of(bandit)
    assert once[200:] == real[200:]
    assert not set(once[:200]) & set(real)
    bandit.forget_history()
    assert contexts_of(bandit)[:200] == once[:200]


def test_the_default_keeps_no_context_among_its_landmarks():
    def landmarks():
        basis = bandit.explorer.model.base.predictor.context
        ages = basis.column_of[features.names.index("age")]
        return basis.landmarks[:, ages] / basis.scales[ages] + basis.centres[ages]

    bandit = people("learned", 300)
    features = bandit._driver.engine.turn.features
    before = landmarks()
    bandit.forget_history()
    assert np.mean(np.abs(landmarks()[:, None] - before).min(axis=1) < 1e-5) < 0.15


@pytest.mark.parametrize(
    ("explorer", "task", "actions"),
    [
        ("learned", cases.weather, cases.GARMENTS),
        ("learned", cases.vectors, [0, 1]),
        ("learned", cases.labels, [0, 1, 2, 3]),
        ("learned", cases.stories, None),
        ("linucb", cases.drinks, cases.DRINKS),
        ("epoch-greedy", cases.weather, cases.GARMENTS),
    ],
)
def test_what_was_learned_stays_even_through_a_rebuild(explorer, task, actions):
    bandit = feint.Bandit(actions, explorer=explorer, seed=0)
    cases.play(bandit, task, 0, 1000)
    # Swapping blurs a sharp boundary, which costs about 5% here. Learning nothing would cost 40%.
    least = cases.play(bandit, task, 1000, 400, learn=False) - 0.1 * cases.PRIZE
    bandit = feint.Bandit.from_bytes(bandit.to_bytes())
    bandit.forget_history()
    assert cases.play(bandit, task, 1000, 400, learn=False) > least
    maintenance.rebuild(bandit._driver.engine)
    assert cases.play(bandit, task, 1000, 400, learn=False) > least


PHONES = [Random(n).randrange(10**9, 10**10) for n in range(60)]
CALLERS = [{"sky": "sun", "phone": phone, "email": f"p{phone}@example.org"} for phone in PHONES]


@pytest.mark.parametrize(
    "explorer",
    [
        "learned",
        "epoch-greedy",
        explorers.Melee(labelled=[(context, "cap") for context in CALLERS]),
        explorers.Exp4(cases.Forecasters()),
    ],
    ids=["learned", "policies", "labelled", "functions"],
)
def test_no_explorer_saves_an_identifier(explorer):
    bandit = feint.Bandit(cases.GARMENTS, explorer=explorer, seed=0)
    decisions = [bandit.decide(context) for context in CALLERS * 4]
    for decision in decisions[:60]:
        bandit.learn(decision, float(decision.action == "cap"))
    for decision in decisions[120::4]:  # These wait for those before them.
        bandit.learn(decision, 1.0)
    assert bandit._driver.engine.buffer.held
    saved = bandit.to_bytes()
    forms = [(np.float64(one).tobytes(), np.int64(one).tobytes(), b"%d" % one) for one in PHONES]
    assert sum(form in saved for several in forms for form in several) <= 2  # The scaler's centre.
    loaded = feint.Bandit.from_bytes(saved)
    loaded.learn_many(decisions[60:120], [0.0] * 60)
    assert loaded.rounds == 150


@pytest.mark.parametrize("values", [("snow", "sun"), (0.1, 0.7), (94117, 10023)])
def test_a_lookup_reads_a_replayed_round_as_it_read_the_live_one(values):
    tables = [dict(zip(values, order, strict=True)) for order in ("ab", "ba")]
    bandit = feint.Bandit(["a", "b"], explorer=explorers.Exp4(Lookup("x", tables)), seed=0)
    for value in values * 30:
        decision = bandit.decide({"x": value})
        bandit.learn(decision, float(decision.action == tables[0][value]))
    gains = bandit.explorer.gains
    maintenance.rebuild(bandit._driver.engine)
    assert gains[0] > 40
    assert bandit.explorer.gains == pytest.approx(gains, abs=2)
