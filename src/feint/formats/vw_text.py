"""The syntax of one line of Vowpal Wabbit's text format: `label tag|namespace feature:value`."""

import math
from itertools import repeat
from typing import Any, NamedTuple

from feint.formats.messages import quoted

WORDS = "words"


class Line(NamedTuple):
    number: int
    label: list[str]
    tag: str | None
    features: str | None  # the text after the first bar


def split_line(number: int, text: str) -> Line:
    head, bar, features = text.partition("|")
    label = head.split()
    # The last word is a tag if it is quoted or touches the bar.
    tagged = label and (label[-1].startswith("'") or (bar and not head[-1].isspace()))
    if tagged and label == ["shared"]:
        tagged = False
    tag = label.pop().removeprefix("'") if tagged else None
    return Line(number, label, tag, features if bar else None)


def number(text: str, what: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"the {what} is {quoted(text)}. Write a finite number.")
    return value


def parse_features(text: str | None) -> dict[str, Any]:
    """The features as the mapping that one would pass to `decide`.

    >>> parse_features("user age:31 city=Oslo new | price:2 price:1")
    {'user': {'age': 31.0, 'city': 'Oslo', 'words': ['new']}, 'price': 3.0}
    """
    context: dict[str, Any] = {}
    for part in (text or "").split("|"):
        words = part.split()
        if not words:
            continue
        space, scale = context, 1.0
        if not part[0].isspace():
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
                amount = float(value or 0) * scale
            except ValueError:
                _add_category(space, name, value)
                continue
            if not name:
                name, position = f"#{position}", position + 1
            if amount - amount:
                raise ValueError(f"the feature {quoted(word)} is not finite. Correct or remove it.")
            name = _free(space, name, float)
            space[name] = space.get(name, 0.0) + amount
    return context


def _plain_numbers(words: list[str]) -> dict[str, float] | None:
    """The usual case at speed: each word is a name of its own with a finite number."""
    try:
        numbers = {
            name: float(text) + 0.0 for name, _, text in map(str.partition, words, repeat(":"))
        }
    except ValueError:
        return None
    usual = len(numbers) == len(words) and "" not in numbers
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
