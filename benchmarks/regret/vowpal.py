"""Vowpal Wabbit as a peer. Each function returns its action in every round."""

import tempfile
from pathlib import Path

import numpy as np
import vowpalwabbit


def spelled(matrix, digits):
    """Each row as features in Vowpal Wabbit's text."""
    return [
        " ".join(f"{column}:{value:.{digits}g}" for column, value in enumerate(row) if value)
        for row in matrix.tolist()
    ]


def simulated(contexts, costs, digits, options):
    """Its own simulation, from a file that has every action's cost."""
    with tempfile.TemporaryDirectory() as folder:
        rounds, choices = Path(folder, "rounds"), Path(folder, "choices")
        with rounds.open("w") as file:
            for context, row in zip(contexts, costs.tolist(), strict=True):
                labels = (f"{action}:{cost:.{digits}g}" for action, cost in enumerate(row, 1))
                print(*labels, "|", context, file=file)
        task = f"--cbify {costs.shape[1]} --cbify_cs --cb_explore_adf --quiet {options}"
        vowpalwabbit.Workspace(task, arg_list=["-d", str(rounds), "-p", str(choices)]).finish()
        return np.loadtxt(choices).astype(int) - 1


def with_items(contexts, items, offered, costs, options):
    """Round by round, crossing the context with the features of each item on offer."""
    learner = vowpalwabbit.Workspace(f"--cb_explore_adf -q ca -b 20 --quiet {options}")
    items = [
        f"|a {' '.join(f'{column}:{value:.4g}' for column, value in enumerate(row))} |i item{item}"
        for item, row in enumerate(items.tolist())
    ]
    random, chosen = np.random.default_rng(0), []
    for context, is_offered, row in zip(contexts, offered, costs, strict=True):
        actions = np.flatnonzero(is_offered)
        lines = [items[action] for action in actions]
        chances = np.array(learner.predict([f"shared |c {context}", *lines]))
        at = min(chances.cumsum().searchsorted(random.random() * chances.sum()), len(lines) - 1)
        lines[at] = f"0:{row[actions[at]]}:{chances[at]} {lines[at]}"
        learner.learn([f"shared |c {context}", *lines])
        chosen.append(actions[at])
    learner.finish()
    return np.array(chosen)
