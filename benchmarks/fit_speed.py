"""`feint fit` against Vowpal Wabbit on the same logged rows, and how it grows with the rows.

    python benchmarks/fit_speed.py [--rows N] [--growth]

feint is timed as a whole command, start-up included. Vowpal Wabbit is timed inside its process,
from its own text format by its native parser, in the fastest of its ε-greedy settings.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

SHAPES = [(10, 2), (32, 10), (136, 26)]
CHUNK = 50_000
VW_SETTINGS = [
    "--cb_explore {} --epsilon 0.05",
    "--cb_explore {} --epsilon 0.05 --cb_force_legacy --cb_type dm",
]
VW = """
import sys, time, vowpalwabbit
wall, cpu = time.perf_counter(), time.process_time()
workspace = vowpalwabbit.Workspace(sys.argv[1])
workspace.finish()
print(time.perf_counter() - wall, time.process_time() - cpu)
"""
# A child's peak memory counts from its parent's, so feint is started by a small process.
MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
assert status == 0
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def write_logs(folder, rows, features, actions, with_vw=True):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(actions, features))
    names = [f"x{index}" for index in range(features)]
    with (folder / "log.csv").open("wb") as table, (folder / "log.vw").open("wb") as text:
        for start in range(0, rows, CHUNK):
            contexts = rng.normal(size=(min(CHUNK, rows - start), features)).round(4)
            chosen = rng.integers(actions, size=len(contexts))
            paid = (contexts * truth[chosen]).sum(axis=1) > rng.normal(size=len(contexts))
            frame = pl.DataFrame(contexts, schema=names, orient="row").with_columns(
                action=chosen + 1, reward=paid.astype(int), probability=round(1 / actions, 4)
            )
            frame.write_csv(table, include_header=not start)
            if with_vw:
                label = pl.format("{}:{}:{} |", "action", -pl.col("reward"), "probability")
                pairs = [pl.format(name + ":{}", name) for name in names]
                lines = frame.select(pl.concat_str(label, *pairs, separator=" "))
                lines.write_csv(text, include_header=False, quote_style="never")
    pl.scan_csv(folder / "log.csv").sink_parquet(folder / "log.parquet")


def measured(script, *arguments):
    output = subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)])
    return tuple(map(float, output.split()))


def time_feint(log):
    out = log.with_name("model.feint")
    out.unlink(missing_ok=True)
    command = ("-m", "feint", "fit", log, "--out", out, "--explorer", "epsilon-greedy")
    return measured(MEASURE, sys.executable, *command)


def time_vw(folder, actions):
    files = f" -d {folder / 'log.vw'} -f {folder / 'model.vw'} --quiet"
    runs = [measured(VW, setting.format(actions) + files) for setting in VW_SETTINGS]
    return np.min(runs, axis=0)


def against_vw(folder, rows, shapes):
    print("| features, actions | VW text | feint CSV | ratio | feint Parquet | ratio |")
    print("| --- " * 6 + "|")
    for features, actions in shapes:
        write_logs(folder, rows, features, actions)
        wall, cpu = time_vw(folder, actions)
        cells = [f"{features}, {actions}", f"{wall:.1f} s ({cpu:.1f})"]
        for name in ("log.csv", "log.parquet"):
            ours = time_feint(folder / name)
            cells += [f"{ours[0]:.1f} s ({ours[1]:.1f})"]
            cells += [f"{wall / ours[0]:.1f} ({cpu / ours[1]:.1f})"]
        print("|", " | ".join(cells), "|", flush=True)


def growth(folder, rows):
    print("| rows | CSV | peak memory | Parquet | peak memory |")
    print("| --- " * 5 + "|")
    for count in (rows // 10, rows, rows * 10):
        write_logs(folder, count, *SHAPES[0], with_vw=False)
        runs = [time_feint(folder / name) for name in ("log.csv", "log.parquet")]
        cells = [f"{wall:.1f} s ({cpu:.1f}) | {peak:.0f} MiB" for wall, cpu, peak in runs]
        print(f"| {count:,} |", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--shapes", type=int, default=len(SHAPES), help="run only the first few")
    parser.add_argument("--growth", action="store_true", help="a tenth and ten times the rows")
    options = parser.parse_args()
    print(f"Wall time (CPU time), with a load of {os.getloadavg()[0]:.1f} before the run.\n")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Python's bytecode is cached, as it is after `pip install`.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = name
        write_logs(folder, 1000, *SHAPES[0])
        time_feint(folder / "log.csv")
        wall, cpu, _ = time_feint(folder / "log.csv")
        print(f"feint's start-up, on 1,000 rows: {wall:.1f} s ({cpu:.1f})\n")
        if options.growth:
            growth(folder, options.rows)
        else:
            against_vw(folder, options.rows, SHAPES[: options.shapes])


if __name__ == "__main__":
    main()
