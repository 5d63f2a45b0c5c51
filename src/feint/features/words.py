"""Split a string of several words into its words, without their case or punctuation.

A script without spaces gives each pair of neighbouring characters, and a symbol such as an emoji is
a word. A string is not split unless it has a letter, and either a space between two words or
nothing but such a script's sentences. So ids, addresses, dates and phone numbers stay whole.
"""

import math
import threading
import unicodedata
from collections.abc import Container
from typing import Any

import numpy as np

from feint.compiled import Floats, Ints, Part, kernel
from feint.compiled.bits import unsigned
from feint.features.characters import (
    CHARACTERS,
    DIGIT,
    IGNORED,
    LETTER,
    LONGEST_FOLD,
    MARK,
    PUNCTUATION,
    SPACE,
    SYMBOL,
    UNKNOWN,
    UNSPACED,
    Bytes,
    Characters,
)
from feint.features.keys import CODE_BITS, text_code

MAX_TEXT_BYTES = 4096  # Of a longer text, half of this is read from each end.
MAX_WORDS = MAX_TEXT_BYTES  # More than enough: each word has a byte of its own.
UNKNOWN_CHARACTER = -1
_AT, _SLASH, _UNDERSCORE = b"@/_"


@kernel
def may_have_words(utf8: Any) -> bool:
    """A quick test that most categories fail: whether there is a space, or more than ASCII."""
    found = False
    for byte in utf8:
        found |= (byte <= 32) | (byte >= 128)
    return found


class Splitter(Part):
    """After `split`, word `i` is `folded[starts[i] : ends[i]]`, and `codes` has the distinct
    words' codes in order."""

    characters: Characters
    folded: Bytes
    starts: Ints
    ends: Ints
    codes: Floats
    table: Floats
    count: int
    filled: int
    has_letter: bool
    has_pairs: bool
    is_spaced: bool  # Whether a space lies between two words.
    is_address: bool  # Whether it has a sign of e-mail addresses, URLs, paths or ids.

    def __init__(self) -> None:
        self.characters = CHARACTERS
        self.folded = np.empty(MAX_TEXT_BYTES * LONGEST_FOLD, np.uint8)
        self.starts, self.ends = np.empty((2, MAX_WORDS), np.int64)
        self.codes, self.table = np.empty(MAX_WORDS), np.empty(3 * MAX_WORDS)

    @kernel
    def split(self, utf8: Any) -> int:
        """How many `codes` there are, or UNKNOWN_CHARACTER until `characters` has learned it."""
        self.count = self.filled = 0
        self.has_letter = self.has_pairs = self.is_spaced = self.is_address = False
        head = tail = len(utf8)
        if len(utf8) > MAX_TEXT_BYTES:
            head, tail = MAX_TEXT_BYTES // 2, len(utf8) - MAX_TEXT_BYTES // 2
            while utf8[head] & 0xC0 == 0x80:  # In the middle of a character, as is the next.
                head -= 1
            while utf8[tail] & 0xC0 == 0x80:
                tail += 1
        for start, end in ((0, head), (tail, len(utf8))):
            if not self._scan(utf8[start:end]):
                return UNKNOWN_CHARACTER
        is_text = self.is_spaced or (self.has_pairs and not self.is_address)
        if not (is_text and self.has_letter and self.count > 1):
            self.count = 0
        return self._sort_codes()

    @kernel
    def _scan(self, utf8: Any) -> bool:
        kinds, folds, folded = self.characters.kinds, self.characters.folds, self.folded
        # `within` is the kind of the word being written, and `latest` its last character's start.
        at, filled, latest, within, after_space = 0, self.filled, 0, PUNCTUATION, False
        while at < len(utf8):
            point, at = _decode(utf8, at)
            kind = int(np.int64(kinds[unsigned(point)]))
            if kind == UNKNOWN:
                return False
            if kind == IGNORED or (kind == MARK and within == PUNCTUATION):
                continue
            if kind <= PUNCTUATION:
                within = PUNCTUATION
                after_space |= kind == SPACE and self.count > 0
                self.is_address |= (point == _AT) | (point == _SLASH) | (point == _UNDERSCORE)
                continue
            self.has_letter |= (kind == LETTER) | (kind == UNSPACED)
            kind = LETTER if kind == DIGIT else kind
            if kind == UNSPACED and within == UNSPACED:
                self.has_pairs = True
                if self.starts[self.count - 1] != latest:  # The last pair is complete.
                    self._begin_word(latest)
            elif kind != MARK and (kind != within or kind == SYMBOL):
                self._begin_word(filled)
                self.is_spaced |= after_space
            if kind != MARK:
                within, latest = kind, filled
            fold = folds[unsigned(point)]
            for i in range(np.int64(fold[0])):
                folded[unsigned(filled + i)] = fold[i + 1]
            filled += int(np.int64(fold[0]))
            self.ends[unsigned(self.count - 1)] = filled
        self.filled = filled
        return True

    @kernel
    def _begin_word(self, start: int) -> None:
        self.starts[unsigned(self.count)] = start
        self.count += 1

    @kernel
    def code(self, word: int) -> float:
        """The same as that of the folded word as a category, so that the two can be matched."""
        return float(text_code(self.folded[self.starts[word] : self.ends[word]]))

    @kernel
    def _sort_codes(self) -> int:
        """Codes are hashes, so a table in the order of their top bits nearly sorts them."""
        table, codes, bits, distinct = self.table, self.codes, 1, 0
        while 1 << bits < 2 * self.count:
            bits += 1
        size = (1 << bits) + self.count  # A run of collisions may pass the last bucket.
        for place in range(size):
            table[place] = math.inf
        for word in range(self.count):
            code = self.code(word)
            place = unsigned((int(code) >> CODE_BITS - bits) + (1 << bits - 1))
            while code != math.inf and table[place] != code:  # Larger codes move along.
                if table[place] > code:
                    table[place], code = code, table[place]
                place += unsigned(1)
        for place in range(size):
            codes[unsigned(distinct)] = table[place]
            distinct += table[place] != math.inf
        return distinct


@kernel
def _decode(utf8: Any, at: int) -> tuple[int, int]:
    """The code point that starts at `at` in valid UTF-8, and where the next one starts."""
    point = int(np.int64(utf8[unsigned(at)]))
    if point < 0x80:
        return point, at + 1
    length = 2 if point < 0xE0 else 3 if point < 0xF0 else 4
    point &= 0xFF >> (length + 1)
    for i in range(1, length):
        point = point << 6 | int(np.int64(utf8[at + i])) & 0x3F
    return point, at + length


@kernel
def _code_words(splitter: Splitter, utf8: Any, codes: Floats) -> None:
    splitter.split(utf8)
    for word in range(splitter.count):
        codes[word] = splitter.code(word)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.splitter, self.codes = Splitter(), np.empty(MAX_WORDS)


_own = _PerThread()


def words_of(text: str, wanted: Container[float] | None = None) -> dict[float, str]:
    """The words of a text by their codes, or nothing if it is one category.

    >>> list(words_of("Don't PANIC, don't!").values())
    ['dont', 'panic']
    >>> list(words_of("東京都に").values())
    ['東京', '京都', '都に']
    """
    if text.isascii() and text.isprintable() and " " not in text:
        return {}
    if not text.isascii():
        CHARACTERS.learn(text)
    splitter, starts, ends = _own.splitter, _own.splitter.starts, _own.splitter.ends
    _code_words(splitter, np.frombuffer(text.encode(), np.uint8), _own.codes)
    folded = splitter.folded[: splitter.filled].tobytes()
    return {
        code: unicodedata.normalize("NFC", folded[starts[word] : ends[word]].decode())
        for word, code in enumerate(_own.codes[: splitter.count].tolist())
        if wanted is None or code in wanted
    }
