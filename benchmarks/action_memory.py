"""Resident memory while 1,000,000 different actions, each with features, pass through a bandit.

python benchmarks/action_memory.py [EXPLORER]
"""

import sys
import time

import numpy as np
import psutil

import feint

ARRIVALS, ROUNDS = 50, 20_000


def main(explorer: str = feint.explorers.DEFAULT) -> None:
    bandit, random = feint.Bandit(explorer=explorer, seed=0), np.random.default_rng(0)
    staying, start, rewards = {}, time.process_time(), []
    print("| actions so far | resident MB | saved MB | mean reward | µs a round |")
    print("| --- " * 5 + "|")
    for t in range(ROUNDS):
        topics = random.integers(8, size=ARRIVALS + 1).tolist()
        names = (f"story {t * ARRIVALS + i}" for i in range(ARRIVALS))
        arriving = {
            name: {"title": name, "topic": f"topic {topic}", "words": 100 + topic * t % 900}
            for name, topic in zip(names, topics[1:], strict=True)
        }
        actions, staying, interest = staying | arriving, arriving, f"topic {topics[0]}"
        decision = bandit.decide({"interest": interest}, actions)
        rewards.append(float(actions[decision.action]["topic"] == interest))
        bandit.learn(decision, rewards[-1])
        if (t + 1) % (ROUNDS // 5) == 0:
            pace = 1e6 * (time.process_time() - start) / len(rewards)
            resident, saved = psutil.Process().memory_info().rss, len(bandit.to_bytes())
            print(
                f"| {(t + 1) * ARRIVALS:,} | {resident / 1e6:.1f} | {saved / 1e6:.1f} "
                f"| {np.mean(rewards):.3f} | {pace:.0f} |",
                flush=True,
            )
            start, rewards = time.process_time(), []


if __name__ == "__main__":
    main(*sys.argv[1:])
