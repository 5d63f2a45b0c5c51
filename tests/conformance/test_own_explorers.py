"""Users' plain Python explorers and models pass, and each check catches the fault it is for."""

import math
import random

import numpy as np
import pytest

import feint
from feint import conformance
from feint.explorers import Explorer, ModelExplorer, add_uniform, favour_best
from feint.models import Model


class Mine(ModelExplorer):
    unresolved: "NotImportedAtRunTime"  # noqa: F821

    def distribute(self, turn):
        self.estimate(turn)
        favour_best(turn, turn.means)
        add_uniform(turn, 0.1)


class Tally(Model):
    """Each action's mean reward, by the sign of the raw feature x."""

    def __init__(self):
        self.totals = {}

    def cell(self, turn, position):
        return turn.actions[position], (turn.context.get("x") or 0) > 0

    def predict(self, turn):
        for position in range(turn.offered):
            count, total = self.totals.get(self.cell(turn, position), (1, 0.5))
            turn.means[position] = total / count

    def learn(self, turn):
        count, total = self.totals.get(cell := self.cell(turn, turn.chosen), (1, 0.5))
        self.totals[cell] = count + 1, total + turn.reward


def test_a_plain_explorer_and_a_plain_model_conform():
    conformance.check(Mine())
    conformance.check_model(Tally())


def test_a_plain_explorer_plays_as_its_compiled_twin():
    mine, ours = (
        feint.simulate("iris", explorer=e) for e in (Mine(), "epsilon-greedy:epsilon=0.1")
    )
    assert mine.actions == ours.actions


class FavoursTheFirst(Mine):
    def distribute(self, turn):
        self.estimate(turn)
        turn.probabilities[: turn.offered] = np.eye(turn.offered)[
            turn.means[: turn.offered].argmax()
        ]


class UsesGlobalRandomness(Mine):
    def distribute(self, turn):
        super().distribute(turn)
        add_uniform(turn, random.random() / 2)


class CountsDecisions(Mine):
    calls = 0

    def distribute(self, turn):
        super().distribute(turn)
        self.calls += 1
        add_uniform(turn, 1 / self.calls)


class CannotBeSaved(Mine):
    def learn(self, turn):
        self.seen = {turn.rounds}
        super().learn(turn)


class ReadsRawRewards(Mine):
    best = 0.0

    def distribute(self, turn):
        super().distribute(turn)
        add_uniform(turn, 1 / (1 + 9 * math.tanh(self.best)))

    def learn(self, turn):
        self.best = max(self.best, turn.from_unit(turn.reward))
        super().learn(turn)


class HidesItsNeedOfProbabilities(Mine):
    def learn(self, turn):
        turn.reward *= turn.probability / turn.probability
        super().learn(turn)


class Overflows(Mine):
    def learn(self, turn):
        math.exp(turn.from_unit(turn.reward))
        super().learn(turn)


class ExpectsRewardsInOrder(Mine):
    def learn(self, turn):
        assert turn.actions == self.last_offer
        super().learn(turn)

    def distribute(self, turn):
        self.last_offer = turn.actions
        super().distribute(turn)


class CannotForget(Mine):
    def forget(self, slots, rows):
        raise NotImplementedError


class NeverLearns(Explorer):
    def distribute(self, turn):
        turn.probabilities[: turn.offered] = 1 / turn.offered


class DoesNotSumToOne(Explorer):
    def distribute(self, turn):
        turn.probabilities[: turn.offered] = 0.3


@pytest.mark.parametrize(
    ("faulty", "check"),
    [
        (FavoursTheFirst, "starts_uniform"),
        (DoesNotSumToOne, "starts_uniform"),
        (UsesGlobalRandomness, "replays_a_seed"),
        (UsesGlobalRandomness, "simulates_as_it_is_called"),
        (CountsDecisions, "changes_only_by_learning"),
        (CannotBeSaved, "resumes_exactly"),
        (ReadsRawRewards, "ignores_units_and_order"),
        (ExpectsRewardsInOrder, "takes_late_rewards"),
        (HidesItsNeedOfProbabilities, "learns_from_other_policies"),
        (Overflows, "bears_extremes"),
        (CannotForget, "survives_eviction"),
        (NeverLearns, "beats_uniform_play"),
    ],
)
def test_a_fault_is_caught(faulty, check):
    with pytest.raises(AssertionError, match=f"{faulty.__name__} fails {check}"):
        conformance.check(faulty(), skip=set(conformance.CHECKS) - {check})
