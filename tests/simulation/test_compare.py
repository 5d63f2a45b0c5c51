import json
import re
import sqlite3

import numpy as np
import polars as pl
import pytest
from scipy import stats
from typer.testing import CliRunner

import feint
from feint.cli.main import app
from feint.explorers import Explorer
from feint.reports.comparison import comparison_page, write_comparison
from feint.simulation import tournament
from feint.simulation.comparison import Comparison
from feint.simulation.scores import TableScores

EXPLORERS = ["uniform", "linucb"]


def rows(count=60, flip=False):
    return [{"x": i % 7, "y": "big" if (i % 7 > 3) != flip else "small"} for i in range(count)]


def compare(tables=("iris", "wine"), explorers=EXPLORERS, **options):
    return feint.compare(tables, explorers, **{"seeds": 3, "workers": 1, **options})


@pytest.fixture
def played(monkeypatch):
    """Counts the runs that are really played."""
    runs, play = [], tournament._play

    def counted(table, explorer, seeds, options):
        runs.extend(seeds)
        return play(table, explorer, seeds, options)

    monkeypatch.setattr(tournament, "_play", counted)
    return runs


def test_each_run_is_what_simulate_gives():
    runs = compare(seed=5, rounds=100, batch=4, min_exploration=0.1).runs()
    assert len(runs) == 12
    for table, explorer, seed, rounds, reward in runs.rows():
        alone = feint.simulate(
            table, explorer=explorer, seed=seed, rounds=100, batch=4, min_exploration=0.1
        )
        assert (rounds, reward) == (100, alone.mean_reward)
    assert set(runs["seed"]) == {5, 6, 7}


@pytest.mark.parametrize("unit", [1.0, 1e200])
def test_statistics_match_scipy(unit):
    random, outcomes = np.random.default_rng(0), set()
    for gap in np.linspace(-0.4, 0.4, 41):
        first, second = random.normal(gap, size=(6, 50)), random.normal(size=(6, 50))
        table = TableScores.of("t", {"a": unit * first, "b": unit * second})
        for pairing, test in [
            ("seed", stats.ttest_rel(first.mean(axis=1), second.mean(axis=1))),
            ("round", stats.ttest_rel(first.ravel(), second.ravel())),
        ]:
            expected = np.sign(test.statistic) * (test.pvalue < 0.01)
            assert table.verdicts(pairing).tolist() == [[0, expected], [-expected, 0]]
            outcomes.add((pairing, expected))
        interval = stats.ttest_1samp(first.mean(axis=1), 0).confidence_interval()
        assert np.divide(table.scores()["a"][1:], unit) == pytest.approx(interval)
        so_far = [first[:, :end].mean() for end in table.curve_rounds]
        assert table.curves[0] / unit == pytest.approx(so_far)
    assert len(outcomes) == 6


def test_wins_add_up_over_tables_and_one_seed_pairs_by_round():
    good, bad = np.tile([1, 1, 1, 0], 20), np.tile([0, 1, 0, 0], 20)
    pairs = [(good, bad), (good, bad), (bad, good), (good, good)]
    result = Comparison([TableScores.of("t", {"a": a, "b": b}) for a, b in pairs])
    assert result.record("a", "b") == (2, 1, 1)
    assert result.win_matrix().tolist() == [[0, 1], [-1, 0]]
    assert result.scores()["a"] == (0.625, None, None)
    assert result.record("a", "b", "seed") == (0, 0, 4)


def test_an_interrupted_run_resumes(tmp_path, played):
    def interrupt(done, total):
        if done >= total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare(checkpoint=tmp_path / "kept", progress=interrupt)
    assert len(played) == 6
    resumed = compare(checkpoint=tmp_path / "kept")
    assert len(played) == 12
    assert resumed.runs().equals(compare().runs())


@pytest.mark.parametrize(
    ("change", "replayed"),
    [
        ({}, 0),
        ({"seeds": 4}, 2),
        ({"explorers": ["uniform", "linucb:alpha=2"]}, 3),
        ({"tables": {"t": rows(flip=True)}}, 6),
        ({"tables": {"t": [{**row, "x": -row["x"]} for row in rows()]}}, 6),
        ({"rounds": 20}, 6),
        ({"batch": 2}, 6),
    ],
)
def test_a_kept_run_is_used_only_if_nothing_changed(tmp_path, played, change, replayed):
    options = {"tables": {"t": rows()}, "label": "y", "checkpoint": tmp_path / "kept"}
    compare(**options)
    compare(**options | change)
    assert len(played) == 6 + replayed


def test_another_file_is_not_taken_for_a_checkpoint(tmp_path):
    (tmp_path / "text").write_text("my notes, " * 50)
    database = sqlite3.connect(tmp_path / "database")
    database.execute("CREATE TABLE customers (name)")
    database.close()
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(ValueError, match="checkpoint"):
            compare(checkpoint=path)
        assert path.read_bytes() == before


class TwoActionsOnly(Explorer):
    def distribute(self, turn):
        if turn.offered > 2:
            raise RuntimeError("too many")
        turn.probabilities[:2] = 0.5


def test_failed_tables_are_reported_and_the_rest_go_on(tmp_path):
    pl.DataFrame(rows()).write_csv(tmp_path / "good.csv")
    pl.DataFrame(rows()).rename({"y": "z"}).write_csv(tmp_path / "unlabelled.csv")
    pl.DataFrame({"x": [1, 2, 3], "y": ["a", "b", "c"]}).write_csv(tmp_path / "three.csv")
    steps = []
    result = compare(
        [tmp_path, tmp_path / "absent.csv"],
        ["uniform", TwoActionsOnly()],
        label="y",
        progress=lambda *step: steps.append(step),
    )
    assert [table.name for table in result.tables] == ["good.csv"]
    assert list(result.failures) == ["three.csv", "unlabelled.csv", "absent.csv"]
    assert result.failures["three.csv"] == "with TwoActionsOnly, RuntimeError: too many"
    assert steps[-1] == (24, 24)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"explorers": ["linubc"]}, "Did you mean 'linucb'"),
        ({"explorers": ["linucb", "linucb"]}, "given 2 times"),
        ({"tables": ["iris", "iris"]}, "given 2 times"),
        ({"tables": []}, "no table"),
        ({"explorers": []}, "no explorer"),
        ({"tables": "absent.csv"}, "No table could be played. absent.csv"),
        ({"seeds": 0}, "seeds is 0"),
        ({"workers": 0}, "workers is 0"),
        ({"cluster": "unused"}, "not both"),
    ],
)
def test_mistakes_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        compare(**options)


def test_a_frame_or_a_list_of_rows_is_one_table():
    for source in (rows(), pl.DataFrame(rows()), pl.DataFrame(rows()).lazy()):
        assert [table.rounds for table in compare(source, "linucb", label="y").tables] == [60]


def test_names_stay_text_in_the_page_and_the_csv(tmp_path):
    result = compare({"=1+1": "iris"}, {"<script>$x$": "uniform", "_b": "linucb"})
    write_comparison(result, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;$x$</text>" in page
    assert page.count("<svg") == 3
    assert set(pl.read_csv(tmp_path / "runs.csv")["table"]) == {"'=1+1"}


def test_the_report_names_tables_and_margins_and_calls_a_tie_a_tie():
    def table(name, gap):
        noise = np.array([[0.01], [-0.01], [0.0], [0.0]])
        return TableScores.of(name, {"one": 0.5 + gap + noise, "two": np.full((4, 1), 0.5)})

    tables = [table("easy", 0.3), table("hard", -0.1), table("close", 0.001)]
    clear, close = Comparison(tables), Comparison(tables[2:])
    text = " ".join(re.sub("<.*?>", "", comparison_page(clear)).split())
    assert "Won 1: easy (+0.300 ± 0.024) Lost 1: hard (-0.100 ± 0.024) Tied 1: close" in text
    assert "which is 0.0670 ± 0.0238 more than two, beyond chance" in text
    assert close.conclusion().startswith("one and two tie for first place")
    assert "earned the most" not in comparison_page(close)


def test_the_command_prints_and_writes_the_same_figures(tmp_path):
    arguments = ["compare", "iris", "--explorer", "uniform", "--explorer", "linucb"]
    arguments += ["--workers", "1", "--out", str(tmp_path / "out")]
    result = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert result["scores"] == pl.read_csv(tmp_path / "out" / "scores.csv").to_dicts()
    assert result["wins"][1] == dict(explorer="linucb", rival="uniform", wins=1, losses=0, ties=0)  # noqa: C408
    best = result["explorers"][0]
    shown = CliRunner().invoke(app, arguments).stdout
    assert f"{best['mean_reward']:.3f} ± {best['high'] - best['mean_reward']:.3f}" in shown


def test_a_margin_is_a_tie_just_when_its_interval_holds_zero():
    noise, verdicts = np.array([[-0.01], [0.0], [0.01]]), set()
    for lead in np.linspace(0.01, 0.1, 10):
        table = TableScores.of("table", {"one": lead + noise, "two": 0 * noise})
        margin = Comparison([table]).margin("one", "two")
        assert margin.verdict == (margin.overall.low > 0)
        verdicts.add(margin.verdict)
    assert verdicts == {0, 1}
