import json
import pickle

import numpy as np
import polars as pl
import pytest
from offline.made_logs import ACTIONS, batch, covers, frame

import feint
from feint.formats import Log
from feint.offline.unseen import first_unseen_row

RARE = np.full((2, 3), 0.004)


def fresh():
    return feint.Bandit(ACTIONS, explorer="epsilon-greedy", seed=0)


def first_unseen(bandit, rows):
    return first_unseen_row([batch(rows)], bandit.provenance)[0]


def test_a_trained_bandit_is_judged_frozen_by_its_probabilities():
    bandit, rows = fresh().fit(frame(seed=1)), frame(seed=2)
    before = bandit.to_bytes()
    result = feint.evaluate(rows, bandit)
    twin = feint.evaluate(rows, lambda context, offer: bandit.probabilities(context, list(offer)))
    assert (result.value, result.low) == pytest.approx((twin.value, twin.low))
    assert result.rows == 2000 and bandit.to_bytes() == before


def test_an_untrained_bandit_learns_as_it_goes_and_stays_untrained():
    bandit = fresh()
    result = feint.evaluate(frame(4000), bandit)
    assert 0.55 < result.value < 0.68 and result.lift_low > 0.2
    assert bandit.rounds == 0


def test_an_untrained_bandit_finds_nothing_in_noise():
    rng = np.random.default_rng(0)
    lifts = []
    for seed in range(10):
        noise = pl.from_numpy(rng.normal(size=(300, 40)))
        rows = frame(300, seed, rates=np.full((2, 3), 0.3)).hstack(noise)
        lifts.append(feint.evaluate(rows, fresh()).lift)
    assert abs(np.mean(lifts)) < 0.04


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("size", [8, 300, 30_000])
def test_a_bandit_is_not_judged_on_what_it_was_fitted_on(size, continuous, tmp_path):
    rows = frame(size, continuous=continuous)
    fresh().fit(rows).save(tmp_path / "model")
    for bandit in (loaded := feint.load(tmp_path / "model"), pickle.loads(pickle.dumps(loaded))):
        with pytest.raises(ValueError, match="has learned from the rows"):
            feint.evaluate(rows, bandit)


@pytest.mark.parametrize("continuous", [False, True])
def test_order_and_other_columns_do_not_hide_learned_rows(continuous):
    rows = frame(3000, continuous=continuous)
    bandit = fresh().fit(rows)
    for disguised in (rows.sample(fraction=1, shuffle=True, seed=0), rows.with_columns(extra=1)):
        assert first_unseen(bandit, disguised) >= 2999
    assert first_unseen(bandit, rows[500:1500]) >= 999


def test_a_random_split_is_recognised_on_both_sides():
    rows = frame(3000, continuous=True)
    training = np.random.default_rng(1).random(3000) < 0.7
    bandit = fresh().fit(rows.filter(training))
    assert first_unseen(bandit, rows) >= 3000
    assert first_unseen(bandit, rows.filter(~training)) == 0


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("other_history", [False, True])
def test_only_the_rows_after_the_learned_ones_are_used(continuous, other_history):
    rows, bandit = frame(6000, continuous=continuous), fresh()
    if other_history:
        bandit.fit(frame(500, seed=9, continuous=continuous))
    result = feint.evaluate(rows, bandit.fit(rows[:2000]))
    assert 3900 <= result.rows <= 4000 and "learned from that part" in result.notes[0]
    assert result.value == feint.evaluate(rows[-result.rows :], bandit).value


@pytest.mark.parametrize("explorer", ["epsilon-greedy", "linucb"])
def test_rows_learned_one_by_one_and_late_are_recognised(explorer, tmp_path):
    bandit, rng, lines = (
        feint.Bandit(ACTIONS, explorer=explorer, seed=0),
        np.random.default_rng(0),
        [],
    )
    for _ in range(60):
        decisions = bandit.decide_many([{"age": rng.random(), "sky": "sun"} for _ in range(10)])
        rewards = rng.random(10).round().tolist()
        bandit.learn_many(decisions[::-1], rewards[::-1])
        for decision, reward in zip(decisions, rewards, strict=True):
            lines.append(json.dumps(json.loads(decision.to_json()) | {"reward": reward}))
    (tmp_path / "log.jsonl").write_text("\n".join(lines))
    with pytest.raises(ValueError, match="has learned from the rows"):
        feint.evaluate(tmp_path / "log.jsonl", bandit)


@pytest.mark.parametrize("size", [20, 200, 5000])
@pytest.mark.parametrize("logger", [[1 / 3] * 3, [0.96, 0.02, 0.02], [1.0, 0, 0]])
def test_a_fresh_log_is_whole_however_its_rows_repeat(size, logger):
    options = {"logger": np.array([logger] * 2), "rates": RARE}
    bandit = fresh().fit(frame(size, 1000, **options))
    assert not any(first_unseen(bandit, frame(size, seed, **options)) for seed in range(25))


def test_the_same_people_seen_again_are_a_fresh_log():
    people = frame(3000, continuous=True).select("segment", "age")
    week, next_week = (frame(3000, seed, rates=RARE).with_columns(people) for seed in (1, 2))
    result = feint.evaluate(Log([batch(next_week)]), fresh().fit(week))
    assert result.rows == 3000 and covers(result, 0.004)


def test_the_record_of_learned_rows_does_not_grow():
    bandit = fresh().fit(frame(100))
    size = len(pickle.dumps(bandit.provenance))
    assert len(pickle.dumps(bandit.fit(frame(5000, seed=1)).provenance)) < size + 200
