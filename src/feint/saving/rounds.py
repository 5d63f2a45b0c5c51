"""The history's entries in a flat form, in which rounds are easy to make up and to rearrange."""

from typing import Any, NamedTuple

import numpy as np

from feint.compiled import Floats, Ints
from feint.features import Encoder
from feint.features.scaler import BOUND, CENTRE, GAIN, OFFSET
from feint.models import Turn
from feint.models._history import ACTION, COMPARISONS, CONTEXT, END, History


class Entries(NamedTuple):
    rounds: Ints  # Places in the history.
    parts: Ints  # CONTEXT, ACTION or COMPARISONS.
    slots: Ints
    values: Floats

    @classmethod
    def of(cls, history: History) -> "Entries":
        lengths = np.diff(history.spans[: history.size, : END + 1]).ravel()
        rounds, parts = np.divmod(np.repeat(np.arange(len(lengths)), lengths), END)
        return cls(
            rounds, parts, history.slots[: len(parts)].astype(int), history.values[: len(parts)]
        )

    @classmethod
    def joined(cls, *several: "Entries") -> "Entries":
        return cls(*map(np.concatenate, zip(*several, strict=True)))

    def take(self, which: Any) -> "Entries":
        return Entries(*(column[which] for column in self))

    def by_encoder(self, turn: Turn) -> list[tuple[Encoder, Any]]:
        """Each encoder, and which entries are its own."""
        encoders = {CONTEXT: turn.features, ACTION: turn.action_features.encoder}
        return [(encoder, self.parts == part) for part, encoder in encoders.items()]

    def fields(self, turn: Turn) -> Ints:
        """A key for each entry, which all categories in one place share."""
        fields = np.where(self.parts == COMPARISONS, 2 * self.slots, 0)
        for encoder, own in self.by_encoder(turn):
            fields[own] = encoder.field_keys[self.slots[own]]
        return fields

    def store(self, turn: Turn) -> None:
        """Make these the history's entries, blurred as it keeps them."""
        history, gains = turn.history, np.zeros(len(self.slots))
        for encoder, own in self.by_encoder(turn):
            gains[own] = encoder.scaler.scales[self.slots[own], GAIN]
        pieces = END * self.rounds + self.parts
        order = np.lexsort((self.fields(turn), pieces))
        ends = np.r_[0, np.bincount(pieces, minlength=END * history.size).cumsum()]
        for column in range(END + 1):
            history.spans[: history.size, column] = ends[column::END][: history.size]
        room = np.zeros(max(len(history.slots) - len(order), 0))
        history.slots, history.entries = np.r_[self.slots[order], room], len(order)
        history.values = np.r_[all_blurred(self.values, gains)[order], room]


def all_blurred(values: Floats, gains: Floats) -> Floats:
    """`blurred`, for arrays."""
    with np.errstate(all="ignore"):
        big = np.minimum(np.abs(values) * 2.0**40, 2.0**46 / gains)
        return np.where(np.abs(values) < 1e290, (values + big) - big, values)


def scaled(encoder: Encoder, slots: Ints, values: Floats) -> Floats:
    centres, gains, bounds, offsets = encoder.scaler.scales[:, [CENTRE, GAIN, BOUND, OFFSET]].T
    with np.errstate(all="ignore"):
        scores = np.nan_to_num((values - centres[slots]) * gains[slots])
    return scores.clip(-bounds[slots], bounds[slots]) + offsets[slots]  # type: ignore[no-any-return]


def unscaled(encoder: Encoder, slots: Ints, scores: Floats) -> Floats:
    centres, gains, offsets = encoder.scaler.scales[:, [CENTRE, GAIN, OFFSET]][slots].T
    return centres + (scores - offsets) / np.where(gains > 0, gains, np.inf)  # type: ignore[no-any-return]
