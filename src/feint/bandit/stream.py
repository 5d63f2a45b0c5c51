"""Many rounds laid out for the engine's compiled loop: a task to play, or a log to learn."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from feint.bandit.offer import Offer
from feint.compiled import Floats, Floats2, Ints, Part, kernel
from feint.compiled.bits import prefetch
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
    offer_payoffs: Floats  # Beside `offer_keys`, if each offer is made once, with its own rewards.
    batch: int  # Rewards arrive together after this many rounds.
    positions: Ints
    probabilities: Floats
    rewards: Floats
    weights: Floats  # A log may give these three. See `extras`.
    counts: Floats
    times: Floats
    decided: int
    learned: int

    def __init__(self, contexts: Block, offers: Sequence[Offer], offer_of: Any, order: Any) -> None:
        self.contexts, self.offers, self.batch = contexts, offers, 1
        self.order = np.arange(len(contexts)) if order is None else order
        self.offer_of = np.zeros(len(contexts), np.int64) if offer_of is None else offer_of
        self.offer_starts = np.cumsum([0, *(len(offer.actions) for offer in offers)])
        self.offer_keys = np.frombuffer(b"".join(offer.keys for offer in offers), np.int64)
        self.columns = self.labels = np.zeros(0, np.int64)
        self.payoffs, self.offer_payoffs = np.zeros((0, 0)), np.zeros(0)
        self.positions, self.probabilities, self.rewards = self.labels, np.zeros(0), np.zeros(0)
        self.weights = self.counts = self.times = np.zeros(0)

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
        """`answers` has, by row, the index of the right one of `actions`, or each one's reward."""
        stream = cls(contexts, offers, offer_of, order)
        column_of = {action: column for column, action in enumerate(actions)}
        stream.columns = np.array([column_of[a] for offer in offers for a in offer.actions])
        setattr(stream, "labels" if np.ndim(answers) == 1 else "payoffs", answers)
        return stream.replay(stream.order, batch)

    @classmethod
    def queries(cls, contexts: Block, offers: Sequence[Offer], rewards: Sequence[Any]) -> "Stream":
        """A task with an offer for each row, and its rewards in the order it was given in."""
        stream = cls(contexts, offers, np.arange(len(offers)), None)
        given = [np.argsort(list(offer.positions.values())) for offer in offers]
        stream.columns = np.concatenate(given)
        stream.offer_payoffs = np.concatenate(list(map(np.take, rewards, given)))
        return stream.replay(stream.order)

    def replay(self, order: Any, batch: int = 1) -> "Stream":
        """This task from its start, in another order. The two share all but their results."""
        stream = copy.copy(self)
        stream.order, stream.batch, stream.decided, stream.learned = order, batch, 0, 0
        stream.positions = np.zeros(len(order), np.int64)
        stream.probabilities, stream.rewards = np.zeros((2, len(order)))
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
        weights: Any = None,
        counts: Any = None,
        times: Any = None,
    ) -> "Stream":
        """The caller has checked the positions, and that the rewards are finite."""
        stream = cls(contexts, offers, offer_of, None)
        extras = (np.zeros(0) if one is None else one for one in (weights, counts, times))
        stream.weights, stream.counts, stream.times = extras
        stream.positions, stream.probabilities, stream.rewards = positions, probabilities, rewards
        stream.decided, stream.batch = len(stream), 0
        return stream

    def chosen_places(self) -> Ints:
        """For each round played, where the action chosen is among those of all the offers."""
        return self.offer_starts[self.offer_of[self.order]] + self.positions

    @kernel
    def look_ahead(self, t: int) -> None:
        """Shuffled rows lie far apart in memory, so each is sent for some rounds early."""
        contexts = self.contexts
        if t + 8 < len(self.order):
            row = self.order[t + 4]
            first, last = contexts.span(row)
            prefetch(self.labels, row)
            prefetch(contexts.starts, 0 if contexts.shared else self.order[t + 8])
            for entry in range(first, last + 7 if last < first + 256 else first + 256, 8):
                prefetch(contexts.values, entry)
                prefetch(contexts.keys, 0 if contexts.shared else entry)

    @kernel
    def extras(self, t: int) -> tuple[float, float, float]:
        """How much a round weighs in the models, how many decisions it stands for, and its time."""
        count = self.counts[t] if len(self.counts) else 1.0
        weight = self.weights[t] if len(self.weights) else count
        return weight, count, self.times[t] if len(self.times) else 0.0

    @kernel
    def offer_span(self, row: int) -> tuple[int, int]:
        which = self.offer_of[row] if len(self.offer_starts) > 2 else 0
        return self.offer_starts[which], self.offer_starts[which + 1]

    @kernel
    def payoff(self, row: int, position: int) -> float:
        place = self.offer_span(row)[0] + position
        if len(self.offer_payoffs):
            return self.offer_payoffs[place]  # type: ignore[no-any-return]
        column = self.columns[place]
        if len(self.labels):
            return 1.0 if self.labels[row] == column else 0.0
        return self.payoffs[row, column]  # type: ignore[no-any-return]
