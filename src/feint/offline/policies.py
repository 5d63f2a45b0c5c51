"""What a policy given as an action, a distribution or a function would choose in each row."""

import reprlib
from array import array
from collections.abc import Callable, Iterable, Mapping
from itertools import repeat
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
from scipy.sparse import csr_array

from feint.formats import Offer
from feint.formats.log import not_offered
from feint.formats.table import Action
from feint.offline.choices import Choices
from feint.offline.merging import each_context
from feint.offline.rows import Rows

_TOLERANCE = 1e-4  # leaves room for single precision, and for six decimals


class Offered(tuple[Action, ...]):
    """A row's actions as a policy receives them. `features` maps each to its own, if logged."""

    features: Mapping[Action, Any]

    @classmethod
    def of(cls, offer: Offer) -> "Offered":
        offered = cls(offer.actions)
        offered.features = dict(zip(offer.actions, offer.features or (), strict=False))
        return offered


def fixed_action(rows: Rows, action: Action) -> Choices:
    """Always `action`, or an even draw in the rows that did not offer it."""
    if action not in rows.index:
        _refuse_unknown(action, rows.actions, rows.batch.source)
    return rows.even_among([(action,) if action in offer else offer for offer in rows.offers])


def fixed_distribution(rows: Rows, chances: Mapping[Action, float]) -> Choices:
    answers, which = _Answers(rows), rows.offer_of_row
    first_rows = [0] if which is None else np.unique(which, return_index=True)[1].tolist()
    for offer, row in enumerate(first_rows):
        answers.add(chances, offer, row)
    return answers.choices(which)


def from_function(rows: Rows, policy: Callable[[Any, Any], Any]) -> Choices:
    """Call `policy(context, actions)` on every row."""
    shared = rows.batch.offers or Offer(rows.offers[0])
    offered = map(Offered.of, shared) if isinstance(shared, list) else repeat(Offered.of(shared))
    offers: Iterable[int] = repeat(0) if rows.offer_of_row is None else rows.offer_of_row.tolist()
    answers = _Answers(rows)
    which: list[int] = []
    # For each offer: where each lone action was put, and the latest mapping with its place.
    lone: list[dict[Action, int]] = [{} for _ in rows.offers]
    latest: list[tuple[Any, int]] = [(object(), 0)] * len(rows.offers)
    given = map(policy, each_context(rows.batch.contexts), offered)
    for answer, offer in zip(given, offers, strict=False):
        if type(answer) is str or type(answer) is int:
            position = lone[offer].get(answer)
            if position is None:
                position = lone[offer][answer] = answers.add(answer, offer, len(which))
        elif type(answer) is dict and _equal(answer, latest[offer][0]):
            position = latest[offer][1]
        else:
            position = answers.add(answer, offer, len(which))
            if type(answer) is dict:
                latest[offer] = answer.copy(), position
        which.append(position)
    return answers.choices(np.array(which))


def _equal(first: Any, second: Any) -> bool:
    try:
        return bool(first == second)
    except ValueError:  # An array among the chances, which is refused when it is added.
        return False


class _Answers:
    """A policy's answers, checked and laid out as the rows of a sparse table."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._offers = [{action: rows.index[action] for action in offer} for offer in rows.offers]
        self._columns, self._chances, self._starts = array("q"), array("d"), array("q", [0])

    def add(self, answer: Any, offer: int, row: int) -> int:
        """Returns the answer's place in the table."""
        columns = self._offers[offer]
        if isinstance(answer, str | Integral) and not isinstance(answer, bool):
            answer = {answer: 1.0}
        try:
            chances = array("d", answer.values())
        except (AttributeError, TypeError):
            raise TypeError(
                f"{self._rows.batch.where(row)}: the policy returned {reprlib.repr(answer)}, but "
                "must return an action, or a mapping from action to probability."
            ) from None
        if not (abs(sum(chances) - 1) <= _TOLERANCE and min(chances) >= 0):
            raise ValueError(
                f"{self._rows.batch.where(row)}: the policy's probabilities {reprlib.repr(answer)} "
                f"sum to {sum(chances):.6g}, but each must be 0 or more and they must sum to 1."
            )
        if not answer.keys() <= columns.keys():
            answer = {action: chance for action, chance in answer.items() if chance}
            chances = array("d", answer.values())
            for action in answer.keys() - columns.keys():
                _refuse_unknown(action, list(columns), self._rows.batch.where(row))
        self._columns.extend(map(columns.__getitem__, answer))
        self._chances.extend(chances)
        self._starts.append(len(self._columns))
        return len(self._starts) - 2

    def choices(self, which: Any) -> Choices:
        parts = tuple(map(np.array, (self._chances, self._columns, self._starts)))
        table = csr_array(parts, shape=(len(self._starts) - 1, len(self._rows.actions)))
        table.data /= np.repeat(table.sum(axis=1), np.diff(table.indptr))
        return Choices(table, which if table.shape[0] > 1 else None)


def _refuse_unknown(action: Any, offered: list[Action], place: str) -> NoReturn:
    if any(str(other) == str(action) for other in offered):
        raise ValueError(f"{place}: in the policy's answer, {not_offered(action, offered)}")
    raise ValueError(
        f"{place}: the policy chose {action!r}, which is not among the log's actions "
        f"{reprlib.repr(offered)}. Correct the policy, or if the action was on offer, name it in "
        "read_log(actions=...)."
    )
