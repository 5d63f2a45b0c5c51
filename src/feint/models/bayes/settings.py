"""The constants of the `hierarchical` and `ensemble` models, and the values that training starts
from. `feint meta-train` sets those that ship."""

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from feint.models.bayes.hyperprior import GRID, GROUPS, PREFERENCES, Hyperprior

SHIPPED = Path(__file__).parents[2] / "explorers" / "weights" / "learned.json"
# Each has a hyperprior: rewards with one right action, plain numbers, rare and common events,
# events where actions have features, the sizes of events, and the classifier's scores.
CASES = ["one right", "numbers", "rare", "common", "features", "sizes", "classifier"]
_SURPRISE = 1e-5  # No variance is ruled out.
# Few training tasks have action features, so what they taught is mixed with a vague prior.
_SELDOM_SEEN = [
    GROUPS.index(name) for name in ("action linear", "comparisons", "products", "crosses")
]
_VAGUE, _VAGUE_SHARE = np.exp(-((np.log(GRID / 0.3) / 1.5) ** 2) / 2), 0.4

STARTING_VALUES = {
    "straying": 1.2,  # How far, in logs, a feature's prior variance strays from its group's.
    "optimism": 0.45,  # A variance is weighted by this power of itself, for what it puts at stake.
    "noise_rounds": 4.0,  # The weight of the noise's prior,
    "own_noise_rounds": 8.0,  # and of all actions' noise in one's own, over the kurtosis.
    "elasticity": 1.0,  # At 1, an action whose events are a little larger has that many fewer.
    # The kernel.
    "sharpness": 0.27,
    "softness": 0.1,
    "overlap": 2.0,  # How much of the linear features the curved ones may repeat.
    "least_relevance": 0.18,
    # The classifier.
    "classifier_step": 0.6,
    "failure_discount": 0.8,  # A failure counts as the number of rivals to minus this power.
    "classifier_allowance": 0.1,  # The squared error a success that does not count against it.
    "plausible_allowance": 0.25,  # It is larger while the premise is plausible,
    "classifier_trial": 6.0,  # until there are this many successes an action,
    "rich_allowance": 0.75,  # and for as long as the context tells much.
    "allowance_rounds": 300.0,  # After these, the allowance fades.
    "classifier_patience": 10.0,  # How many nats it may trail before it is switched off,
    "label_patience": 3.0,  # and before the forest stops using its labels.
    # The forest.
    "label_tries": 2.5,  # Cuts tried at a node, over the root of the number of columns.
    "label_leaf": 0.4,  # The fewest rounds in a node that is split, over the root of the failures.
    "label_prior": 0.5,
    "label_relevance": 20.0,  # The good rewards that earn half its say in the columns' weights.
    "reward_tries": 6.0,
    "reward_leaf": 3.0,  # Over the root of the number of rounds.
    "reward_prior": 8.0,
    "reward_relevance": 200.0,
    "forest_signal": 0.03,  # The share of variance from personalisation that earns half its weight.
    # The stack.
    "classifier_weight": 1.0,  # Usual weights, with the regression's as 1.
    "forest_weight": 1.0,
    "pull": 8.0,  # Toward them.
    "pull_growth": 0.6,  # With more rivals the played action's error says less about the ranking.
    "fade": 2.0,  # An error from the fraction f of the way through counts f to this power.
}


class Settings(NamedTuple):
    """`hyperpriors` has, by case, the `shares` of the kinds of task, and by kind and group the
    `centres` and `deviations` of the logarithm of the variance."""

    values: dict[str, float]
    hyperpriors: dict[str, dict[str, Any]]

    def hyperprior(self, case: str) -> Hyperprior:
        return hyperprior_of(**self.hyperpriors[case])


def hyperprior_of(shares: Any, centres: Any, deviations: Any) -> Hyperprior:
    scores = (np.log(GRID) - np.array(centres)[..., None]) / np.array(deviations)[..., None]
    chances = np.exp(-(scores**2) / 2) + _SURPRISE
    chances /= chances.sum(axis=-1, keepdims=True)
    chances[:, _SELDOM_SEEN] += _VAGUE_SHARE * (_VAGUE / _VAGUE.sum() - chances[:, _SELDOM_SEEN])
    return Hyperprior(np.array(shares), chances)


def starting_settings() -> Settings:
    """Variances are near a tenth, give or take much. The kinds of task start apart: preferences
    are weak, middling or strong, and rewards drift or not."""
    drifts, sparse = (np.array([word in group for group in GROUPS]) for word in ("drift", "sparse"))
    personal = PREFERENCES & np.array(["intercept" not in group for group in GROUPS])
    centres = [
        np.log(0.1) + np.where(drifts, drift, strength * (0.3 + 0.7 * personal)) - 3 * sparse
        for strength in (-3, 0, 3)
        for drift in (-5, 0)
    ]
    vague = {
        "shares": [1 / len(centres)] * len(centres),
        "centres": np.array(centres).tolist(),
        "deviations": np.full_like(centres, 1.5).tolist(),
    }
    return Settings(STARTING_VALUES, dict.fromkeys(CASES, vague))


@cache
def shipped_settings() -> Settings:
    contents = json.loads(SHIPPED.read_bytes())
    return Settings(contents["settings"], contents["hyperpriors"])
