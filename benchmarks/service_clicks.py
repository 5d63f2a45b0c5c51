"""A loop with default settings that hears only of clicks, against the library in a fair order.

    python benchmarks/service_clicks.py [--seeds 3] [--waits 5]

Five actions click at 2, 3, 4, 5 and 10%, and 5,000 events fit in a wait. The loop runs on a real
store under a simulated clock. The library learns every event, clicked or not, one wait after its
decision. Each figure is the expected click rate of the actions that were shown.
"""

import argparse
import sys
import tempfile
from collections import deque
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from service.harness import rank_request
from service.world import World

from feint import Bandit, explorers
from feint.service.controls import apply_settings
from feint.service.publisher import SerialisedModel
from feint.service.replay import Replay
from feint.store.events import Signal
from feint.store.ledger import Ledger
from feint.store.settings import Settings

RATES = dict(zip("abcde", (0.02, 0.03, 0.04, 0.05, 0.10), strict=True))
EVENTS_PER_WAIT, EVENTS_PER_MODEL = 5000, 50


def service(luck):
    with (
        tempfile.TemporaryDirectory() as store,
        Ledger(store) as ledger,
        pytest.MonkeyPatch.context() as patch,
    ):
        world = World(ledger, store, patch, explorers.DEFAULT)
        loop, request = world.loop, rank_request(*RATES)
        replay = Replay.resume(ledger, loop)
        for some in luck.reshape(-1, EVENTS_PER_MODEL):
            model = SerialisedModel.of(replay.bandit(ledger))
            world.bandit = apply_settings(model.open(), loop.settings)
            events = [world.event(request) for _ in some]
            rates = [RATES[event.draws[0].shown] for event in events]
            clicked = [one for one, hit in zip(events, some < rates, strict=True) if hit]
            ledger.append(events, [Signal(loop.id, event.id, 1.0) for event in clicked])
            world.wait(loop.settings.rules.wait * EVENTS_PER_MODEL // EVENTS_PER_WAIT)
            replay.advance(ledger, ledger.tick())
            yield from rates


def library(luck):
    bandit, waiting = apply_settings(Bandit(list(RATES)), Settings()), deque()
    for draw in luck:
        decision = bandit.decide()
        waiting.append((decision, float(draw < RATES[decision.action])))
        if len(waiting) > EVENTS_PER_WAIT:
            bandit.learn(*waiting.popleft())
        yield RATES[decision.action]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--waits", type=int, default=5)
    options = parser.parse_args()
    print("| | " + " | ".join(f"wait {n + 1}" for n in range(options.waits)) + " | all |")
    print("| --- " * (options.waits + 2) + "|")
    lucks = np.random.default_rng(0).random((options.seeds, options.waits * EVENTS_PER_WAIT))
    for play in (service, library):
        rates = np.array([list(play(luck)) for luck in lucks])
        means = rates.reshape(options.seeds, options.waits, -1).mean(axis=(0, 2))
        print(
            f"| {play.__name__} | " + " | ".join(f"{m:.4f}" for m in [*means, means.mean()]) + " |"
        )


if __name__ == "__main__":
    main()
