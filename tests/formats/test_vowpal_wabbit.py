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
        (" a:10_20 b:\u0663", {"a": "10_20", "b": "\u0663"}),
        (" new\u00a0york a\x1cb\tc", {"words": ["new\u00a0york", "a\x1cb", "c"]}),
        (" a:nan b:2", {"b": 2}),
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
        ("1:1_0:0.5 | a", "line 1: the cost is '1_0'"),
        ("ccb shared | a\nccb action | b\n| c", "line 3: the label is ''"),
        ("ccb action | b\nccb slot 1:0:1 |", "line 1: slot 0 names an action outside the 1"),
        ("ccb action | b\nccb slot 0:1 |", "line 2: the label is '0:1'"),
        ("ccb action |\nccb action |\nccb slot 0:0:1 |\nccb slot 0:0:1 |", "0 was not offered"),
        ("slates shared 1 |\nslates action 0 |\nslates slot 1:1 |", "slot 0 has 1 actions"),
        ("ca 1:0:0.5 | a\nca 1:0 | b", "line 2: the label is 'ca 1:0'"),
        ("ca 1:0:0 | a", "line 1: the probability is 0"),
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
        ({"_outcomes": [{}]}, "1 _outcomes for 0 _slots"),
        ({"_label_ca": {}}, "missing required field `action`"),
        ({"_label_ca": {"action": 1, "cost": 0, "pdf_value": 2}}, "is continuous, unlike"),
    ],
)
def test_a_bad_dsjson_event(save, change, message):
    with pytest.raises(ValueError, match=f"events line 2: .*{message}"):
        read_log(save(EVENT, EVENT | change))


def test_an_unlabelled_line_and_a_rounded_probability_do_not_end_a_cb_log(save):
    batch = only(read_log(save("1:1:1.0000001 | a", "| b", "2:0:0.5 | c", "", "")))
    assert (batch.lines.tolist(), batch.probabilities.tolist()) == ([1, 3], [1, 0.5])


def test_nor_a_dsjson_one(save):
    unlabelled = {name: EVENT[name] for name in "apc"}
    rounded = EVENT | {"_label_probability": 1.0000001, "p": [1.0000001, 0, 0]}
    gap = EVENT | {"p": ["NaN"] * 3, "c": EVENT["c"] | {"x": float("nan")}}
    batch = only(read_log(save(unlabelled, rounded, gap)))
    assert (batch.lines.tolist(), batch.probabilities.tolist()) == ([2, 3], [1, 0.7])
    assert batch.distributions == [[0, 0, 1], None]


def test_one_cost_a_line_is_one_round_a_line(save):
    lines = ["1:0 | a", "2:1 | b", "3:2 | c"]
    assert len(read_table(save(*lines))) == len(read_table(save(*lines * 2, "", ""))) / 2 == 3
    assert len(read_table(save(*lines, "", *lines))) == 2
    assert len(read_table(save(*lines), format="vw-ldf")) == 1


def test_repeated_keys_lose_nothing(save):
    context = '{"s": [{"u": {"a": 1}}, {"u": {"b": 2}}], "n": {"x": 1}, "n": {"y": 2}, '
    line = json.dumps(EVENT).replace('{"_multi"', context + '"_multi"')
    assert only(read_log(save(line))).contexts == [
        {"s": {"u": {"a": 1, "b": 2}}, "n": {"x": 1, "y": 2}}
    ]


def test_an_unranked_list_of_actions_is_not_apprentice_mode(save):
    event = EVENT | {"a": [0, 1, 2], "_label_cost": 0, "_original_label_cost": -1}
    batch = only(read_log(save(event)))
    assert (batch.randomised, batch.action(0), batch.probabilities[0]) == (None, 2, 0.7)


LABEL = {"Action": 2, "Cost": -1, "Probability": 0.25}
FLAT = {f"_label_{name}": value for name, value in LABEL.items()}
PLAIN_JSON = [
    ("--cb 2", {"_label": "2:-1:0.25"}),
    ("--cb 2", {"_label": LABEL}),
    ("--cb 2", FLAT),
    ("--cb_adf", FLAT | {"_labelIndex": 1, "_multi": [{"x": 1}, {"x": 2}]}),
    ("--cb_adf", {"_multi": [{"x": 1}, {"x": 2, "_label": "0:-1:0.25"}]}),
    ("--cb_adf", {"_multi": [{"x": 1}, {"x": 2, "_label": LABEL}]}),
]


@pytest.mark.parametrize("fields", [fields for _, fields in PLAIN_JSON])
def test_plain_json(save, fields):
    features = {"a": 3, "p": "q", "c": {"d": 1}}
    batch = only(read_log(save(features | fields)))
    assert (batch.contexts, batch.positions[0]) == ([features], 1)
    assert (batch.rewards[0], batch.probabilities[0]) == (1, 0.25)


CCB = """\
ccb shared |user age:3
ccb action | x:1
ccb action | x:2
ccb action | x:3
ccb slot 1:-1:0.6,0:0.4 0,1 | size=big
ccb slot 2:0:0.5 |"""
MULTI = {"user": {"age": 3}, "_multi": [{"x": 1}, {"x": 2}, {"x": 3}]}
OUTCOMES = [
    {"_label_cost": -1, "_a": [1, 0], "_p": [0.6, 0.4]},
    {"_label_cost": 0, "_a": 2, "_p": 0.5},
]
SLOTS = [{"_id": "top", "_inc": [0, 1], "sj": [{"size": "big"}]}, {}]


@pytest.mark.parametrize(
    "event",
    [
        CCB + "\n  ",
        {"c": MULTI | {"_slots": SLOTS}, "_outcomes": OUTCOMES},
        MULTI | {"_slots": [slot | outcome for slot, outcome in zip(SLOTS, OUTCOMES, strict=True)]},
    ],
)
def test_ccb(save, event):
    batch = only(read_log(save(event, event)))
    assert (batch.slots.tolist(), batch.rewards.tolist()) == ([0, 1, 0, 1], [1, 0, 1, 0])
    assert batch.pages[0] == batch.pages[1] != batch.pages[2] == batch.pages[3]
    assert batch.contexts[:2] == [
        {"user": {"age": 3}, "slot": {"size": "big"}},
        {"user": {"age": 3}},
    ]
    assert batch.offers[:2] == [
        Offer([0, 1], [{"x": 1}, {"x": 2}]),
        Offer([0, 2], [{"x": 1}, {"x": 3}]),
    ]
    assert (batch.action(0), batch.action(1), batch.slate) == (1, 2, False)
    assert (batch.probabilities[:2].tolist(), batch.distributions[:2]) == (
        [0.6, 0.5],
        [[0.4, 0.6], None],
    )


def test_apprentice_pages_are_their_baselines(save):
    outcomes = [one | {"_label_cost": 0, "_original_label_cost": -2} for one in OUTCOMES]
    batch = only(
        read_log(save({"c": MULTI | {"_slots": SLOTS}, "_outcomes": outcomes, "_ba": [0, 1]}))
    )
    assert [batch.action(0), batch.action(1)] == [0, 1]
    assert (batch.rewards.tolist(), batch.randomised.tolist()) == ([2, 2], [False, False])


SLATE = """\
slates shared 0.8 |
slates action 0 | x:0
slates action 0 | x:1
slates action 1 | x:2
slates action 1 | x:3
slates slot 1:0.8,0:0.2 |
slates slot 0:0.6 |"""
SLATE_JSON = {
    "_label_cost": 0.8,
    "_outcomes": [{"_a": [1, 0], "_p": [0.8, 0.2]}, {"_a": 0, "_p": 0.6}],
    "c": {"_multi": [{"_slot_id": n // 2, "x": n} for n in range(4)], "_slots": [{}, {}]},
}


@pytest.mark.parametrize("event", [SLATE, SLATE_JSON])
def test_slates(save, event):
    batch = only(read_log(save(event)))
    assert [(batch.action(row), batch.offer(row).actions) for row in (0, 1)] == [
        (1, [0, 1]),
        (2, [2, 3]),
    ]
    assert (batch.rewards.tolist(), batch.probabilities.tolist()) == ([-0.8, -0.8], [0.8, 0.6])
    assert batch.slate and batch.pages[0] == batch.pages[1]


@pytest.mark.parametrize("form", ["text", "json", "dsjson"])
def test_continuous_actions(save, form):
    def event(action):
        label = {"_label_ca": {"action": action, "cost": -1, "pdf_value": 1.7}}
        forms = {"text": f"ca {action}:-1:1.7 | x:2", "json": label | {"x": 2}}
        return forms.get(form, label | {"c": {"x": 2}})

    batch = only(read_log(save(event(2.5), event(4), event(3.25))))
    assert [batch.action(row) for row in range(3)] == [2.5, 4, 3.25]
    assert (batch.interval, batch.offers, batch.contexts[0]) == ((2.5, 4), None, {"x": 2})
    assert (batch.rewards[0], batch.probabilities[0]) == (1, 1.7)


@pytest.fixture
def parsed_by_vw():
    """Each example's feature values and labelled costs, as Vowpal Wabbit itself reads them."""
    vowpalwabbit = pytest.importorskip("vowpalwabbit")

    def parse(options, text):
        workspace = vowpalwabbit.Workspace(f"{options} --quiet --noconstant --chain_hash")
        examples = workspace.parse(text)
        return [
            (
                sorted(value for _, value in one.iter_features()),
                [
                    (cost.cost, cost.probability)
                    for cost in one.get_label().costs
                    if cost.probability > 0
                ],
            )
            for one in (examples if isinstance(examples, list) else [examples])
        ]

    return parse


def values(features):
    if isinstance(features, dict | list):
        inner = features.values() if isinstance(features, dict) else features
        return sorted(value for one in inner for value in values(one))
    return [1 if isinstance(features, str) else features]


@pytest.mark.parametrize(
    "text",
    [
        "1:2:1.0000001 | a:nan b:+2 c:.5 d:5. e:-.5e1",
        "1:2:0.5 'tag |n:2 a b:3 |\tnew\u00a0york\u2003city c=d e:f g\x0bh",
    ],
)
def test_text_agrees_with_vowpal_wabbit(save, parsed_by_vw, text):
    ((features, (label,)),) = parsed_by_vw("--cb 2", text)
    batch = only(read_log(save(text)))
    assert values(batch.contexts[0]) == pytest.approx(features)
    assert (-batch.rewards[0], batch.probabilities[0]) == pytest.approx(label)


@pytest.mark.parametrize(("options", "fields"), PLAIN_JSON)
def test_json_agrees_with_vowpal_wabbit(save, parsed_by_vw, options, fields):
    line = '{"u": {"x": 2}, "u": {"y": 3}, "s": [{"z": 4}, {"z": 5}], ' + json.dumps(fields)[1:]
    examples = parsed_by_vw(f"{options} --json", line)
    batch = only(read_log(save(line)))
    assert values(batch.contexts[0]) == examples[0][0]
    assert [(-batch.rewards[0], batch.probabilities[0])] == examples[-1][1]
