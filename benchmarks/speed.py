"""Time feint and its peers, turn about in one run, through every interface and on every input.

    python benchmarks/speed.py
    python benchmarks/speed.py --job call simulate --input 10x2 32x10 --explorer squarecb

Figures are the median microseconds of CPU for one decide-and-learn round, or for one save and load.
In brackets is how many times as long a peer takes as feint. Inputs such as 32x10 have 32 numbers
and 10 actions. Needs `pip install feint[peers]`.
"""

import argparse
import gc
import statistics
import tempfile
from pathlib import Path

from speed_players import Feint, Gittins, ItsLearningThread, Mabwiser, River, VowpalWabbit
from speed_workloads import Workload, workloads

from feint import explorers

JOBS = ["call", "batch", "simulate", "save", "command"]
DESIGN_SIZES = ["10x2", "32x10", "136x26"]
PEERS = {
    "epsilon-greedy": [VowpalWabbit, ItsLearningThread, Gittins],
    "squarecb": [VowpalWabbit, ItsLearningThread],
    "linucb": [Mabwiser, River],
}


def measure(job: str, load: Workload, explorer: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        players = {}
        for library in (Feint, *PEERS.get(explorer, [VowpalWabbit])):
            if player := getattr(library(load, Path(folder), explorer), job, lambda: None)():
                players[library.__name__] = player
            elif library is Feint:
                return {}
        gc.freeze()  # Nobody should pay for collections that scan the prepared inputs.
        repeats = 3 if job in ("simulate", "command") else 7
        turns = [[player() for player in players.values()] for _ in range(repeats)]
        gc.unfreeze()
    return dict(zip(players, map(statistics.median, zip(*turns, strict=True)), strict=True))


def usual_explorers(job: str, name: str) -> list[str]:
    """Each explorer where some peer does the same job, and the two learned ones at three sizes."""
    chosen = ["epsilon-greedy"] + ["linucb"] * (
        job in ("call", "batch", "save") and name[0].isdigit()
    )
    if name in DESIGN_SIZES:
        chosen += ["squarecb"] * (job in ("call", "simulate"))
        chosen += ["melee", explorers.DEFAULT] * (job == "call")
    return list(dict.fromkeys(chosen))


def main() -> None:
    loads = workloads()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--job", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--input", nargs="+", choices=list(loads), default=list(loads))
    parser.add_argument("--explorer", nargs="+", help="by default, those that peers also have")
    options = parser.parse_args()

    print("| job | input | explorer | feint | peers |\n| --- | --- | --- | --- | --- |")
    for name in options.input:
        load = loads.pop(name)
        for job in options.job:
            for explorer in options.explorer or usual_explorers(job, name):
                if seconds := measure(job, load, explorer):
                    own = seconds.pop("Feint")
                    peers = [f"{p} {1e6 * s:,.1f} ({s / own:.1f}×)" for p, s in seconds.items()]
                    cells = job, name, explorer, f"{1e6 * own:,.2f}", ", ".join(peers)
                    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
