"""Draw what the shipped policy does, from its decisions on generated tasks.

python benchmarks/learned_picture.py docs/images/policy.png
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from feint.explorers.parts.network import BONUS, CORRECTION, SHIPPED, read_weights
from feint.explorers.parts.signals import NAMES
from feint.meta.learned.expert import advise
from feint.meta.learned.tasks import draw_lesson
from feint.simulation.executors import open_workers


def signals_seen(seed):
    random = np.random.default_rng([1, seed])
    lesson = draw_lesson(random, ("labels", "noisy labels", "clicks")[seed % 3])
    advice = advise(read_weights(SHIPPED), lesson, random)
    return advice.signals[advice.units > 0]


def main(out):
    with open_workers() as pool:
        signals = np.concatenate(pool.map(signals_seen, [(seed,) for seed in range(240)]))
    hidden, outputs, direct, _ = read_weights(SHIPPED)
    answers = np.maximum(signals @ hidden, 0) @ outputs.T + signals @ direct.T
    seen = pd.DataFrame(signals, columns=NAMES)
    seen["bonus"] = answers[:, CORRECTION] / seen["share of doubt"].clip(0.05)
    seen["bonus"] += np.exp(answers[:, BONUS])
    seen["rounds"] = 300 * (2 / (1 - seen.age) - 1) ** 2
    seen["successes"] = seen.wins**-2
    seen["one"] = seen["on labels"] > 0
    seen = seen[seen.leads == 0]
    kinds = {
        "one action is right, 2 actions": seen[seen.one & (seen.rivals == 1)],
        "one action is right, more actions": seen[seen.one & (seen.rivals < 1)],
        "other rewards": seen[~seen.one],
    }
    figure, panels = plt.subplots(1, 2, figsize=(9.5, 3.6), sharey=True, layout="constrained")
    axes = {"rounds": "rounds learned", "successes": "1 + the action's rewards above average"}
    for panel, (column, label) in zip(panels, axes.items(), strict=True):
        for kind, rows in kinds.items():
            groups = rows.groupby(np.round(np.log2(rows[column])))
            middle = groups[[column, "bonus"]].median()[groups.size() >= 200]
            panel.plot(middle[column], middle.bonus, "o-", label=kind)
        panel.set(xscale="log", xlabel=label)
        panel.axhline(0, color="grey", linewidth=0.5)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("median bonus, in standard deviations")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.suptitle("What the policy adds to the estimate of an action that is not leading")
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
