"""The second phase: evolution strategies on the regret of whole runs (Salimans et al., 2017).

Each lesson is played by two mirrored variants of the policy, on the same contexts and rewards, and
the difference in regret says which way to move.
"""

from typing import NamedTuple

import numpy as np

from feint.bandit.driver import Driver
from feint.bandit.engine import Engine
from feint.compiled import Floats
from feint.explorers.parts.network import BONUS, CORRECTION, TEMPERATURE, Weights
from feint.explorers.parts.signals import FIRST_OWN, NAMES
from feint.meta.learned.imitation import trainee
from feint.meta.learned.tasks import Lesson

_RATE, _DECAY, _LARGEST_DIFFERENCE = 18.0, 0.015, 0.15
_SETTING_STEP = 0.3  # In logs.

# What varies: an output, a signal that it reads directly, and a step in that signal's deviations.
_DIRECT = [
    (BONUS, 0, 0.2),
    *((BONUS, signal, 0.06) for signal in range(1, len(NAMES))),
    *((CORRECTION, signal, 0.03) for signal in range(FIRST_OWN, len(NAMES))),
    (TEMPERATURE, 0, 0.5),
    *((TEMPERATURE, NAMES.index(name), 0.25) for name in ("staleness", "youth", "on labels")),
]


class Family(NamedTuple):
    """The policies around `origin`. A point is counted in steps, so all its axes matter alike."""

    origin: Weights
    look_ahead: Floats  # The bonus that imitation found, by signal.
    signal_means: Floats
    signal_deviations: Floats

    @property
    def size(self) -> int:
        return 2 + len(_DIRECT) + len(self.origin.settings)

    def at(self, point: Floats) -> Weights:
        hidden, outputs, direct, settings = self.origin
        outputs, direct = outputs.copy(), direct.copy()
        for layer in (outputs, direct):
            layer[CORRECTION] *= 1 + 0.25 * point[0]
        direct[BONUS] += 0.15 * point[1] * self.look_ahead
        for (output, signal, step), amount in zip(_DIRECT, point[2:], strict=False):
            slope = step * amount / (max(self.signal_deviations[signal], 0.1) if signal else 1.0)
            direct[output, signal] += slope
            direct[output, 0] -= slope * self.signal_means[signal] if signal else 0.0
        factors = np.exp(_SETTING_STEP * point[2 + len(_DIRECT) :]).tolist()
        tuned = {name: settings[name] * f for name, f in zip(settings, factors, strict=True)}
        return Weights(hidden, outputs, direct, tuned)


def play(weights: Weights, lesson: Lesson, seed: int) -> float:
    """The regret of one run."""
    Driver(Engine(trainee(weights), seed)).run(stream := lesson.fresh())
    return lesson.regret(stream)


def probe(family: Family, point: Floats, lesson: Lesson, random: np.random.Generator) -> Floats:
    """One noisy estimate of the regret's gradient."""
    direction, seed = random.choice([-1.0, 1.0], family.size), int(random.integers(2**31))
    ahead, behind = (play(family.at(point + sign * direction), lesson, seed) for sign in (1, -1))
    return direction * np.clip(ahead - behind, -_LARGEST_DIFFERENCE, _LARGEST_DIFFERENCE) / 2  # type: ignore[no-any-return]


def descend(point: Floats, gradients: list[Floats]) -> Floats:
    """A step that grows with the evidence behind it. The decay keeps idle axes from wandering."""
    share = len(gradients) / 80
    return point * (1 - _DECAY) ** share - _RATE * share * np.mean(gradients, axis=0)  # type: ignore[no-any-return]
