"""How `stored/format-1` was made. It runs only on commit 46ace8c, which wrote that format.

    PYTHONPATH=THAT_CHECKOUT/src:tests python tests/bandit/make_format_1.py

Beside each bandit is what that commit said of it. A file that exists is never made again.
"""

import hashlib
import json
import lzma
import subprocess
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import polars as pl
from bandit import stored_cases as cases
from bandit.stored_cases import DRINKS, GARMENTS, PRIZE, play

import feint
from feint import explorers
from feint.policies import Lookup

COMMIT = "46ace8c"
FOLDER = Path(__file__).parent / "stored" / "format-1"
PACKAGE = Path(feint.__file__).parent
TEST_ROUNDS = 500


class Case(NamedTuple):
    explorer: Any = "learned"
    task: Any = cases.weather
    rounds: int = 400
    actions: Any = GARMENTS
    seed: int | None = 7
    min_exploration: float = 0.0
    fitted: bool = False


RULES = Lookup("sky", [{"sun": "cap", "snow": "cap"}, {"sun": "cap", "snow": "coat"}])
LABELLED = [({"sky": "snow"}, "coat"), ({"sky": "sun"}, "cap")] * 4
CASES = {name: Case(name) for name in explorers.names()} | {
    "learned-wrapped": Case(task=cases.seasons, rounds=cases.SEASONS_ROUNDS),
    "learned-evictions": Case(task=cases.churn, rounds=1600, actions=None),
    "learned-vectors": Case(task=cases.vectors, rounds=2500, actions=[0, 1]),
    "learned-labels": Case(task=cases.labels, rounds=1000, actions=[0, 1, 2, 3]),
    "learned-no-context": Case(task=cases.no_context, min_exploration=0.05),
    "learned-catalogue": Case(task=cases.drinks, actions=DRINKS),
    "learned-action-features": Case(task=cases.stories, rounds=500, actions=None),
    "learned-fitted": Case(task=cases.towns, rounds=1500, fitted=True),
    "learned-unseeded": Case(seed=None),
    "learned-untrained": Case(rounds=0),
    "learned-without": Case("learned:without=forest"),
    "linucb-settings": Case("linucb:alpha=0.5,model.penalty=10", min_exploration=0.1),
    "linucb-evictions": Case("linucb", cases.churn, 1600, None),
    "linucb-action-features": Case("linucb", cases.stories, 1300, None),
    "epsilon-greedy-evictions": Case("epsilon-greedy", cases.churn, 1600, None),
    "epsilon-greedy-catalogue": Case("epsilon-greedy:epsilon=0.2", cases.drinks, actions=DRINKS),
    "epsilon-greedy-fitted": Case("epsilon-greedy", cases.towns, 1500, fitted=True),
    "epsilon-greedy-untrained": Case("epsilon-greedy", rounds=0, seed=None),
    "epsilon-greedy-ips": Case("epsilon-greedy:epsilon=0.2,model.target=ips"),
    "epsilon-greedy-dr": Case("epsilon-greedy:epsilon=0.2,model.target=dr"),
    "epsilon-greedy-logistic": Case("epsilon-greedy:model=logistic"),
    "epsilon-greedy-ensemble": Case("epsilon-greedy:model=ensemble"),
    "tau-first-frozen": Case("tau-first:tau=200,freeze=true"),
    "melee-banditron": Case("melee:model=banditron,mu=0.05"),
    "melee-labelled": Case(explorers.Melee(labelled=LABELLED)),
    "randomized-ucb-lookup": Case(explorers.RandomizedUCB(RULES, scale=0.001)),
    "iltcb-tree": Case("iltcb:policies=regressor,policies.estimator=tree"),
    "own-explorer": Case(cases.Softmax(sharpness=8.0)),
    "own-explorer-without-model": Case(cases.StayIfPaid(), cases.no_context),
    "own-model": Case(explorers.SquareCB(model=cases.RecentMean(0.05)), cases.no_context),
    "own-functions": Case(explorers.Exp4(cases.Forecasters())),
    "own-policy-class": Case(explorers.Exp4(cases.Constants()), cases.no_context),
}


def uniform_log(case):
    random, rows = Random(0), []
    for t in range(case.rounds):
        context, _, chances = case.task(random, t)
        action = cases.pick(random, case.actions)
        outcome = action, PRIZE * (random.random() < chances[action]), 1 / len(chances)
        rows.append((*context.values(), *outcome))
    return pl.DataFrame(rows, ["AGE", "Home Town", "action", "reward", "probability"], orient="row")


def trained(case):
    bandit = feint.Bandit(
        case.actions, explorer=case.explorer, min_exploration=case.min_exploration, seed=case.seed
    )
    if case.fitted:
        bandit.fit(uniform_log(case))
    elif case.rounds:
        play(bandit, case.task, 0, case.rounds)
    return bandit


def probes(bandit, case):
    random = Random(-1)
    for t in range(case.rounds, case.rounds + 8):
        context, offer, _ = case.task(random, t)
        yield {
            "context": context,
            "offer": offer,
            "probabilities": list(bandit.probabilities(context, offer).items()),
            "expected_rewards": list(bandit.expected_rewards(context, offer).items()),
        }


def answers(data, case):
    """Each answer that changes the bandit comes from a copy of its own."""

    def opened():
        return feint.Bandit.from_bytes(data)

    bandit, stream = opened(), opened()._driver.engine.sampler
    summary, seeded = bandit.summary(), case.seed is not None
    drawer, strangers = opened(), [f"new{n}" for n in range(64)]
    context, offer, _ = case.task(Random(-2), case.rounds)
    return {
        "task": case.task.__name__,
        "explorer": summary.explorer,
        "recipe": case.explorer if isinstance(case.explorer, str) else None,
        "seed": case.seed,
        "min_exploration": bandit.min_exploration,
        "actions": bandit.actions,
        "rounds": bandit.rounds,
        "reward_range": [summary.lowest_reward, summary.highest_reward],
        "tallies": [[one.action, one.rounds, one.mean_reward] for one in summary.actions],
        "features": [one.name for one in summary.features[:5]],
        "columns": list(bandit._driver.engine.columns),
        # An unseeded bandit starts a new stream whenever it is opened.
        "next_uniforms": [stream.uniform() for _ in range(8)] if seeded else None,
        "next_of_64_new_actions": [
            drawer.decide(context, strangers, explore=False).action for _ in range(8 * seeded)
        ],
        "probes": list(probes(bandit, case)),
        "decision": opened().decide(context, offer).to_json(),
        "test_rounds": TEST_ROUNDS,
        "mean_reward_of_best": play(opened(), case.task, case.rounds, TEST_ROUNDS, learn=False),
        "mean_reward_learning_on": play(opened(), case.task, case.rounds, TEST_ROUNDS),
    }


def write(name, data, said):
    (FOLDER / f"{name}.xz").write_bytes(lzma.compress(data, preset=9))
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in said.items())
    (FOLDER / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


def main():
    state = subprocess.check_output(["git", "describe", "--always", "--dirty"], cwd=PACKAGE)
    if state.decode().strip() != COMMIT:
        raise SystemExit(f"feint was imported from {PACKAGE}, which is not commit {COMMIT}.")
    FOLDER.mkdir(exist_ok=True)
    for name, case in CASES.items():
        if not (FOLDER / f"{name}.feint.xz").exists():
            data = trained(case).to_bytes()
            write(f"{name}.feint", data, answers(data, case))
    for name in ("learned", "melee"):
        if not (FOLDER / f"{name}.weights.xz").exists():
            weights = PACKAGE / "explorers" / "weights" / f"{name}.json"
            bandit = feint.Bandit(GARMENTS, explorer=f"{name}:weights={weights}", seed=7)
            reward = play(bandit, cases.weather, 0, TEST_ROUNDS)
            said = {"task": "weather", "seed": 7, "rounds": TEST_ROUNDS, "mean_reward": reward}
            write(f"{name}.weights", weights.read_bytes(), said)
    files = sorted([*FOLDER.glob("*.xz"), *FOLDER.glob("*.json")])
    sums = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files]
    (FOLDER / "SHA256SUMS").write_text("".join(sums))


if __name__ == "__main__":
    main()
