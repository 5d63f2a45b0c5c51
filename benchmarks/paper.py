"""Rerun the MÊLÉE paper's experiments, and print the tables of docs/paper.md as Markdown.

    python benchmarks/paper.py DATA
    python benchmarks/paper.py DATA --only same-labels
    python benchmarks/paper.py DATA --only ranking --ranking MSLR-WEB10K/Fold1/*.txt

`python -m benchmarks.regret fetch DATA` fills the folder.
"""

import argparse
import os
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import paper_protocol as protocol
from paper_protocol import CALIBRATED_GREEDY, MELEE, PUBLISHED, melee_with

from feint.cli.terminal import note, progress_bar
from feint.meta.melee import train
from feint.simulation.comparison import Comparison
from feint.simulation.executors import open_workers
from feint.simulation.scores import Score, TableScores

ABLATED = "MÊLÉE, no history"
# With probabilities alone, as in the paper's ablation, one scorer can only play calibrated greedy.
MODEL_FEATURES = ["probability", "greedy", "chance", "entropy", "fewness", "labelled"]
CONTROLS = {"MÊLÉE, no labels": "melee", **CALIBRATED_GREEDY}
RANKING_SHUFFLES, SAME_LABELS_ROUNDS, EARLY = 16, 2000, 40


def show(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    header = list(header)
    print(f"### {title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, cells)), "|")
    print(flush=True)


def record(result: Comparison, name: str, rival: str, pairing: str) -> str:
    wins, losses, ties = result.record(name, rival, pairing)
    return "" if name == rival else f"{wins}–{losses}–{ties} ({wins - losses:+})"


def early_reward(runs: list[protocol.Rewards], name: str) -> Score:
    return Score.of(np.mean([run[name][:, :EARLY].mean(axis=1) for run in runs], axis=0))


def compared(runs: list[protocol.Rewards], shuffles: object = slice(None)) -> Comparison:
    """The paper pairs the rounds of one shuffle, so `shuffles` can pick one."""
    picked = ({name: rewards[shuffles] for name, rewards in run.items()} for run in runs)
    return Comparison([TableScores.of("", run) for run in picked])


def show_standings(title: str, runs: list[protocol.Rewards], leader: str) -> None:
    result, first = compared(runs), compared(runs, 0)
    rows = [
        (
            name,
            score,
            early_reward(runs, name),
            record(first, leader, name, "round"),
            record(result, leader, name, "seed"),
        )
        for name, score in result.scores().items()
    ]
    versus = [f"{leader} against it, by {unit}" for unit in ("round", "shuffle")]
    show(title, ["method", "mean reward", f"first {EARLY} rounds", *versus], rows)


def show_matrix(title: str, result: Comparison) -> None:
    names = list(PUBLISHED)
    matrix = result.win_matrix("round")[: len(names), : len(names)]
    rows = [
        [
            name,
            *("" if rival == name else f"{net:+}" for rival, net in zip(names, row, strict=True)),
        ]
        for name, row in zip(names, matrix.tolist(), strict=True)
    ]
    show(title, ["", *names], rows)


def play_tables(
    options: argparse.Namespace, methods: protocol.Methods, rounds: int | None, taught: bool
) -> list[protocol.Rewards]:
    paths = protocol.binary_tables(options.data / "classification")
    job = partial(
        protocol.play_table,
        methods=methods,
        shuffles=options.shuffles,
        rounds=rounds,
        taught=taught,
    )
    runs = {}
    with open_workers(options.workers) as pool, progress_bar("Playing") as progress:
        for index, run in pool.completed(job, zip(paths)):
            runs[index] = run
            progress(len(runs), len(paths))
    return [runs[index] for index in sorted(runs)]


def classification(options: argparse.Namespace) -> None:
    note("Training the ablated policy.")  # It has few weights, so a short run is enough.
    ablated = train(features=MODEL_FEATURES, iterations=2, episodes=100, workers=options.workers)
    methods = {**PUBLISHED, **CONTROLS, ABLATED: melee_with(weights=ablated.weights)}
    runs = play_tables(options, methods, None, taught=False)
    show_standings(f"The paper's protocol on {len(runs)} tables", runs, MELEE)
    show_matrix("Wins less losses on the tables, by round", compared(runs, 0))


def ranking(options: argparse.Namespace) -> None:
    paths = options.ranking or sorted((options.data / "ltr").glob("mslr-*"))
    task, queries = protocol.ranking_pool(paths)
    labels = task.table.labels
    orders = [protocol.one_row_per_query(queries, labels, seed) for seed in range(RANKING_SHUFFLES)]
    run = protocol.play_shuffles(task, orders, PUBLISHED | CONTROLS)
    result = compared([run])
    each = Comparison([compared([run], seed).tables[0] for seed in range(RANKING_SHUFFLES)])
    verdicts = result.verdicts("seed")[0, result.index(MELEE)]
    rows = [
        (
            name,
            score,
            record(each, MELEE, name, "round"),
            "" if name == MELEE else ("tie", "win", "loss")[verdicts[result.index(name)]],
        )
        for name, score in result.scores().items()
    ]
    title = f"Learning to rank on {len(set(queries))} queries"
    show(title, ["method", "mean reward", "MÊLÉE against it, by round", "by shuffle"], rows)


def same_labels(options: argparse.Namespace) -> None:
    runs = play_tables(options, PUBLISHED | CALIBRATED_GREEDY, SAME_LABELS_ROUNDS, taught=True)
    show_standings("The same 30 labels for every method", runs, MELEE)


PARTS = {"classification": classification, "ranking": ranking, "same-labels": same_labels}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument(
        "--ranking", nargs="+", type=Path, help="LETOR files, in the sample's place"
    )
    parser.add_argument("--shuffles", type=int, default=8, help="of each table (default: 8)")
    parser.add_argument("--workers", type=int, help="processes (default: all cores)")
    options, start = parser.parse_args(), time.monotonic()
    for part in options.only:
        PARTS[part](options)
    note(f"Took {time.monotonic() - start:.0f} s, and {sum(os.times()[:4]):.0f} s of CPU.")


if __name__ == "__main__":
    main()
