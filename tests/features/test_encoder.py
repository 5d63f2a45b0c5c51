"""Scaling against NumPy's moments, and the vocabulary against a dict."""

import numpy as np
import pytest
from scipy.signal import lfilter

from feint.features import Encoder, Vocabulary, read_context


def encode(encoder, context):
    keys, values, _ = read_context(context)
    assert encoder.encode(np.frombuffer(keys, np.int64), np.frombuffer(values))
    return encoder.values[1 : encoder.count].tolist()


def trained(contexts):
    encoder = Encoder()
    for context in contexts:
        encode(encoder, context)
        if encoder.unseen:
            encoder.make_room()
            encoder.admit()
            encode(encoder, context)
        encoder.observe()
    return encoder


@pytest.mark.parametrize(
    ("centre", "unit", "rounds"), [(0, 1, 12_000), (1.7e9, 30, 900), (0, 1e-90, 900)]
)
def test_numbers_become_z_scores(centre, unit, rounds):
    values = centre + unit * np.random.default_rng(0).normal(size=rounds)
    encoder = trained({"x": value} for value in values)
    for score in (-2, 0, 1):
        scaled = encode(encoder, {"x": values.mean() + score * values.std()})
        assert scaled == pytest.approx([score], abs=0.1)


@pytest.mark.parametrize("place", [0, 1, 3, 50, 400])
@pytest.mark.parametrize("outlier", [1e9, -1e300])
def test_an_outlier_does_not_wreck_the_scale(place, outlier):
    values = np.random.default_rng(1).normal(size=1000)
    values[place] = outlier
    encoder = trained({"x": value} for value in values)
    assert encode(encoder, {"x": 1.0}) == pytest.approx([1], abs=0.25)
    assert abs(encode(encoder, {"x": outlier})[0]) == pytest.approx(5)


def test_a_constant_scores_0_and_a_category_1():
    encoder = trained([{"x": 0.1, "c": "a"}] * 100)
    assert (encode(encoder, {"x": 0.1}), encode(encoder, {"c": "a"})) == ([0], [1])
    assert encode(encoder, {"x": None, "c": "new", "y": 1}) == []


def test_the_dense_path_gives_what_the_general_one_does():
    rows = np.random.default_rng(2).normal(size=(50, 11))
    encoder = trained(rows)
    straight = encode(encoder, rows[0])
    assert encoder.in_order
    assert encode(encoder, np.r_[np.nan, rows[0, 1:]]) == straight[1:]
    assert not encoder.in_order
    assert encode(encoder, rows[0]) == straight
    assert encode(encoder, rows[0, :4]) == straight[:4]


@pytest.mark.parametrize("width", [8, 48])
def test_folding_keeps_own_slots_and_hashes_the_rest(width):
    encoder = trained(np.random.default_rng(3).normal(size=(50, 40)))
    for slot in range(1, 41):
        row = np.full(40, np.nan)
        row[slot - 1] = 1.0
        (value,), dense = encode(encoder, row), np.full(48, 9.0)
        encoder.fold(dense, width)
        assert dense[0] == 1
        assert np.abs(dense[1:width]).sum() == abs(value)
        assert slot >= width or dense[slot] == value


def test_ids_get_no_slot_but_a_key_that_comes_twice_does():
    encoder = trained({"id": f"u{t}", "late": "a" if t > 400 else None} for t in range(500))
    assert encoder.vocabulary.end == 1 + 16 + 1
    assert encode(encoder, {"late": "a"}) == [1]


def test_the_vocabulary_evicts_those_idle_longest():
    vocabulary, slots, used = Vocabulary(64), {}, {}
    for t, key in enumerate(np.random.default_rng(4).integers(1, 300, 2000).tolist(), 1):
        assert vocabulary.find(key) == slots.get(key, 0)
        if key not in slots:
            emptied = vocabulary.make_room(1, np.zeros(0, int)).tolist()
            oldest = sorted(slots, key=used.get)[: len(emptied)]
            assert sorted(map(slots.pop, oldest)) == sorted(emptied)
            slots[key] = vocabulary.admit(key, t)
        vocabulary.last_used[slots[key]] = used[key] = t
        assert len(set(slots.values())) == len(slots) < vocabulary.capacity <= 64


SAMPLES = {
    "uniform": lambda rng, n: rng.random(n),
    "normal": lambda rng, n: rng.normal(size=n),
    "narrow": lambda rng, n: rng.normal(100, 2, n),
    "skewed": lambda rng, n: rng.lognormal(0, 1.2, n),
    "counts": lambda rng, n: rng.poisson(1.0, n).astype(float),
}


def factors(values):
    """The encoder's factor for the values after each of them."""
    encoder, found = trained([{"x": values[0]}]), []
    for value in values.tolist():
        encode(encoder, {"x": value})
        encoder.observe()
        found.append(encoder.scaler.converted(1, 1.0))
    return np.array(found)


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize(("before", "jump"), [(300, 1000), (6000, 0.01), (1000, 3600)])
def test_a_jump_of_units_is_converted_back_and_so_is_its_end(sample, before, jump):
    values = SAMPLES[sample](np.random.default_rng(5), before + 2000)
    values[before : before + 1000] *= jump
    found = factors(values)
    assert set(found[:before]) == {1.0}
    assert found[before + 300] * jump == pytest.approx(1, rel=0.4)
    assert found[before + 999] * jump == pytest.approx(1, rel=0.2 if jump == 3600 else 1e-9)
    assert found[-1] == 1.0


def wander(rng, n, memory):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=n))


@pytest.mark.parametrize(
    "sample",
    [
        lambda rng, n: rng.standard_cauchy(n),
        lambda rng, n: rng.pareto(0.5, n),
        lambda rng, n: np.exp(2 * wander(rng, n, 0.9)),
        lambda rng, n: np.exp(np.arange(n) / 100) * rng.random(n),
        lambda rng, n: rng.normal(size=n).cumsum(),
        lambda rng, n: np.sin(np.arange(n) / 300),
        lambda rng, n: 1.8e9 + rng.exponential(3, n).cumsum(),
        lambda rng, n: rng.lognormal(0, 2, n // 50).repeat(50),
        lambda rng, n: np.where(np.arange(n) % 2000 > 1800, -9999, rng.normal(size=n)),
    ],
    ids=["cauchy", "pareto", "bursts", "growth", "walk", "cycle", "clock", "visits", "outage"],
)
def test_what_is_no_jump_of_units_is_left_alone(sample):
    assert set(factors(sample(np.random.default_rng(6), 6000))) == {1.0}


@pytest.mark.parametrize(
    ("sample", "is_counter"),
    [
        (lambda rng, t: t, True),
        (lambda rng, t: 1_800_000_001 + t // 7, True),
        (lambda rng, t: 1.8e9 + rng.exponential(3, len(t)).cumsum(), True),
        (lambda rng, t: 1.8e18 + 1e6 * (t + rng.integers(50, size=len(t))), True),
        (lambda rng, t: t // 30 % 24, False),
        (lambda rng, t: t / 1000 + rng.normal(size=len(t)), False),
        (lambda rng, t: rng.random(len(t)) < 0.99, False),
        (lambda rng, t: np.where(t < 2900, t, rng.integers(2900, size=len(t))), False),
    ],
    ids=["row", "seconds", "clock", "late", "hour", "trend", "flag", "sorted at first"],
)
def test_a_counter_or_a_clock_scores_0(sample, is_counter):
    values = sample(np.random.default_rng(7), np.arange(3000)).astype(float)
    encoder = trained({"x": value} for value in values.tolist())
    assert encoder.scaler.counters[1] == is_counter
    assert (encode(encoder, {"x": values.max()}) == [0]) == is_counter


def test_long_whole_numbers_that_are_close_are_still_told_apart():
    values = 1_700_000_001 + np.random.default_rng(8).integers(100, size=500)
    encoder = trained({"x": value} for value in values.tolist())
    assert encode(encoder, {"x": values.mean() + values.std()}) == pytest.approx([1], abs=0.1)
