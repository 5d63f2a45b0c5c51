"""Time feint and its peers, turn about in one run, through every interface and on every input.

    python benchmarks/speed.py --out docs/speed.md
    python benchmarks/speed.py --job call simulate --input 10x2 32x10 --explorer squarecb

It prints Markdown: a table for each job, and then the ratios to the fastest peer, worst first.
Needs the `peers` extra, and wrk for the job `http`.
"""

import argparse
import gc
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import speed_players as online
import speed_streams as streams
from speed_workloads import WORKLOADS, Case, Player

from feint import explorers

HEADING = """# Speed, case by case

`benchmarks/speed.py` writes this page. [The benchmarks](benchmarks.md) explain it.

"""
SHAPES = ("10x2", "32x10", "136x26")
NUMBERS = (*SHAPES, "32x100", "32x1000")
SIZES = (1000, 100_000, 1_000_000)
GOAL = 2
_TURNS, _SECONDS_A_CASE = 7, 2.0


class Job(NamedTuple):
    title: str
    players: Callable[[Case, Path], dict[str, Player]]
    per_second: float = 1e6


JOBS = {
    "call": Job("Single calls, µs a round", online.call),
    "batch": Job("Batches, µs a round", online.batch),
    "rank": Job("Ranking three slots, µs a ranking", online.rank),
    "actions": Job("Actions with features, µs a round", online.actions),
    "simulate": Job("`simulate`, µs a round", streams.simulate),
    "fit": Job("`fit` from a file, µs a row", streams.fit),
    "evaluate": Job("`evaluate`, µs a row", streams.evaluate),
    "save": Job("Save and load, ms for both", online.save, 1e3),
    "command": Job("The command line, seconds", streams.command, 1),
    "http": Job("HTTP, µs of wall time a request", streams.http),
}


def usual_cases() -> Iterator[Case]:
    """Each explorer where a peer has its algorithm, and the learned ones beside the quickest."""
    default = explorers.DEFAULT
    for job in ("call", "batch"):
        yield from (Case(job, name) for name in WORKLOADS)
        yield from (Case(job, name, "linucb") for name in NUMBERS)
    for explorer in ("squarecb", "melee", default):
        yield from (Case("call", name, explorer) for name in SHAPES)
    for explorer in ("epsilon-greedy", "linucb"):
        yield from (Case("batch", "32x10", explorer, rows) for rows in (10, 2500))
    yield from (Case("rank", name) for name in ("32x10", "32x100", "mixed"))
    for explorer in ("epsilon-greedy", default):
        yield from (Case("actions", name, explorer) for name in online.CATALOGUES)

    yield from (Case("simulate", name) for name in WORKLOADS)
    yield from (Case("simulate", "10x2", rows=rows) for rows in SIZES[::2])
    yield from (Case("simulate", name, "squarecb") for name in SHAPES)
    rivals = [name for name in streams.RULES if name not in ("epsilon-greedy", "squarecb")]
    yield from (Case("simulate", "32x10", name, 20_000) for name in (*rivals, default))

    yield from (Case("fit", "10x2", rows=rows, variant="CSV") for rows in SIZES)
    for variant in ("CSV", "Parquet"):
        yield from (Case("fit", name, variant=variant) for name in (*SHAPES[1:], "mixed"))
    yield Case("fit", "nested", rows=20_000, variant="JSON Lines")
    yield Case("fit", "32x10", rows=20_000, variant="VW text")
    yield from (Case("evaluate", "no context", "", rows, "fixed action") for rows in SIZES)
    for policy in ("fixed action", "function"):
        yield Case("evaluate", "10 numbers", "", SIZES[1], policy)

    for explorer in ("epsilon-greedy", "linucb"):
        yield from (Case("save", name, explorer) for name in SHAPES)
    yield from (Case("save", "sparse"), Case("save", "32x10", default))
    for name in ("simulate", "fit"):
        yield from (Case("command", "10x2", rows=rows, variant=name) for rows in SIZES)
    yield Case("command", "136x26", rows=SIZES[1], variant="fit")
    yield from (Case("command", "10x2", "", rows, "evaluate") for rows in SIZES[:2])
    yield from (Case("http", f"{count} actions", default) for count in (2, 10, 100))


def measure(case: Case) -> dict[str, float]:
    """Each player's median, over fewer turns if they are long."""
    with tempfile.TemporaryDirectory() as folder:
        players = JOBS[case.job].players(case, Path(folder))
        gc.collect()
        gc.freeze()  # Nobody should pay for collections that scan the prepared inputs.
        turns, deadline = [], time.monotonic() + _SECONDS_A_CASE
        while len(turns) < _TURNS and (len(turns) < 2 or time.monotonic() < deadline):
            turns.append([player() for player in players.values()])
    return dict(zip(players, map(statistics.median, zip(*turns, strict=True)), strict=True))


def table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.5 else f"{number:#.3g}"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 9.95 else f"{ratio:#.2g}×"


def job_table(job: Job, results: dict[Case, dict[str, float]]) -> str:
    peers = list(dict.fromkeys(name for seconds in results.values() for name in seconds))[1:]
    rows = []
    for case, seconds in results.items():
        own = seconds["feint"]
        cells = [
            f"{figure(job.per_second * seconds[name])} ({times(seconds[name] / own)})"
            if name in seconds
            else ""
            for name in peers
        ]
        rows.append([case.label, case.explorer, figure(job.per_second * own), *cells])
    return f"## {job.title}\n\n" + table(["input", "explorer", "feint", *peers], rows)


def ratio_table(results: dict[Case, dict[str, float]]) -> str:
    ranked = []
    for case, seconds in results.items():
        peers = {name: seconds[name] for name in seconds if name not in ("feint", streams.BARE)}
        if peers:
            fastest = min(peers, key=peers.__getitem__)
            ratio = peers[fastest] / seconds["feint"]
            ranked.append((ratio, [case.job, case.label, case.explorer, fastest, times(ratio)]))
    ranked.sort()
    reached = sum(ratio >= GOAL for ratio, _ in ranked)
    return (
        f"## Ratios, worst first\n\n{reached} of {len(ranked)} cases are at least {GOAL} times as "
        "fast as their fastest peer.\n\n"
    ) + table(["job", "input", "explorer", "fastest peer", "ratio"], [row for _, row in ranked])


def report(results: dict[Case, dict[str, float]]) -> str:
    by_job = {name: {c: s for c, s in results.items() if c.job == name} for name in JOBS}
    tables = [job_table(JOBS[name], found) for name, found in by_job.items() if found]
    return "\n".join([*tables, ratio_table(results)])


def main() -> None:
    cases = list(usual_cases())
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    inputs = list(dict.fromkeys(case.input for case in cases))
    parser.add_argument("--job", nargs="+", choices=list(JOBS), default=JOBS)
    parser.add_argument("--input", nargs="+", choices=inputs, default=inputs)
    parser.add_argument("--explorer", nargs="+", help="in place of the usual ones")
    parser.add_argument("--out", type=Path, help="a Markdown file to write")
    options = parser.parse_args()
    cases = [case for case in cases if case.job in options.job and case.input in options.input]
    if options.explorer:
        cases = [replace(c, explorer=c.explorer and e) for e in options.explorer for c in cases]

    results, start = {}, time.monotonic()
    for case in dict.fromkeys(cases):
        print(
            f"{time.monotonic() - start:4.0f} s",
            case.job,
            case.label,
            case.explorer,
            file=sys.stderr,
        )
        results[case] = measure(case)
    print(text := report(results))
    if options.out:
        options.out.write_text(HEADING + text, "utf-8")


if __name__ == "__main__":
    main()
