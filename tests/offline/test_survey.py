import json
import re
import sys
from html import unescape

import numpy as np
import polars as pl
import pytest
from offline.made_logs import ACTIONS, RATES, frame

import feint
from feint.cli.main import main
from feint.offline.survey import survey

MARKUP = "<script>$1$[/b]"


def verdicts(found):
    return {each.name: each.verdict for each in found.findings}


def test_real_differences_are_named():
    found = survey(frame(8000))
    assert verdicts(found) == {
        "always a": "better",
        "always b": "better",
        "always c": "worse",
        "uniform": "cannot tell",
    }
    assert found.conclusion.startswith("“always b” would have earned 0.1")
    assert found.findings[0].result == feint.evaluate(frame(8000), "b")


def test_the_luckiest_of_many_actions_is_not_called_better():
    rng, wins = np.random.default_rng(0), 0
    for _ in range(20):
        columns = {"action": rng.integers(40, size=4000), "reward": rng.integers(2, size=4000)}
        found = survey(pl.DataFrame(columns).with_columns(probability=1 / 40))
        wins += "better" in verdicts(found).values()
    assert wins <= 2


def test_the_rows_asked_for_are_about_enough():
    rates = np.array([[0.12, 0.1, 0.08]] * 2)
    found = survey(frame(1200, 3, rates=rates))
    assert re.match(r"The log cannot tell .* about [\d,]+ rows would", found.conclusion)
    each = next(each for each in found.findings if each.name == "always a")
    rates[:, 0] = each.result.value
    rates[:, 1:] = each.result.value - 1.5 * each.result.lift
    told = [
        verdicts(survey(frame(each.rows_needed, s, rates=rates)))["always a"] for s in range(30)
    ]
    assert 0.6 <= told.count("better") / 30 <= 0.97


def test_more_rows_of_a_deterministic_logger_are_not_asked_for():
    found = survey(frame(logger=np.array([[1.0, 0, 0], [0, 0, 1.0]]), rates=np.full((2, 3), 0.3)))
    assert "more rows will not help" in found.conclusion


def test_false_probabilities_give_no_verdict():
    found = survey(frame().with_columns(probability=0.1))
    assert set(verdicts(found).values()) == {"cannot tell"}
    assert "probabilities disagree" in found.conclusion


def test_a_log_without_a_click_cannot_tell():
    assert "no difference yet" in survey(frame(rates=np.zeros((2, 3)))).conclusion


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame(3000).write_csv("log.csv")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["feint", "evaluate", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_the_command_prints_a_table_and_writes_a_page(command, tmp_path):
    frame(3000).with_columns(pl.col("action").replace("a", MARKUP)).write_csv("log.csv")
    status, out, err = command("log.csv", "--explorer", "epsilon-greedy")
    assert status == 0 and "Context: 'segment'" in err
    for name in ("as logged", "uniform", f"always {MARKUP}", "a new bandit"):
        assert f"\n{name} " in out
    assert out.splitlines()[-1].startswith("“a new bandit” would have earned")
    page = (tmp_path / "feint-evaluation.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert f"<b>always {MARKUP}</b>" in unescape(page)
    assert not re.search(r"""(src|href)=["'](?!#|data:)""", page)


def test_the_command_takes_saved_models_and_prints_json(command):
    bandit = feint.Bandit(ACTIONS, explorer="epsilon-greedy").fit(frame(seed=4))
    bandit.save("new.feint")
    status, out, _ = command("log.csv", "--model", "new.feint", "--explorer", "", "--json")
    first = json.loads(out)["policies"][0]
    assert (status, first["policy"], first["verdict"]) == (0, "model new.feint", "better")
    assert first["value"] == feint.evaluate("log.csv", bandit).value

    bandit.fit("log.csv").save("spent.feint")
    status, out, err = command("log.csv", "--model", "spent.feint")
    assert (status, out) == (2, "") and "model spent.feint. The bandit has learned" in err


def test_the_page_leads_with_what_the_log_can_judge(command, tmp_path):
    rng, names = np.random.default_rng(0), [f"{'a long headline ' * 4}{n:02}" for n in range(60)]
    chances = np.r_[0.8, 0.1, np.full(58, 0.1 / 58)]
    chosen = rng.choice(60, 1500, p=chances)
    clicks = rng.random(1500) < np.where(chosen == 1, 0.5, 0.4)
    actions = [names[at].upper() if at == 59 else names[at] for at in chosen]
    columns = {"action": [*actions, names[59]], "reward": [*clicks.tolist(), False]}
    rows = pl.DataFrame(columns | {"probability": chances[[*chosen, 59]], "sky": "sun"})
    rows.write_csv("log.csv")
    _, out, err = command("log.csv", "--explorer", "")
    page = unescape((tmp_path / "feint-evaluation.html").read_text(encoding="utf-8"))
    charted = re.findall(r'class="policy">\s*<div><p><b>(.*?)</b>', page)
    assert charted == [f"always {names[1]}", f"always {names[0]}", "uniform"]
    assert out.splitlines()[-2] in page
    for line in err.splitlines():
        assert line.startswith(("Context:", "Wrote")) or line.split(": ", 1)[-1] in page
    assert all(
        -1 <= each.result.lift_low <= each.result.lift_high <= 1 for each in survey(rows).findings
    )


def test_the_command_surveys_a_log_of_continuous_actions(command, tmp_path):
    prices = np.random.default_rng(0).uniform(0, 10, 1500)
    lines = [
        {"id": str(row), "time": row, "context": {}, "action": price, "probability": 0.1}
        | {"range": [0, 10], "reward": float(abs(price - 7) < 0.7)}
        for row, price in enumerate(prices.tolist())
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    status, out, err = command("log.jsonl", "--explorer", "epsilon-greedy", "--json")
    assert status == 0, err
    found = {each["policy"]: each["verdict"] for each in json.loads(out)["policies"]}
    assert (found["near 7"], found["near 2"], found["a new bandit"]) == (
        "better",
        "worse",
        "better",
    )


def test_a_hold_out_is_reported_and_its_forced_rows_are_left_out(command, tmp_path):
    rows, held_out = frame(6000), np.arange(6000) % 5 == 0
    units = [f"user {row % 500}" for row in range(6000)]
    forced = rows.with_columns(action=pl.lit("c"), probability=1.0, reward=pl.col("reward") * 0)
    rows = pl.concat([rows.filter(~held_out), forced.filter(held_out)])
    lines = [
        {"id": str(row), "time": row, "context": {"segment": each.pop("segment")}, **each}
        | {"actions": ACTIONS, "probabilities": [0, 0, 1] if row >= 4800 else [1 / 3] * 3}
        | {"held_out": row >= 4800, "unit": units[row] + "!" * (row >= 4800)}
        for row, each in enumerate(rows.to_dicts())
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    result = feint.evaluate("log.jsonl", "b")
    assert result.holdout.value == pytest.approx(rows["reward"][:4800].mean())
    assert 0.25 < result.holdout.low < RATES.mean() < result.holdout.high < 0.4
    assert (result.rows, result.unsupported) == (4800, 0)
    _, out, _ = command("log.jsonl", "--explorer", "", "--json")
    assert json.loads(out)["holdout"] == result.holdout._asdict()
    assert "Against its hold-out (1,200 of 6,000" in command("log.jsonl", "--explorer", "")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out=log.csv", "would replace"),
        ("--out=nowhere/page.html", "folder that exists"),
        ("--estimator=best", "Use one of"),
        ("--probability=", "--estimate-probabilities"),
    ],
)
def test_a_mistake_is_one_message(command, arguments, message):
    status, out, err = command("log.csv", arguments)
    assert (status, out) == (2, "") and message in err
