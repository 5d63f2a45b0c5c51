"""Regret and speed on actions with features, against Vowpal Wabbit's best setting.

    python benchmarks/actions.py SHARED_FOLDER [--explorer NAME ...] [--keep FILE]

Every setting in the grid is screened on other seeds. The leaders then play the seeds that feint
plays, and the best of them there is the peer. The 384-number task, at a tenth of a second a round,
is screened on 32 numbers.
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

Draw = Callable[[int], Iterable[Round]]


class Task(NamedTuple):
    draw: Draw
    seeds: int
    leaders: int
    screen: Draw
    screen_seeds: int


def tasks(shared: Path) -> dict[str, Task]:
    small, offers = partial(embeddings, rounds=600, size=32), partial(categories, rounds=5000)
    found = {
        "embeddings": Task(partial(embeddings, rounds=1000), 1, 3, small, 1),
        "categories": Task(offers, 5, 4, offers, 1),
    }
    for name in ("mslr", "mq2008", "lightgbm"):
        queries = partial(shuffled, queries=read_queries(sorted(shared.glob(f"data/ltr/{name}*"))))
        found[name] = Task(queries, 20, 5, queries, 3)
    return found


def best_peer(name: str, task: Task, kept: dict[str, list[float]]) -> tuple[Setting, Score]:
    def scores(stage: str, draw: Draw, settings: list[Setting], seeds: range) -> list[Score]:
        for seed in seeds:
            rounds = cache(lambda seed=seed: list(as_text(draw(seed))))
            for setting in settings:
                if (key := f"{name} {stage} {setting} {seed}") not in kept:
                    kept[key] = list(play_vw(rounds(), setting, seed))
        runs = [[kept[f"{name} {stage} {one} {seed}"] for seed in seeds] for one in settings]
        return [Score(*score) for score in np.mean(runs, 1)]

    screened = scores("screen", task.screen, GRID, range(1000, 1000 + task.screen_seeds))
    leaders = [setting for _, setting in sorted(zip(screened, GRID, strict=True))[: task.leaders]]
    finals = scores("final", task.draw, leaders, range(task.seeds))
    return min(zip(leaders, finals, strict=True), key=lambda pair: pair[1].regret)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--explorer", nargs="*", default=[feint.explorers.DEFAULT])
    parser.add_argument("--keep", type=Path, help="a file for the peer's regrets, between runs")
    options = parser.parse_args()
    kept = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}
    print("| task | player | regret | of the peer's | µs a round | times the peer's speed |")
    print("| --- " * 6 + "|")
    for name, task in tasks(options.shared).items():
        setting, peer = best_peer(name, task, kept)
        if options.keep:
            options.keep.write_text(json.dumps(kept))
        rounds = list(task.draw(0))
        rows = {f"`{setting[0]}`, idle cost {setting[1]}": peer}
        for explorer in options.explorer:
            play_feint(rounds[:200], explorer, 0)  # Compiles.
            runs = [play_feint(task.draw(seed), explorer, seed) for seed in range(task.seeds)]
            rows[explorer] = Score(*np.mean(runs, 0))
        # Timed again beside feint, since a kept time may come from a machine under another load.
        sample = list(as_text(rounds[: 10 if name == "embeddings" else None]))
        pace = play_vw(sample, setting, 0).microseconds
        for player, score in rows.items():
            spent = pace if score is peer else score.microseconds
            print(
                f"| {name} | {player} | {score.regret:.3f} | {score.regret / peer.regret:.2f} "
                f"| {spent:,.0f} | {pace / spent:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
