"""The second phase: evolution strategies on the regret of whole runs (Salimans et al., 2017).

Each lesson is played by two mirrored variants of the policy, on the same contexts and rewards, and
the difference in regret says which way to move.
"""

from typing import NamedTuple

import numpy as np

from feint.bandit.driver import Driver
from feint.bandit.engine import Engine
from feint.compiled import Floats
from feint.explorers.learned import Learned
from feint.explorers.parts.network import BONUS, CORRECTION, TEMPERATURE, Weights
from feint.explorers.parts.signals import NAMES
from feint.meta.learned.tasks import Lesson

_RATE, _DECAY, _LARGEST_DIFFERENCE = 0.28, 6e-5, 0.15  # The first two are for each pair.
_SETTING_STEP, _SETTINGS_SHARE = 0.5, 0.3  # In logs; and of the pairs.

# What varies: an output, a signal that it reads directly, and a step in that signal's deviations.
# Whole runs are noisy and each axis adds to the error, so only the likeliest are here.
_BONUS_SIGNALS = [
    "age", "rivals", "youth", "staleness", "matched", "noise", "leader mean", "found", "novelty",
    "wins", "share of plays", "standing",
]  # fmt: skip
_DIRECT = [
    (BONUS, "one", 0.2),
    *((BONUS, signal, 0.1) for signal in _BONUS_SIGNALS),
    *((CORRECTION, signal, 0.05) for signal in ("wins", "share of plays", "standing", "dispute")),
    (TEMPERATURE, "one", 0.5),
    (TEMPERATURE, "staleness", 0.3),
]
_POLICY_AXES = 2 + len(_DIRECT)


class Family(NamedTuple):
    """The policies around `origin`. A point is counted in steps, so all its axes matter alike."""

    origin: Weights
    look_ahead: Floats  # By signal: the expert's value of information, in its own deviations.
    signal_means: Floats
    signal_deviations: Floats

    @property
    def size(self) -> int:
        return _POLICY_AXES + len(self.origin.settings)

    def at(self, point: Floats) -> Weights:
        hidden, outputs, direct, settings = self.origin
        outputs = outputs.copy()
        outputs[CORRECTION] *= 1 + 0.3 * point[0]
        slopes = np.zeros_like(direct)
        slopes[BONUS, 1:] = 0.1 * point[1] * self.look_ahead[1:]
        deviations = np.r_[1.0, np.maximum(self.signal_deviations[1:], 0.15)]
        for (output, name, step), amount in zip(_DIRECT, point[2:], strict=False):
            slopes[output, NAMES.index(name)] += step * amount / deviations[NAMES.index(name)]
        slopes[:, 0] -= slopes[:, 1:] @ self.signal_means[1:]
        factors = np.exp(_SETTING_STEP * point[_POLICY_AXES:]).tolist()
        tuned = {name: settings[name] * f for name, f in zip(settings, factors, strict=True)}
        return Weights(hidden, outputs, direct + slopes, tuned)


def play(weights: Weights, lesson: Lesson, seed: int) -> float:
    """The regret of one run."""
    Driver(Engine(Learned(weights), seed)).run(stream := lesson.fresh())
    return lesson.regret(stream)


def probe(family: Family, point: Floats, lesson: Lesson, random: np.random.Generator) -> Floats:
    """One noisy estimate of the regret's gradient."""
    direction, seed = random.choice([-1.0, 1.0], family.size), int(random.integers(2**31))
    # Varied together, the policy's effect would drown that of the bank's settings.
    direction *= (np.arange(family.size) >= _POLICY_AXES) == (random.random() < _SETTINGS_SHARE)
    ahead, behind = (play(family.at(point + sign * direction), lesson, seed) for sign in (1, -1))
    return direction * np.clip(ahead - behind, -_LARGEST_DIFFERENCE, _LARGEST_DIFFERENCE) / 2  # type: ignore[no-any-return]


def descend(point: Floats, gradients: list[Floats]) -> Floats:
    """A step that grows with the evidence behind it. The decay keeps idle axes from wandering."""
    return point * (1 - _DECAY) ** len(gradients) - _RATE * np.sum(gradients, axis=0)  # type: ignore[no-any-return]
