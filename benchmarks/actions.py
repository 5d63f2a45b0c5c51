"""Regret and speed on actions with features, against Vowpal Wabbit's best setting.

    python benchmarks/actions.py DATA [--explorer NAME ...] [--task NAME ...] [--keep FILE]

Every setting in the grid is screened on another seed. The leaders then play the seeds that feint
plays, and the best of them there is the peer.
"""

import argparse
import json
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from action_players import GRID, Score, Setting, as_text, play_feint, play_vw
from action_tasks import Round, categories, embeddings, read_queries, shuffled

import feint

SCREEN = range(1000, 1001)
RANKINGS = ("mslr", "mq2008", "lightgbm")
# At 384 numbers a round of the others takes up to four seconds.
QUICK = [setting for setting in GRID if not setting[0].startswith(("--cover", "--bag"))]


class Trial(NamedTuple):
    seeds: range
    screened_on: tuple[str, ...]
    leaders: int
    grid: list[Setting] = GRID


TRIALS = {
    "embeddings-384": Trial(range(1), ("embeddings-32",), 1, QUICK),
    "embeddings-32": Trial(SCREEN, ("embeddings-32",), 1),
    "categories": Trial(range(5), ("categories",), 4),
    **{name: Trial(range(8), RANKINGS, 5) for name in RANKINGS},
}


class Arena:
    def __init__(self, data: Path, keep: Path | None) -> None:
        self.keep, self.kept = keep, json.loads(keep.read_text()) if keep and keep.exists() else {}
        queries = cache(lambda name: read_queries(sorted(data.glob(f"ltr/{name}*"))))
        self.tasks: dict[str, Callable[[int], Iterable[Round]]] = {
            "embeddings-384": partial(embeddings, rounds=500),
            "embeddings-32": partial(embeddings, rounds=600, size=32),
            "categories": partial(categories, rounds=5000),
            **{name: lambda seed, name=name: shuffled(seed, queries(name)) for name in RANKINGS},
        }

    def peers(self, task: str, settings: list[Setting], seeds: range) -> list[Score]:
        for seed in seeds:
            missing = [one for one in settings if f"{task} {one} {seed}" not in self.kept]
            rounds = list(as_text(self.tasks[task](seed))) if missing else []
            for setting in missing:
                self.kept[f"{task} {setting} {seed}"] = play_vw(rounds, setting, seed)
                if self.keep:
                    self.keep.write_text(json.dumps(self.kept))
        runs = [[self.kept[f"{task} {one} {seed}"] for seed in seeds] for one in settings]
        return [Score(*score) for score in np.mean(runs, 1)]

    def best_peer(self, task: str) -> tuple[Score, Setting]:
        trial = TRIALS[task]
        screened = np.sum([self.peers(name, trial.grid, SCREEN) for name in trial.screened_on], 0)
        leaders = [trial.grid[at] for at in np.argsort(screened[:, 0])[: trial.leaders]]
        return min(zip(self.peers(task, leaders, trial.seeds), leaders, strict=True))

    def compare(self, task: str, explorers: list[str]) -> None:
        (peer, setting), draw, seeds = self.best_peer(task), self.tasks[task], TRIALS[task].seeds
        rounds = list(draw(0))
        # Timed again beside feint, since a kept time may come from a machine under another load.
        sample = list(as_text(rounds[: int(1e6 / peer.microseconds) + 1]))
        peer = peer._replace(microseconds=play_vw(sample, setting, 0).microseconds)
        rows = {f"`{setting[0]}`, idle cost {setting[1]}": peer}
        for explorer in explorers:
            play_feint(rounds[:100], explorer, 0)  # Compiles.
            rows[explorer] = Score(*np.mean([play_feint(draw(s), explorer, s) for s in seeds], 0))
        for player, (regret, spent) in rows.items():
            print(
                f"| {task} | {player} | {regret:.3f} | {regret / peer.regret:.2f} "
                f"| {spent:,.0f} | {peer.microseconds / spent:.1f} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--explorer", nargs="*", default=[feint.explorers.DEFAULT])
    parser.add_argument("--task", nargs="+", choices=TRIALS, default=TRIALS)
    parser.add_argument("--keep", type=Path, help="a file for the peer's regrets, between runs")
    options = parser.parse_args()
    arena = Arena(options.data, options.keep)
    print("| task | player | regret | of the peer's | µs a round | times the peer's speed |")
    print("| --- " * 6 + "|")
    for task in options.task:
        arena.compare(task, options.explorer)


if __name__ == "__main__":
    main()
