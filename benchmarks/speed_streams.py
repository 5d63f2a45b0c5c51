"""The jobs of `speed.py` that go through a whole table, log or stream of requests."""

import csv
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import evaluation_speed
import numpy as np
import polars as pl
import service_load
import vowpalwabbit
from estimators.bandits import gaussian, ips
from speed_workloads import Case, Player, timed

import feint
from feint.formats import Log

BARE = "a handler that does nothing"
RULES = {
    "epsilon-greedy": "--epsilon 0.05",
    "squarecb": "--cb_explore_adf --squarecb",
    "uniform": "--epsilon 1",
    "greedy": "--epsilon 0",
    "tau-first": "--first 100",
    "cover": "--cover 4 --psi 0.1",
    "cover-nu": "--cover 4 --psi 0.1 --nounif",
    "bagging": "--bag 16",
    "regcb": "--cb_explore_adf --regcb --regcbopt --mellowness 0.001",
}
_STREAM_CELLS = 5_000_000


def _rows(case: Case) -> np.ndarray:
    """Which of the workload's rounds a stream has, going round as often as need be."""
    load = case.load
    usual = _STREAM_CELLS // (len(load.flat[0]) + load.actions + 10)
    return np.arange(case.rows or max(usual, load.rounds)) % load.rounds


def _table(case: Case, **columns: Any) -> Any:
    if case.load.tabular:
        return case.load.frame[_rows(case)].with_columns(
            **{k: pl.Series(v) for k, v in columns.items()}
        )
    cells = zip(
        _rows(case).tolist(), *(column.tolist() for column in columns.values()), strict=True
    )
    return [case.load.contexts[at] | dict(zip(columns, row, strict=True)) for at, *row in cells]


def _text(case: Case, path: Path, labels: list[Any]) -> Path:
    pairs = zip(labels, _rows(case).tolist(), strict=True)
    with path.open("w") as file:
        file.writelines(f"{label} {case.load.lines[at]}\n" for label, at in pairs)
    return path


def _native(options: str) -> None:
    vowpalwabbit.Workspace(f"{options} --quiet").finish()


def _natively(options: str, units: int = 1) -> Player:
    """The lesser of CPU and wall time, since its two threads can spin on each other."""

    def player() -> float:
        start, seconds = time.perf_counter(), timed(partial(_native, options))()
        return min(seconds, time.perf_counter() - start) / units

    return player


def _fastest(case: Case, settings: list[str]) -> str:
    """The quickest of Vowpal Wabbit's ways to do a job, on the first rows."""
    rows = max(500, 50_000 // case.load.actions)
    trials = [timed(partial(_native, f"{one} --examples {rows}")) for one in settings]
    seconds = np.min([[trial() for trial in trials] for _ in range(3)], 0)
    return settings[seconds.argmin()]


def _labelled(case: Case, folder: Path) -> tuple[Any, str]:
    """The table for feint, and Vowpal Wabbit's options to play the same."""
    labels = np.array(case.load.labels)[_rows(case)]
    path = _text(case, folder / "table.vw", (labels + 1).tolist())
    rule = RULES.get(case.explorer, RULES["epsilon-greedy"])
    rules = [rule] if "_adf" in rule else [rule, f"--cb_explore_adf {rule}"]
    options = _fastest(case, [f"--cbify {case.load.actions} {one} -d {path}" for one in rules])
    return _table(case, label=labels), options


def simulate(case: Case, folder: Path) -> dict[str, Player]:
    """Vowpal Wabbit runs natively from its cache file, which a second thread reads."""
    table, options = _labelled(case, folder)
    play = partial(feint.simulate, label="label", explorer=case.explorer)
    play(table[:2000])
    _native(f"{options} -c")
    peer, alone = timed(partial(_native, f"{options} -c"), len(table)), []

    def both_threads() -> float:
        start, seconds = time.thread_time(), peer()
        alone.append((time.thread_time() - start) / len(table))
        return seconds

    own = timed(partial(play, table), len(table))
    return {"feint": own, "VW": both_threads, "VW's learning thread": alone.pop}


def _logged(case: Case, folder: Path, kind: str) -> tuple[Path, str]:
    """A uniform logger's file for feint, and Vowpal Wabbit's options to learn the same."""
    count, labels = case.load.actions, np.array(case.load.labels)[_rows(case)]
    chosen, chance = np.random.default_rng(0).integers(count, size=len(labels)), round(1 / count, 4)
    paid = (chosen == labels).astype(int)
    pairs = zip(chosen.tolist(), paid.tolist(), strict=True)
    text = _text(case, folder / "log.vw", [f"{a + 1}:{-r}:{chance}" for a, r in pairs])
    setting = f"--cb_explore {count} --epsilon 0.05 -d {text} -f {folder / 'model.vw'}"
    options = _fastest(case, [setting, f"{setting} --cb_force_legacy --cb_type dm"])
    if kind == "VW text":
        return text, options
    table = _table(case, action=chosen, reward=paid, probability=np.full(len(paid), chance))
    path = folder / f"log.{kind.lower().replace(' lines', 'l')}"
    if kind == "JSON Lines":
        path.write_text("\n".join(map(json.dumps, table)))
    else:
        (table.write_csv if kind == "CSV" else table.write_parquet)(path)
    return path, options


def fit(case: Case, folder: Path) -> dict[str, Player]:
    """Vowpal Wabbit reads the same rows in its own text, with its native parser."""
    (path, options), rows = _logged(case, folder, case.variant), len(_rows(case))
    own = timed(lambda: feint.Bandit(explorer=case.explorer).fit(path), rows)
    own()
    return {"feint": own, "VW": _natively(options, rows)}


def evaluate(case: Case, folder: Path) -> dict[str, Player]:
    """For a fixed action, the peer's rows already hold the policy's probabilities."""
    batch = evaluation_speed.make_batch(
        case.rows, "none" if case.input == "no context" else "telling"
    )
    policy = 3 if case.variant == "fixed action" else lambda context, actions: 3
    examples = evaluation_speed.rows_of(
        batch.probabilities, batch.rewards, 1.0 * (batch.chosen == 3)
    )
    own = timed(lambda: feint.evaluate(Log([batch]), policy), case.rows)
    own()
    peer = partial(evaluation_speed.run_peer, ips.Estimator, gaussian.Interval, examples)
    if callable(policy):
        logged = evaluation_speed.rows_of(batch.chosen, batch.probabilities, batch.rewards)
        peer = partial(evaluation_speed.peer_with_function, policy, batch.contexts, logged)
    return {"feint": own, "vw-estimators": timed(peer, case.rows)}


def _estimate_each_action(path: Path, actions: int) -> None:
    with path.open() as file:
        rows = [
            (float(row["probability"]), float(row["reward"]), int(row["action"]))
            for row in csv.DictReader(file)
        ]
    for action in (*range(actions), None):
        wanted = [
            (p, r, 1 / actions if action is None else 1.0 * (a == action)) for p, r, a in rows
        ]
        evaluation_speed.run_peer(ips.Estimator, gaussian.Interval, wanted)


def _process(*arguments: Any) -> Player:
    # Python's bytecode is kept, as it is after `pip install`.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    words = [sys.executable, "-m", *map(str, arguments)]
    run = partial(subprocess.run, words, env=environment, check=True, capture_output=True)
    return timed(run, clock=lambda: sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))


def command(case: Case, folder: Path) -> dict[str, Player]:
    """feint's is a whole process. A peer's start-up is left out, as a native program has little."""
    arguments = ["--explorer", case.explorer, "--json"]
    peer: Callable[[], None]
    if case.variant == "simulate":
        path, (table, options) = folder / "table.csv", _labelled(case, folder)
        table.write_csv(path)
        arguments += ["--label", "label"]
    else:
        path, options = _logged(case, folder, "CSV")
        arguments += ["--out", folder / "out"]
    own = _process("feint", case.variant, path, *arguments)
    own()
    if case.variant == "evaluate":
        peer = partial(_estimate_each_action, path, case.load.actions)
        return {"feint": own, "vw-estimators": timed(peer)}
    return {"feint": own, "VW": _natively(options)}


def http(case: Case, folder: Path) -> dict[str, Player]:
    """Half the requests rank, and half reward. No peer has a durable service."""
    count, store, file = int(case.input.split()[0]), str(folder / "store"), folder / "bodies"
    requests = list(map(json.loads, service_load.bodies(100, 1000)))
    items = {action["id"]: action for request in requests for action in request["actions"]}
    offer = {"actions": list(items.values())[:count]}
    file.write_text("\n".join(json.dumps(request | offer) for request in requests))
    service_load.fill(store, 0, case.explorer)
    load = partial(service_load.saturate, file=file, seconds=1, prefix=[])
    with ExitStack() as stack:
        bare = stack.enter_context(service_load.bare_server([]))
        server = stack.enter_context(service_load.Server(store))
        load(server)  # The first rounds compile, and are dense with refits.
        server.reach(600, backlog_entries=0)
        (bare_rate, rate), _, _ = service_load.compare(server, bare, load)
    return {"feint": lambda: 1 / rate, BARE: lambda: 1 / bare_rate}
