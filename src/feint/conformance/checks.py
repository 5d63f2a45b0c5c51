"""Each check takes a `Subject`, and raises if it falls short."""

import math
from collections.abc import Callable
from copy import deepcopy
from functools import cached_property

import numpy as np

from feint.api import Bandit
from feint.bandit import Decision, Stream, read_offer
from feint.conformance.games import (
    Round,
    easy_game,
    messy_game,
    play,
    require,
    require_distribution,
    require_estimates,
    require_same,
)
from feint.explorers import Explorer
from feint.explorers.uniform import Uniform
from feint.features import read_block


class Subject:
    """An explorer, and the one play of the messy game that most checks compare with."""

    def __init__(self, explorer: Explorer) -> None:
        self.explorer, self.game = explorer, messy_game()

    def bandit(self) -> Bandit:
        return Bandit(explorer=self.explorer, seed=0)

    @cached_property
    def decisions(self) -> list[Decision]:
        return play(self.bandit(), self.game)


CHECKS: dict[str, Callable[[Subject], None]] = {}


def _check(function: Callable[[Subject], None]) -> Callable[[Subject], None]:
    CHECKS[function.__name__] = function
    return function


@_check
def starts_uniform(subject: Subject) -> None:
    for count in (1, 3, 70):
        chances = subject.bandit().probabilities({"x": 1.0}, range(count))
        even = np.allclose(list(chances.values()), 1 / count, rtol=1e-6)
        require(even, f"Before any reward the probabilities are {chances}. Ties must share evenly.")


@_check
def replays_a_seed(subject: Subject) -> None:
    require_same(play(subject.bandit(), subject.game), subject.decisions, "With the same seed")


@_check
def changes_only_by_learning(subject: Subject) -> None:
    bandit, decisions = subject.bandit(), []
    for context, rewards in subject.game:
        decisions.append(bandit.decide(context, list(rewards)))
        bandit.probabilities({"x": 9.0, "other": "key"}, ["b", "stranger"])
        require_estimates(bandit, context, list(rewards))
        bandit.learn(decisions[-1], rewards[decisions[-1].action])
    require_same(decisions, subject.decisions, "With other questions asked between the calls")


@_check
def resumes_exactly(subject: Subject) -> None:
    bandit = subject.bandit()
    decisions = play(bandit, subject.game[:15])
    bandit = Bandit.from_bytes(bandit.to_bytes())
    decisions += play(bandit, subject.game[15:35])
    bandit = Bandit.from_bytes(bandit.to_bytes())
    decisions += play(bandit, subject.game[35:50])
    decisions += play(deepcopy(bandit), subject.game[50:])
    require_same(decisions, subject.decisions, "Saved after 15 and 35 rounds and copied after 50")


@_check
def ignores_units_and_order(subject: Subject) -> None:
    # Powers of two, so that no rounding differs.
    game = [
        Round(
            dict(reversed({**context, "x": context["x"] * 4096}.items())),
            {action: reward / 1024 for action, reward in reversed(rewards.items())},
        )
        for context, rewards in subject.game
    ]
    require_same(play(subject.bandit(), game), subject.decisions, "In other units and order")


@_check
def simulates_as_it_is_called(subject: Subject) -> None:
    contexts, rewards = zip(*subject.game, strict=True)
    offers = [read_offer(list(paid)) for paid in rewards]
    stream = Stream.queries(read_block(contexts), offers, [list(paid.values()) for paid in rewards])
    subject.bandit().run(stream)
    for t, decision in enumerate(subject.decisions):
        drawn = offers[t].actions[stream.positions[t]], stream.probabilities[t]
        require(
            drawn == (decision.action, decision.probability),
            f"In a simulation, round {t} drew {drawn}, in place of {decision}.",
        )


@_check
def takes_late_rewards(subject: Subject) -> None:
    bandit = subject.bandit()
    for first in (0, 15, 30):
        rounds = subject.game[first : first + 15]
        lines = [bandit.decide(context, list(paid)).to_json() for context, paid in rounds]
        for line, (_, paid) in zip(lines[::-1], rounds[::-1], strict=True):
            decision = Decision.from_json(line)
            bandit.learn(decision, paid[decision.action])
    play(bandit, subject.game[45:50])


@_check
def learns_from_other_policies(subject: Subject) -> None:
    bandit, game = subject.bandit(), easy_game(30)
    chances = [1e-6, 0.5, 1.0 if bandit.explorer.needs_probabilities else math.nan] * 10
    offer, positions = read_offer(list(game[0].rewards)), [t // 2 % 3 for t in range(len(game))]
    rewards = [paid[offer.actions[at]] for (_, paid), at in zip(game, positions, strict=True)]
    contexts = read_block([context for context, _ in game])
    bandit.run(Stream.log(contexts, [offer], positions, chances, rewards))
    require_estimates(bandit, game[0].context, offer.actions)
    play(bandit, game[:5])


@_check
def bears_extremes(subject: Subject) -> None:
    sizes = [0.0] * 6 + [1e-300, 1.0, -1e9, 3e6, 1e300, -1e300, 0.0, 1.0] * 2
    bandit = subject.bandit()
    play(bandit, [Round({"x": size} if size else {}, {"a": size, "b": -size}) for size in sizes])
    for decision in bandit.rank({"x": 1.0}, 2, {"a": {"price": 1.0}, "c": {"price": 1e9}}):
        require_distribution(decision)
        bandit.learn(decision, 1.0)


@_check
def survives_eviction(subject: Subject) -> None:
    bandit = subject.bandit()
    turn = bandit._driver.engine.turn
    turn.known_actions.budget = turn.features.vocabulary.budget = 32
    game = [
        Round({"x": t % 3, "tags": [f"{t}", f"{t + 1}"]}, {"old": 0.5, t: 1.0, t + 1: 0.0})
        for t in range(50)
    ]
    play(bandit, game)


@_check
def beats_uniform_play(subject: Subject) -> None:
    if isinstance(subject.explorer, Uniform):
        return
    bandit, game = subject.bandit(), easy_game(5000)
    for first in range(0, len(game), 100):
        rounds = game[first : first + 100]
        played = zip(play(bandit, rounds), rounds, strict=True)
        earned = np.mean(
            [decision.probabilities["ab"[r.context["x"] > 0]] for decision, r in played]
        )
        if earned > 0.55:
            return
    raise AssertionError(
        f"After {len(game):,} easy rounds it earns {earned:.2f} a round. Uniform play earns 0.33, "
        "and the best single action 0.75."
    )
