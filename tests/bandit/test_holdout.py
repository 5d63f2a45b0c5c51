import json
import pickle
from hashlib import blake2b

import numpy as np
import pandas as pd
import pytest

import feint

FAST = "epsilon-greedy"
RATES = {"old": 0.2, "new": 0.5, "bad": 0.1}


def make(**settings):
    settings = {"holdout": 0.2, "baseline": "old", "explorer": FAST, "seed": 0} | settings
    return feint.Bandit(list(RATES), **settings)


def play(bandit, rounds, seed=0, units=300):
    random, log = np.random.default_rng(seed), []
    for _ in range(rounds):
        unit = f"user {random.integers(units)}" if units else None
        decision = bandit.decide({"x": random.normal()}, unit=unit)
        reward = float(random.random() < RATES[decision.action])
        bandit.learn(decision, reward)
        log.append(json.loads(decision.to_json()) | {"reward": reward})
    return log


@pytest.mark.parametrize("units", [3000, None])
def test_the_lift_is_the_difference_of_the_groups(units):
    log = play(bandit := make(), 4000, units=units)
    held = [row for row in log if row["held_out"]]
    others = [row["reward"] for row in log if not row["held_out"]]
    assert len(held) / len(log) == pytest.approx(0.2, abs=0.03)
    assert {(row["action"], row["probability"]) for row in held} == {("old", 1.0)}
    lift = bandit.lift()
    assert lift.value == pytest.approx(np.mean(others) - np.mean([row["reward"] for row in held]))
    assert 0 < lift.low < 0.28 < lift.high
    assert feint.evaluate(log, "new").holdout == pytest.approx(lift)
    assert make().fit(log).lift() == pytest.approx(lift)


def test_a_units_group_is_a_fixed_function_of_its_name():
    def expected(unit):
        digest = blake2b(f"s{unit}".encode(), digest_size=8).digest()
        return int.from_bytes(digest, "little") / 2**64 < 0.2

    decisions = make(seed=None).decide_many([{}] * 500, units=np.arange(500))
    assert [one.held_out for one in decisions] == list(map(expected, range(500)))
    assert [make().decide(unit=str(unit)).held_out for unit in range(9)] == [
        one.held_out for one in decisions[:9]
    ]


@pytest.mark.parametrize("dtype", ["float64", "Int64"])
def test_a_column_of_units_may_have_gaps(dtype):
    decisions = make().decide_many([{}] * 3, units=pd.Series([7, None, 9], dtype=dtype))
    assert [one.unit for one in decisions] == [7, None, 9]


def test_a_ranges_hold_out_is_left_out_as_such():
    bandit = feint.Bandit(feint.Range(0, 1), holdout=0.2, baseline=0.5, explorer=FAST, seed=0)
    log = [json.loads(d.to_json()) | {"reward": d.action} for d in bandit.decide_many([{}] * 200)]
    assert "they are held out" in feint.evaluate(log, 0.7).notes[0]


def test_without_a_baseline_the_draw_is_even():
    play(bandit := make(baseline=None, holdout=0.5), 300)
    held = [one for one in bandit.decide_many([{}] * 4000) if one.held_out]
    assert all(one.probabilities == dict.fromkeys(RATES, 1 / 3) for one in held)
    assert np.mean([one.action == "bad" for one in held]) == pytest.approx(1 / 3, abs=0.04)


def test_batches_json_and_a_save_change_nothing(tmp_path):
    single, other, random = make(), make(), np.random.default_rng(0)
    for turn in range(30):
        contexts = [{"x": x} for x in random.normal(size=20)]
        units = [None if turn % 2 else int(unit) for unit in random.integers(50, size=20)]
        ours = [single.decide(one, unit=unit) for one, unit in zip(contexts, units, strict=True)]
        theirs = other.decide_many(contexts, units=units)
        assert [(d.action, d.held_out) for d in ours] == [(d.action, d.held_out) for d in theirs]
        rewards = [float(random.random() < RATES[one.action]) for one in ours]
        for decision, reward in zip(ours, rewards, strict=True):
            single.learn(decision, reward)
        other.learn_many([feint.Decision.from_json(one.to_json()) for one in theirs], rewards)
        other.save(tmp_path / "bandit")
        other = feint.load(tmp_path / "bandit") if turn % 3 else pickle.loads(pickle.dumps(other))
    assert other.lift() == single.lift()


def test_open_decisions_count_when_their_wait_ends_and_name_no_unit():
    kept, saved = make(wait=10), make(wait=10)
    for time in range(200):
        for bandit in (kept, saved):
            decision = bandit.decide(unit=f"someone-{time % 40}", time=time)
            bandit.reward(decision.id, float(time % 3 == 0))
        if time % 50 == 0:
            assert b"someone" not in saved.to_bytes()
            saved = feint.Bandit.from_bytes(saved.to_bytes())
    assert saved.lift() == kept.lift()
    assert kept.lift().decisions == 190


def test_a_page_is_held_out_whole_and_gets_the_baseline_order():
    bandit, log = make(holdout=0.5, baseline=["bad", "old"]), []
    for turn in range(100):
        page = bandit.rank({}, 2)
        assert page[0].held_out == page[1].held_out
        assert not page[0].held_out or [one.action for one in page] == ["bad", "old"]
        bandit.learn_many(page, rewards := [turn % 2, turn % 3])
        log += [json.loads(d.to_json()) | {"reward": r} for d, r in zip(page, rewards, strict=True)]
    assert make().fit(log).lift() == pytest.approx(bandit.lift())


def test_another_holdout_starts_the_lift_again():
    play(bandit := make(), 50)
    bandit.configure(holdout=0.2, baseline="old")
    assert bandit.lift().decisions == 50
    bandit.configure(holdout=0.3, baseline="old")
    assert bandit.lift().decisions == 0


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"holdout": -0.1}, "holdout is -0.1"),
        ({"holdout": 1}, "holdout is 1"),
        ({"holdout": 0}, "Give a holdout too"),
        ({"baseline": "odd"}, "baseline 'odd' is not among"),
    ],
)
def test_bad_settings_are_refused(settings, words):
    with pytest.raises(ValueError, match=words):
        make(**settings)


@pytest.mark.parametrize("wait", [None, 5])
def test_bad_calls_change_nothing(wait):
    bandit, twin = make(wait=wait), make(wait=wait)
    for call, error, words in [
        (lambda: bandit.decide({}, ["new", "bad"]), ValueError, "baseline 'old' is not among"),
        (lambda: bandit.decide({}, unit=1.5), TypeError, "unit is 1.5"),
        (lambda: bandit.decide({"x": np.inf}), ValueError, "inf"),
        (lambda: bandit.decide_many([{}, {}], units=["a"]), ValueError, "2 contexts but 1 units"),
        (lambda: bandit.decide_many([{}, {}], units=["a", []]), TypeError, "Row 1: unit"),
        (lambda: bandit.reward("nobody", 1), ValueError, "[Nn]o open decision"),
        (lambda: feint.Bandit(explorer=FAST).lift(), ValueError, "no hold-out"),
    ]:
        with pytest.raises(error, match=words):
            call()
    ours, theirs = (one.decide_many([{}] * 40) for one in (bandit, twin))
    assert [(d.action, d.serial) for d in ours] == [(d.action, d.serial) for d in theirs]
