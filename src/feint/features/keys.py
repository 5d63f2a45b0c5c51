"""Names as 64-bit keys, the same in every process.

A context becomes entries, each a key and a value. An even key is a number's. An odd key is a
category's, and its value is the category's code. A missing value is NaN. A vector's keys go up in
twos, and are the only positive ones, so that in key order vectors come last. A text is a category,
and its words are further categories under `words_key`.
"""

from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np

from feint.compiled import kernel
from feint.compiled.bits import mix

ROOT = -2
CODE_BITS = 52  # With its sign. A float holds that exactly.
_WORDS = 2**60  # No name has this code.


@lru_cache(maxsize=1 << 14)
def action_key(action: str | int) -> int:
    text = "s" + action if isinstance(action, str) else f"i{int(action)}"  # An enum, by its value.
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


@kernel
def text_code(utf8: Any) -> int:
    """A hash of CODE_BITS bits."""
    bits, word = len(utf8) << 56 & (2**63 - 1), 0
    for i in range(len(utf8)):
        word = word << 8 | int(np.int64(utf8[i]))
        if i % 8 == 7:
            bits, word = mix(bits ^ word), 0
    return mix(bits ^ word) >> 64 - CODE_BITS


@kernel
def child_key(parent: int, name_code: int) -> int:
    """The key of a number inside `parent`. A category in the same place has that key plus 1."""
    return -2 - (mix(parent ^ name_code) & (2**62 - 2))


@kernel
def words_key(key: int) -> int:
    """The key of the words of the category that has this key."""
    return child_key(key, _WORDS) + 1


@kernel
def vector_key(place: int) -> int:
    return mix(place) & (2**62 - 2)


@kernel
def feature_key(key: int, value: float) -> int:
    """What an entry is known by: a number by its place, a category by its place and its code."""
    return mix(key ^ int(value) * 2) | 1 if key & 1 else key
