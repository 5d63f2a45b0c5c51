"""Routing under a budget, on measured answers, beside the best mix of fixed models.

Usage: python benchmarks/budget.py DATA [SEEDS [PLOT]]

The mix is chosen with hindsight, by a linear program on each model's mean score. The data has no
prices, so GPT-4 is taken to cost twenty times what Mixtral does.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import linprog

import feint

SHARES = (0.1, 0.25, 0.5, 0.75)  # Of the way from the cheapest model's cost to the best one's.


def routellm(data):
    table = pd.read_csv(Path(data, "rewards", "matrix-routing-routellm.csv.gz"))
    scores = {"mixtral": table.r_mixtral_8x7b, "gpt-4": (table.r_gpt_4_1106 + 0.12).round()}
    return table.text.tolist(), pd.DataFrame(scores), {"mixtral": 1.0, "gpt-4": 20.0}


def best_mix(scores, costs, budget):
    ones = np.ones((1, len(costs)))
    return -linprog(-scores.mean(), [list(costs.values())], [budget], ones, [1]).fun


def play(texts, scores, costs, budget, seed):
    """The mean score, the spending over the budget, and the most that was after 200 rounds."""
    bandit = feint.Bandit(list(costs), costs=costs, budget=budget, seed=seed)
    rows, played = scores.to_dict("records"), []
    for row in np.random.default_rng(seed).permutation(len(texts)):
        decision = bandit.decide({"prompt": texts[row]})
        bandit.learn(decision, reward := rows[row][decision.action])
        played.append((reward, decision.cost))
    rewards, spent = np.array(played).T
    pace = spent.cumsum() / np.arange(1, len(spent) + 1) / budget
    return rewards.mean(), pace[-1], pace[199:].max()


def main(data, seeds=3, plot=None):
    texts, scores, costs = routellm(data)
    least, most = min(costs.values()), costs[scores.mean().idxmax()]
    print("| budget | spent | furthest ahead | feint's score | the best mix's at that cost |")
    print("| --- | --- | --- | --- | --- |")
    points = []
    for budget in least + (most - least) * np.array(SHARES):
        runs = np.array([play(texts, scores, costs, budget, seed) for seed in range(int(seeds))])
        reward, spent = runs[:, 0].mean(), budget * runs[:, 1].mean()
        points.append((spent, reward))
        ends = f"{runs[:, 1].min() - 1:+.1%} to {runs[:, 1].max() - 1:+.1%}"
        figures = (
            f"{runs[:, 2].max() - 1:.1%} | {reward:.3f} | {best_mix(scores, costs, spent):.3f}"
        )
        print(f"| {budget:.3g} | {ends} | {figures} |", flush=True)
    if plot:
        axes = (figure := Figure((5, 3.2), layout="constrained")).subplots()
        line = np.linspace(least, most)
        mixes = [best_mix(scores, costs, cost) for cost in line]
        axes.plot(line, mixes, color="grey", label="best mix of fixed models")
        axes.plot(*zip(*points, strict=True), "o-", label="feint, learning from scratch")
        axes.set(xlabel="mean cost", ylabel="share of right answers")
        axes.legend(frameon=False)
        figure.savefig(plot)


if __name__ == "__main__":
    main(*sys.argv[1:])
