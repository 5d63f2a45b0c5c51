"""What each feature adds to a round with the default explorer, in microseconds of CPU time.

Usage: python benchmarks/decision_costs.py
"""

from time import process_time

import numpy as np

import feint

SIZES = {"3 actions, 4 features": (3, 4), "100 actions, 100 features": (100, 100)}
ROUNDS = 2000


def timed(call, inputs, repeats=3):
    def once():
        started = process_time()
        for one in inputs:
            call(one)
        return process_time() - started

    return 1e6 * min(once() for _ in range(repeats)) / len(inputs)


def measure(actions, features):
    random = np.random.default_rng(0)
    table = random.normal(size=(ROUNDS, features)).tolist()
    contexts = [{f"x{at}": value for at, value in enumerate(row)} for row in table]
    bandit = feint.Bandit(range(actions), seed=0)
    for context in contexts:
        decision = bandit.decide(context)
        bandit.learn(decision, context["x0"] * (decision.action % 3 - 1) + random.normal())
    few, costs = contexts[:20], {action: 1 + action / actions for action in range(actions)}
    times = {
        "`decide`": timed(bandit.decide, contexts),
        "`decide_many` and `to_frame`, a row": timed(
            lambda batch: bandit.decide_many(batch).to_frame(), [contexts]
        )
        / ROUNDS,
        "`rank`, 3 slots": timed(lambda context: bandit.rank(context, 3), contexts[:200]),
        "`estimates`": timed(bandit.estimates, few),
        "`explain`": timed(bandit.explain, few),
    }
    bandit.configure(holdout=0.1, baseline=0)
    times["`decide` with a hold-out"] = timed(lambda c: bandit.decide(c, unit=id(c)), contexts)
    bandit.configure(costs=costs, budget=1.3)
    times["`decide` with a budget"] = timed(bandit.decide, contexts)
    return times


if __name__ == "__main__":
    columns = [measure(*size) for size in SIZES.values()]
    print("| call |", " | ".join(SIZES), "|\n| --- | --- | --- |")
    for call in columns[0]:
        print(f"| {call} |", " | ".join(f"{column[call]:,.1f}" for column in columns), "|")
