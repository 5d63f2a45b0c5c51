"""Names as 64-bit keys, the same in every process.

A context becomes entries, each a key and a value. An even key is a number's. An odd key is a
category's, and its value is the category's code. A missing value is NaN.
"""

import math
from functools import lru_cache
from hashlib import blake2b

import numpy as np

from feint.compiled import kernel
from feint.compiled.bits import mix

MAX_FEATURES = 100_000
MAX_DEPTH = 16
ROOT = 0


def text_key(text: str) -> int:
    digest = blake2b(str.encode(text, errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


@lru_cache(maxsize=1 << 15)
def child_key(parent: int, name: str) -> int:
    """The key of the number at `name` inside `parent`. A category there has that key plus 1."""
    return text_key(f"{parent}/{name}") & -2


@lru_cache(maxsize=1 << 14)
def action_key(action: str | int) -> int:
    return text_key(f"s{action}" if isinstance(action, str) else f"i{action}")


@lru_cache(maxsize=64)
def vector_keys(parent: int, length: int) -> bytes:
    start = np.uint64(child_key(parent, "[]") % 2**64)
    return (start + 2 * np.arange(length, dtype=np.uint64)).tobytes()


@lru_cache(maxsize=1 << 12)
def category_code(category: str | None) -> float:
    """52 bits of the text's hash, which a float holds exactly. Raises TypeError for other types."""
    if category is None or category != category:
        return math.nan
    return float(text_key(category) >> 12)


@kernel
def feature_key(key: int, value: float) -> int:
    """What an entry is known by: a number by its place, a category by its place and its code."""
    return mix(key ^ int(value) * 2) | 1 if key & 1 else key
