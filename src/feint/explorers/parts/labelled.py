"""The few fully labelled examples on which MÊLÉE calibrates its reward model."""

import logging
import math
import reprlib
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from feint.compiled import Floats, Floats2, Ints, Part, kernel
from feint.features import Context, read_block
from feint.features.identifiers import without_ids
from feint.features.keys import action_key
from feint.models import Model, Turn

Example: TypeAlias = tuple[Context, str | int | Mapping[Any, float]]
_FORM = "Give (context, right action) or (context, {action: reward})."


class LabelledExamples(Part):
    """Contexts in raw entries, so that each can be scored again as the model changes."""

    keys: Ints
    values: Floats
    starts: Ints

    def __init__(self, examples: Iterable[Example] = ()) -> None:
        if isinstance(examples, str | Mapping) or not isinstance(examples, Iterable):
            raise TypeError(
                f"labelled is {reprlib.repr(examples)}, but must be a list of examples, given from "
                f"Python. {_FORM}"
            )
        pairs = [_checked(number, example) for number, example in enumerate(examples)]
        block = read_block([context for context, _, _ in pairs], "Labelled example {}: ".format)
        self.keys, self.starts = block.keys, block.starts
        self.values = without_ids(block.keys, block.values)
        actions = sorted({key for _, paid, _ in pairs for key in paid})
        self.column_of = {key: column for column, key in enumerate(actions)}
        # The last column is for actions that no example names. NaN marks an unknown reward.
        table = [[paid.get(key, rest) for key in (*actions, None)] for _, paid, rest in pairs]
        self.rewards = on_unit_scale(np.reshape(table, (len(pairs), len(actions) + 1)))
        self.warned = False

    def pairs(self, model: Model, turn: Turn) -> tuple[Floats2, Floats2]:
        """Scores and rewards, by example and action last offered. Call it in `upkeep`."""
        rows = turn.rows[: turn.offered]
        columns = np.array(
            [self.column_of.get(k, -1) for k in turn.known_actions.keys[rows].tolist()]
        )
        rewards = self.rewards[:, columns]
        known = ~np.isnan(rewards) & (rows != 0) & (columns >= 0).any()
        if not known.any() and not self.warned:
            self.warned = True
            logging.getLogger("feint").warning(
                "No labelled example names an offered action, so melee cannot calibrate on them. "
                "Check their spelling and type."
            )
        scores = np.zeros(rewards.shape)
        self._score(model, turn, scores)
        return scores, np.where(known, rewards, np.nan)

    @kernel
    def _score(self, model: Model, turn: Turn, scores: Floats2) -> None:
        for example in range(len(scores)):
            first, last = self.starts[example], self.starts[example + 1]
            turn.features.encode(self.keys[first:last], self.values[first:last])
            model.predict(turn)
            for position in range(turn.offered):
                scores[example, position] = turn.means[position]


def _checked(number: int, example: Any) -> tuple[Context, dict[Any, float], float]:
    """An example's context, its rewards by action's key, and the reward of any other action."""
    place = f"Labelled example {number}"
    if not isinstance(example, tuple | list) or len(example) != 2:
        raise TypeError(f"{place} is {reprlib.repr(example)}. {_FORM}")
    context, answer = example
    by_action = isinstance(answer, Mapping)
    paid = {}
    for action, reward in answer.items() if by_action else [(answer, 1.0)]:
        if isinstance(action, bool) or not isinstance(action, str | int | np.integer):
            raise TypeError(
                f"{place} names the action {reprlib.repr(action)}, but actions are strings or "
                f"integers. {_FORM}"
            )
        if not isinstance(reward, Real) or not math.isfinite(reward):
            raise ValueError(f"{place} has the reward {reward!r}, which must be a finite number.")
        paid[action_key(action)] = float(reward)
    return context, paid, math.nan if by_action else 0.0


def on_unit_scale(rewards: Floats2) -> Floats2:
    halves = 0.5 * rewards  # So that the widest range does not overflow.
    known = halves[~np.isnan(halves)]
    return (halves - known.min()) / (np.ptp(known) or 1.0) if len(known) else rewards
