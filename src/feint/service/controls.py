"""The settings that bear on decisions. They are the loop's, and its stored models have none."""

import copy
from typing import Any

from feint.api import Bandit
from feint.service.ranking import rehearse
from feint.store.requests import Integers, actions_by_id, integers_among
from feint.store.settings import Settings

CONTROLS = ("holdout", "baseline", "costs", "budget")


def apply_settings(bandit: Bandit, settings: Settings, integers: Integers = frozenset()) -> Bandit:
    """Raises `ValueError` if the bandit cannot keep them."""
    numbers = actions_by_id(integers)
    baseline = [settings.baseline] if isinstance(settings.baseline, str) else settings.baseline
    bandit.min_exploration = settings.exploration_percentage
    bandit.configure(
        holdout=settings.holdout or 0.0,
        baseline=[numbers.get(id, id) for id in baseline] if baseline else None,
        costs={numbers.get(id, id): cost for id, cost in (settings.costs or {}).items()},
        budget=settings.budget,
    )
    if settings.learning_mode != "Online":  # where no draw is shown
        bandit.configure()
    return bandit


def check_settings(bandit: Bandit, settings: Settings) -> None:
    if any(getattr(settings, name) is not None for name in CONTROLS):
        apply_settings(copy.deepcopy(bandit), settings, integers_among(bandit.actions))


def take_settings(bandit: Bandit, settings: Settings) -> Settings:
    """Move a new model's hold-out, costs and budget to a loop's settings, where those have none."""
    if bandit.range:
        raise ValueError(
            f"the model chooses from {bandit.range}, but a rank request lists its actions. "
            "Serve a bandit with named actions."
        )
    baseline = bandit.baseline
    listed = baseline if isinstance(baseline, list) else [baseline] * (baseline is not None)
    own: dict[str, Any] = {
        "holdout": bandit.holdout or None,
        "baseline": list(map(str, listed)) or None,
        "costs": {str(action): cost for action, cost in bandit.costs.items()} or None,
        "budget": bandit.budget,
    }
    bandit.configure()
    rehearse(copy.deepcopy(bandit))  # one that cannot answer is refused, and one that can compiled
    settings = settings.updated(own | settings.as_dict())
    check_settings(bandit, settings)
    return settings
