"""Regret on the `labels` suite, beside Vowpal Wabbit's at the matching settings.

    python benchmarks/rivals_regret.py DATA [--every 3] [--peer-cache FILE]

Regret is the mean mistake rate less the tables' floor. Vowpal Wabbit gets z-scores from the
whole table, and the best of eight ways to set its learning rate and costs. feint gets raw rows.
"""

import argparse
import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
from regret import labelled, labelled_peers

import feint

MATCHES = {
    "cover-nu": "--cover 4 --psi 0.1 --nounif --cb_type dr",
    "regcb": "--regcbopt --mellowness 0.001",
    "regcb:mellowness=0.1": "--regcbopt --mellowness 0.1",
    "squarecb": "--squarecb --gamma_scale 10",
    "squarecb:scale=1000": "--squarecb --gamma_scale 1000",
}
RATES = ["-l 0.1", "-l 0.5", "-l 2", "--coin"]
COSTS = ["--loss0 0 --loss1 1", "--loss0 -1 --loss1 0"]
TUNINGS = [" ".join(pair) for pair in itertools.product(RATES, COSTS)]


def mistake_rate(task, explorer):
    table = task.contexts.copy().assign(right_action=task.means.argmax(axis=1))
    result = feint.simulate(table, label="right_action", explorer=explorer, shuffle=False)
    return 1 - result.mean_reward


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every n-th table")
    parser.add_argument("--peer-cache", type=Path, help="keep Vowpal Wabbit's results in this file")
    options = parser.parse_args()
    cache = options.peer_cache
    peer = json.loads(cache.read_text()) if cache and cache.exists() else {}

    ours = {}
    for name in labelled.names(options.data)[:: options.every]:
        tasks = labelled.tasks(options.data, name)
        if not (task := tasks.get("labels")):
            continue
        ours[name] = {explorer: mistake_rate(task, explorer) for explorer in MATCHES}
        if name not in peer:
            settings = [f"{rule} {tuning}" for rule in MATCHES.values() for tuning in TUNINGS]
            peer[name] = {one: task.regret(labelled_peers.vw(task, one)) for one in settings}
            peer[name]["floor"] = labelled_peers.floors(tasks)["labels"]
            if cache:
                cache.write_text(json.dumps(peer))

    own, theirs = pd.DataFrame(ours).T, pd.DataFrame(peer).T.loc[list(ours)]
    floor = theirs.floor.mean()
    print(f"{len(own)} tables, with a mean floor of {floor:.3f}.\n")
    print("| explorer | Vowpal Wabbit's best | its regret | ours | ratio | tables where we lead |")
    print("| --- " * 6 + "|")
    for explorer, rule in MATCHES.items():
        best = theirs[[f"{rule} {tuning}" for tuning in TUNINGS]].mean().idxmin()
        rival, regret = theirs[best].mean() - floor, own[explorer].mean() - floor
        print(
            f"| `{explorer}` | `{best}` | {rival:.3f} | {regret:.3f} | {regret / rival:.2f} "
            f"| {np.mean(own[explorer] < theirs[best]):.0%} |"
        )


if __name__ == "__main__":
    main()
