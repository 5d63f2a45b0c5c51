"""One compiled pass over a context's own dicts and lists, which copies it and lists its entries.

It knows a few exact types. At any other, or past a limit, it gives up, and `plain` takes over.
"""

import math
from typing import Any

import numpy as np

from feint.compiled import Floats, Ints, Ints2, Part, kernel
from feint.compiled import objects as py
from feint.compiled.bits import unsigned
from feint.features.keys import (
    MAX_DEPTH,
    MAX_FEATURES,
    ROOT,
    child_key,
    text_code,
    vector_key,
)

NUMPY_NUMBERS = (np.float64, np.float32, np.int64, np.int32, np.bool_)
_TYPES = (float, str, int, bool, type(None), dict, list, tuple, np.ndarray, *NUMPY_NUMBERS)
FLOAT, STR, INT, BOOL, NONE, DICT, LIST, TUPLE, ARRAY, NUMPY = range(10)
NUMBER, MISSING, TEXT, OTHER = 1, 2, 4, 8


class Walker(Part):
    """An *item* is one entry, or a whole vector, whose value is then its start in `elements`."""

    types: Ints
    cells: Ints  # What C functions write their answers to.
    pending: Ints2  # Containers still to visit: address, key and depth.
    recent: Ints2  # By item: a name, which is kept alive, with its parent's key and its own.
    item_keys: Ints
    item_values: Floats
    item_lengths: Ints
    elements: Floats
    order: Ints  # Of the items by key. Contexts tend to repeat it, so it is kept.
    keys: Ints
    values: Floats
    none: int
    waiting: int
    items: int
    ordered: int
    filled: int
    room: int
    number: float
    owned: bool
    strange: bool
    busy: bool  # Copying can run a finaliser, and so another thread.

    def __init__(self) -> None:
        self.types, self.cells = np.array(list(map(id, _TYPES))), np.zeros(4, np.int64)
        self.none, self.recent = id(None), np.zeros((4096, 3), np.int64)
        self.pending = np.empty((MAX_FEATURES + 1, 3), np.int64)
        for name in ("item_keys", "item_lengths", "order", "keys"):
            setattr(self, name, np.empty(MAX_FEATURES + 1, np.int64))
        for name in ("item_values", "elements", "values"):
            setattr(self, name, np.empty(MAX_FEATURES + 1))

    def let_go(self) -> None:
        """Release the names that it holds, before it is dropped."""
        for name in self.recent[self.recent[:, 0] != 0, 0].tolist():
            py.release(name)

    @kernel
    def read(self, context: Any, owned: bool) -> tuple[bytes, bytes, Any]:
        """The keys, the values and a copy, or None for the copy on giving up.

        An `owned` context comes from `plain`. It needs no copy, and may hold arrays.
        """
        count = copy = 0
        if not self.busy:
            self.busy, self.owned, self.strange, self.room = True, owned, False, MAX_FEATURES
            self.waiting = self.items = self.filled = 0
            copy = self._enter(py.address_of(context), ROOT, 0)
            while self.waiting and not self.strange:
                self.waiting -= 1
                container, key, depth = self.pending[self.waiting]
                if py.type_of(container) == self.types[DICT]:
                    self._mapping(container, key, depth + 1)
                else:
                    self._sequence(container, key, depth + 1)
            if self.strange:
                py.release(copy)
                copy = 0
            else:
                self._sort()
                count = self._lay_out()
            self.busy = False
        if copy == 0:
            copy = self.none
            py.retain(copy)
        return py.as_bytes(self.keys, count), py.as_bytes(self.values, count), py.hand_over(copy)

    @kernel
    def _enter(self, container: int, key: int, depth: int) -> int:
        """Put a container in line. Returns a new reference to its copy, or 0."""
        kind, types, copy = py.type_of(container), self.types, 0
        is_array = kind == types[ARRAY] and self.owned
        if is_array or kind == types[DICT] or kind == types[LIST] or kind == types[TUPLE]:
            length = py.length_of(container)
            # Its place in its parent was counted there, and goes to its first entry.
            self.room -= length - (1 if depth and length else 0)
            if self.room >= 0 and depth < MAX_DEPTH:
                if self.owned:
                    py.retain(container)
                    copy = container
                else:
                    is_dict = kind == types[DICT]
                    copy = py.copy_dict(container) if is_dict else py.copy_to_list(container)
            if copy and py.length_of(copy) != length:  # Another thread is changing it.
                py.release(copy)
                copy = 0
        if copy == 0:
            self._give_up()
        elif is_array:
            numbers = py.floats_at(py.array_start(copy), length)
            for i in range(length):
                self.elements[self.filled + i] = numbers[i]
            self._add_vector(key, length)
        else:
            line = self.pending[self.waiting]
            line[0], line[1], line[2] = copy, key, depth
            self.waiting += 1
        return copy

    @kernel
    def _mapping(self, mapping: int, key: int, depth: int) -> None:
        cells, at = self.cells, py.start_of(self.cells)
        cells[0] = 0
        while py.next_in_dict(mapping, at, at + 8, at + 16):
            name, value = cells[1], cells[2]
            copy = self._entry(value, self._key_of(name, key), depth)
            if copy:
                if py.set_in_dict(mapping, name, copy):
                    self._give_up()
                py.release(copy)

    @kernel
    def _sequence(self, items: int, key: int, depth: int) -> None:
        """Numbers are a vector, and texts are tags. In any other list, places count as names."""
        length, sorts = py.length_of(items), 0
        for i in range(length):
            sorts |= self._classify(py.list_item(items, i))
            self.elements[self.filled + i] = self.number
        if not sorts & (TEXT | OTHER):
            self._add_vector(key, length)
            return
        for i in range(length):
            place = child_key(key, i) if sorts & (NUMBER | OTHER) else key
            copy = self._entry(py.list_item(items, i), place, depth)
            if copy:
                py.give_to_list(items, i, copy)

    @kernel
    def _entry(self, value: int, key: int, depth: int) -> int:
        """Add a value. If it is a container, returns what `_enter` does."""
        sort = self._classify(value)
        if sort == OTHER:
            return self._enter(value, key, depth)
        item = unsigned(self.items)
        self.item_keys[item], self.item_values[item] = key + (sort == TEXT), self.number
        self.items += 1
        return 0

    @kernel
    def _add_vector(self, key: int, length: int) -> None:
        item = self.items
        self.item_keys[item], self.item_values[item] = vector_key(key), self.filled
        self.item_lengths[item] = length
        self.items, self.filled = item + 1, self.filled + length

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
        recent = self.recent[self.items & 4095]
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
        digits = py.text_of(name) if kind == self.types[INT] else 0
        if digits == 0:
            return self._give_up()
        bits = self._text_code(digits)
        py.release(digits)
        return bits

    @kernel
    def _text_code(self, text: int) -> int:
        start = py.utf8_of(text, py.start_of(self.cells) + 24)
        return text_code(py.bytes_at(start, self.cells[3])) if start else self._give_up()

    @kernel
    def _give_up(self) -> int:
        py.clear_error()
        self.strange = True
        return 0

    @kernel
    def _precedes(self, one: int, other: int) -> bool:
        keys, values, a, b = self.item_keys, self.item_values, unsigned(one), unsigned(other)
        return keys[a] < keys[b] or (keys[a] == keys[b] and values[a] < values[b])  # type: ignore[no-any-return]

    @kernel
    def _sort(self) -> None:
        """Shell's sort, unless the last context's order fits."""
        order, count, gap = self.order, self.items, 0
        if count != self.ordered:
            for i in range(count):
                order[i] = i
        self.ordered = count
        for i in range(1, count):
            if self._precedes(order[i], order[i - 1]):
                gap = count
        while gap > 1:
            gap = gap * 5 // 13 | 1
            for i in range(gap, count):
                item, place = order[i], i
                while place >= gap and self._precedes(item, order[place - gap]):
                    order[place] = order[place - gap]
                    place -= gap
                order[place] = item

    @kernel
    def _lay_out(self) -> int:
        """Write the entries in order, with each tag once. Returns how many there are."""
        keys, values, count = self.keys, self.values, 0
        for item in self.order[: self.items]:
            key, value = self.item_keys[unsigned(item)], self.item_values[unsigned(item)]
            if key >= 0:
                elements = self.elements[int(value) : int(value) + self.item_lengths[item]]
                for i in range(len(elements)):
                    keys[count + i], values[count + i] = key + 2 * i, elements[i]
                count += len(elements)
            elif count == 0 or key != keys[count - 1] or value != values[count - 1]:
                keys[count], values[count] = key, value
                count += 1
        return count
