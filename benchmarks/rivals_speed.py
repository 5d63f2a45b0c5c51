"""Each explorer that Vowpal Wabbit also has: `simulate` against its native run from a cache file.

    python benchmarks/rivals_speed.py [EXPLORER ...]

Cells are feint's median microseconds of CPU a round, then how many times as long Vowpal Wabbit
takes, without its thread that reads the file. Where it has a rule in two reductions, the faster
counts. Needs the `peers` extra.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from speed import DESIGN_SIZES
from speed_players import Feint, VowpalWabbit
from speed_workloads import workloads

RULES = {
    "uniform": "--epsilon 1",
    "greedy": "--epsilon 0",
    "epsilon-greedy": "--epsilon 0.05",
    "tau-first": "--first 100",
    "cover": "--cover 4 --psi 0.1",
    "cover-nu": "--cover 4 --psi 0.1 --nounif",
    "bagging": "--bag 16",
    "regcb": "--cb_explore_adf --regcb --regcbopt --mellowness 0.001",
    "squarecb": "--cb_explore_adf --squarecb",
}


def measure(load, folder, explorer):
    players, rule = [Feint(load, folder, explorer).simulate()], RULES[explorer]
    for variant in [rule] if "_adf" in rule else [rule, f"--cb_explore_adf {rule}"]:
        peer = VowpalWabbit(load, folder, explorer)
        peer.rule = variant
        players.append(peer.simulate(time.thread_time))
    ours, *peers = players
    first = {peer: peer() for peer in peers}
    faster = min(first, key=first.get)
    turns = [(ours(), first[faster]), (ours(), faster()), (ours(), faster())]
    own, theirs = map(statistics.median, zip(*turns, strict=True))
    return f"{1e6 * own:.2f} ({theirs / own:.1f}×)"


def main():
    loads = workloads()
    print("| explorer |", " | ".join(DESIGN_SIZES), "|\n" + "| --- " * 4 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for size in DESIGN_SIZES:
            Path(folder, size).mkdir()
        for explorer in sys.argv[1:] or RULES:
            cells = [measure(loads[size], Path(folder, size), explorer) for size in DESIGN_SIZES]
            print(f"| `{explorer}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
