"""Play rounds whose actions have features, with feint or with Vowpal Wabbit, from Python."""

import itertools
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from action_tasks import Round

import feint

_RULES = (
    "--epsilon 0",
    "--epsilon 0.05",
    "--squarecb --gamma_scale 100",
    "--squarecb --gamma_scale 1000",
    "--regcbopt --mellowness 0.001",
    "--bag 4 --greedify",
    "--cover 4 --psi 0.1 --nounif --cb_type dr",
)
_RATES = ("-l 0.02", "-l 0.1", "-l 0.5", "--coin")
Setting = tuple[str, int]
"""Vowpal Wabbit's options, and the cost that it is told for a reward of 0."""
GRID = [(f"{rule} {rate}", cost) for rule, rate, cost in itertools.product(_RULES, _RATES, (0, 1))]


class Score(NamedTuple):
    regret: float
    microseconds: float


def play_feint(rounds: Iterable[Round], explorer: str, seed: int) -> Score:
    bandit, regrets, spent = feint.Bandit(explorer=explorer, seed=seed), [], 0.0
    for context, actions, means, rewards in rounds:
        places = {action: place for place, action in enumerate(actions)}
        start = time.process_time()
        decision = bandit.decide(context, actions)
        bandit.learn(decision, float(rewards[places[decision.action]]))
        spent += time.process_time() - start
        regrets.append(means.max() - means[places[decision.action]])
    return Score(float(np.mean(regrets)), 1e6 * spent / len(regrets))


def _text(features: Any) -> str:
    pairs = features.items() if isinstance(features, dict) else enumerate(features.tolist())
    return " ".join(f"{k}={v}" if isinstance(v, str) else f"{k}:{v:.5g}" for k, v in pairs)


def as_text(rounds: Iterable[Round]) -> Iterable[tuple[list[str], Round]]:
    """Each action has its name as a feature too, so that it can earn a record."""
    lines: dict[Any, str] = {}
    for one in rounds:
        lines = {k: lines.get(k) or f"|i {k} |a {_text(v)}" for k, v in one.actions.items()}
        yield [f"shared |c {_text(one.context)}", *lines.values()], one


def play_vw(rounds: Iterable[tuple[list[str], Round]], setting: Setting, seed: int) -> Score:
    """Writing its text is not charged, and each round's is parsed only once."""
    import vowpalwabbit

    options, idle_cost = setting
    model = vowpalwabbit.Workspace(f"--cb_explore_adf -q ca -b 20 --quiet {options}")
    random, regrets, spent = np.random.default_rng(seed), [], 0.0
    for lines, (_, _, means, rewards) in rounds:
        draw, start = random.random(), time.process_time()
        examples = model.parse(lines)
        chances = model.predict(examples)
        edges = list(itertools.accumulate(chances))
        place = next(at for at, edge in enumerate(edges) if edge > draw * edges[-1])
        examples[place + 1].set_label_string(f"0:{idle_cost - rewards[place]}:{chances[place]}")
        model.learn(examples)
        model.finish_example(examples)
        spent += time.process_time() - start
        regrets.append(means.max() - means[place])
    model.finish()
    return Score(float(np.mean(regrets)), 1e6 * spent / len(regrets))
