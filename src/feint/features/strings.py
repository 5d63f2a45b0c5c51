"""Read a frame's column of strings at once, as the walker reads each."""

from typing import Any

import numpy as np

from feint.compiled import Floats, Ints, Part, grown, kernel
from feint.features.characters import CHARACTERS
from feint.features.keys import text_code
from feint.features.words import MAX_WORDS, UNKNOWN_CHARACTER, Splitter, may_have_words


class Strings(Part):
    codes: Floats  # By row: the category's, or NaN. Until the row is read, its length in bytes.
    word_counts: Ints
    words: Floats  # The codes of every row's words, one row after another.
    filled: int
    row: int
    start: int  # Of the next row's bytes.

    def __init__(self, lengths: Floats) -> None:
        self.codes, self.word_counts = lengths, np.zeros(len(lengths), np.int64)
        self.words = np.empty(MAX_WORDS)

    @kernel
    def read(self, splitter: Splitter, utf8: Any) -> bool:
        """Go on to the end, or stop at a row with an unknown character or no room for its words."""
        for row in range(self.row, len(self.codes)):
            if self.codes[row] == self.codes[row]:
                text = utf8[self.start : self.start + int(self.codes[row])]
                count = splitter.split(text) if may_have_words(text) else 0
                if count == UNKNOWN_CHARACTER or self.filled + count > len(self.words):
                    self.row = row
                    return False
                for word in range(count):
                    self.words[self.filled + word] = splitter.codes[word]
                self.codes[row], self.word_counts[row] = text_code(text), count
                self.start += len(text)
                self.filled += count
        return True


def read_strings(column: Any) -> Strings:
    utf8 = np.frombuffer((column.str.join("").item() or "").encode(), np.uint8)
    lengths = column.str.len_bytes().cast(float).to_numpy(writable=True)
    strings, splitter = Strings(lengths), Splitter()
    while not strings.read(splitter, utf8):
        CHARACTERS.learn(column[strings.row])
        if strings.filled + MAX_WORDS > len(strings.words):
            strings.words = grown(strings.words, 3 * len(strings.words))
    strings.words = strings.words[: strings.filled]
    return strings
