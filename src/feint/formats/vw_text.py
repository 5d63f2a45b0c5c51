"""The syntax of one line of Vowpal Wabbit's text format: `label tag|namespace feature:value`."""

import math
import re
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

from feint.formats.messages import quoted
from feint.formats.offers import MOST_ACTIONS
from feint.formats.sheet import whole_number

WORDS = "words"
_BLANKS = " \t\r\n"  # No other white space parts words.
_WORD = re.compile(f"[^{_BLANKS}]+")
_ROUNDING = 1e-5  # VW adds up probabilities in single precision.


class Line(NamedTuple):
    number: int
    label: list[str]
    tag: str | None
    features: str | None  # the text after the first bar


def split_words(text: str) -> list[str]:
    return text.split() if text.rstrip("\n").isprintable() else _WORD.findall(text)


def split_line(number: int, text: str) -> Line:
    head, bar, features = text.partition("|")
    label = split_words(head)
    # The last word is a tag if it is quoted or touches the bar.
    tagged = label and (label[-1].startswith("'") or (bar and head[-1] not in _BLANKS))
    if tagged and label == ["shared"]:
        tagged = False
    tag = label.pop().removeprefix("'") if tagged else None
    return Line(number, label, tag, features if bar else None)


def _is_plain(text: str) -> bool:
    """Python would also read `10_20`, and the digits of other scripts, as numbers."""
    return "_" not in text and text.isascii() and text.isprintable()


def _float(text: str) -> float:
    return float(text if _is_plain(text) else "")


def capped(probability: float) -> float:
    return 1.0 if 1 < probability <= 1 + _ROUNDING else probability


def number(text: str, what: str) -> float:
    try:
        value = _float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"the {what} is {quoted(text)}. Write a finite number.")
    return value


@lru_cache(1024)
def observed(*label: str) -> tuple[str, float, float]:
    """The action, reward and probability of the entry that was observed."""
    complete = [parts for entry in label if len(parts := entry.split(":")) == 3]
    if not complete:
        raise ValueError(f"the label is {quoted(' '.join(label))}. Write action:cost:probability.")
    chances = [number(parts[2], "probability") for parts in complete]
    at = next((at for at, chance in enumerate(chances) if chance > 0), 0)
    return complete[at][0], 0.0 - number(complete[at][1], "cost"), capped(chances[at])


@lru_cache(1024)
def action_number(text: str) -> int:
    action = whole_number(text)
    if not isinstance(action, int) or not 1 <= action <= MOST_ACTIONS:
        raise ValueError(
            f"the action is {quoted(text)}, but cb actions are numbered from 1 to "
            f"{MOST_ACTIONS:,}. Renumber the actions."
        )
    return action


def parse_features(text: str | None) -> dict[str, Any]:
    """The features as the mapping that one would pass to `decide`.

    >>> parse_features("user age:31 city=Oslo new | price:2 price:1")
    {'user': {'age': 31.0, 'city': 'Oslo', 'words': ['new']}, 'price': 3.0}
    """
    context: dict[str, Any] = {}
    for part in (text or "").split("|"):
        words = split_words(part)
        if not words:
            continue
        space, scale = context, 1.0
        if part[0] not in _BLANKS:
            name, colon, weight = words.pop(0).partition(":")
            scale = number(weight, "namespace's weight") if colon else 1.0
            space = _slot(context, name, dict) if name else context
        if scale == 1 and not space and (numbers := _plain_numbers(words)):
            space |= numbers
            continue
        position = 0
        for word in words:
            name, colon, value = word.partition(":")
            if not colon:
                if scale == 1:
                    _add_word(space, word)
                    continue
                value = "1"
            try:
                amount = _float(value or "0") * scale
            except ValueError:
                _add_category(space, name, value)
                continue
            if not name:
                name, position = f"#{position}", position + 1
            if math.isnan(amount):  # As in VW, it is missing.
                continue
            if math.isinf(amount):
                raise ValueError(f"the feature {quoted(word)} is not finite. Correct or remove it.")
            name = _free(space, name, float)
            space[name] = space[name] + amount if name in space else amount
    return context


def _plain_numbers(words: list[str]) -> dict[str, float] | None:
    """The usual case at speed: each word is a name of its own with a finite number."""
    if not words:
        return None
    names, _, texts = zip(*map(str.partition, words, repeat(":")), strict=True)
    try:
        numbers = dict(zip(names, map(float, texts), strict=True))
    except ValueError:
        return None
    usual = len(numbers) == len(words) and "" not in numbers and _is_plain("".join(texts))
    return numbers if usual and math.isfinite(sum(numbers.values())) else None


def _add_word(space: dict[str, Any], word: str) -> None:
    name, equals, value = word.partition("=")
    if equals and name and value:
        _add_category(space, name, value)
    else:
        _slot(space, WORDS, list).append(word)


def _add_category(space: dict[str, Any], name: str, value: str) -> None:
    if name in space:
        _slot(space, WORDS, list).append(f"{name}={value}")
    else:
        space[name] = value


def _free(space: dict[str, Any], name: str, kind: type) -> str:
    """The name, primed if it already stands for another kind of thing."""
    while name in space and not isinstance(space[name], kind):
        name += "'"
    return name


def _slot(space: dict[str, Any], name: str, kind: type) -> Any:
    return space.setdefault(_free(space, name, kind), kind())
