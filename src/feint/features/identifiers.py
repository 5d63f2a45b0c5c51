"""Tell the strings that may identify somebody from those that are safe to keep as names."""

import re
from functools import lru_cache

import numpy as np

from feint.compiled import Floats, Ints
from feint.features.words import words_of

_SMALLEST_ID = 4096.0
_ID_BITS = np.int64(-1 << 40)  # The sign, the exponent and 12 bits more.
_MOST_WORDS = 3
_MOST_CHARACTERS = 40
_PEOPLE = "user|customer|client|member|account|visitor|patient|employee|person|subscriber|session"
_PERSONAL_KEY = re.compile(
    rf"(^|_)(({_PEOPLE})_?(name|id|key|no)?|(first|last|full|sur|nick)_?name"
    r"|u?u?ids?|guid"
    r"|e?_?mail|(tele)?phone|msisdn|address|ip|ssn|iban|passport|login|password|token|cookie"
    r"|(phone|card|account|order)_?number)$|^name$"
)
_ADDRESS = re.compile(r"\S+@\S+|\S+://\S+")
_IDENTIFIER = re.compile(
    rf"\S@\S|://|(\d\D*){{5}}|[a-z]\d+[a-z]+\d|^({_PEOPLE}|u?id)[\W_]?\d", re.IGNORECASE
)


def is_identifier(text: str) -> bool:
    """By its shape: an address, five digits, digits among letters as in a hash, or `user17`."""
    return len(text) > 5 * _MOST_CHARACTERS or _IDENTIFIER.search(text) is not None


@lru_cache(1 << 10)
def is_personal(key: str) -> bool:
    """Whether a key such as `userId` or `email` says that its values are identifiers."""
    last = key.rpartition(".")[2]
    return bool(_PERSONAL_KEY.search(re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", last).lower()))


def is_sentence(text: str) -> bool:
    if len(text) > _MOST_CHARACTERS:
        return True
    words = len(words_of(text))
    return words > _MOST_WORDS or (words > 1 and text.rstrip()[-1] in ".!?\u3002\uff01\uff1f")


def without_addresses(text: str) -> str:
    if "@" not in text and "://" not in text:
        return text
    return " ".join("" if _ADDRESS.match(part[:256]) else part for part in text.split())


def without_ids(keys: Ints, values: Floats) -> Floats:
    """Entries' values, with the last digits of large whole numbers dropped."""
    large = np.abs(values) > _SMALLEST_ID
    if not large.any():
        return values
    ids, bits = large & (values == np.floor(values)) & (keys & 1 == 0), values.view(np.int64)
    return np.where(ids, bits & _ID_BITS, bits).view(float)
