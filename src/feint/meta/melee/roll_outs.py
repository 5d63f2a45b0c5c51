"""Roll-out values: what each action would have been worth in each round of an episode."""

import copy
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from feint.bandit import Learner, Stream, read_offer
from feint.compiled import Floats, Floats2, Ints
from feint.explorers.greedy import Greedy
from feint.features import read_block
from feint.meta.melee.episode import Episode
from feint.simulation import Task

RollOut: TypeAlias = Callable[[Episode], Floats2]
"""Gives values by round and action. Only their differences within a round matter."""


def immediate(episode: Episode) -> Floats2:
    """The paper's value: the action's reward, since an expert who sees labels plays the rest."""
    return episode.payoffs


def look_ahead(episode: Episode, horizon: int = 10, probes: float = 4.0) -> Floats2:
    """The reward, plus that of `horizon` greedy rounds on the model refitted with the action.

    Refits are slow and matter most early, so round `t` has them with chance `probes / t`, and
    their gain is divided by that chance.
    """
    trial, (rounds, count) = episode.trial, episode.payoffs.shape
    contexts, offer = read_block(trial.table.contexts), read_offer(trial.table.actions)
    positions, validation = np.array(list(offer.positions.values())), Task(trial.validation)

    def teach(learner: Learner, rows: Ints, actions: Ints, probabilities: Floats) -> None:
        log = Stream.log(
            contexts, [offer], positions[actions], probabilities, episode.payoffs[rows, actions]
        )
        log.order, log.decided = rows, len(rows)
        learner.run(log)

    def value_after(learner: Learner, t: int, action: int) -> float:
        refitted = copy.copy(learner)  # A learner shares nothing with its copies.
        probability = 1.0 - episode.mu * (count - 1) / count
        teach(refitted, np.array([t]), np.array([action]), np.array([probability]))
        # In one batch, every action is chosen before anything more is learned.
        played = validation.stream(shuffle=False, batch=len(validation))
        refitted.run(played)
        return float(played.rewards.mean())

    chances = np.minimum(1.0, probes / np.arange(1, rounds + 1))
    probed = np.flatnonzero(np.random.default_rng(trial.seed).random(rounds) < chances)
    learner = Learner(trial.table.actions, explorer=Greedy(episode.model), seed=trial.seed)
    values = episode.payoffs.copy()
    for t in probed.tolist():
        past = np.arange(learner.rounds, t)
        teach(learner, past, episode.actions[past], episode.probabilities[past])
        later = np.array([value_after(learner, t, action) for action in range(count)])
        values[t] += min(horizon, rounds - 1 - t) * (later - later.mean()) / chances[t]
    return values


ROLL_OUTS: dict[str, RollOut] = {"immediate": immediate, "look-ahead": look_ahead}
