import math

import numpy as np
import pytest

from feint.bandit.lift import LiftAccumulator


def stream(seed=0, size=3000, units=300):
    rng = np.random.default_rng(seed)
    who = rng.integers(units, size=size)
    hashes = rng.integers(2**64, size=units, dtype=np.uint64)[who]
    rewards = rng.normal(size=units)[who] + rng.normal(size=size)
    return hashes, (rng.random(units) < 0.3)[who], rewards


def lift_of(*columns):
    sums = LiftAccumulator()
    sums.add_many(*columns)
    return sums.lift()


def test_the_interval_is_a_multiple_of_the_cluster_robust_one():
    hashes, held_out, rewards = stream()
    who, variance = np.unique(hashes, return_inverse=True)[1], 0.0
    for group in (held_out, ~held_out):
        residuals = np.bincount(who[group], rewards[group] - rewards[group].mean())
        variance += residuals @ residuals / group.sum() ** 2
    lift = lift_of(hashes, held_out, rewards)
    assert lift.value == pytest.approx(rewards[~held_out].mean() - rewards[held_out].mean())
    assert 1.4 < (lift.high - lift.low) / (2 * 1.96 * math.sqrt(variance)) < 1.9
    assert (lift.decisions, lift.held_out) == (3000, held_out.sum())


def test_single_calls_arrays_and_a_restart_agree_exactly():
    hashes, held_out, rewards = stream()
    hashes[::3] = 0
    sums = LiftAccumulator()
    for row, unit in enumerate(hashes.view(np.int64).tolist()):
        sums.add(unit or None, held_out[row], rewards[row])
        if row == 700:
            sums = LiftAccumulator.from_state(sums.state())
    assert sums.lift() == lift_of(hashes, held_out, rewards)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-30, 0), (1e60, 0), (2, 1e9), (2, -1)])
def test_order_and_units_of_reward_do_not_matter(scale, shift):
    hashes, held_out, rewards = stream()
    clicks = 1.0 * (rewards > 2)
    moved = lift_of(hashes[::-1], held_out[::-1], clicks[::-1] * scale + shift)
    assert np.divide(moved[:3], scale) == pytest.approx(lift_of(hashes, held_out, clicks)[:3])


def test_merged_parts_give_the_lift_of_the_whole():
    hashes, held_out, rewards = stream()
    hashes[::3], whole = 0, LiftAccumulator()
    for rows in (slice(0), slice(1000), slice(1000, None)):
        part = LiftAccumulator()
        part.add_many(hashes[rows], held_out[rows], rewards[rows])
        whole.merge(part)
    assert whole.lift() == pytest.approx(lift_of(hashes, held_out, rewards))


def test_a_row_with_a_count_is_that_many_decisions():
    hashes, held_out, rewards = stream()
    counts = np.random.default_rng(1).integers(1, 5, len(rewards))
    repeated = lift_of(*(np.repeat(each, counts) for each in (hashes, held_out, rewards)))
    assert lift_of(hashes, held_out, rewards, 1.0 * counts) == pytest.approx(repeated)


def test_looking_often_at_rare_sales_finds_no_false_lift():
    misses = 0
    for seed in range(100):
        rng, sums, ends = np.random.default_rng(seed), LiftAccumulator(), []
        for _ in range(20):
            sales = (rng.random(400) < 0.02) * rng.lognormal(0, 1.5, 400)
            sums.add_many(None, rng.random(400) < 0.1, sales)
            ends.append(sums.lift())
        misses += any(not lift.low <= 0 <= lift.high for lift in ends)
    assert misses <= 5


def test_too_little_data_gives_no_bounds():
    assert math.isnan(LiftAccumulator().lift().value)
    one_unit_each = np.repeat([1, 2], 50), np.repeat([False, True], 50), np.arange(100)
    no_clicks = None, np.arange(100) < 50, np.zeros(100)
    overflowing = None, np.arange(100) < 50, np.arange(100) * 1e300
    for columns in (one_unit_each, no_clicks, overflowing):
        assert lift_of(*columns)[1:3] == (-math.inf, math.inf)


def test_a_sure_gain_is_found():
    lift = lift_of(None, np.arange(200) < 50, np.arange(200) >= 50)
    assert 0.8 < lift.low < lift.value == 1


def test_a_damaged_state_is_refused():
    state = LiftAccumulator().state()
    with pytest.raises(ValueError, match=r"'powers' is \(3,\), but must have the shape"):
        LiftAccumulator.from_state(state | {"powers": np.zeros(3)})
    with pytest.raises(ValueError, match="'buckets' is missing"):
        LiftAccumulator.from_state({})
