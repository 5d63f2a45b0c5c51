"""`simulate`, from Python and from the command line."""

import gzip
import json
import pickle
import sys

import numpy as np
import polars as pl
import pytest

import feint
from feint.cli.main import main
from feint.simulation import Task

SKIES = pl.DataFrame({"sky": ["snow", "sun", "rain"] * 100, "wear": ["coat", "cap", "coat"] * 100})


def test_the_label_pays_1_and_the_order_depends_on_the_seed():
    result = feint.simulate(SKIES, label="wear", explorer="linucb")
    assert sorted(result.rows) == list(range(300)) != result.rows.tolist()
    assert (
        result.rewards.tolist()
        == (SKIES["wear"][result.rows] == pl.Series(result.actions)).to_list()
    )
    assert result.mean_reward == result.rewards.mean() > 0.9
    assert result.uniform_reward == 0.5
    ends, means = result.curve(3)
    assert ends.tolist() == [100, 200, 300]
    assert means == pytest.approx(result.rewards.reshape(3, -1).mean(axis=1))
    for seed, same in [(0, True), (1, False)]:
        other = feint.simulate(SKIES, label="wear", explorer="uniform", seed=seed)
        assert np.array_equal(other.rows, result.rows) == same


def test_each_action_can_have_its_own_rewards():
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), schema=["x", "q", "p"])
    result = feint.simulate(frame, rewards=["q", "p"], explorer="uniform", rounds=150)
    paid = [
        frame[action][int(row)] for row, action in zip(result.rows, result.actions, strict=True)
    ]
    assert result.rewards.tolist() == paid
    assert result.uniform_reward == pytest.approx(frame[result.rows]["q", "p"].to_numpy().mean())


def test_ranking_data_is_a_round_for_each_query_and_is_learned_from_features():
    random = np.random.default_rng(0)
    queries = np.repeat(np.arange(300), random.integers(2, 9, 300))
    grades = random.integers(5, size=len(queries))
    frame = pl.DataFrame(
        {"q": queries, "grade": grades, "score": grades + random.random(len(grades))}
    )
    result = feint.simulate(frame, label="grade", query="q", explorer="linucb")
    by_query = frame.group_by("q").agg(mean=pl.mean("grade"), best=pl.max("grade")).mean()
    assert result.rounds == 300
    assert result.uniform_reward == pytest.approx(by_query["mean"][0])
    assert by_query["best"][0] - 0.4 < result.mean_reward <= by_query["best"][0]
    table = feint.read_table(frame, label="grade", query="q")
    for row, action, reward in zip(result.rows, result.actions, result.rewards, strict=True):
        query = table.queries[row]
        assert reward == query.rewards[list(query.actions).index(action)]


def test_a_task_plays_again_and_again_and_pickles():
    task, calls = Task(feint.read_table(SKIES, label="wear")), []
    first = task.play("squarecb", seed=2, progress=lambda *call: calls.append(call))
    task.play("linucb", seed=5)
    assert pickle.loads(pickle.dumps(task)).play("squarecb", seed=2).actions == first.actions
    assert task.play("squarecb", seed=2).rewards.tolist() == first.rewards.tolist()
    assert calls == sorted(calls) and calls[-1] == (300, 300)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    SKIES.write_csv("skies.csv")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["feint", "simulate", *arguments])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capsys.readouterr()

    return run


def test_every_kind_of_file_gives_the_result_of_the_frame(command, tmp_path):
    SKIES.write_parquet("skies.parquet")
    (tmp_path / "skies.csv.gz").write_bytes(gzip.compress(SKIES.write_csv().encode()))
    expected = feint.simulate(SKIES, label="wear", seed=3).mean_reward
    for path in ("skies.csv", "skies.csv.gz", "skies.parquet"):
        status, out, _ = command(path, "--label", "wear", "--seed", "3", "--json")
        assert (status, json.loads(out)["rounds"], json.loads(out)["mean_reward"]) == (
            0,
            300,
            expected,
        )


def test_with_no_table_it_plays_digits_and_can_plot_and_save(command, tmp_path):
    status, out, notes = command("--explorer", "linucb", "--plot", "curve.PNG", "--save", "model")
    assert status == 0 and "built-in table digits" in notes
    assert "1,648 to 1,797" in out and "over 1,797 rounds. Uniform play earns 0.1." in out
    assert (tmp_path / "curve.PNG").read_bytes().startswith(b"\x89PNG")
    assert feint.load("model").rounds == 1797


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("", "absent.csv --label y", "absent.csv"),
        ("", "skies.csv --label hat", "'sky'"),
        ("", "skies.csv", "label"),
        ("", "--label wear", "no table"),
        ("", "t.csv --label y", "empty"),
        ("x,y\n", "t.csv --label y", "no rows"),
        ("x,y\n1,a\n2,a\n", "t.csv --label y", "'a'"),
        ("x,y\n1,a\ninf,b\n", "t.csv --label y", "'x' is inf"),
        ("", "iris --explorer linucd", "Did you mean 'linucb'"),
        ("", "iris --batch 0", "batch is 0"),
        ("", "iris --rounds 0", "rounds is 0"),
        ("", "iris --plot curve.txt", ".png"),
        ("", "iris --save absent/model", "folder that exists"),
        ("", "skies.csv --label wear --save skies.csv", "would replace skies.csv"),
    ],
)
def test_a_mistake_gets_one_message(command, tmp_path, text, arguments, message):
    (tmp_path / "t.csv").write_text(text)
    status, out, notes = command(*arguments.split())
    assert (status, out, notes.count("\n")) == (2, "", 1)
    assert message in notes
