"""What needs a process of its own: seeds, loading, forks, the cache, and running uncompiled."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import feint

NOTICE = "feint is compiling"
PLAY = """
import json, math, feint

def play(bandit, rounds):
    played = []
    for t in rounds:
        context = {"x": math.sin(t), "tags": list({"p", "q", f"t{t % 5}"}), "set": {"u", "v"}}
        decision = bandit.decide(context)
        bandit.learn(decision, t % 3 + (decision.action == "ab"[context["x"] > 0]))
        played.append([decision.action, decision.probability])
    return played
"""


def python(code, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done


def play_here(bandit, rounds):
    scope = {}
    exec(PLAY, scope)
    return scope["play"](bandit, rounds)


def test_a_seed_and_a_saved_file_replay_in_other_processes(tmp_path):
    path, fresh = (
        tmp_path / "model",
        "feint.Bandit(['a', 'b', 'c'], min_exploration=0.2, seed={})".format,
    )
    here = play_here(feint.Bandit(["a", "b", "c"], min_exploration=0.2, seed=0), range(80))
    bandit = feint.Bandit(["a", "b"], explorer="squarecb:scale=3", min_exploration=0.1, seed=4)
    play_here(bandit, range(300))
    bandit.save(path)
    code = f"""{PLAY}
import pickle, random, numpy
state = lambda: pickle.dumps((random.getstate(), numpy.random.get_state()))
before = state()
seeds = [play(bandit, range(80)) for bandit in ({fresh(0)}, {fresh(1)})]
print(json.dumps([*seeds, play(feint.load({str(path)!r}), range(300, 500))]))
assert state() == before
"""
    resumed = play_here(bandit, range(300, 500))
    for hash_seed in (1, 2):
        same, other, loaded = json.loads(python(code, PYTHONHASHSEED=hash_seed).stdout)
        assert (same, loaded) == (here, resumed)
        assert other != here


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_workers_do_not_move_in_step():
    code = """
import feint, os
bandit = feint.Bandit(range(10), explorer="uniform")
bandit.decide()
child = os.fork()
if child:
    os.waitpid(child, 0)
print(bandit.decide().id, "".join(str(bandit.decide().action) for _ in range(20)))
"""
    child, parent = map(str.split, python(code).stdout.splitlines())
    assert child[0] != parent[0] and child[1] != parent[1]


def test_uncompiled_kernels_give_the_same_play_and_no_bad_index():
    names = ["linucb", "squarecb", "epsilon-greedy:model.target=dr"]
    code = f"""{PLAY}
feint.conformance.check("linucb")
feint.conformance.check("squarecb", skip=["bears_extremes"])
bandits = [feint.Bandit(["a", "b"], explorer=name, seed=0) for name in {names}]
print(json.dumps([play(bandit, range(60)) for bandit in bandits]))
"""
    for name, played in zip(
        names, json.loads(python(code, NUMBA_DISABLE_JIT=1).stdout), strict=True
    ):
        compiled = play_here(feint.Bandit(["a", "b"], explorer=name, seed=0), range(60))
        assert played == [[action, pytest.approx(chance)] for action, chance in compiled]


def test_the_first_run_says_it_compiles_and_never_writes_to_the_installation(tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "site").rglob("*")}

    source = Path(feint.__file__).parent
    shutil.copytree(source, tmp_path / "site/feint", ignore=shutil.ignore_patterns("__pycache__"))
    before = files()
    code = """
import sys, feint
print(feint.__file__, feint.Bandit(["a"], explorer="uniform").decide({"x": 1}).action)
assert not {"polars", "pandas", "sklearn", "matplotlib", "typer"} & set(sys.modules)
"""
    settings = {"PYTHONPATH": tmp_path / "site", "FEINT_CACHE": tmp_path / "cache"}
    first, second = (python(code, PYTHONDONTWRITEBYTECODE=1, **settings) for _ in range(2))
    assert first.stdout == second.stdout == f"{tmp_path / 'site/feint/__init__.py'} a\n"
    assert (first.stderr.count(NOTICE), second.stderr) == (1, "")
    assert files() == before
    compiled = [path.name.partition("-")[0] for path in tmp_path.glob("cache/*/*")]
    assert sorted(compiled) == ["decide", "read"]


def test_a_cache_that_is_damaged_or_cannot_be_written_costs_only_time(tmp_path):
    code = "from feint.compiled.bits import RandomStream; print(RandomStream(0).uniform())"
    answer = python(code, FEINT_CACHE=tmp_path).stdout
    for path in tmp_path.glob("*/*"):
        path.write_bytes(path.read_bytes()[:30])
    (tmp_path / "file").touch()
    runs = [python(code, FEINT_CACHE=cache) for cache in (tmp_path, tmp_path, tmp_path / "file/x")]
    assert [run.stdout for run in runs] == [answer] * 3
    assert [NOTICE in run.stderr for run in runs] == [True, False, True]


def test_help_does_not_load_the_library():
    python("import sys, feint.cli.main; assert not {'numba', 'numpy', 'polars'} & set(sys.modules)")


HARD_DAY = """
import json, numpy as np, feint
random, checked = np.random.default_rng(0), []

def play(bandit, rounds, offer, pay):
    held, first, due = 0, None, {}
    for t in range(rounds):
        turn = bandit._driver.engine.turn  # A load restores the usual budgets.
        turn.known_actions.budget, turn.features.vocabulary.budget = 32, 64
        x = random.normal(size=3)
        note = f"word{t // 2} and word{t % 7} said the {'buyer' if x[0] > 0 else 'critic'} today"
        decision = bandit.decide({"x": x, "page": f"p{t // 3}", "note": note}, offer(t))
        first, reward = first or decision, pay(decision.action, x)
        due.setdefault(t + (0 if reward else 10), []).append((decision, reward))
        for outcome in due.pop(t, ()):
            bandit.learn(*outcome)
        held = max(held, bandit._driver.engine.buffer.held)
        if t == rounds // 2:
            bandit = feint.Bandit.from_bytes(bandit.to_bytes())
    bandit.summary()
    trees = bandit.explorer.model.forest.trees
    checked.append([held > 0, first.action in bandit.actions, trees > 0])

play(feint.Bandit(seed=0), 100, lambda t: range(3), lambda a, x: float(a == x.argmax()))
offer = lambda t: {n: {"v": np.ones(3) * (n % 3), "title": f"story {n} of the day in town"}
                   for n in range(t // 2, t // 2 + 3)}
play(feint.Bandit(seed=0), 100, offer, lambda a, x: (a % 3 * x[0] > 0.5) * random.lognormal())
print(json.dumps(checked))
"""


def test_the_default_makes_no_bad_index():
    """Through text, action features, evictions, held rounds, a load and every member."""
    labels, sales = json.loads(python(HARD_DAY, NUMBA_DISABLE_JIT=1).stdout)
    assert labels == [True, True, True]
    assert sales[:2] == [True, False]
