import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from feint import Range
from feint.formats import Batch, Event, Log, Offer, frames, read_log, read_table

ROWS = [
    {"x": 1.0, "action": 14, "reward": 0.5, "probability": 0.5},
    {"x": 2.0, "action": 7, "reward": 1.0, "probability": 0.25},
]
DECISION = {
    "id": "d1",
    "time": 1000.5,
    "context": {"user": {"age": 3}, "page": "home"},
    "action": "b",
    "probability": 0.75,
    "actions": ["a", "b"],
    "probabilities": [0.25, 0.75],
    "action_features": [{"price": 1}, {"price": 2}],
    "slot": 1,
    "reward": 2,
}


def only(log):
    (batch,) = log
    return batch


def lines(folder, records):
    path = folder / "log.jsonl"
    path.write_text("".join(json.dumps(record) + "\n\n" for record in records))
    return path


@pytest.mark.parametrize(
    "kind", ["generator", "pandas", "polars", "csv", "parquet", "ipc", "ndjson", "json"]
)
def test_every_source_gives_the_same_log(tmp_path, kind):
    frame = pl.DataFrame(ROWS)
    source = {"generator": iter(ROWS), "pandas": pd.DataFrame(ROWS), "polars": frame}
    if kind not in source:
        getattr(frame, f"write_{kind}")(tmp_path / "log")
    log = read_log(source.get(kind, tmp_path / "log"))
    batch = only(log)
    assert log.actions == [7, 14]
    assert [batch.action(0), batch.action(1)] == [14, 7]
    assert (batch.rewards.tolist(), batch.probabilities.tolist()) == ([0.5, 1], [0.5, 0.25])
    assert pl.DataFrame(batch.contexts).to_dicts() == [{"x": 1}, {"x": 2}]


def test_decision_lines(tmp_path):
    bare = DECISION | {"context": [1, 2], "actions": ["b"], "probabilities": [1], "slot": None}
    bare |= {"action_features": None, "probability": 1, "paid_at": 5}
    batch = only(read_log(lines(tmp_path, [DECISION, bare])))
    assert batch.contexts == [DECISION["context"], [1, 2]]
    assert batch.offers == [Offer(["a", "b"], DECISION["action_features"]), Offer(["b"])]
    assert batch.distributions == [[0.25, 0.75], [1]]
    assert (batch.positions.tolist(), batch.slots.tolist()) == ([1, 0], [1, 0])
    assert (batch.ids[0], batch.times[0], batch.lines.tolist()) == ("d1", 1000.5, [1, 3])
    assert only(read_log([DECISION], context=["page"])).contexts == [{"page": "home"}]


def test_an_offer_that_comes_back_is_not_taken_for_a_shared_one():
    other = DECISION | {"actions": ["c", "b"]}
    batch = only(read_log([DECISION, other, DECISION]))
    assert [batch.offer(row).actions[0] for row in range(3)] == ["a", "c", "a"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"action": "c"}, "'c' was not offered"),
        ({"action": ["b"]}, "must be a text or a whole number"),
        ({"actions": ["b", "b"]}, "more than once"),
        ({"actions": []}, "empty"),
        ({"action_features": [{}]}, "a mapping for each of the 2"),
        ({"probabilities": [0.5]}, "for each of the 2"),
        ({"probability": None}, "probability is missing"),
        ({"probability": -0.1}, "outside"),
        ({"reward": None}, "reward is missing"),
        ({"reward": {"clicks": 1}}, "not a number"),
        ({"slot": 0.5}, "slot is 0.5"),
    ],
)
def test_a_bad_record_names_its_line(tmp_path, change, message):
    with pytest.raises(ValueError, match=f"log.jsonl line 3: .*{message}"):
        read_log(lines(tmp_path, [DECISION, DECISION | change]))


def test_a_missing_reward_needs_a_default():
    rows = [ROWS[0], {"action": 7, "probability": 1}]
    assert only(read_log(rows, default_reward=-1)).rewards.tolist() == [0.5, -1]
    with pytest.raises(ValueError, match="no column 'click'"):
        read_log(rows, reward="click", default_reward=0)


def test_probabilities_may_be_absent_but_not_misnamed(monkeypatch):
    frame = pl.DataFrame(ROWS)
    assert only(read_log(frame.drop("probability"))).probabilities is None
    ignored = only(read_log(frame, probability=None))
    assert (ignored.probabilities, ignored.contexts.columns) == (None, ["x"])
    with pytest.raises(ValueError, match="no column 'propensity'"):
        read_log(frame, probability="propensity")
    monkeypatch.setattr(frames, "RECORDS_PER_SHEET", 1)
    with pytest.raises(ValueError, match="row 2: some rows have a probability"):
        read_log([ROWS[0], {"action": 7, "reward": 1}])


def test_a_misspelt_context_name_is_an_error():
    for source in (ROWS, pl.DataFrame(ROWS)):
        with pytest.raises(ValueError, match="no column 'z' for the context"):
            read_log(source, context=["z"])


def test_a_number_is_not_its_text(tmp_path):
    with pytest.raises(ValueError, match="row 1: the action is 14 but the offered one is '14'"):
        read_log(ROWS, actions=["14", "7"])
    pl.DataFrame(ROWS).write_csv(tmp_path / "log.csv")
    assert only(read_log(tmp_path / "log.csv", actions=["14", "7"])).action(0) == "14"


def test_named_columns_positions_and_an_item_file(tmp_path):
    (tmp_path / "log.csv").write_text(",item,position,click,p,user\n0,1,3,1,0.5,u\n1,0,1,0,0.5,v\n")
    (tmp_path / "items.csv").write_text(",item,price\n0,0,2.5\n1,1,4\n2,2,NA\n")
    batch = only(
        read_log(
            tmp_path / "log.csv",
            action="item",
            reward="click",
            probability="p",
            slot="position",
            actions=str(tmp_path / "items.csv"),
        )
    )
    assert batch.offers == Offer([0, 1, 2], [{"price": 2.5}, {"price": 4}, {"price": None}])
    assert (batch.slots.tolist(), batch.contexts.columns) == ([2, 0], ["user"])


def test_offers_in_a_text_column(tmp_path):
    (tmp_path / "log.csv").write_text('menu,action,reward\n1|2,2,1\n"[2, 3]",3,0\n')
    batch = only(read_log(tmp_path / "log.csv", actions="menu"))
    assert (batch.offers, len(batch.contexts)) == ([Offer([1, 2]), Offer([2, 3])], 2)


def test_parquet_streams_and_counts_its_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "CELLS_PER_SHEET", 1)
    frame = pl.DataFrame({"action": ["a"] * 2000, "reward": [*range(1999), None]})
    frame.write_parquet(tmp_path / "log.parquet")
    log = read_log(tmp_path / "log.parquet")
    for _ in range(2):
        with pytest.raises(ValueError, match="row 2000: the reward is missing"):
            list(log)


def test_a_log_from_events():
    events = [Event({"n": n}, "ab"[n % 2], n, 0.5, weight=1 + n) for n in range(3)]
    taken = only(Log.of(lambda: events)).take(np.array([2, 1]))
    assert isinstance(taken, Batch)
    assert (taken.contexts, taken.weights.tolist()) == ([{"n": 2}, {"n": 1}], [3, 2])
    assert (taken.action(1), taken.where(0), taken.slots) == ("b", "the log row 3", None)


def test_a_plain_csv_loads_no_heavy_library(tmp_path):
    pl.DataFrame(ROWS).write_csv(tmp_path / "log.csv")
    script = (
        "import sys, feint; feint.read_log(sys.argv[1]); "
        "print(*{'sklearn', 'scipy', 'numba', 'pandas', 'clevercsv'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, tmp_path / "log.csv"]
    assert subprocess.check_output(command, text=True).strip() == ""


def test_python_writes_a_missing_number_as_nan(tmp_path):
    (context,) = only(read_log(lines(tmp_path, [ROWS[0] | {"x": np.nan}]))).contexts
    assert np.isnan(context["x"])


def test_pandas_columns_keep_their_values():
    times = pd.to_datetime(["2020-01-01", None]).as_unit("s")
    frame = pd.DataFrame(
        {"action": ["a", "b"], "reward": 1, "t": times, 3: pd.Categorical(["uv", None])}
    )
    assert only(read_log(frame)).contexts.rows() == [(times[0], "uv"), (None, None)]
    mixed = only(read_log(frame.assign(action=[14, "14"], t=[1, {"k": 2}])))
    assert (mixed.actions, mixed.contexts) == (
        [14, "14"],
        [{"t": 1, "3": "uv"}, {"t": {"k": 2}, "3": None}],
    )


def test_offers_whose_features_are_arrays():
    rows = [{"action": "a", "reward": 1, "actions": {"a": {"v": np.full(2, n)}}} for n in (1, 2)]
    assert [offer.features[0]["v"][0] for offer in only(read_log(rows)).offers] == [1, 2]


def test_decisions_flattened_to_text_are_refused(tmp_path):
    pd.DataFrame([DECISION]).to_csv(tmp_path / "log.csv")
    with pytest.raises(ValueError, match="contexts as text"):
        read_log(tmp_path / "log.csv")


@pytest.mark.parametrize("name", ["log.json", "log.jsonl"])
def test_json_that_python_wrote_may_hold_nan(tmp_path, name):
    row = '{"x": NaN, "action": "a", "reward": 1}'
    (tmp_path / name).write_text(row if name.endswith("l") else f"[{row}]")
    (batch,) = read_log(tmp_path / name)
    assert repr(batch.contexts) == "[{'x': nan}]"


@pytest.mark.parametrize("other", ["COAT", "coat.", " coat", "\uff43oat"])
def test_actions_that_look_alike_stay_apart_with_a_note(caplog, other):
    rows = [{"action": action, "reward": 1} for action in ("coat", "cap", other, "CAP")]
    assert len(read_log(rows).actions) == 4
    assert len(read_table(rows, label="action").actions) == 4
    note = f"the list has both 'coat' and {other!r}, which are read as two actions."
    assert [message[: len(note)] for message in caplog.messages] == [note] * 2


def test_a_range_has_densities_and_a_grid_has_probabilities():
    rows = [{"action": action, "reward": 1, "probability": 0.2} for action in (0.25, 1.0)]
    (grid,) = read_log(rows, actions=Range(0, 1, step=0.25))
    assert (grid.interval, grid.positions.tolist()) == (None, [1, 4])
    (batch,) = read_log(rows, actions=Range(0, 1), probability=3)
    assert (batch.interval, batch.action(0), batch.probabilities[0]) == ((0, 1), 0.25, 3)
    with pytest.raises(ValueError, match="row 2: the action is 1, outside the range"):
        read_log(rows, actions=Range(0, 0.5))
