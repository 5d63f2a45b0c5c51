"""The yardstick's figures for the default, as the mean of three seeds, and the README's picture.

    python benchmarks/yardstick.py SHARED [--results FOLDER] [--plot docs/images/regret.png]

Each seed's results are kept in the folder, and a seed that is already there is not played again.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--results", type=Path, default=Path(tempfile.mkdtemp()))
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    score = arguments.shared / "yardstick" / "score.py"
    files = [arguments.results / f"seed{seed}.csv" for seed in range(3)]
    for seed, file in enumerate(files):
        if not file.exists():
            subprocess.run([sys.executable, score, f"--seed={seed}", f"--out={file}"], check=True)

    sys.path.insert(0, str(score.parent))
    from score import summary

    table = sum(summary(pd.read_csv(file)) for file in files) / len(files)
    print(table.round(3).to_string(na_rep="-"))
    if arguments.plot:
        names = {"vw": "Vowpal Wabbit, tuned", "linucb": "LinUCB, tuned", "feint": "feint, default"}
        regrets = table[list(names)].sub(table.floor, axis=0).rename(columns=names)
        axes = regrets.plot.bar(color=["#b9bec6", "#7d8590", "#1f6feb"], figsize=(8, 3), rot=0)
        axes.set(xlabel="", ylabel="regret (lower is better)")
        axes.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1.0))
        axes.spines[["top", "right"]].set_visible(False)
        plt.savefig(arguments.plot, dpi=110, bbox_inches="tight")


if __name__ == "__main__":
    main()
