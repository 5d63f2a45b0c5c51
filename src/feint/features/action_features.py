"""The offered actions' features, encoded as the context's are, and compared with the context."""

import numpy as np

from feint.compiled import Floats, Ints, Part, Scratch, Singles2, kernel
from feint.compiled.fields import scratch_zeros
from feint.compiled.objects import as_floats, as_ints, item_of
from feint.features.comparisons import TERMS, Comparisons, Side
from feint.features.encoder import Encoder
from feint.features.reader import Row
from feint.inputs import MAX_FEATURES

Catalogue = tuple[Row, ...]
"""The offered actions' features, by position."""

SAME, CHANGED, NO_ROOM = range(3)
_BUDGET = 2048


@kernel
def _encode(encoder: Encoder, row: Row, scores: Floats) -> Side:
    keys, values = as_ints(item_of(row, 0)), as_floats(item_of(row, 1))
    finite, count = encoder.encode(keys, values), 0
    for entry in range(len(keys)):
        known = finite and encoder.guesses[entry] != 0 and values[entry] == values[entry]
        count += known
        scores[entry] = encoder.values[count] if known else 0.0
    return keys, values, scores


class ActionFeatures(Part):
    """The action at a position has the `slots`, `values` and `raw` values from `starts[position]`
    to `starts[position + 1]`, and its comparisons with the context in `terms[position]`."""

    present: bool  # Until a round with action features is learned, nothing here is filled.
    encoder: Encoder
    comparisons: Comparisons
    rounds: int
    starts: Scratch[Ints]
    slots: Scratch[Ints]
    values: Scratch[Floats]
    raw: Scratch[Floats]
    terms: Scratch[Singles2]
    context_scores: Scratch[Floats]
    action_scores: Scratch[Floats]
    observed: Scratch[int]

    def __init__(self, most_actions: int) -> None:
        self.encoder, self.comparisons = Encoder(), Comparisons()
        self.encoder.vocabulary.budget = _BUDGET
        self.starts = scratch_zeros([most_actions + 1], int)
        self.terms = scratch_zeros((most_actions, TERMS), np.float32)
        self.context_scores, self.action_scores = scratch_zeros((2, MAX_FEATURES + 8), float)
        self.reserve(MAX_FEATURES + 8)

    def reserve(self, entries: int) -> None:
        self.slots = scratch_zeros([entries], int)
        self.values, self.raw = scratch_zeros((2, entries), float)

    @kernel
    def read(self, context: Encoder, row: Row, catalogue: Catalogue, offered: int) -> bool:
        """Returns False if it must `reserve` more room."""
        encoder, ours, end = self.encoder, _encode(context, row, self.context_scores), 0
        self.comparisons.index(ours[0], ours[1])
        for position in range(offered):
            theirs = _encode(encoder, item_of(catalogue, position), self.action_scores)
            if end + encoder.count > len(self.slots):
                return False
            for i in range(1, encoder.count):
                self.slots[end], self.raw[end] = encoder.slots[i], encoder.raw[i]
                self.values[end] = encoder.values[i]
                end += 1
            self.starts[position + 1] = end
            self.comparisons.compare(ours, theirs, self.terms[position], False)
        return True

    @kernel
    def observe(self, row: Row, catalogue: Catalogue, offered: int, chosen: int) -> int:
        """After `read`, count the chosen action and a few others toward the scales.

        After NO_ROOM and the encoder's `make_room`, it goes on from where it was.
        """
        encoder, wanted = self.encoder, 64 if self.rounds < 2 else 16 if self.rounds < 256 else 2
        count, status = wanted if wanted < offered else offered, SAME
        ours = as_ints(item_of(row, 0)), as_floats(item_of(row, 1)), self.context_scores
        while self.observed < count:
            skip = self.rounds % (offered - count + 1) if self.observed else 0
            position = (chosen + skip + self.observed) % offered
            theirs = _encode(encoder, item_of(catalogue, position), self.action_scores)
            newcomers = encoder.newcomers()
            if newcomers > encoder.vocabulary.room:
                return NO_ROOM
            if position == chosen:
                self.comparisons.compare(ours, theirs, self.terms[chosen], True)
            encoder.admit()
            if newcomers:
                status = CHANGED
                encoder.encode(theirs[0], theirs[1])
            encoder.observe()
            self.observed += 1
        self.observed = 0
        self.rounds += 1
        return status
