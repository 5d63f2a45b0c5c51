"""What a policy given as an action, a distribution or a function would choose in each row."""

import reprlib
from array import array
from collections.abc import Callable, Mapping
from itertools import chain, compress, islice, repeat
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from feint.formats import Offer
from feint.formats.log import not_offered
from feint.formats.table import Action, Integers
from feint.offline.choices import Choices
from feint.offline.merging import each_context
from feint.offline.rows import Rows

_TOLERANCE = 1e-4  # leaves room for single precision, and for six decimals
_ANSWERS_AT_ONCE = 8192
_NAMES = frozenset({str, int, np.str_, np.int64})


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
    which = rows.offer_of_row
    first_rows = np.zeros(1, int) if which is None else np.unique(which, return_index=True)[1]
    # One copy for each distinct offer is checked, and the first then stands for all.
    return Choices(_distributions(rows, [dict(chances)] * len(first_rows), first_rows)[:1])


def from_function(rows: Rows, policy: Callable[[Any, Any], Any]) -> Choices:
    """Call `policy(context, actions)` on every row."""
    shared = rows.batch.offers or Offer(rows.offers[0])
    offered = map(Offered.of, shared) if isinstance(shared, list) else repeat(Offered.of(shared))
    rounds = zip(each_context(rows.batch.contexts), offered, strict=False)
    # The table starts with a row for each lone action, and every mapping adds one.
    tables, height = [eye_array(len(rows.actions), format="csr")], len(rows.actions)
    which = np.empty(len(rows), int)
    for start in range(0, len(rows), _ANSWERS_AT_ONCE):
        answers = [
            answer if type(answer := policy(context, offer)) in _NAMES else _own(answer)
            for context, offer in islice(rounds, _ANSWERS_AT_ONCE)
        ]
        stop = start + len(answers)
        try:
            which[start:stop] = _columns(rows, answers, np.arange(start, stop))
        except TypeError:  # A mapping cannot be looked up.
            mappings = [{a: 1.0} if type(a) in _NAMES else a for a in answers]
            tables.append(_distributions(rows, mappings, np.arange(start, stop)))
            which[start:stop] = np.arange(height, height := height + len(answers))
    used = np.bincount(which, minlength=height) > 0
    table = vstack(tables, format="csr")[used]
    return Choices(table, (used.cumsum() - 1)[which] if table.shape[0] > 1 else None)


def _own(answer: Any) -> Any:
    """A plain copy, since a policy may fill the same mapping again. Anything else is in a list."""
    if type(answer) is dict or isinstance(answer, Mapping):
        return dict(answer)
    if isinstance(answer, str | Integral) and not isinstance(answer, bool):
        return str.__str__(answer) if isinstance(answer, str) else int(answer)
    return [answer]


def _columns(rows: Rows, actions: list[Any], at: Integers) -> Integers:
    """The index of each action, which the row `at` the same place must have offered."""
    columns = np.fromiter(map(rows.index.get, actions, repeat(-1)), int, len(actions))
    offers = None if rows.offer_of_row is None else rows.offer_of_row[at]
    known = (columns >= 0) & (Choices(rows.uniform.table, offers).of_actions(columns) > 0)
    if not known.all():
        first = int(known.argmin())
        offer = rows.offers[0 if offers is None else offers[first]]
        _refuse_unknown(actions[first], list(offer), rows.batch.where(at[first]))
    return columns


def _distributions(rows: Rows, answers: list[Any], at: Integers) -> csr_array:
    """Mappings, given for the rows `at`, checked and laid out as a table."""
    try:
        chances = np.array(array("d", list(chain.from_iterable(map(dict.values, answers)))))
    except TypeError:
        first = next(place for place, answer in enumerate(answers) if not _has_numbers(answer))
        given = answers[first] if type(answers[first]) is dict else answers[first][0]
        raise TypeError(
            f"{rows.batch.where(at[first])}: the policy returned {reprlib.repr(given)}, but must "
            "return an action, or a mapping from action to probability."
        ) from None
    owners = np.repeat(np.arange(len(answers)), list(map(len, answers)))
    totals = np.bincount(owners, chances, len(answers))
    valid = np.abs(totals - 1) <= _TOLERANCE
    valid[owners[chances < 0]] = False
    if not valid.all():
        first = int(valid.argmin())
        raise ValueError(
            f"{rows.batch.where(at[first])}: the policy's probabilities "
            f"{reprlib.repr(answers[first])} sum to {totals[first]:.6g}, but each must be 0 or "
            "more and they must sum to 1."
        )
    actions = list(compress(chain.from_iterable(answers), (chances > 0).tolist()))
    owners, chances = owners[chances > 0], chances[chances > 0]
    parts = (
        chances / totals[owners],
        _columns(rows, actions, at[owners]),
        owners.searchsorted(np.arange(len(answers) + 1)),
    )
    return csr_array(parts, shape=(len(answers), len(rows.actions)))


def _has_numbers(answer: Any) -> bool:
    try:
        array("d", dict.values(answer))
    except TypeError:
        return False
    return True


def _refuse_unknown(action: Any, offered: list[Action], place: str) -> NoReturn:
    if any(str(other) == str(action) for other in offered):
        raise ValueError(f"{place}: in the policy's answer, {not_offered(action, offered)}")
    raise ValueError(
        f"{place}: the policy chose {action!r}, which is not among the log's actions "
        f"{reprlib.repr(offered)}. Correct the policy, or if the action was on offer, name it in "
        "read_log(actions=...)."
    )
