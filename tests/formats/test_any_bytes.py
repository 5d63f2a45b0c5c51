"""Whatever a file holds, the readers give a result or their own error, which names the file."""

import json
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from feint.formats import read_log, read_table

DECISION = {"context": {"x": 1}, "action": "a", "actions": ["a", "b"], "probabilities": [0.5, 0.5]}
DECISION |= {"action_features": [{}, {}], "probability": 0.5, "reward": 1, "slot": 0, "time": 1}
EVENT = {"_label_cost": -1, "_label_probability": 0.5, "_labelIndex": 1, "a": [2, 1], "p": [1, 0]}
EVENT |= {"c": {"u": [{"x": 1}], "_multi": [{"_tag": "a"}, {}]}, "pdrop": 0, "Timestamp": "2020"}
SAMPLES = {
    "csv": 'x,action,reward,probability\n1.5,a,1,0.5\nNA,"b",0,0.5\n',
    "semicolons": "Title\nx;action;reward\n1,5;1;1\n2;2;0,5\n",
    "cb": "1:0:0.5 2 |n:2 a b:1 c=d\n2:1:0.5 'tag | :3\n",
    "adf": "shared | s\n0:1:0.5 | a\n| b\n\n| a\n0:0:1 | b\n",
    "multiclass": "1 | a\n2 0.5 | b:2\n",
    "cs": "1:0 2:1 | a\n1:1 2:0 | b\n",
    "ldf": "shared | s\n1:0 | a\n2:1 | b\n\n1:1 | a\n",
    "letor": "1 qid:1 1:0.5 2:1\n0 qid:2 2:3 # c\n",
    "libsvm": "1 1:0.5 2:1\n0 2:3\n",
    "arff": "@relation r\n@attribute reward real\n@attribute action {a,b}\n@data\n1,a\n{1 b}\n",
    "jsonl": f"{json.dumps(DECISION)}\n" * 2,
    "dsjson": f"{json.dumps(EVENT)}\n" * 2,
}
PIECES = [*"\n\r\t ,;|:\"'{}[]%#@=-.\0é0", "nan", "inf", "1e999", "9" * 25, "shared", "null", ""]
THOROUGH = settings(
    max_examples=int(os.environ.get("FEINT_FUZZ_EXAMPLES", 40)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e308, 1e308) | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["_multi", "_tag", "a", "b"]), inner)
    ),
    max_leaves=4,
)


def read_both_ways(path, content):
    path.write_bytes(content)
    for read in (lambda: list(read_log(path)), lambda: read_table(path, label="action")):
        try:
            assert len(read())
        except ValueError as error:
            assert type(error) is ValueError
            assert str(path) in str(error)


@pytest.mark.parametrize("sample", SAMPLES)
@THOROUGH
@given(
    edits=st.lists(
        st.tuples(st.integers(0, 400), st.integers(0, 6), st.sampled_from(PIECES)), max_size=4
    )
)
def test_damaged_samples(tmp_path, sample, edits):
    text = SAMPLES[sample]
    for position, removed, piece in edits:
        start = position % (len(text) + 1)
        text = text[:start] + piece + text[start + removed :]
    read_both_ways(tmp_path / "sample", text.encode())


@pytest.mark.parametrize("record", [DECISION, EVENT])
@THOROUGH
@given(data=st.data())
def test_any_value_in_any_field(tmp_path, record, data):
    changed = record | data.draw(st.dictionaries(st.sampled_from(list(record)), JSON, max_size=2))
    rows = data.draw(st.permutations([record, changed]))
    read_both_ways(tmp_path / "sample", "\n".join(map(json.dumps, rows)).encode())


@pytest.mark.parametrize("name", ["sample", "sample.vw", "sample.dsjson", "sample.arff"])
@THOROUGH
@given(content=st.binary() | st.lists(st.sampled_from(PIECES)).map("".join).map(str.encode))
def test_any_bytes(tmp_path, name, content):
    read_both_ways(tmp_path / name, content)
