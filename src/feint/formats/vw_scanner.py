"""The usual lines of a cb log, read straight into entries by one compiled pass.

A usual line is `action:cost:probability`, perhaps a tag, and features that need none of the rules
for clashing names, positions or namespace weights. Any other is left to `vw_text`, which gives
the same entries for a usual one.
"""

from typing import Any

import numpy as np

from feint.compiled import Floats, Ints, Part, kernel
from feint.compiled.bits import unsigned
from feint.features.items import Items
from feint.features.keys import ROOT, child_key, text_code
from feint.formats.offers import MOST_ACTIONS
from feint.formats.vw_text import WORDS
from feint.inputs import MAX_FEATURES

UNUSUAL, USUAL, TAGGED = range(3)
_TAB, _NEWLINE, _SPACE, _QUOTE, _PLUS, _MINUS, _POINT, _ZERO = b"\t\n '+-.0"
_COLON, _EQUALS, _E, _BAR = b":=e|"
_LOWER_CASE, _ASCII = 32, 128
_MOST_DIGITS = 18  # These fit an int64.
_EXACT_POWER = 22  # A float holds 10 to this power exactly.
_SEARCHED = 256  # A category's name is looked for among at most this many earlier features.


class VwScanner(Part):
    """By line: its `kinds` and its label. Entries are those of the usual lines, in their order."""

    bounds: Ints  # Where each line starts in `utf8`, and where the last one ends.
    kinds: Ints
    actions: Ints
    costs: Floats
    chances: Floats
    keys: Ints
    values: Floats
    starts: Ints
    items: Items
    spaces: Ints  # The keys of the line's namespaces.
    powers: Floats
    words_code: int
    number: float

    def __init__(self) -> None:
        self.items, self.spaces = Items(), np.empty(_SEARCHED, np.int64)
        self.powers = np.array([float(10**power) for power in range(_EXACT_POWER + 1)])
        self.words_code = text_code(np.frombuffer(WORDS.encode(), np.uint8))

    def scan(self, block: str, labels_only: bool = False) -> None:
        """Every line of `block` ends in a newline."""
        self.utf8 = block.encode()
        text = np.frombuffer(self.utf8, np.uint8)
        self.bounds = np.r_[0, np.flatnonzero(text == _NEWLINE) + 1]
        lines = len(self.bounds) - 1
        self.kinds, self.actions = np.zeros((2, lines), np.int64)
        self.costs, self.chances = np.zeros((2, lines))
        self.starts = np.zeros(lines + 1, np.int64)
        # A feature takes two bytes or more. Pages that stay unused take no memory.
        self.keys, self.values = np.empty(len(text) // 2, np.int64), np.empty(len(text) // 2)
        self._lines(text, labels_only)

    def line(self, index: int) -> str:
        return self.utf8[self.bounds[index] : self.bounds[index + 1] - 1].decode()

    @kernel
    def _lines(self, text: Any, labels_only: bool) -> None:
        usual = 0
        for line in range(len(self.kinds)):
            bar = self._label(text, self.bounds[line], line)
            if bar >= 0 and labels_only:
                continue
            if bar >= 0 and self._features(text, bar) >= 0 and not self._has_clash():
                first = self.starts[usual]
                usual += 1
                count = self.items.lay_out(self.keys[first:], self.values[first:])
                self.starts[usual] = first + count
            else:
                self.kinds[line] = UNUSUAL

    @kernel
    def _label(self, text: Any, at: int, line: int) -> int:
        """Returns where the first bar is, or -1. So do the others for an unusual line."""
        action, first = 0, at
        while _ZERO <= text[at] <= _ZERO + 9 and action <= MOST_ACTIONS:
            action, at = 10 * action + int(np.int64(text[at])) - _ZERO, at + 1
        if text[first] == _ZERO or action == 0 or action > MOST_ACTIONS or text[at] != _COLON:
            return -1
        at = self._number(text, at + 1)
        if at < 0 or text[at] != _COLON:
            return -1
        self.actions[line], self.costs[line] = action, self.number
        at = self._number(text, at + 1)
        if at < 0 or text[at] != _SPACE or self.number <= 0 or self.number > 1:
            return -1
        while text[at] == _SPACE:
            at += 1
        self.chances[line], self.kinds[line] = self.number, USUAL if text[at] == _BAR else TAGGED
        quoted = text[at] == _QUOTE
        while text[at] > _SPACE and text[at] != _BAR:
            at += 1
        while quoted and text[at] == _SPACE:
            at += 1
        return at if text[at] == _BAR else -1

    @kernel
    def _features(self, text: Any, at: int) -> int:
        """Returns where the line ends."""
        items, space, spaces = self.items, ROOT, 0
        items.count = items.filled = 0
        while text[unsigned(at)] != _NEWLINE:
            byte = text[unsigned(at)]
            if byte == _SPACE or byte == _TAB:  # noqa: SIM109
                at += 1
                continue
            start = at + 1 if byte == _BAR else at
            at = _name_end(text, start)
            last = text[unsigned(at)]
            if byte == _BAR:
                code = text_code(text[start:at])
                if last == _COLON or code == self.words_code or spaces == _SEARCHED:
                    return -1
                space = self.spaces[spaces] = child_key(ROOT, code) if at > start else ROOT
                spaces += at > start
            elif at == start or items.count == MAX_FEATURES - _SEARCHED - 1:
                return -1
            elif last == _COLON:
                code = text_code(text[start:at])
                at = self._number(text, at + 1)
                if at < 0 or code == self.words_code or (text[at] > _SPACE and text[at] != _BAR):
                    return -1
                items.add(child_key(space, code), self.number)
            elif not self._word(text[start:at], space):
                return -1
        for key in self.spaces[:spaces]:
            for item in range(items.count):
                if items.keys[item] & -2 == key:
                    return -1
        return at

    @kernel
    def _word(self, word: Any, space: int) -> bool:
        """A category `name=value`, or a tag, as a category also is once its name is taken."""
        items, equals = self.items, len(word)
        for i in range(len(word)):
            equals = min(equals, i) if word[i] == _EQUALS else equals
            if word[i] >= _ASCII:  # It may be read as several words.
                return False
        if 0 < equals < len(word) - 1:
            code = text_code(word[:equals])
            key, taken = child_key(space, code), False
            for item in range(min(items.count, _SEARCHED)):
                taken |= items.keys[item] & -2 == key
            if not taken:
                items.lengths[items.count] = 1  # It is the only entry of its key.
                items.add(key + 1, float(text_code(word[equals + 1 :])))
                return bool(code != self.words_code)
        items.lengths[items.count] = 0
        items.add(child_key(space, self.words_code) + 1, float(text_code(word)))
        return True

    @kernel
    def _has_clash(self) -> bool:
        """Sort the items, and say whether two that are not tags have one name."""
        items = self.items
        items.sort()
        for i in range(1, items.count):
            item = items.order[i]
            key, before = items.keys[unsigned(item)], items.keys[unsigned(items.order[i - 1])]
            if (key ^ before) & -2 == 0 and (key & 1 == 0 or items.lengths[item]):
                return True
        return False

    @kernel
    def _number(self, text: Any, at: int) -> int:
        """Leave a decimal number in `number`. Returns where it ends."""
        sign = -1.0 if text[unsigned(at)] == _MINUS else 1.0
        at += sign < 0 or text[unsigned(at)] == _PLUS
        first, point, whole = at, -1, 0
        while True:
            digit = int(np.int64(text[unsigned(at)])) - _ZERO
            if 0 <= digit <= 9 and whole < 10 ** (_MOST_DIGITS - 1):
                whole = 10 * whole + digit
            elif digit == _POINT - _ZERO and point < 0:
                point = at
            else:
                break
            at += 1
        if at - first == (point >= 0):
            return -1
        power = point + 1 - at if point >= 0 else 0
        if text[unsigned(at)] | _LOWER_CASE == _E:
            step = -1 if text[at + 1] == _MINUS else 1
            first = at = at + 1 + (step < 0 or text[at + 1] == _PLUS)
            exponent = 0
            while _ZERO <= text[at] <= _ZERO + 9 and at < first + 3:
                exponent, at = 10 * exponent + int(np.int64(text[at])) - _ZERO, at + 1
            power += step * exponent if at > first else 2 * _EXACT_POWER - power
        if abs(power) > _EXACT_POWER or (power > 0 and whole > 2**53):
            return -1
        scale = self.powers[unsigned(abs(power))]
        self.number = sign * (whole * scale if power > 0 else _quotient(whole, scale))
        return at


@kernel
def _name_end(text: Any, at: int) -> int:
    byte = text[unsigned(at)]
    while byte > _SPACE and byte != _COLON and byte != _BAR:
        at += 1
        byte = text[unsigned(at)]
    return at


@kernel
def _quotient(whole: int, divisor: float) -> float:
    """Rightly rounded even if a float cannot hold `whole`, by Dekker's exact product."""
    rough = float(whole) / divisor
    if whole <= 2**53:
        return rough
    a, b, product = _upper_half(rough), _upper_half(divisor), rough * divisor
    error = (a * b - product + a * (divisor - b) + (rough - a) * b) + (rough - a) * (divisor - b)
    return rough + (float(whole - int(product)) - error) / divisor


@kernel
def _upper_half(number: float) -> float:
    scaled = number * (2.0**27 + 1)
    return scaled - (scaled - number)
