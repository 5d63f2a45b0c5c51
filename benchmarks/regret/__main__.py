"""Regret on public data, beside tuned peers. It needs `pip install ".[peers]"`.

python -m benchmarks.regret fetch DATA
python -m benchmarks.regret field DATA --seeds 3
python -m benchmarks.regret labelled DATA --suite labels --every 3 --explorer linucb
"""

import argparse
from pathlib import Path

import joblib
import pandas as pd
import platformdirs

from . import fetch, ratios, score
from .play import CONDITIONS


def arguments():
    parser = argparse.ArgumentParser(
        "python -m benchmarks.regret",
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True)
    get = commands.add_parser("fetch", help="download what the data folder lacks")
    get.add_argument("data", type=Path)
    get.add_argument("--only", default="*", help="a pattern, such as 'classification/wine*'")
    get.add_argument("--mirror", help="a URL that has each download under its host and path")
    for benchmark, peers in score.PEERS.items():
        add = commands.add_parser(benchmark, help=f"play the {benchmark} tasks").add_argument
        add("data", type=Path)
        add("--suite", nargs="+", choices=list(peers.BEST), default=list(peers.BEST))
        add("--explorer", help="if not the default")
        add("--seeds", type=int, default=1, help="how many to take the mean of")
        add("--condition", choices=CONDITIONS, default="clean", help=f"for feint: {CONDITIONS}")
        add("--every", type=int, default=1, help="take every n-th table or task")
        add("--tune", type=int, metavar="N", help="tune the peers again, on every N-th of those")
        add("--jobs", type=int, default=-1, help="processes; by default one a core")
        kept = platformdirs.user_cache_path("feint-benchmarks")
        add("--keep", type=Path, default=kept, help=f"for the peers' results; by default {kept}")
        add("--out", type=Path, help="a CSV file for each task's result")
        add("--against", type=Path, help="an earlier --out, to compare feint's regret with")
        add("--plot", type=Path, help="an image file for a chart")
    return parser.parse_args()


def run(options):
    if not (options.data / "classification" / "index.csv").is_file():
        raise SystemExit(
            f"{options.data} has no classification/index.csv. Run `fetch` on it first."
        )
    peers = score.PEERS[options.command]
    some = score.sources(options.command, options.data.resolve(), options.suite)[:: options.every]
    # The peers' results hold for as long as the data and this package stay the same.
    inputs = [*options.data.glob("*/*.csv*"), *Path(__file__).parent.glob("*.py")]
    version = joblib.hash([path.read_bytes() for path in sorted(inputs)])
    memory, workers = (
        joblib.Memory(options.keep / version, verbose=0),
        joblib.Parallel(options.jobs),
    )
    settings = {suite: peers.BEST[suite] for suite in options.suite}
    if options.tune:
        settings = score.tune(some[:: options.tune], options.suite, memory, workers)
        print(*(f"{suite}: {best}" for suite, best in settings.items()), sep="\n")
    played = options.explorer, range(options.seeds), options.condition
    tasks = score.results(some, settings, *played, memory, workers)
    if tasks.empty:
        raise SystemExit("No task is in those suites. Take more tables, or other suites.")
    if options.out:
        tasks.to_csv(options.out, index=False)
    table = score.summary(tasks, settings)
    present = [peer for peer in peers.PEERS if peer in table]
    print(table.round(3).to_string(na_rep="-"))
    for peer, ratio in score.overall(table, present).items():
        print(f"Geometric mean of feint's regret over that of {peer}: {ratio:.3f}")
    if options.against:
        ratio, error = ratios.against(tasks, pd.read_csv(options.against, dtype={"name": str}))
        print(f"Mean of feint's regret over that in {options.against}: {ratio:.2f} ± {error:.2f}")
    if options.plot:
        score.plot(table, present, options.plot)


if __name__ == "__main__":
    options = arguments()
    if options.command != "fetch":
        run(options)
    elif failures := fetch.fetch(options.data, options.only, options.mirror):
        raise SystemExit(f"{len(failures)} files are missing. Run this again to try only those.")
