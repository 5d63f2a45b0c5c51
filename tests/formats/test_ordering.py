"""Times, counts, and the order in which a log is learned."""

import json
import tracemalloc
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

import feint
from feint.formats import Batch, Log, counts, ordering, read_log
from feint.formats.joining import joined
from feint.formats.ordering import InOrder


def numbered(rows, size=100, times=None):
    """Each row's context, reward and line are its number, from 1."""

    def batches():
        for start in range(1, rows + 1, size):
            n = np.arange(start, min(start + size, rows + 1))
            when = None if times is None else times[n - 1]
            yield Batch(pl.DataFrame({"n": n}), ["a", "b"], n % 2, 1.0 * n, times=when, lines=n)

    return Log(batches)


def in_order(log):
    with InOrder(log) as rows:
        return joined(list(rows)), rows.sample()


@pytest.mark.parametrize("times", ["none", "distinct", "sorted", "days"])
def test_the_order_is_the_same_in_memory_and_on_disk(monkeypatch, times):
    rng = np.random.default_rng(0)
    times = {
        "distinct": rng.random(3000),
        "sorted": np.arange(3000.0),
        "days": 1.0 * rng.integers(3, size=3000),
    }.get(times)
    monkeypatch.setattr(ordering, "SAMPLE_ROWS", 50)
    held, held_sample = in_order(numbered(3000, 3000, times))
    monkeypatch.setattr(ordering, "RUN_BYTES", 10_000)
    monkeypatch.setattr(ordering, "FAN_IN", 4)
    spilled, sample = in_order(numbered(3000, 70, times))
    assert spilled.lines.tolist() == held.lines.tolist()
    assert sample.lines.tolist() == held_sample.lines.tolist()
    assert sorted(spilled.lines) == list(range(1, 3001))
    assert spilled.contexts["n"].to_list() == spilled.rewards.tolist() == spilled.lines.tolist()
    assert [spilled.action(row) for row in range(3000)] == ["ab"[n % 2] for n in spilled.lines]
    assert abs(sample.lines.mean() - 1500) < 400
    if times is not None:
        assert spilled.times.tolist() == sorted(times)
    if times is None or len(set(times)) == 3:  # Ties are shuffled.
        assert abs(np.corrcoef(spilled.lines[:900], np.arange(900))[0, 1]) < 0.15


def test_memory_does_not_grow_with_the_log(monkeypatch):
    monkeypatch.setattr(ordering, "RUN_BYTES", 1 << 19)
    monkeypatch.setattr(ordering, "FAN_IN", 4)
    peaks = []
    for rows in (30_000, 120_000):
        tracemalloc.start()
        with InOrder(numbered(rows, 2000)) as batches:
            assert sum(map(len, batches)) == rows
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_decisions_of_one_moment_go_by_their_serial_numbers():
    rows = [
        {"id": f"{'ab' * 10}-{n}", "time": 5.0 + n // 20, "context": {}, "action": "a", "reward": n}
        for n in np.random.default_rng(0).permutation(40).tolist()
    ]
    flat = pl.DataFrame(rows).drop("context")
    for source in (rows, flat):
        assert in_order(read_log(source))[0].rewards.tolist() == list(range(40))


def test_joined_rows_know_their_file_and_keep_their_types():
    parts = [
        Batch(pl.DataFrame({"x": [value]}), [name], np.array([0]), np.ones(1), source=name)
        for name, value in (("one", 1.5), ("two", "text"))
    ]
    both = joined(parts).take(np.array([1, 0]))
    assert (both.where(0), both.contexts) == ("two row 1", [{"x": "text"}, {"x": 1.5}])


NOON = datetime(2025, 1, 31, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "time",
    [
        NOON,
        NOON.replace(tzinfo=None),
        *(int(NOON.timestamp()) * 1000**power for power in range(4)),
        str(NOON.timestamp()),
        *("2025-01-31 12:00", "2025-01-31T12:00:00.000Z", "2025-01-31T13:00:00+01:00"),
        *("2025-01-31 12:00:00 UTC", "2025/01/31 12:00:00"),
    ],
)
def test_times(time):
    rows = [{"at": time, "x": 1, "action": "a", "reward": 1}]
    for source in (rows, pl.DataFrame(rows)):
        (batch,) = read_log(source, time="at")
        assert (batch.times.tolist(), batch.context_names()) == ([NOON.timestamp()], ["x"])


def test_a_date_is_a_time_and_may_be_context():
    frame = pl.DataFrame({"day": [date(1970, 1, 2)], "action": "a", "reward": 1})
    (batch,) = read_log(frame, time="day", context=["day"])
    assert (batch.times[0], batch.context_names()) == (86_400, ["day"])


@pytest.mark.parametrize(("cell", "shown"), [("01/02/2025", "'01/02/2025'"), ("", "missing")])
def test_an_unclear_time_is_refused(tmp_path, cell, shown):
    (tmp_path / "log.csv").write_text(f"at,action,reward\n2025-01-02,a,1\n{cell},a,1\n")
    with pytest.raises(ValueError, match=f"line 3: the time is {shown}.*year first"):
        read_log(tmp_path / "log.csv", time="at")


@pytest.mark.parametrize("most", [10**6, 1000, 30])
def test_pieces_keep_each_rows_count_and_total(monkeypatch, most):
    monkeypatch.setattr(counts, "MOST_PIECES", most)
    views, clicks = [9000, 5000, 40, 0, 700, 3], [300, 2, 40, 0, 699, 1]
    frame = pl.DataFrame({"action": range(6), "reward": clicks, "views": views})
    (batch,) = read_log(frame, count="views")
    weights = np.ones(len(batch)) if batch.weights is None else batch.weights
    assert np.bincount(batch.lines - 1, weights).tolist() == views
    assert np.bincount(batch.lines - 1, weights * batch.rewards) == pytest.approx(clicks)
    assert len(batch) <= most + 12 and weights.max() <= 1.5 * np.ceil(sum(views) / most)
    if most > sum(views):
        assert set(batch.rewards) == {0, 1}


def test_every_stretch_of_pieces_has_the_rows_rates():
    counted = pl.DataFrame({"action": ["a", "b"], "reward": [300_000, 310_000], "n": 10**7})
    batch, _ = in_order(counts.in_pieces(read_log(counted, count="n")))
    for stretch in np.array_split(np.arange(len(batch)), 15):
        rates = [batch.rewards[stretch[batch.chosen[stretch] == at]].mean() for at in (0, 1)]
        assert rates == pytest.approx([0.030, 0.031], abs=0.0002)


def test_counted_clicks_are_evaluated_as_their_single_rows():
    counted = pl.DataFrame({"action": ["a", "b"], "reward": [100, 160], "views": 2000})
    single = [
        {"action": action, "reward": n < clicks}
        for action, clicks, views in counted.iter_rows()
        for n in range(views)
    ]
    np.random.default_rng(0).shuffle(single)
    ours = feint.evaluate(read_log(counted, count="views", probability=0.5), "b")
    theirs = feint.evaluate(read_log(single, probability=0.5), "b")
    assert ours.value == pytest.approx(0.08, abs=0.002)
    assert ours.high - ours.low == pytest.approx(theirs.high - theirs.low, rel=0.2)


@pytest.mark.parametrize(("views", "total"), [(-1, 0), (1.5, 1), (None, 1), (0, 2), (1e30, 1)])
def test_a_bad_count_is_refused(views, total):
    rows = [{"action": "a", "reward": 1, "n": 2}, {"action": "a", "reward": total, "n": views}]
    with pytest.raises(ValueError, match="row 2: the count is"):
        read_log(rows, count="n")


@pytest.mark.parametrize("probability", [0, 1.5, float("nan"), True, [0.5]])
def test_a_bad_probability_for_all_rows_is_refused(probability):
    with pytest.raises((TypeError, ValueError), match="probability is"):
        read_log([{"action": "a", "reward": 1}], probability=probability)


@pytest.mark.parametrize("serial", [7, 10**30])
def test_json_lines_teach_what_their_mappings_do(serial, tmp_path):
    rows = [
        {"user": {"tags": ["é", f"t{n % 3}"], "at": [n % 5, 0.5]}, "serial": serial, "gap": None}
        | {"action": n % 2, "reward": n % 2 == n % 3}
        for n in range(3000)
    ]
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    read, given = (feint.Bandit(explorer="epsilon-greedy").fit(one) for one in (path, rows))
    assert read.summary().features and read.summary() == given.summary()
