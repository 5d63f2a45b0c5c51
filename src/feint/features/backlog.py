"""Features that a stream has yet to name, so that its loop need not stop for each."""

import numpy as np

from feint.compiled import Floats, Ints2, Part, kernel
from feint.features.block import Block
from feint.features.encoder import DUE, NAMED, Encoder

_ROOM = 8192


class Backlog(Part):
    notes: Ints2  # A slot, its key, and the row and the entry where it was met.
    count: int

    def __init__(self) -> None:
        self.notes = np.empty((_ROOM, 4), np.int64)

    @kernel
    def note(self, encoder: Encoder, values: Floats, row: int) -> None:
        """Take over the naming that the row just observed calls for, if there is room."""
        for entry in range(len(values)):
            slot = encoder.guesses[entry]
            if encoder.naming[slot] == DUE and values[entry] == values[entry]:
                if self.count == _ROOM:
                    return
                note = self.notes[self.count]
                note[0], note[1], note[2], note[3] = slot, encoder.vocabulary.keys[slot], row, entry
                encoder.naming[slot] = NAMED
                self.count += 1
        encoder.unnamed = False

    def settle(self, encoder: Encoder, contexts: Block) -> None:
        """Name the features that have kept their slots since."""
        slots, keys, rows, entries = self.notes[: self.count].T
        self.count = 0
        kept = (encoder.vocabulary.keys[slots] == keys) & (encoder.naming[slots] == NAMED)
        targets = slots[kept].tolist()
        for index, name in contexts.names(rows[kept], entries[kept]):
            encoder.name(targets[index], name)
