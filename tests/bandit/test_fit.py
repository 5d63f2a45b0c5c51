"""`fit` teaches what single calls would, or nothing."""

import dataclasses
import json
from datetime import date
from types import MappingProxyType

import numpy as np
import polars as pl
import pytest

import feint
from feint.formats import Log, counts, delimited, frames
from feint.models.hierarchical import Hierarchical

EXPLORER = "epsilon-greedy"
REWEIGHTING = feint.explorers.EpsilonGreedy(model=feint.models.SGD("ips"))


def bandit(actions=None, explorer=EXPLORER):
    return feint.Bandit(actions, explorer=explorer, seed=0)


def weather(rows=600):
    """Coat pays in snow and cap in sun; warmth helps cap; noise does nothing."""
    rng = np.random.default_rng(0)
    sky, action = rng.choice(["snow", "sun"], rows), rng.choice(["coat", "cap"], rows)
    warmth, noise = rng.normal(15, 10, rows), rng.normal(size=rows)
    reward = 10.0 * ((sky == "snow") == (action == "coat")) + 0.2 * warmth * (action == "cap")
    columns = {"sky": sky, "warmth": warmth, "noise": noise, "action": action, "reward": reward}
    return pl.DataFrame(columns | {"probability": np.full(rows, 0.5)})


@pytest.mark.parametrize("explorer", [EXPLORER, REWEIGHTING])
def test_a_file_of_decisions_teaches_what_learn_did(tmp_path, explorer):
    rng, live, lines = np.random.default_rng(0), bandit(explorer=explorer), []
    for _ in range(60):
        context = {
            "user": {"age": rng.normal(), "tags": ["a", "b"]},
            "page": rng.choice(["x", "y"]),
        }
        offer = {name: {"price": rng.random()} for name in rng.choice(list("abcde"), 3, False)}
        for decision in live.rank(context, 2, offer):
            live.learn(decision, reward := rng.normal())
            lines.append(json.dumps(json.loads(decision.to_json()) | {"reward": reward}))
    (tmp_path / "log.jsonl").write_text("\n".join(rng.permutation(lines)))
    fitted = bandit(explorer=explorer).fit(tmp_path / "log.jsonl")
    assert fitted.expected_rewards(context, offer) == live.expected_rewards(context, offer)
    assert fitted.provenance.checksum == live.provenance.checksum


def test_every_form_of_a_log_gives_the_same_bandit(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "FIRST_BLOCK_BYTES", 3000)
    monkeypatch.setattr(frames, "CELLS_PER_SHEET", 1)
    frame = weather().with_columns(position=pl.int_range(600) % 3)
    # An action that turns up late was on offer all along.
    frame[599, "action"] = "scarf"
    frame.write_csv(tmp_path / "log.csv", separator=";", decimal_comma=True)
    frame.write_parquet(tmp_path / "log.parquet")
    sources = [frame, frame.to_dicts(), tmp_path / "log.csv", tmp_path / "log.parquet"]
    fitted = [bandit(explorer=REWEIGHTING).fit(source, slot="position") for source in sources]
    assert len({one.to_bytes() for one in fitted}) == 1
    assert fitted[0].rounds == 600


def test_it_learns_the_context():
    fitted = bandit(["coat", "cap"]).fit(weather().drop("probability"))
    assert fitted.probabilities({"sky": "snow", "warmth": 15})["coat"] > 0.8
    assert fitted.probabilities({"sky": "sun", "warmth": 15})["cap"] > 0.8


def test_two_rows_leave_a_valid_distribution():
    rows = [{"action": "tea", "reward": 0.4}, {"action": "soda", "reward": 0.7}]
    decision = feint.Bandit(["tea", "soda"]).fit([r | {"probability": 0.5} for r in rows]).decide()
    assert min(decision.probabilities.values()) >= 0
    assert sum(decision.probabilities.values()) == pytest.approx(1)
    assert decision.probability > 0


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("sun,1,1,cap,1,0", "probability is 0"),
        ("sun,1,1,cap,,0.5", "reward is missing"),
        ("sun,1,1,COAT,1,0.5", "'COAT' was not offered"),
        ("sun,inf,1,cap,1,0.5", "'warmth' is inf"),
    ],
)
def test_a_late_bad_row_leaves_the_bandit_as_it_was(tmp_path, monkeypatch, row, message):
    monkeypatch.setattr(delimited, "FIRST_BLOCK_BYTES", 3000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 3000)
    (tmp_path / "log.csv").write_text(weather().write_csv() + row)
    trained = bandit(["coat", "cap"]).fit(weather(20))
    before = trained.to_bytes()
    with pytest.raises(ValueError, match=f"log.csv line 602: .*{message}"):
        trained.fit(tmp_path / "log.csv")
    assert trained.to_bytes() == before
    assert trained.fit(weather(20)).rounds == 40


def test_two_labelled_lines_leave_the_bandit_as_it_was(tmp_path):
    (tmp_path / "log.vw").write_text("0:1:0.5 | a\n| b\n\n" * 3000 + "0:1:0.5 | a\n0:0:0.5 | b\n")
    fresh = bandit()
    with pytest.raises(ValueError, match=r"log\.vw line 9002"):
        fresh.fit(tmp_path / "log.vw")
    assert fresh.to_bytes() == bandit().to_bytes()


def test_a_number_is_not_its_text(tmp_path):
    rows = [{"action": 14, "reward": 1}]
    remembering = bandit().fit([{"action": "14", "reward": 0}])
    for one in (bandit(["14", "15"]), remembering):
        for options in ({}, {"actions": [14]}):
            with pytest.raises(
                ValueError, match="row 1: the action is 14 but the offered one is '14'"
            ):
                one.fit(rows, **options)
    (tmp_path / "log.csv").write_text("action,reward\n14,1\n")
    assert remembering.fit(tmp_path / "log.csv").actions == ["14"]


def test_actions_beyond_the_bandits_own_get_a_note(caplog):
    fitted = bandit(["a"]).fit([{"action": "b", "reward": 1}], actions=["a", "b"])
    assert (fitted.rounds, fitted.actions) == (1, ["a"])
    assert "does not list, such as 'b'" in caplog.text


def test_a_retired_action_is_learned_but_not_offered(caplog):
    fitted = bandit(["coat", "scarf"]).fit(weather())
    assert (fitted.rounds, fitted.actions) == (600, ["coat", "scarf"])
    assert fitted.decide({"sky": "sun"}).probabilities.keys() == {"coat", "scarf"}
    assert "does not list, such as 'cap'" in caplog.text
    with pytest.raises(ValueError, match=r"row \d: the action '(cap|coat)' was not offered"):
        bandit(["tea", "soda"]).fit(weather())


@pytest.mark.parametrize("column", ["reward", "sky", "action"])
def test_a_sorted_log_is_learned_like_a_shuffled_one(column):
    """Gradient steps follow the latest rows, so they would show any order."""
    log = weather(4000).select("sky", "action", "probability", reward=pl.col("reward") > 7)
    explorer = feint.explorers.EpsilonGreedy(model=feint.models.SGD())
    fitted = bandit(explorer=explorer).fit(log.sort(column))
    for sky, action, mean in log.group_by("sky", "action").agg(pl.mean("reward")).iter_rows():
        assert fitted.expected_rewards({"sky": sky})[action] == pytest.approx(mean, abs=0.15)


def test_a_time_column_orders_the_log():
    log = weather().with_columns(at=pl.int_range(600).cast(pl.Datetime("ms")))
    one, other = (bandit(explorer=REWEIGHTING) for _ in range(2))
    one.fit(Log(list(feint.read_log(log, time="at")), ordered=True))
    other.fit(log.sort("reward"), time="at")
    assert one.expected_rewards({"sky": "sun"}) == other.expected_rewards({"sky": "sun"})


def test_one_probability_for_the_whole_log():
    stated = bandit(explorer=REWEIGHTING).fit(weather().drop("probability"), probability=1 / 2)
    assert stated.to_bytes() == bandit(explorer=REWEIGHTING).fit(weather()).to_bytes()


def test_counted_rows_teach_their_rates():
    counted = pl.DataFrame({"action": ["a", "b"], "reward": [30, 100], "views": [1000, 2000]})
    fitted = bandit(explorer="linucb").fit(counted, count="views")
    assert fitted.rounds == 3000
    assert fitted.expected_rewards({}) == pytest.approx({"a": 0.03, "b": 0.05}, abs=0.004)
    sales = bandit(explorer="linucb").fit(
        counted.with_columns(reward=pl.Series([2500.5, 9000])), count="views"
    )
    assert sales.expected_rewards({}) == pytest.approx({"a": 2.5, "b": 4.5}, abs=0.02)


def test_heavy_counts_weigh_in_the_model_and_the_tallies(monkeypatch):
    monkeypatch.setattr(counts, "MOST_PIECES", 2000)
    counted = pl.DataFrame(
        {"action": ["a", "b"], "reward": [30_000, 30_000], "n": [10**6, 500_000]}
    )
    fitted = bandit(explorer="linucb").fit(counted, count="n")
    assert fitted.expected_rewards({}) == pytest.approx({"a": 0.03, "b": 0.06}, abs=0.002)
    records = {one.action: (one.rounds, one.mean_reward) for one in fitted.summary().actions}
    assert records == {"a": (10**6, pytest.approx(0.03)), "b": (500_000, pytest.approx(0.06))}


def test_billions_of_views_take_few_refits(monkeypatch):
    monkeypatch.setattr(counts, "MOST_PIECES", 20_000)
    refits, refit = [], Hierarchical.refit
    monkeypatch.setattr(Hierarchical, "refit", lambda *given: refits.append(1) or refit(*given))
    counted = pl.DataFrame({"action": ["a", "b"], "reward": [10**7, 2 * 10**7], "n": 10**9})
    fitted = feint.Bandit(seed=0).fit(counted, count="n")
    assert fitted.expected_rewards({}) == pytest.approx({"a": 0.01, "b": 0.02}, rel=0.1)
    assert 0 < len(refits) < 100


def test_probabilities_correct_for_what_only_the_logger_knew(caplog):
    """It gave keen users the plain page, which so looks better, though it pays 0.2 less."""
    rng = np.random.default_rng(1)
    keen = rng.random(8000) < 0.4
    chance = np.where(keen, 0.1, 0.7)
    rich = rng.random(8000) < chance
    log = pl.DataFrame(
        {
            "action": np.where(rich, "rich", "plain"),
            "reward": rng.normal(keen + 0.2 * rich, 0.3),
            "probability": np.where(rich, chance, 1 - chance),
        }
    )
    found = bandit(explorer="linucb").fit(log).expected_rewards({})
    assert found == pytest.approx({"plain": 0.4, "rich": 0.6}, abs=0.05)
    assert "weighted by their inverse" in caplog.text
    told = log.with_columns(keen=keen)
    one, other = (bandit(explorer="linucb").fit(told, probability=p) for p in ("probability", None))
    assert one.expected_rewards({"keen": True}) == other.expected_rewards({"keen": True})


def test_a_warm_start_from_labels():
    table = pl.DataFrame(
        {"sky": ["snow"] * 200 + ["sun"] * 200, "wear": ["coat"] * 200 + ["7"] * 200}
    )
    fitted = bandit(["coat", 7, "scarf"]).fit(table, label="wear")
    for sky, right in (("snow", "coat"), ("sun", 7)):
        expected = {action: float(action == right) for action in fitted.actions}
        assert fitted.expected_rewards({"sky": sky}) == pytest.approx(expected, abs=0.05)
    with pytest.raises(ValueError, match="but the bandit has 'x', 'y'"):
        bandit(["x", "y"]).fit(table, label="wear")
    with pytest.raises(ValueError, match="'action' is for a log"):
        bandit().fit(table, label="wear", action="sky")


def test_a_warm_start_from_every_reward():
    size = np.linspace(0, 1, 300)
    table = pl.DataFrame({"size": size, "small": 1 - size, "large": 2 * size})
    fitted = bandit(explorer="linucb").fit(table, rewards=["small", "large"])
    found = fitted.expected_rewards({"size": 0.8})
    assert found == pytest.approx({"small": 0.2, "large": 1.6}, abs=0.05)
    assert [record.rounds for record in fitted.summary().actions] == [300, 300]


def test_a_warm_start_from_ranking_data():
    rows = [{"q": n // 3, "fit": n % 3, "grade": n % 3} for n in range(300)]
    fitted = bandit().fit(rows, label="grade", query="q")
    assert fitted.rounds == 300
    assert fitted.decide({}, {"x": {"fit": 0}, "y": {"fit": 2}}, explore=False).action == "y"


def test_an_explorer_that_reweights_needs_probabilities():
    with pytest.raises(ValueError, match="has no probabilities"):
        bandit(explorer=REWEIGHTING).fit(weather().drop("probability"))


def test_a_new_bandit_keeps_the_catalogue():
    items = {"coat": {"warm": 1}, "cap": {"warm": 0}}
    decision = bandit().fit(weather(20), actions=items).decide()
    assert json.loads(decision.to_json())["action_features"] == list(items.values())


def test_more_actions_than_one_round_may_offer():
    frame = pl.DataFrame({"action": range(10_050), "reward": 1.0})
    assert bandit().fit(frame).rounds == 10_050


def test_the_summary_finds_the_true_effects():
    log = weather(3000)
    fitted = bandit(explorer="linucb").fit(log)
    before = fitted.to_bytes()
    summary = fitted.summary()
    assert fitted.to_bytes() == before
    assert (summary.explorer, summary.rounds) == ("linucb", 3000)
    snowy = (log["sky"] == "snow").mean()
    average = {"coat": 10 * snowy, "cap": 10 * (1 - snowy) + 0.2 * log["warmth"].mean()}
    for record in summary.actions:
        rewards = log.filter(action=record.action)["reward"]
        assert (record.rounds, record.share) == (len(rewards), len(rewards) / 3000)
        assert record.mean_reward == pytest.approx(rewards.mean())
        assert record.expected_reward == pytest.approx(average[record.action], abs=0.1)
    features = {one.name: one for one in summary.features}
    assert list(features)[2:] == ["warmth", "noise"]
    assert (features["sky=snow"].favours, features["sky=snow"].step) == ("coat", None)
    snow, sun = features["sky=snow"].effects, features["sky=sun"].effects
    assert (snow["coat"], sun["coat"]) == pytest.approx((10 - 10 * snowy, -10 * snowy), abs=0.3)
    warmth = features["warmth"]
    assert warmth.effects["cap"] / warmth.step == pytest.approx(0.2, abs=0.02)


def test_the_summary_sees_through_the_features_of_actions():
    """The reward is 2 for the reader's own topic, less the price. Keys may hold dots and `=`."""
    rng, topics = np.random.default_rng(0), ["art", "a=b"]
    items = {n: {"topic": topics[n % 2], "price": n / 4} for n in range(8)}
    rows = [
        {"user": {"a.b": topics[liked]}, "action": n, "reward": 2 * (n % 2 == liked) - n / 4}
        for liked, n in rng.integers((2, 8), size=(600, 2)).tolist()
    ]
    summary = bandit(items).fit(rows).summary()
    art, other = (one.effects for one in sorted(summary.features, key=lambda one: one.name)[::-1])
    assert {one.name for one in summary.features} == {"user.a.b=art", "user.a.b=a=b"}
    assert [art[n] - other[n] for n in (0, 1)] == pytest.approx([2, -2], abs=0.2)
    price = next(one for one in summary.action_features if one.name == "price")
    assert price.effect / price.step == pytest.approx(-1, abs=0.2)


def test_a_later_file_may_spell_its_header_differently():
    shouted = weather().rename(str.upper)
    once, again = (bandit().fit(weather()).fit(log) for log in (weather(), shouted))
    assert once.to_bytes() == again.to_bytes()
    assert once.to_bytes() == bandit().fit(weather()).fit(shouted.to_dicts()).to_bytes()


def test_a_context_may_spell_a_column_differently(tmp_path):
    weather().rename({"sky": "SKY", "warmth": "Body warmth"}).write_csv(tmp_path / "log.csv")
    fitted = bandit().fit(tmp_path / "log.csv")
    fitted.save(tmp_path / "model")
    exact, loose = {"SKY": "snow", "Body warmth": 30}, {"sky": "snow", "body_warmth": 30}
    expected = fitted.expected_rewards(exact)
    assert expected["coat"] > fitted.expected_rewards({})["coat"] + 2
    for one in (fitted, feint.load(tmp_path / "model")):
        assert one.expected_rewards(loose) == expected
        assert one.expected_rewards(exact | {"sky": "sun"}) == expected
        for decision in (one.decide(loose), *one.decide_many([loose]), *one.rank(loose, 2)):
            assert decision.context == exact

    models = []
    for context in (exact, loose):
        other = feint.load(tmp_path / "model")
        for decision in bandit(["coat", "cap"]).rank(context, 2) * 3:
            other.learn(feint.Decision.from_json(decision.to_json()), 1.0)
        models.append(other.expected_rewards(exact))
    assert models[0] == models[1] != expected


def test_columns_that_differ_only_in_case_stay_apart():
    fitted = bandit().fit(weather().rename({"warmth": "X", "noise": "x"}))
    assert fitted.decide({"x": 1}).context == {"x": 1}
    assert fitted.expected_rewards({"X": 40})["cap"] > fitted.expected_rewards({"x": 40})["cap"] + 2


def test_evaluate_and_simulate_match_spellings_too():
    trained = bandit(["coat", "cap"])
    for row in weather().head(300).iter_rows(named=True):
        trained.learn(trained.decide({"sky": row["sky"]}, [row["action"]]), row["reward"])
    rest = weather().tail(300)
    values = [feint.evaluate(log, trained).value for log in (rest, rest.rename(str.upper))]
    assert values[0] == pytest.approx(values[1], rel=0.02)
    table = pl.DataFrame({"SKY": ["snow", "sun"] * 100, "wear": ["coat", "cap"] * 100})
    played = feint.simulate(table, label="wear", explorer=EXPLORER).bandit
    assert [played.decide({"sky": sky}, explore=False).action for sky in ("snow", "sun")] == [
        "coat",
        "cap",
    ]


@pytest.mark.parametrize("as_frame", [True, False])
def test_a_stream_names_features_as_single_calls_do_through_evictions(as_frame):
    rng = np.random.default_rng(0)
    users = rng.permuted(np.arange(6000).repeat(6).reshape(-1, 300), axis=1).ravel()
    rows = [
        {"a": f"a{n}", "b": f"b{n}", "c": f"c{n}", "gap": n % 3 or None, "era": f"e{n // 40}"}
        | ({} if as_frame else {"in": {"tags": [f"t{n % 9}", "t"], "v": [n, 1]}})
        for n in users.tolist()
    ]
    single = bandit(["only"])
    for row in rows:
        single.learn(single.decide(row), 1.0)
    log = [row | {"action": "only", "reward": 1.0, "at": at} for at, row in enumerate(rows)]
    fitted = bandit(["only"]).fit(pl.DataFrame(log) if as_frame else log, time="at")
    ours, theirs = (one._driver.engine.turn.features.names for one in (fitted, single))
    assert ours == theirs
    assert "gap" in ours
    assert not {"a=a5999", "era=e0"} & set(ours)  # Never common, and common only at first.


def test_part_of_a_log_can_be_fitted_when_the_rest_has_other_offers():
    rows = [{"action": a, "actions": [a, "both"], "reward": 1.0} for a in "aabb"]
    (batch,) = feint.read_log(rows)
    fitted = bandit().fit(Log([batch.take(np.arange(2))]))
    assert (fitted.rounds, sorted(fitted.actions)) == (2, ["a", "both"])


def test_a_vector_is_refused_in_place_of_named_columns():
    fitted, other = bandit().fit(weather()), bandit(["coat", "cap"])
    before, decisions = fitted.to_bytes(), [other.decide({}), other.decide([1.0, 2.0])]
    for attempt in (
        lambda: fitted.decide(np.ones(2)),
        lambda: fitted.decide_many(np.ones((3, 2))),
        lambda: fitted.learn_many(decisions, [1, 1]),
    ):
        with pytest.raises(ValueError, match=r"is a vector.*'noise', 'sky', 'warmth'"):
            attempt()
    assert fitted.to_bytes() == before
    other.learn(decisions[1], 1.0)
    assert other.fit(weather()).decide(np.ones(2)).action in ("coat", "cap")


@pytest.mark.parametrize("wrap", [dict, MappingProxyType])
def test_values_that_json_lacks_keep_their_meaning_in_a_mapped_file(tmp_path, wrap):
    rows = [{"context": {"day": day}, "action": "a", "reward": day % 2} for day in range(1, 29)]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    seen = []

    def dated(batch):
        days = [wrap({"day": date(2024, 2, one["day"])}) for one in batch.contexts]
        return dataclasses.replace(batch, contexts=days)

    class Diary(feint.explorers.EpsilonGreedy):
        def learn(self, turn):
            seen.append(turn.context["day"])

    feint.Bandit(explorer=Diary()).fit(feint.read_log(tmp_path / "log.jsonl").map(dated))
    assert sorted(seen) == [date(2024, 2, day) for day in range(1, 29)]
