"""The rounds learned: the latest in full, so that they can be seen anew, and the rest summed up."""

from typing import Any

import numpy as np

from feint.compiled import Floats, Floats2, Part, Singles, Singles2, grown, kernel
from feint.compiled.lanes import padded
from feint.models.matching.basis import Basis
from feint.models.matching.comparisons import COSINE, EXTRAS

MOST_KEPT = 1024
_MEMORY = 131_072.0  # Summed rounds fade, so that they weigh no more than this many.


class History(Part):
    """A *Gram* is the weighted sum of outer products of a round's terms with its reward last."""

    contexts: Singles2
    actions: Singles2
    extras: Floats2
    rewards: Floats
    weights: Floats
    count: int
    gram: Floats2  # Of the rounds that are no longer kept, as are the next two.
    context_moments: Singles2
    action_moments: Singles2

    def __init__(self) -> None:
        self.contexts, self.actions = np.zeros((2, 0, 0), np.float32)
        self.context_moments, self.action_moments = np.zeros((2, 0, 0), np.float32)
        self.extras, self.gram = np.zeros((0, EXTRAS)), np.zeros((0, 0))
        self.rewards, self.weights = np.zeros((2, 0))

    def resize(self, rounds: int, context_width: int, action_width: int) -> None:
        ours, theirs = padded(context_width), padded(action_width)
        self.contexts = grown(self.contexts, rounds, ours)
        self.actions = grown(self.actions, rounds, theirs)
        self.extras = grown(self.extras, rounds)
        self.rewards, self.weights = grown(self.rewards, rounds), grown(self.weights, rounds)
        self.context_moments = grown(self.context_moments, ours, ours)
        self.action_moments = grown(self.action_moments, theirs, theirs)

    @kernel
    def add(self, context: Singles, action: Singles, terms: Floats, reward: float) -> None:
        row = self.count
        _copy(context, self.contexts[row])
        _copy(action, self.actions[row])
        _copy(terms, self.extras[row])
        self.rewards[row], self.weights[row] = reward, 1.0
        self.count += 1

    def kept_gram(self, context: Basis, action: Basis, first: int, last: int) -> Floats2:
        ours = context.reduce(self.contexts[first:last])
        theirs = action.reduce(self.actions[first:last])
        crosses = (ours[:, :, None] * theirs[:, None, :]).reshape(
            -1, ours.shape[1] * theirs.shape[1]
        )
        rows = np.column_stack([self.extras[first:last], crosses, self.rewards[first:last]])
        rows *= np.sqrt(self.weights[first:last, None])
        return rows.T @ rows  # type: ignore[no-any-return]

    def moments(self) -> tuple[Any, Any]:
        """Summed outer products of all contexts, and of all chosen actions."""
        ours, theirs = self.contexts[: self.count], self.actions[: self.count]
        return self.context_moments + ours.T @ ours, self.action_moments + theirs.T @ theirs

    def settle(self, context: Basis, action: Basis) -> None:
        """Sum up the older half of the kept rounds."""
        half, fading = self.count // 2, 1.0 - self.count / 2 / _MEMORY
        gram = self.kept_gram(context, action, 0, half)
        self.gram = gram + fading * self.gram if len(self.gram) else gram
        ours, theirs = self.contexts[:half], self.actions[:half]
        self.context_moments = fading * self.context_moments + ours.T @ ours
        self.action_moments = fading * self.action_moments + theirs.T @ theirs
        for kept in (self.contexts, self.actions, self.extras, self.rewards, self.weights):
            kept[: self.count - half] = kept[half : self.count]
        self.count -= half

    def turned(self, context: Floats2, action: Floats2) -> Floats2:
        """`gram` in new bases. Each argument maps an old one to the new."""
        gram = self.gram
        for _ in range(2 if len(gram) else 0):
            crosses = gram[EXTRAS:-1].reshape(len(context.T), len(action.T), -1)
            turned = np.tensordot(context, action @ crosses, 1).reshape(-1, len(gram.T))
            gram = np.vstack([gram[:EXTRAS], turned, gram[-1:]]).T
        return gram

    def discount(self, factor: float, recent: int) -> None:
        """Let all but the `recent` rounds weigh `factor` times as much."""
        self.weights[: self.count - recent] *= factor
        self.gram *= factor
        self.context_moments *= factor
        self.action_moments *= factor

    def rescale(self, factor: float, shift: float) -> None:
        self.rewards[:] = factor * self.rewards + shift
        self.extras[:, :COSINE] *= factor
        for gram in (self.gram, self.gram.T) if len(self.gram) else ():
            gram[:COSINE] *= factor
            gram[-1] = factor * gram[-1] + shift * gram[EXTRAS]


@kernel
def _copy(source: Any, target: Any) -> None:
    for i in range(len(target)):
        target[i] = source[i]
