import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest

from feint.formats import builtin_tables, read_log, read_table

ROWS = [{"x": 1.5, "y": 10}, {"x": None, "y": 9}, {"x": 3.0, "y": 10}]


def write(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize("kind", ["list", "pandas", "polars", "lazy", "csv", "parquet", "ndjson"])
def test_every_source_gives_the_same_table(tmp_path, kind):
    frame = pl.DataFrame(ROWS)
    source = {"list": ROWS, "pandas": pd.DataFrame(ROWS), "polars": frame, "lazy": frame.lazy()}
    if kind not in source:
        getattr(frame, f"write_{kind}")(tmp_path / "table")
    table = read_table(source.get(kind, tmp_path / "table"), label="Y")
    assert (table.actions, table.labels.tolist()) == ([9, 10], [1, 0, 1])
    assert pl.DataFrame(table.contexts).fill_nan(None).rows() == [(1.5,), (None,), (3.0,)]
    assert table.take(np.array([1])).reward_matrix().tolist() == [[1, 0]]


def test_a_built_in_table():
    table = read_table("iris")
    assert "iris" in builtin_tables()
    assert table.actions == ["setosa", "versicolor", "virginica"]
    assert np.bincount(table.labels).tolist() == [50, 50, 50]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "no column 'y' for the label.*'a', 'b'"),
        ("Title\na;b;c\n1;2;3\n", "no column 'y' for the label.*'a', 'b', 'c'"),
        ("x,y\n1,a\n2,a\n", "only one class, 'a'"),
        ("x,y\n", "is empty"),
        ("", "is empty"),
    ],
)
def test_mistakes(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read_table(write(tmp_path, "t.csv", text), label="y")


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no file .*absent\.csv"):
        read_table(tmp_path / "absent.csv", label="y")
    with pytest.raises(ValueError, match="is a folder"):
        read_table(tmp_path, label="y")


def test_the_label_cannot_be_a_feature():
    with pytest.raises(ValueError, match="give the answer away"):
        read_table(ROWS, label="y", context=["x", "y"])


def test_unlabelled_rows_are_left_out_with_a_note(tmp_path, caplog):
    table = read_table(write(tmp_path, "t.csv", "x,y\n1,2\n2,?\n3,1.0\n"), label="y")
    assert (table.actions, table.contexts["x"].to_list()) == ([1, 2], [1, 3])
    assert "without a label: 1" in caplog.text


def test_a_reward_for_each_action():
    rows = [{"x": 1, "a": 0.5, "b": 2}, {"x": 2, "a": 1, "b": -1}]
    table = read_table(rows, rewards={"tea": "a", "soda": "b"})
    assert (table.actions, table.rewards.tolist()) == (["tea", "soda"], [[0.5, 2], [1, -1]])
    assert table.contexts == [{"x": 1}, {"x": 2}]
    with pytest.raises(ValueError, match="row 3: the reward in 'b' is missing"):
        read_table([*rows, {"a": 1}], rewards=["a", "b"])


def test_libsvm_fills_in_zeros(tmp_path):
    table = read_table(write(tmp_path, "heart", "+1 1:0.5 3:2 # note\n\n-1 3:4\n"))
    assert (table.actions, table.labels.tolist()) == ([-1, 1], [1, 0])
    assert table.contexts.to_dicts() == [{"1": 0.5, "3": 2}, {"1": 0, "3": 4}]
    with pytest.raises(ValueError, match="bad line 4: '1 3:x'"):
        read_table(write(tmp_path, "bad", "1 1:1\n2 1:1\n\n1 3:x\n2 1:1\n"))


def test_very_sparse_libsvm_stays_sparse(tmp_path):
    text = "".join(f"{row % 2} {row * 1000 + 1}:2\n" for row in range(300))
    assert read_table(write(tmp_path, "wide", text)).contexts[3] == {"3001": 2}


@pytest.mark.parametrize("kind", ["letor", "query file", "columns"])
def test_ranking_data_has_a_round_for_each_query(tmp_path, kind):
    options = {}
    if kind == "letor":
        path = tmp_path / "rank.txt.gz"
        path.write_bytes(gzip.compress(b"2 qid:1 1:5\n0 qid:1 1:6\n1 qid:2 1:7\n"))
    elif kind == "query file":
        path = write(tmp_path, "rank", "2 1:5\n0 1:6\n1 1:7\n")
        write(tmp_path, "rank.query", "2\n1\n")
    else:
        path = write(tmp_path, "rank.csv", "grade,q,1\n2,1,5\n1,2,7\n0,1,6\n")
        options = {"label": "grade", "query": "q"}
    first, second = read_table(path, **options).queries
    assert (first.actions, first.features) == (["1/0", "1/1"], [{"1": 5}, {"1": 6}])
    assert (first.rewards.tolist(), second.rewards.tolist()) == ([2, 0], [1])


ARFF = """\
% A comment
@RELATION weather
@attribute 'wind speed'\tinteger
@attribute day DATE "yyyy-MM-dd"
@attribute code {0, 1}
@attribute play {no, yes}
@data
2.5,2020-01-31,1,yes
% Another
?,?,0,no
{0 4,1 2020-02-01}
"""


def test_arff_dense_and_sparse(tmp_path):
    table = read_table(write(tmp_path, "weather", ARFF))
    assert (table.actions, table.labels.tolist()) == (["no", "yes"], [1, 0, 0])
    assert table.contexts.columns == ["wind speed", "day", "code"]
    assert table.contexts.rows() == [
        (2.5, "2020-01-31", "1"),
        (None, None, "0"),
        (4, "2020-02-01", "0"),
    ]
    with pytest.raises(ValueError, match=r"bad\.arff line 12: .*bad nominal value"):
        read_table(write(tmp_path, "bad.arff", ARFF + "1,?,0,maybe\n"))


def test_a_label_that_is_a_value_is_not_taken_for_the_header(tmp_path):
    path = tmp_path / "wear.csv"
    path.write_text("sky,wear\nsun,cap\nsnow,coat\nsun,cap\nrain,coat\n")
    with pytest.raises(ValueError, match=r"coat.*sky.*wear"):
        read_table(path, label="coat")


@pytest.mark.parametrize(
    ("size", "kind", "rows"),
    [
        ("size numeric", "kind {x,y}", "1,x % a remark, with 'a quote\n2,y"),
        ("size numeric", "kind {x,y}", "1,x,{2}\n{0 2, 1 y}, {0.5}"),
        ("size\tREAL", "kind {x y}", "1\tx\n2 y,"),
        ("size numeric % in cm", "kind {x,y} % a remark", " 1 , 'x' \n+2e0,\"y\""),
        ("'size' integer [1,10]", "kind{'x', y}", "1,'\\170'\n2,y"),
    ],
)
def test_arff_as_weka_reads_it(tmp_path, size, kind, rows):
    text = f"@relation my data\n@attribute {size}\n@attribute {kind}\n@data % rows\n{rows}\n"
    table = read_table(write(tmp_path, "table.arff", text))
    assert (table.contexts.to_dict(as_series=False), table.actions) == (
        {"size": [1, 2]},
        ["x", "y"],
    )
    assert table.labels.tolist() == [0, 1]


def test_arff_keeps_what_is_quoted(tmp_path):
    head = "@relation r\n@attribute note string\n@attribute kind {x,y}\n@data\n"
    table = read_table(write(tmp_path, "t.arff", head + "'5% {off}, it\\'s',x\n'?',y\n?,y\n, x\n"))
    assert table.contexts["note"].to_list() == ["5% {off}, it's", "?", None, None]


@pytest.mark.parametrize("as_source", [list, pl.DataFrame])
def test_decimals_stored_as_strings_get_a_note_and_ids_do_not(as_source, caplog):
    rows = [
        {"price": f"{n / 4:g}", "zip": f"{n:05}", "release": f"{n % 3}.0", "action": n % 2}
        for n in range(30)
    ]
    read_table(as_source(rows), label="action")
    read_log(as_source([row | {"reward": 1} for row in rows]))
    assert [" strings in 'price', so " in note for note in caplog.messages] == [True, True]


def test_a_label_that_seldom_repeats_gets_a_note(caplog):
    rows = [{"price": n / 4, "shelf": n % 25} for n in range(60)]
    read_table(rows, label="shelf")
    assert not caplog.messages
    read_table(rows, label="price")
    assert "has 60 labels in 60 rows" in caplog.text
