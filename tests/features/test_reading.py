"""Raw contexts to entries: the compiled walker against names and values worked out in Python."""

import collections
import copy
import datetime as dt
import decimal
import enum
import gc
import json
import math
import operator
import subprocess
import sys
import time
import types
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feint.features import MAX_DEPTH, MAX_FEATURES, entries, read_block, read_context, read_rows
from feint.features.rows import read_again

names = st.text(max_size=10)
numbers = st.floats(allow_infinity=False) | st.integers(-(2**70), 2**70) | st.booleans()
leaves = numbers | st.none() | names
contexts = st.dictionaries(
    names,
    st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=4) | st.dictionaries(names, inner, max_size=4),
    ),
    max_size=6,
)
quick = settings(max_examples=120, deadline=None, derandomize=True, database=None)


def present(keys, values):
    pairs = zip(np.frombuffer(keys, np.int64).tolist(), np.frombuffer(values).tolist(), strict=True)
    return [(key, value) for key, value in pairs if not math.isnan(value)]


def read(context):
    return present(*read_context(context)[:2])


def backwards(value):
    if isinstance(value, dict):
        return {name: backwards(value[name]) for name in reversed(value)}
    return list(map(backwards, value)) if isinstance(value, list) else value


@quick
@given(contexts)
def test_any_context_reads_as_its_named_entries_in_key_order(context):
    assert read(context) == sorted({(key, float(value)) for _, key, value in entries(context)})


@quick
@given(contexts)
def test_order_json_and_unusual_mappings_change_nothing(context):
    assert read(backwards(context)) == read(context)
    assert read(json.loads(json.dumps(context), parse_constant=lambda nan: None)) == read(context)
    assert read(types.MappingProxyType(context)) == read(context)


@quick
@given(contexts)
def test_the_copy_is_equal_and_shares_no_container(context):
    def empty(value):
        if isinstance(value, dict | list):
            for inner in value.values() if isinstance(value, dict) else value:
                empty(inner)
            value.clear()

    before, kept = json.dumps(context), read_context(context)[2]
    assert json.dumps(context) == before
    empty(context)
    assert json.dumps(kept) == before


def test_names_and_values():
    context = {
        "a": 2,
        "b": {"c": "x", "d": [1.5, None, 3]},
        "e": ["t", "s"],
        "f": [{"g": True}, "h"],
    }
    found = {name: value for name, _, value in entries(context)}
    assert list(found) == ["a", "b.c=x", "b.d[0]", "b.d[2]", "e=t", "e=s", "f.0.g", "f.1=h"]
    assert [found[name] for name in ("a", "b.d[0]", "b.d[2]", "f.0.g")] == [2, 1.5, 3, 1]


def test_similar_names_and_places_get_different_keys():
    texts = [f"{'x' * length}{end}" for length in range(20) for end in ("", "\0", "a", "b", "é")]
    context = {text: dict.fromkeys(texts, 1.0) for text in texts}
    assert len({key for key, _ in read(context)}) == len(texts) ** 2
    assert len(read({"tags": texts})) == len(texts)


class Sky(enum.Enum):
    SUN = "sun"


@pytest.mark.parametrize(
    ("unusual", "ordinary"),
    [
        (np.float32(0.5), 0.5),
        (np.int8(3), 3),
        (np.True_, 1),
        (np.array(2.0), 2),
        (decimal.Decimal("1.25"), 1.25),
        (np.str_("sun"), "sun"),
        (Sky.SUN, "sun"),
        (uuid.UUID(int=0), "00000000-0000-0000-0000-000000000000"),
        ("\ud800", "\\ud800"),
        (dt.datetime(1970, 1, 2), 86_400),
        (dt.date(1970, 1, 2), 86_400),
        (pd.Timestamp("1970-01-01 02:00+01:00"), 3600),
        (np.datetime64("1970-01-02"), 86_400),
        (dt.timedelta(minutes=1), 60),
        (dt.time(1), 3600),
        (pd.NaT, None),
        (pd.NA, None),
        (math.nan, None),
        ({"b", "a"}, ["a", "b", "a", None]),
        (np.array(["a", "b"]), ("b", "a")),
        (np.arange(6, dtype=np.int16)[::2], [0, 2, 4]),
        (np.array([1, 2], ">f8"), [1, 2]),
        (np.ma.array([1, 2], mask=[True, False]), [None, 2]),
        (np.eye(2), [[1, 0], [0, 1]]),
        (pl.Series([1.0, 2.0]), [1, 2]),
        (pd.Series({"a": 1.0}), {"a": 1}),
        (collections.Counter("aab"), {"a": 2, "b": 1}),
        ({7: 1, np.int64(8): 2}, {"7": 1, "8": 2}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_unusual_values_read_as_ordinary_ones(unusual, ordinary):
    assert read({"x": unusual, "y": 1}) == read({"x": ordinary, "y": 1})


def nest(levels):
    context = 1.0
    for _ in range(levels):
        context = {"a": context}
    return context


def test_limits_are_exact():
    assert len(read(nest(MAX_DEPTH))) == 1
    for full in (
        np.ones(MAX_FEATURES),
        [1] * MAX_FEATURES,
        dict.fromkeys(range(MAX_FEATURES), "a"),
    ):
        assert len(read({"all": full})) == MAX_FEATURES
        with pytest.raises(ValueError, match="100,000 features"):
            read({"all": full, "more": 1})
    with pytest.raises(ValueError, match="100,000 features"):
        read(np.ones(MAX_FEATURES + 1))
    with pytest.raises(ValueError, match="16 levels"):
        read(nest(MAX_DEPTH + 1))


def test_cycles_and_shared_branches_are_refused_without_being_expanded():
    cycle, tree = {}, [1.0]
    cycle["self"] = cycle
    for _ in range(14):
        tree = [tree] * 20
    with pytest.raises(ValueError, match="levels deep"):
        read(cycle)
    with pytest.raises(ValueError, match="features, the limit"):
        read({"tree": tree})


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ("text", "The context is 'text', of type str"),
        ({"a": {"b": b"x"}}, "Feature 'a.b' is b'x', of type bytes"),
        ({"a": 1j}, "of type complex"),
        ({"a": {1, 2}}, "Feature 'a' is a set"),
        ({(1, 2): 1}, r"the key \(1, 2\)"),
        ({"a": [10**400]}, "Feature 'a.0' is too large"),
        (np.ones((2, 2)), "use decide_many"),
        (pd.DataFrame({"a": [1]}), "use decide_many"),
    ],
)
def test_bad_contexts_are_named(context, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read(context)


def test_reading_keeps_and_drops_no_references():
    text, inner = "".join(["un", "shared"]), [1.5, {"k": None}]
    good = {"a": text, 12345: inner, "t": (text, text)}
    bad = {**copy.copy(good), "z": [{"deep": object()}]}

    def counts():
        for _ in range(50):
            read_context(good), read_context({**good, "array": np.ones(2)})
            with pytest.raises(TypeError):
                read_context(bad)
        gc.collect()
        return [sys.getrefcount(value) for value in (text, inner, inner[1], good)], len(
            gc.get_objects()
        )

    (before, objects), (after, later) = counts(), counts()
    assert before == after
    assert later - objects < 25


def test_a_context_can_be_read_in_the_middle_of_another():
    inner = []

    def interrupt(phase, info):
        inner.append(read({"b": [2.0]}))

    outer = {str(i): {"a": [float(i)]} for i in range(300)}
    expected, thresholds = read(outer), gc.get_threshold()
    gc.callbacks.append(interrupt)
    gc.set_threshold(50)
    try:
        found = read(outer)
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(interrupt)
    assert found == expected
    assert inner and inner == [read({"b": [2.0]})] * len(inner)


@pytest.mark.parametrize("extra", [{}, {"day": [dt.date(2024, 5, 1), None, dt.date(2024, 5, 2)]}])
def test_frames_read_as_their_rows(extra):
    columns = {"n": [1, None, 3], "s": ["a", "b", None], "f": [0.5, math.nan, 2], "b": [True] * 3}
    frame = pl.concat([pl.DataFrame(columns | extra, strict=False)] * 700)
    expected, block = list(map(read, frame.to_dicts())), read_block(frame)
    for row, (first, last) in enumerate(zip(block.starts, block.starts[1:], strict=False)):
        keys = block.keys if block.shared else block.keys[first:last]
        assert present(keys, block.values[first:last]) == expected[row]
    table = pd.DataFrame(frame.to_dicts())
    for source in (frame, table, table.convert_dtypes()):
        assert [present(*row[:2]) for row in read_rows(source)] == expected


@quick
@given(st.lists(contexts, max_size=5))
def test_many_contexts_read_as_each_alone_and_are_left_as_they_were(many):
    before = json.dumps(many)
    block, rows = read_block(many), read_rows(many)
    for at, context in enumerate(many):
        assert block.row(at)[:2] == rows[at][:2] == read_context(context)[:2]
    assert json.dumps(many) == before


def test_a_block_grows_and_takes_unusual_rows_in_its_stride():
    wide = {"v": np.arange(9000, dtype=np.float32), "t": ("b", "a"), "in": ({"k": 1.0}, [2])}
    many = [{}, {"day": dt.date(2024, 5, 1)}, wide, {7: 1}, None, np.ones(3), wide] * 20
    block = read_block(many)
    assert [block.row(at)[:2] for at in range(len(many))] == [read_context(c)[:2] for c in many]
    with pytest.raises(TypeError, match="Row 140: Feature 'a'"):
        read_block([*many, {"a": 1j}])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_array_in_a_mapping_is_copied(dtype):
    array = np.array([1.5, np.nan, -2], dtype)
    row = read_context({"v": array})
    assert present(*row[:2]) == read({"v": [1.5, None, -2]})
    assert read({"v": array[::-2]}) == read({"v": [-2, 1.5]})
    array[0] = 9
    assert row[2]["v"][0] == 1.5


def test_many_names_and_tags_come_in_key_order():
    context = {f"w{i}": float(i) for i in range(20_000)} | {"tags": [f"t{i}" for i in range(500)]}
    assert read(context) == sorted((key, value) for _, key, value in entries(context))


def test_an_unchanged_context_gets_its_earlier_row_back():
    text = "".join(["un", "shared"])
    many = [{"a": text, "b": [1.0]}, np.ones(3), {"day": dt.date(2024, 5, 1)}, {"a": 1.0}]
    earlier = read_rows(many)
    many[3]["a"] = 2.0
    references = sys.getrefcount(text), sys.getrefcount(earlier[0])
    rows = read_again(many, earlier, str)
    assert list(map(operator.is_, rows, earlier)) == [True, True, True, False]
    assert rows[3] == read_context({"a": 2.0})
    del rows
    with pytest.raises(ValueError, match="1Feature 'x' is inf"):
        read_again([many[0], {"a": text, "x": math.inf}], [None, None], str)
    gc.collect()
    assert (sys.getrefcount(text), sys.getrefcount(earlier[0])) == references


def test_threads_that_switch_in_the_middle_of_a_walk_each_get_their_own_context():
    def differences(thread):
        context = {f"k{i}": {"v": [float(thread)], "t": f"w{thread} 語{i}"} for i in range(60)}
        calls = (read_context, lambda c: read_rows([c])[0], lambda c: read_block([c]).row(0))
        expected = sorted((key, value) for _, key, value in entries(context))
        return sum(present(*call(context)[:2]) != expected for call in calls * 30)

    def switch(phase, info):
        time.sleep(0)

    thresholds = gc.get_threshold()
    gc.callbacks.append(switch)
    gc.set_threshold(50, 10**6, 10**6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(differences, range(4))) == [0] * 4
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(switch)


def test_free_threaded_python_is_refused():
    code = "import sys; sys.version = '3.14.0 free-threading build (main)'; import feint"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: feint does not run on a free-threaded build" in result.stderr
