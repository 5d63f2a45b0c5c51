"""Many rounds laid out for the engine's compiled loop: a task to play, or a log to learn."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feint.bandit.offer import Offer
from feint.compiled import Floats, Floats2, Ints, Part, kernel
from feint.features import Block


class Stream(Part):
    """Round `t` has the context at row `order[t]`, and the actions `offers[offer_of[row]]`.

    `positions`, `probabilities` and `rewards` are by round: playing fills them, a log gives them.
    """

    contexts: Block
    order: Ints
    offer_of: Ints
    offer_starts: Ints
    offer_keys: Ints
    columns: Ints  # Beside `offer_keys`: each action's column in `payoffs`, or its label.
    labels: Ints
    payoffs: Floats2
    batch: int  # Rewards arrive together after this many rounds.
    positions: Ints
    probabilities: Floats
    rewards: Floats
    decided: int
    learned: int

    def __init__(self, contexts: Block, offers: Sequence[Offer], offer_of: Any, order: Any) -> None:
        self.contexts, self.offers, self.batch = contexts, offers, 1
        self.order = np.arange(len(contexts)) if order is None else order
        self.offer_of = np.zeros(len(contexts), np.int64) if offer_of is None else offer_of
        self.offer_starts = np.cumsum([0, *(len(offer.actions) for offer in offers)])
        self.offer_keys = np.frombuffer(b"".join(offer.keys for offer in offers), np.int64)
        self.columns = self.labels = np.zeros(0, np.int64)
        self.payoffs = np.zeros((0, 0))

    def __len__(self) -> int:
        return len(self.order)

    @classmethod
    def task(
        cls,
        contexts: Block,
        actions: Sequence[Any],
        answers: Any,
        offers: Sequence[Offer],
        *,
        offer_of: Any = None,
        order: Any = None,
        batch: int = 1,
    ) -> "Stream":
        """`answers` has, for each row, the index of the right one of `actions`, or each's reward."""
        stream = cls(contexts, offers, offer_of, order)
        column_of = {action: column for column, action in enumerate(actions)}
        stream.columns = np.array([column_of[a] for offer in offers for a in offer.actions])
        setattr(stream, "labels" if np.ndim(answers) == 1 else "payoffs", answers)
        stream.batch, stream.positions = batch, np.zeros(len(stream), np.int64)
        stream.probabilities, stream.rewards = np.zeros((2, len(stream)))
        return stream

    @classmethod
    def log(
        cls,
        contexts: Block,
        offers: Sequence[Offer],
        positions: Any,
        probabilities: Any,
        rewards: Any,
        *,
        offer_of: Any = None,
    ) -> "Stream":
        """The caller has checked the positions, and that the rewards are finite."""
        stream = cls(contexts, offers, offer_of, None)
        stream.positions, stream.probabilities, stream.rewards = positions, probabilities, rewards
        stream.decided, stream.batch = len(stream), 0
        return stream

    def chosen_columns(self) -> Ints:
        """For each round of a task that has been played, the index of the action chosen."""
        return self.columns[self.offer_starts[self.offer_of[self.order]] + self.positions]

    @kernel
    def payoff(self, row: int, position: int) -> float:
        column = self.columns[self.offer_starts[self.offer_of[row]] + position]
        if len(self.labels):
            return 1.0 if self.labels[row] == column else 0.0
        return self.payoffs[row, column]  # type: ignore[no-any-return]
