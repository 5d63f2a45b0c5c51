"""Every decision stump, with an exact oracle that never lists them."""

import math
from collections.abc import Sequence

import numpy as np

from feint.compiled import Floats, Floats2, Ints, Ints2, Part, kernel
from feint.models._turn import Turn
from feint.models.policies._base import Picker, Policy
from feint.models.policies._examples import UNKNOWN, Examples
from feint.models.policies._history import kept_value

FEATURE, LOW, HIGH = range(3)
_ABSTAIN = (0, UNKNOWN, UNKNOWN, math.inf)


class Stumps(Picker):
    """A stump is `(feature, low, high, threshold)`: action `high` if the feature is above the
    threshold, and `low` if it is not, or is missing. A category is a feature that is there or not.

    Either side may abstain. The oracle takes time in proportion to features × pairs.
    """

    rules: Ints2  # By held stump: FEATURE, LOW and HIGH.
    thresholds: Floats

    def argmax(self, examples: Examples, rewards: Floats) -> Policy:
        if "sweep" not in examples.notes:
            examples.notes["sweep"] = Sweep(examples)
        sweep, columns = examples.notes["sweep"], examples.columns
        advantages = examples.advantages(rewards)
        totals = np.bincount(examples.action_indices, advantages, len(examples.action_keys))
        sweep.run(advantages, totals)
        low, high = examples.action_keys[[sweep.low, sweep.high]].tolist()
        if low == high:
            return (0, low, low, math.inf)
        threshold = -math.inf
        if sweep.entry + 1 < columns.starts[sweep.feature + 1]:
            above, below = columns.values[sweep.entry : sweep.entry + 2].tolist()
            middle = above / 2 + below / 2
            threshold = middle if middle < above else below
        return (int(columns.keys[sweep.feature]), low, high, threshold)

    def apply(self, policy: Policy, examples: Examples) -> Floats:
        feature, low, high, threshold = policy
        return examples.play_of(np.where(examples.column(feature) > threshold, high, low))

    def log_size(self, examples: Examples) -> float:
        """Of the stumps that the examples can tell apart."""
        columns = examples.columns
        ends = np.append(columns.values[1:] != columns.values[:-1], True)
        ends[columns.starts[1:] - 1] = True
        splits = int(ends.sum()) + bool(len(columns.keys))
        return math.log(splits * len(examples.action_keys) ** 2)

    def hold(self, policies: Sequence[Policy]) -> None:
        super().hold(policies)
        stumps = [policy or _ABSTAIN for policy in policies]
        self.rules = np.array([stump[:3] for stump in stumps], np.int64).reshape(-1, 3)
        self.thresholds = np.array([stump[3] for stump in stumps])

    @kernel
    def describe(self, turn: Turn) -> None:
        self.sight.show_features(turn)

    @kernel
    def advise(self, turn: Turn) -> None:
        features = turn.features
        for stump in range(len(self.thresholds)):
            slot = features.vocabulary.find(self.rules[stump, FEATURE])
            # In a table without gaps, a feature's slot is also its place in the context.
            at = slot if slot < features.count and features.slots[slot] == slot else 0
            for i in range(features.count if slot and not at else 0):
                at = i if features.slots[i] == slot else at
            above = at > 0 and kept_value(features, at) > self.thresholds[stump]
            self.pick(turn, stump, self.rules[stump, HIGH if above else LOW])


class Sweep(Part):
    """Lowers each feature's threshold through its values, and keeps the best stump met."""

    starts: Ints
    contexts: Ints
    values: Floats
    pair_starts: Ints
    actions: Ints
    sides: Floats2  # By action: its advantage below the threshold, and above it.
    feature: int  # With the next three, the answer: `entry` is the last above the threshold.
    entry: int
    low: int
    high: int

    def __init__(self, examples: Examples) -> None:
        _, self.starts, self.contexts, self.values = examples.columns
        self.pair_starts, self.actions = examples.pair_starts, examples.action_indices
        self.sides = np.zeros((2, len(examples.action_keys)))

    @kernel
    def run(self, advantages: Floats, totals: Floats) -> None:
        below, above, starts = self.sides[0], self.sides[1], self.pair_starts
        contexts, values, actions = self.contexts, self.values, self.actions
        constant = self.low = self.high = _top(totals)
        best = totals[constant]
        for feature in range(len(self.starts) - 1):
            for action in range(len(totals)):
                below[action], above[action] = totals[action], 0.0
            low, high, end = totals[constant], 0.0, self.starts[feature + 1]
            for entry in range(self.starts[feature], end):
                # Past offers may hold thousands of actions: look at all only if a leader moves.
                moved = False
                for pair in range(starts[contexts[entry]], starts[contexts[entry] + 1]):
                    action, advantage = actions[pair], advantages[pair]
                    was_below, was_above = below[action], above[action]
                    moved |= (was_below == low) | (was_above == high)
                    below[action], above[action] = was_below - advantage, was_above + advantage
                    low = below[action] if below[action] > low else low
                    high = above[action] if above[action] > high else high
                if moved:
                    low, high = _most(below), _most(above)
                splits = entry + 1 == end or values[entry + 1] < values[entry]
                if low + high > best and splits and _top(below) != _top(above):
                    best, self.feature, self.entry = low + high, feature, entry
                    self.low, self.high = _top(below), _top(above)


@kernel
def _most(sums: Floats) -> float:
    most = 0.0  # Abstention's.
    for action in range(1, len(sums)):
        most = sums[action] if sums[action] > most else most
    return most


@kernel
def _top(sums: Floats) -> int:
    top = 0
    for action in range(1, len(sums)):
        top = action if sums[action] > sums[top] else top
    return top
