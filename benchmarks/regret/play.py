"""Play a task with feint, through its public calls, on raw rows."""

from collections import defaultdict

import numpy as np

import feint

CONDITIONS = {
    "clean": "as the task is",
    "held": "every reward comes a twentieth of the run late",
    "late": "zeros come that late, and successes twenty times sooner, or first in their batch",
    "ids": "the context also has a row number, an account number, a timestamp and a request id",
}


def _contexts(task, condition):
    table = task.contexts.copy()
    if condition == "ids":
        random = np.random.default_rng(0)
        table["row"] = np.arange(len(task))
        table["account"] = random.integers(10**9, 10**10, len(task))
        table["stamp"] = 1.8e9 + random.exponential(3, len(task)).cumsum()
        table["request"] = list(map("{:x}".format, random.integers(2**60, size=len(task))))
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return rows or [{}] * len(task)


def choices(task, explorer=None, seed=0, condition="clean", *, batch_calls=True, prior=None):
    """feint's action in every round. Without `batch_calls`, a batch is decided one call a round."""
    actions = range(task.means.shape[1]) if task.items is None else task.items.to_dict("index")
    explorer = explorer or feint.explorers.DEFAULT
    bandit = feint.Bandit(actions, seed=seed, explorer=explorer, prior=prior)
    contexts, chosen = _contexts(task, condition), []
    if task.batch > 1:
        for start in range(0, len(task), task.batch):
            batch = contexts[start : start + task.batch]
            decisions = (
                bandit.decide_many(batch) if batch_calls else list(map(bandit.decide, batch))
            )
            chosen += [decision.action for decision in decisions]
            rewards = task.rewards[range(start, len(chosen)), chosen[start:]].tolist()
            outcomes = list(zip(decisions, rewards, strict=True))
            if condition == "late":
                outcomes.sort(key=lambda outcome: -outcome[1])
            if batch_calls:
                bandit.learn_many(*zip(*outcomes, strict=True))
            for outcome in () if batch_calls else outcomes:
                bandit.learn(*outcome)
        return chosen

    delay, arrivals = len(task) // 20 * (condition in ("held", "late")), defaultdict(list)
    offers_change = not task.offered.all()
    for t, context in enumerate(contexts):
        offer = np.flatnonzero(task.offered[t]).tolist() if offers_change else None
        decision = bandit.decide(context, offer)
        chosen.append(decision.action)
        reward = float(task.rewards[t, decision.action])
        sooner = 20 if condition == "late" and reward > 0 else 1
        arrivals[t + delay // sooner].append((decision, reward))
        for outcome in arrivals.pop(t, ()):
            bandit.learn(*outcome)
    return chosen
