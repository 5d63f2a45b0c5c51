"""One compiled pass over a context's own dicts and lists, which copies it and lists its entries.

It knows a few exact types. At any other, or past a limit, it gives up, and `Copier` takes over.
"""

import math
from typing import Any

import numpy as np

from feint.compiled import Floats, Ints, Ints2, Part, kernel
from feint.compiled import objects as py
from feint.features.items import Items
from feint.features.keys import ROOT, child_key, text_code, vector_key, words_key
from feint.features.words import UNKNOWN_CHARACTER, Splitter, may_have_words
from feint.inputs import MAX_DEPTH, MAX_FEATURES

NUMPY_NUMBERS = (np.float64, np.float32, np.int64, np.int32, np.bool_)
_TYPES = (float, str, int, bool, type(None), dict, list, tuple, np.ndarray, *NUMPY_NUMBERS)
FLOAT, STR, INT, BOOL, NONE, DICT, LIST, TUPLE, ARRAY, NUMPY = range(10)
NUMBER, MISSING, TEXT, OTHER = 1, 2, 4, 8
# A borrowed context is read where it lies, which is safe as long as no Python runs meanwhile.
COPIED, OWNED, BORROWED = range(3)


class Walker(Part):
    items: Items
    splitter: Splitter
    types: Ints
    cells: Ints  # What C functions write their answers to.
    pending: Ints2  # Containers still to visit: address, key and depth.
    texts: Ints2  # Strings that may have words: their UTF-8's address and length, and their key.
    recent: Ints2  # By visit: a name, which is kept alive, with its parent's key and its own.
    keys: Ints
    values: Floats
    none: int
    doubles: int  # The dtype's address, as is the next.
    singles: int
    waiting: int
    text_count: int
    utf8: int  # The address of the latest string's UTF-8.
    visits: int
    room: int
    number: float
    mode: int
    strange: bool
    busy: bool  # Copying can run a finaliser, and so another thread.

    def __init__(self) -> None:
        self.types, self.cells = np.array(list(map(id, _TYPES))), np.zeros(4, np.int64)
        self.none, self.doubles, self.singles = map(id, (None, np.dtype("d"), np.dtype("f")))
        self.items, self.recent = Items(), np.zeros((4096, 3), np.int64)
        self.pending, self.texts = np.empty((2, MAX_FEATURES + 1, 3), np.int64)
        self.splitter = Splitter()
        self.keys, self.values = np.empty(MAX_FEATURES + 1, np.int64), np.empty(MAX_FEATURES + 1)

    def let_go(self) -> None:
        """Release the names that it holds, before it is dropped."""
        for name in self.recent[self.recent[:, 0] != 0, 0].tolist():
            py.release(name)

    @kernel
    def read(self, context: Any, owned: bool) -> tuple[bytes, bytes, Any]:
        """The keys, the values and a copy, or None for the copy on giving up.

        An `owned` context comes from `Copier`, and needs no copy.
        """
        copy = self.walk(py.address_of(context), OWNED if owned else COPIED)
        count = self.items.lay_out(self.keys, self.values) if copy else 0
        if owned or copy == 0:
            copy = copy if copy else self.none
            py.retain(copy)
        return py.as_bytes(self.keys, count), py.as_bytes(self.values, count), py.hand_over(copy)

    @kernel
    def walk(self, context: int, mode: int) -> int:
        """Fill and sort `items`. Returns what `_enter` does."""
        if self.busy:
            return 0
        self.busy, self.mode, self.strange, self.room = True, mode, False, MAX_FEATURES
        self.waiting = self.text_count = self.visits = self.items.count = self.items.filled = 0
        copy = self._enter(context, ROOT, 0)
        while self.waiting and not self.strange:
            self.waiting -= 1
            container, key, depth = self.pending[self.waiting]
            if py.type_of(container) == self.types[DICT]:
                self._mapping(container, key, depth + 1)
            else:
                self._sequence(container, key, depth + 1)
        if self.text_count and not self.strange:
            self._add_words()
        if self.strange:
            py.release(copy if mode == COPIED else 0)
            copy = 0
        else:
            self.items.sort()
        self.busy = False
        return copy

    @kernel
    def _add_words(self) -> None:
        """A context that its words would take past the limit is read without any of them."""
        items, splitter, before = self.items, self.splitter, self.items.count
        for text in range(self.text_count):
            start, length, key = self.texts[text]
            count = splitter.split(py.bytes_at(start, length))
            if count == UNKNOWN_CHARACTER:
                self._give_up()
                return
            self.room -= count
            if self.room < 0:
                items.count = before
                return
            for word in range(count):
                items.add(words_key(key), splitter.codes[word])

    @kernel
    def _enter(self, container: int, key: int, depth: int) -> int:
        """Put a container in line. Returns it, or a new reference to its copy, or 0."""
        kind, types, copy = py.type_of(container), self.types, 0
        is_array = kind == types[ARRAY] and self._takes_array(container, depth)
        if is_array or kind == types[DICT] or kind == types[LIST] or kind == types[TUPLE]:
            length = py.length_of(container)
            # Its place in its parent was counted there, and goes to its first entry.
            self.room -= length - (1 if depth and length else 0)
            if self.room >= 0 and depth < MAX_DEPTH:
                copy = self._copy(container, length) if self.mode == COPIED else container
        if copy == 0:
            self._give_up()
        elif is_array:
            self._array(copy, key, length)
        else:
            line = self.pending[self.waiting]
            line[0], line[1], line[2] = copy, key, depth
            self.waiting += 1
        return copy

    @kernel
    def _copy(self, container: int, length: int) -> int:
        kind = py.type_of(container)
        if kind == self.types[DICT]:
            copy = py.copy_dict(container)
        else:
            is_array = kind == self.types[ARRAY]
            copy = py.copy_array(container) if is_array else py.copy_to_list(container)
        if copy and py.length_of(copy) != length:  # Another thread is changing it.
            py.release(copy)
            return 0
        return copy  # type: ignore[no-any-return]

    @kernel
    def _takes_array(self, array: int, depth: int) -> bool:
        """A context that is one array has a cheaper copy than this walk would make."""
        if self.mode == OWNED:
            return True
        dtype = py.vector_type(array)
        size = 8 if dtype == self.doubles else 4 if dtype == self.singles else 0
        return size > 0 and py.vector_stride(array) == size and (depth > 0 or self.mode != COPIED)

    @kernel
    def _array(self, array: int, key: int, length: int) -> None:
        elements, start = self.items.elements[self.items.filled :], py.array_start(array)
        if py.vector_type(array) == self.singles:
            singles = py.singles_at(start, length)
            for i in range(length):
                elements[i] = singles[i]
        else:
            doubles = py.floats_at(start, length)
            for i in range(length):
                elements[i] = doubles[i]
        self.items.add_vector(vector_key(key), length)

    @kernel
    def _mapping(self, mapping: int, key: int, depth: int) -> None:
        cells, at = self.cells, py.start_of(self.cells)
        cells[0] = 0
        while not self.strange and py.next_in_dict(mapping, at, at + 8, at + 16):
            name, value = cells[1], cells[2]
            copy = self._entry(value, self._key_of(name, key), depth)
            if copy:
                if py.set_in_dict(mapping, name, copy):
                    self._give_up()
                py.release(copy)

    @kernel
    def _sequence(self, sequence: int, key: int, depth: int) -> None:
        """Numbers are a vector, and texts are tags. In any other list, places count as names."""
        length, sorts = py.length_of(sequence), 0
        elements = self.items.elements[self.items.filled :]
        for i in range(length):
            sorts |= self._classify(self._item(sequence, i))
            elements[i] = self.number
        if not sorts & (TEXT | OTHER):
            self.items.add_vector(vector_key(key), length)
            return
        for i in range(length):
            place = child_key(key, i) if sorts & (NUMBER | OTHER) else key
            copy = self._entry(self._item(sequence, i), place, depth)
            if copy:
                py.give_to_list(sequence, i, copy)

    @kernel
    def _item(self, sequence: int, i: int) -> int:
        if self.strange:  # Raising an error may have run Python.
            return self.none
        is_list = py.type_of(sequence) == self.types[LIST]
        return py.list_item(sequence, i) if is_list else py.tuple_item(sequence, i)  # type: ignore[no-any-return]

    @kernel
    def _entry(self, value: int, key: int, depth: int) -> int:
        """Add a value. If it is a container, returns any copy of it, to take its place."""
        sort = MISSING if self.strange else self._classify(value)
        if sort != OTHER:
            self.items.add(key + (sort == TEXT), self.number)
            if sort == TEXT and self.utf8 and may_have_words(py.bytes_at(self.utf8, self.cells[3])):
                line = self.texts[self.text_count]
                line[0], line[1], line[2] = self.utf8, self.cells[3], key + 1
                self.text_count += 1
            return 0
        copy = self._enter(value, key, depth)
        return copy if self.mode == COPIED else 0

    @kernel
    def _classify(self, value: int) -> int:
        """What sort of value this is. Its number, or its code, is left in `number`."""
        kind, types, number = py.type_of(value), self.types, math.nan
        if kind == types[FLOAT]:
            number = py.floats_at(value + py.HEADER, 1)[0]
        elif kind == types[STR]:
            self.number = self._text_code(value)
            return TEXT
        elif kind == types[INT] or kind == types[BOOL]:
            number = py.int_value(value)
            if number != number or (number == -1.0 and py.error_raised()):
                self._give_up()
        elif kind != types[NONE]:
            known = False
            for numpy_type in types[NUMPY:]:
                known |= kind == numpy_type
            if not known:
                return OTHER
            number = py.float_value(value)
        self.number = number
        return NUMBER if number == number else MISSING

    @kernel
    def _key_of(self, name: int, parent: int) -> int:
        recent = self.recent[self.visits & 4095]
        self.visits += 1
        if recent[0] == name and recent[1] == parent:
            return recent[2]  # type: ignore[no-any-return]
        key = child_key(parent, self._name_code(name))
        if not self.strange:
            py.retain(name)
            py.release(recent[0])
            recent[0], recent[1], recent[2] = name, parent, key
        return key

    @kernel
    def _name_code(self, name: int) -> int:
        """An integer is the same name as its digits, which is what JSON makes of it."""
        kind = py.type_of(name)
        if kind == self.types[STR]:
            return self._text_code(name)
        # Spelling it out can run a signal's handler.
        digits = py.text_of(name) if kind == self.types[INT] and self.mode != BORROWED else 0
        if digits == 0:
            return self._give_up()
        bits = self._text_code(digits)
        py.release(digits)
        return bits

    @kernel
    def _text_code(self, text: int) -> int:
        start = self.utf8 = py.utf8_of(text, py.start_of(self.cells) + 24)
        return text_code(py.bytes_at(start, self.cells[3])) if start else self._give_up()

    @kernel
    def _give_up(self) -> int:
        py.clear_error()
        self.strange = True
        return 0
