import json

import pytest

from feint.formats import Offer, read_log, read_table
from feint.formats.vw_text import parse_features

ADF = """\
shared |user name=Ada
|item tea
0:-2:0.25 |item soda price:3
|

|item tea
|item soda

1:1:0.5 'hot |item tea
'cold |item soda"""
EVENT = {
    "_label_cost": -1,
    "_label_probability": 0.7,
    "_labelIndex": 2,
    "a": [3, 1, 2],
    "p": [0.7, 0.1, 0.2],
    "c": {"_multi": [{}, {}, {}]},
}


@pytest.fixture
def save(tmp_path):
    def write(*lines):
        text = "\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
        (tmp_path / "events").write_bytes(text.encode())
        return tmp_path / "events"

    return write


def only(log):
    (batch,) = log
    return batch


@pytest.mark.parametrize(
    ("text", "features"),
    [
        (" a b:2 b:0.5", {"words": ["a"], "b": 2.5}),
        ("n:2 a b:3", {"n": {"a": 2, "b": 6}}),
        ("n c=d e:f |n c=g", {"n": {"c": "d", "e": "f", "words": ["c=g"]}}),
        ("f :1 :2", {"f": {"#0": 1, "#1": 2}}),
        (" n:1 |n a:1", {"n": 1, "n'": {"a": 1}}),
    ],
)
def test_features(text, features):
    assert parse_features(text) == features


def test_cb(save, caplog):
    lines = ["\ufeff1:2:0.5 | a\r", "", "1:2:0.5| tagged", "1:5 3:-1:0.2 'id7 | b", "2 1:0:1 | c"]
    batch = only(read_log(save(*lines, "2:0:1 3 4 | d"), format="vw-cb"))
    assert [batch.action(row) for row in range(4)] == [1, 3, 1, 2]
    assert (batch.rewards.tolist(), batch.ids[1]) == ([-2, 1, 0, 0], "id7")
    assert batch.probabilities.tolist() == [0.5, 0.2, 1, 1]
    assert (batch.offer(0).actions, batch.offer(3).actions) == ([1, 2, 3, 4], [2, 3, 4])
    assert "without a label: 1" in caplog.text


def test_adf(save):
    batch = only(read_log(save(ADF)))
    assert batch.contexts == [{"user": {"name": "Ada"}}, {}]
    soda = {"item": {"words": ["soda"], "price": 3}}
    assert batch.offer(0) == Offer([0, 1, 2], [{"item": {"words": ["tea"]}}, soda, {}])
    assert (batch.action(0), batch.action(1), batch.rewards.tolist()) == (1, "hot", [2, -1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("shared | s\n0:1:0.5 | a\n0:0:0.5 | b", "line 3: .*already has a label on line 2"),
        ("0:1:0.5 | a\n1:0:0.5 | b\n\n", "line 2: .*already has a label on line 1"),
        ("0:1:0.5 | a\n1:0:0.5 | b", "line 2: .*already has a label on line 1"),
        ("1:1:0.5 | a\n2:1:0 | b", "line 2: the probability is 0"),
        ("1:1:0.5 | a\n2:1:1.5 | b", "line 2: the probability is 1.5"),
        ("1:1:0.5 | a\n2:x:0.5 | b", "line 2: the cost is 'x'"),
        ("1:1:0.5 | a\n2:1 | b", "line 2: the label is '2:1'"),
        ("1:1:0.5 | a\n99999:1:1 | b", "line 2: the action is '99999'"),
        ("SHARED | s\n0:1:0.5 | a", "line 1: the label is 'SHARED'"),
        ("1:1:0.5 | a:inf", "line 1: the feature 'a:inf'"),
        ("ccb shared | a\nccb action | b", "CCB"),
        ("1 | a\n2 | b", "full-information"),
        ("1:0 2:1 | a", "full-information"),
        ("| a\n| b", "no labelled events"),
    ],
)
def test_a_bad_text_log(save, text, message):
    with pytest.raises(ValueError, match=message):
        read_log(save(text))


def test_a_cb_action_outside_the_given_ones(save):
    with pytest.raises(ValueError, match="line 2: the action 3 was not offered"):
        read_log(save("1:1:0.5 | a", "3:1:0.5 | a"), actions=[1, 2])


def test_tables(save):
    named = read_table(save("noun | cat", "| the", "verb 2.0 | ate"))
    assert (named.actions, named.contexts[1]) == (["noun", "verb"], {"words": ["ate"]})
    assert read_table(save("10 | a", "9 | b")).labels.tolist() == [1, 0]
    costs = read_table(save("2:1 1:0 | a", "1: 2: | b", "1:3 2:0.5 | c"))
    assert (costs.actions, costs.rewards.tolist()) == ([1, 2], [[0, -1], [-3, -0.5]])
    ldf = read_table(save("shared | s", "1:0 | x:1", "2:1 | x:2", "", "2:0 | x:3"))
    assert [query.actions for query in ldf.queries] == [[1, 2], [2]]
    assert (ldf.queries[0].features, ldf.contexts[0]) == ([{"x": 1}, {"x": 2}], {"words": ["s"]})
    with pytest.raises(ValueError, match="is a log"):
        read_table(save(ADF))


def test_dsjson_actions_without_features_are_counted(save):
    batch = only(read_log(save(EVENT)))
    assert (batch.offer(0), batch.action(0), batch.rewards[0]) == (Offer([0, 1, 2]), 2, 1)
    assert batch.distributions == [[0.1, 0.2, 0.7]]


def test_dsjson_fields(save):
    actions = [{"_tag": name, "j": [{"hot": True}, {"_title": "x", "size": 2}]} for name in "abc"]
    event = EVENT | {"pdrop": 0.75, "EventId": "e", "Timestamp": "1970-01-01T00:01:00.5000000"}
    event["c"] = {"geo": {"city": "Oslo", "_ip": "1"}, "_text": "a b", "_multi": actions}
    unjoined = {"RewardValue": 1, "EventId": "e"}
    batch = only(read_log(save("[checkpoint]", unjoined, "", EVENT | {"_skipLearn": True}, event)))
    assert batch.contexts == [{"geo": {"city": "Oslo"}, "_text": ["a", "b"]}]
    assert (batch.action(0), batch.offer(0).features[0]) == ("c", {"hot": True, "size": 2})
    assert (batch.weights[0], batch.times[0], batch.ids, batch.lines[0]) == (4, 60.5, ["e"], 5)


def test_apprentice_events_are_the_baseline_and_not_randomised(save):
    def event(first, cost, real):
        ranked = {"a": [first, 3 - first, 3], "_labelIndex": first - 1}
        return EVENT | ranked | {"_label_cost": cost, "_original_label_cost": real}

    agrees_by_chance, differs, online = event(2, 0, 0), event(2, 0, -5), event(2, -3, -3)
    batch = only(read_log(save(agrees_by_chance, differs, online, agrees_by_chance)))
    assert batch.randomised.tolist() == [False, False, True, True]
    assert (batch.positions.tolist(), batch.rewards.tolist()) == ([0, 0, 1, 1], [0, 5, 3, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"_labelIndex": 3}, "_labelIndex is 3"),
        ({"_labelIndex": None}, "_labelIndex is None"),
        ({"_label_cost": None}, "reward is missing"),
        ({"_label_cost": "x"}, "not a DSJSON event"),
        ({"_label_probability": 0}, "probability is 0"),
        ({"pdrop": 1}, "pdrop is 1"),
        ({"_outcomes": []}, "several slots"),
        ({"_label_ca": {}}, "continuous"),
    ],
)
def test_a_bad_dsjson_event(save, change, message):
    with pytest.raises(ValueError, match=f"events line 2: .*{message}"):
        read_log(save(EVENT, EVENT | change))
