import errno
import gc
import io
import json
import os
import sys

import pytest

import feint
from feint.cli.main import main

ROWS = "snow,coat,1,9\nsnow,cap,0,9\nsun,coat,0,9\nsun,cap,1,9\n"
FIT = "fit log.csv --out m.feint --reward click"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text("sky,action,click,paid\n" + ROWS * 25)

    def call(command):
        monkeypatch.setattr(sys, "argv", ["feint", *command.split()])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capsys.readouterr()

    return call


def test_garbage_is_collected_as_usual_once_a_command_has_started(run, monkeypatch):
    seen, before = [], gc.get_threshold()

    def look(*given, **options):
        seen.append((gc.isenabled(), gc.get_threshold()))

    monkeypatch.setattr("feint.service.server.serve", look)
    monkeypatch.setattr(feint.Bandit, "fit", look)
    run("serve")
    run(FIT)
    assert seen == [(True, before)] * 2


def test_fit_continue_and_inspect(run):
    status, out, notes = run(f"{FIT} --explorer epsilon-greedy")
    assert (status, "Learned 100 rows" in out, "Context: 'sky', 'paid'" in notes) == (0, True, True)
    result = json.loads(run(f"{FIT} --model m.feint --context SKY --json")[1])
    assert (result["rows"], result["rounds"], result["context"]) == (100, 200, ["SKY"])

    text = " ".join(run("inspect m.feint")[1].split())
    assert "epsilon-greedy bandit has learned from 200 rounds" in text
    assert "coat 100 50.0% 0.5" in text
    assert "sky=snow present coat +" in text
    summary = json.loads(run("inspect m.feint --json")[1])
    assert {one["action"]: one["share"] for one in summary["actions"]} == {"coat": 0.5, "cap": 0.5}


def test_forgetting_to_continue_loses_nothing(run):
    run(f"{FIT} --explorer epsilon-greedy")
    run(f"{FIT} --model m.feint")
    assert "kept as m.feint.bak" in run(f"{FIT} --explorer epsilon-greedy")[2]
    assert (feint.load("m.feint").rounds, feint.load("m.feint.bak").rounds) == (100, 200)


def test_a_full_disk_leaves_the_earlier_files_whole(run, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    for seed in (0, 1):
        run(f"{FIT} --explorer epsilon-greedy --seed {seed}")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    monkeypatch.setattr(os, "fsync", full)
    status, _, notes = run(f"{FIT} --explorer epsilon-greedy")
    assert status and "No space left" in notes
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("options", "rows", "context"),
    [
        ("--reward click --count paid --probability 1/2", 900, ["sky"]),
        ("--reward click --time paid", 100, ["sky"]),
        ("--label action --context sky", 200, ["sky"]),
        ("--rewards click,paid", 200, ["sky", "action"]),
    ],
)
def test_other_kinds_of_data(run, options, rows, context):
    result = json.loads(run(f"fit *.csv --out m.feint --explorer greedy --json {options}")[1])
    assert (result["rows"], result["context"]) == (rows, context)


def test_continuous_actions_give_a_bandit_with_a_range(run, tmp_path):
    prices = [n / 400 for n in range(201)]
    (tmp_path / "cats.vw").write_text("".join(f"ca {p}:{abs(p - 0.3)}:2 | a\n" for p in prices))
    for options, high in (("", 0.5), ("--actions 0..0.6", 0.6)):
        assert run(f"fit cats.vw --out m.feint --explorer greedy {options}")[0] == 0
        fitted = feint.load("m.feint")
        assert (fitted.range, fitted.rounds) == (feint.Range(0, high), 201)
        assert fitted.decide({"words": ["a"]}).action == pytest.approx(0.3, abs=0.08)
    with pytest.raises(ValueError, match=r"continuous actions.*Range\(0, 0.5\)"):
        feint.Bandit(explorer="greedy").fit("cats.vw")


def test_an_untrained_bandit(run):
    feint.Bandit(explorer="epsilon-greedy").save("new.feint")
    assert "learned nothing yet" in run("inspect new.feint")[1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit log.csv --out m.feint", "no column 'reward'"),
        ("fit none.csv --out m.feint", "no file none.csv"),
        ("fit log.csv --out log.csv", "would replace log.csv"),
        ("fit log.csv --out no/m.feint", "a folder that exists"),
        (f"{FIT} --actions coat,hat", "log.csv line 3: the action 'cap' was not offered"),
        (f"{FIT} --model x --explorer greedy", "not both"),
        ("inspect log.csv", "not saved by feint"),
    ],
)
def test_a_mistake_is_one_message(run, tmp_path, command, message):
    status, out, notes = run(command)
    assert (status, out, notes.count("\n")) == (2, "", 1)
    assert message in notes
    assert not (tmp_path / "m.feint").exists()


def test_simulate_keeps_the_bandit_that_it_saves_over(run):
    run(f"{FIT} --explorer greedy")
    notes = run("simulate log.csv --label sky --explorer greedy --rounds 7 --save m.feint")[2]
    assert "kept as m.feint.bak" in notes
    assert (feint.load("m.feint").rounds, feint.load("m.feint.bak").rounds) == (7, 100)


def test_the_version_is_printed(run):
    assert run("--version")[:2] == (0, f"feint {feint.__version__}\n")


def test_names_are_printed_in_any_encoding(run, tmp_path, monkeypatch):
    (tmp_path / "log.csv").write_text("action,click\n東京,1\nOslo,0\n", "utf-8")
    run(f"{FIT} --explorer epsilon-greedy")
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert run("inspect m.feint")[0] == 0
    out.flush()
    assert rb"\u6771\u4eac" in out.buffer.getvalue()
