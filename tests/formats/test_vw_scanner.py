"""The compiled scanner reads what the Python parser does."""

import random

import numpy as np
import pytest

import feint
from feint.features import read_context
from feint.formats import read_log, vw_cb
from feint.formats.joining import joined
from feint.formats.vw import cb_event
from feint.formats.vw_text import split_line

USUAL = [*"abcdefgh", "a=x", "b=y", "b=z", "c=d=e", "=x", "x=", "|n", "|m", "|", "é:1", "\t"]
UNUSUAL = [
    "words:1",
    "words=w",
    "|words",
    "|n:2",
    ":3",
    "n:1",
    "n=v",
    "a:",
    "a:x",
    "q=新闻标题",
    "\x0b",
]
UNUSUAL += [
    "k:1e",
    "k:1_0",
    "k:.",
    "k:nan",
    "k:1e-30",
    "k:1e0005",
    "k:1:2",
    "k:" + "1" * 30,
    "k:1.2.3",
]
LABELS = [
    "1:0:1 ",
    "2:-1.5:.25  ",
    "3:1e2:0.5 'id ",
    "2:0:0.5 id",
    "1:0:0.5 ",
    "2 1:0:1 ",
    "",
    "1:0:1",
]


def number(rng):
    value = rng.gauss(0, 1) * 10 ** rng.randint(-5, 5)
    return rng.choice([repr(value), f"{value:.4g}", f"{value:+.3E}", str(int(value)), "-0", "5."])


def line(rng):
    words = [
        f"{name}:{number(rng)}" for name in rng.choices("abcdefghijklmnopqrst", k=rng.randrange(5))
    ]
    words += rng.choices(USUAL, k=rng.randrange(6)) + rng.choices(UNUSUAL, k=rng.random() < 0.2)
    rng.shuffle(words)
    return f"{rng.choice(LABELS)}| {' '.join(words)}"


def test_any_line(tmp_path, monkeypatch):
    monkeypatch.setattr(vw_cb, "BLOCK_CHARACTERS", 20_000)
    rng = random.Random(0)
    lines = [line(rng) for _ in range(4000)]
    (tmp_path / "log.vw").write_text("\n".join(lines), encoding="utf-8")
    batch = joined(list(read_log(tmp_path / "log.vw", format="vw-cb").for_learning()))
    events = [cb_event([split_line(*one)]) for one in enumerate(lines, 1)]
    events = [event for event in events if event]
    assert batch.lines.tolist() == [event.line for event in events]
    assert sum(type(context) is str for context in batch.contexts) > len(batch) / 2
    block = batch.entries.block(batch.contexts)
    for row, event in enumerate(events):
        assert block.row(row) == (*read_context(event.context)[:2], event.context), lines[
            event.line - 1
        ]
        found = batch.action(row), batch.rewards[row], batch.probabilities[row], batch.ids[row]
        assert found == (event.action, event.reward, event.probability, event.id)


@pytest.mark.parametrize("known", [None, "SIZE"])
def test_fitting_the_text_is_fitting_its_mappings(tmp_path, known):
    rng = np.random.default_rng(0)
    rows = [(1 + n % 2, rng.normal(), rng.choice(["a", "b"])) for n in range(300)]
    text = "".join(f"{a}:{-size * a}:0.5 | size:{size} kind={kind}\n" for a, size, kind in rows)
    (tmp_path / "log.vw").write_text(text)
    saved = []
    for log in (tmp_path / "log.vw", feint.formats.Log(list(read_log(tmp_path / "log.vw")))):
        bandit = feint.Bandit(explorer="epsilon-greedy", seed=0)
        if known:
            bandit.fit([{known: 1, "action": 1, "reward": 0}])
        saved.append(bandit.fit(log).to_bytes())
    assert saved[0] == saved[1]
