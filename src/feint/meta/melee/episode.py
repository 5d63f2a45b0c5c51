"""Roll in: play one task with the current policy, and record what it saw."""

from typing import NamedTuple, cast

import numpy as np

from feint.bandit import read_offer
from feint.compiled import Floats, Floats2, Floats3, Ints, kernel
from feint.compiled.simd import load, store
from feint.explorers import Explorer, Turn
from feint.explorers.melee import Melee
from feint.explorers.parts.meta_features import OWN, SHARED
from feint.meta.melee.tasks import Trial
from feint.models import Model
from feint.simulation import Task


class MeleeRecorder(Explorer):
    """Plays as `melee` does, and keeps the meta-features of every round."""

    melee: Melee
    own: Floats3
    shared: Floats2

    def __init__(self, melee: Melee, rounds: int, actions: int) -> None:
        self.melee = melee
        self.own = np.zeros((rounds, actions, len(OWN)))
        self.shared = np.zeros((rounds, len(SHARED)))

    @kernel
    def distribute(self, turn: Turn) -> None:
        self.melee.distribute(turn)

    @kernel
    def learn(self, turn: Turn) -> None:
        features = self.melee.features
        for position in range(turn.offered):
            store(self.own[turn.rounds, position], 0, load(features.own[position], 0))
        for i in range(len(features.shared)):
            self.shared[turn.rounds, i] = features.shared[i]
        self.melee.learn(turn)


class Episode(NamedTuple):
    """Arrays are by round, and then by action in the order of `trial.table.actions`."""

    trial: Trial
    model: Model | str
    mu: float
    payoffs: Floats2  # On the unit scale.
    actions: Ints
    probabilities: Floats
    own: Floats3
    shared: Floats2

    @property
    def mean_reward(self) -> float:
        return float(self.payoffs[np.arange(len(self.actions)), self.actions].mean())


def roll_in(trial: Trial, weights: Floats2, model: Model | str, mu: float) -> Episode:
    table, melee = trial.table, Melee(mu, model, weights, trial.labelled())
    recorder = MeleeRecorder(melee, len(table), len(table.actions))
    played = Task(table).play(recorder, seed=trial.seed, shuffle=False)
    recorder = cast(MeleeRecorder, played.bandit.explorer)
    column_of = {action: column for column, action in enumerate(table.actions)}
    actions = np.array([column_of[action] for action in played.actions])
    own = recorder.own[:, list(read_offer(table.actions).positions.values())]
    return Episode(
        trial, model, mu, table.reward_matrix(), actions, played.probabilities, own, recorder.shared
    )
