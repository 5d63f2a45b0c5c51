"""What each Unicode character does in a text, in a table that kernels can read.

The table is filled a page at a time, as characters are first met.
"""

import re
import unicodedata
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from feint.compiled import Part
from feint.compiled.fields import ArrayKind, scratch_zeros

Bytes = Annotated[NDArray[np.uint8], ArrayKind("uint8", 1)]
Bytes2 = Annotated[NDArray[np.uint8], ArrayKind("uint8", 2)]

UNKNOWN, SPACE, PUNCTUATION, IGNORED, MARK, DIGIT, LETTER, UNSPACED, SYMBOL = range(9)
LONGEST_FOLD = 15
_PAGE = 128
_CODE_POINTS = 0x110000
_KINDS = {"L": LETTER, "M": MARK, "N": DIGIT, "Z": SPACE, "Cf": IGNORED, "So": SYMBOL}
# Apostrophes, the Arabic letter that stretches a word, and variation selectors.
_IGNORED = re.compile("['\u2019\u0640\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_ZERO_WIDTH_SPACE = "\u200b"
# Scripts that put no space between words, as the names of their characters begin.
_UNSPACED = re.compile(
    "CJK|IDEOGRAPHIC|HIRAGANA|KATAKANA|BOPOMOFO|YI |THAI|LAO|KHMER|MYANMAR|TIBETAN|TAI |NEW TAI"
    "|JAVANESE|BALINESE"
)


def _kind(character: str, folded: str) -> int:
    if character.isspace() or character == _ZERO_WIDTH_SPACE:
        return SPACE
    if _IGNORED.match(character):
        return IGNORED
    category = unicodedata.category(character)
    kind = _KINDS.get(category) or _KINDS.get(category[0], PUNCTUATION)
    if kind == LETTER and unicodedata.combining(folded[0]):  # Half-width kana's voicing marks.
        return MARK
    return UNSPACED if kind == LETTER and _UNSPACED.match(unicodedata.name(folded[0], "")) else kind


class Characters(Part):
    """By code point, the kind, and the folded form: its length, and then its UTF-8.

    Folding removes case and decomposes, so that equivalent spellings have the same bytes.
    """

    kinds: Bytes
    folds: Bytes2

    def __init__(self) -> None:
        self.kinds = scratch_zeros([_CODE_POINTS], np.uint8)
        self.folds = scratch_zeros([_CODE_POINTS, 1 + LONGEST_FOLD], np.uint8)
        self.learn("a")

    def learn(self, text: str) -> None:
        """Threads need no lock: all write the same, and a kind only after its fold."""
        for page in {ord(character) // _PAGE for character in set(text)}:
            points = range(page * _PAGE, (page + 1) * _PAGE)
            for point in points if self.kinds[points[-1]] == UNKNOWN else ():
                character = chr(point)
                folded = unicodedata.normalize("NFKD", character).casefold()
                utf8 = folded.encode(errors="replace")
                utf8 = utf8 if len(utf8) <= LONGEST_FOLD else character.encode()
                self.folds[point, : 1 + len(utf8)] = len(utf8), *utf8
                self.kinds[point] = _kind(character, folded)


CHARACTERS = Characters()
