import numpy as np
import pytest

from feint.offline.running import RunningLift


def served(rng, rows, rates=(0.02, 0.05), baseline_chance=0.1):
    baseline = rng.random(rows) < baseline_chance
    rewards = rng.random(rows) < np.where(baseline, *rates)
    return rewards, np.where(baseline, baseline_chance, 1 - baseline_chance), baseline


def tallied(*columns):
    running = RunningLift()
    running.add(*columns)
    return running


def test_the_interval_covers_the_true_lift():
    rng = np.random.default_rng(0)
    ends = np.array([tallied(*served(rng, 2000)).estimate() for _ in range(300)])
    assert np.mean((ends[:, 1] <= 0.027) & (ends[:, 2] >= 0.027)) >= 0.94
    assert ends[:, 0].mean() == pytest.approx(0.027, abs=0.002)


def test_pieces_and_restarts_give_the_same_answer():
    columns = served(np.random.default_rng(1), 20_000)
    running = RunningLift()
    for start in range(0, 20_000, 700):
        running = RunningLift.from_json(running.to_json())
        running.add(*(column[start : start + 700] for column in columns))
    assert running.estimate() == pytest.approx(tallied(*columns).estimate())
    assert len(running.to_json()) < 10_000


def test_an_offset_in_the_rewards_changes_nothing():
    rewards, *rest = served(np.random.default_rng(2), 5000)
    shifted = tallied(rewards + 1e9, *rest).estimate()
    assert shifted == pytest.approx(tallied(rewards, *rest).estimate())


def test_a_baseline_that_was_never_served_could_have_earned_anything():
    _, low, high = tallied([1, 0] * 500, [1.0] * 1000, [False] * 1000).estimate()
    assert low <= -0.5 and high >= 0.5


@pytest.mark.parametrize("rewards", [[], [1.0], [1e308, -1e308]])
def test_no_estimate_from_too_little_or_too_much(rewards):
    size = len(rewards)
    assert tallied(rewards, [0.5] * size, [True] * size).estimate() is None


def test_another_version_is_refused():
    with pytest.raises(ValueError, match="version 2"):
        RunningLift.from_json('{"version": 2}')
