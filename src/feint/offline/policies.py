"""What a policy given as an action, a distribution or a function would choose in each row."""

import reprlib
from array import array
from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial
from itertools import chain, compress, islice, repeat
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from feint.formats import Offer
from feint.formats.batch import not_offered
from feint.formats.table import Action, Integers
from feint.offline.choices import Choices
from feint.offline.contexts import each_context
from feint.offline.rows import Rows

_TOLERANCE = 1e-4  # leaves room for single precision, and for six decimals
_ANSWERS_AT_ONCE = 8192
_NAMES = frozenset({str, int, np.str_, np.int64})


class Builtin(Enum):
    """Policies that no action's name can be mistaken for."""

    UNIFORM = "uniform"
    LOGGED = "as logged"


def is_uniform(policy: Any, rows: Rows) -> bool:
    named = isinstance(policy, str) and policy == "uniform" and policy not in rows.index
    return named or policy is Builtin.UNIFORM


class Offered(tuple[Action, ...]):
    """A row's actions as a policy receives them. `features` maps each to its own, if logged."""

    features: Mapping[Action, Any]
    slot: int  # from 0

    @classmethod
    def of(cls, slot: int, offer: Offer) -> "Offered":
        offered = cls(offer.actions)
        offered.slot = slot
        offered.features = dict(zip(offer.actions, offer.features or (), strict=False))
        return offered


def choices_of(rows: Rows, policy: Any) -> list[Choices]:
    """By slot. A lone action takes the first slot, and leaves the others to the logger."""
    first, *later = rows.by_slot
    if is_uniform(policy, rows):
        return [slot.uniform for slot in rows.by_slot]
    if isinstance(policy, str | Integral) and not isinstance(policy, bool):
        return [_fixed_action(first, policy if isinstance(policy, str) else int(policy))]
    if not (callable(policy) or isinstance(policy, Mapping) or _is_ranking(policy)):
        raise TypeError(
            f"The policy is {reprlib.repr(policy)}, but must be an action, a list of actions, a "
            "mapping from action to probability, a function (context, actions), or a Bandit."
        )
    function = policy if callable(policy) else lambda *_: policy
    return [
        _fixed_distribution(first, policy)
        if isinstance(policy, Mapping)
        else _from_function(first, function),
        *(_from_function(slot, partial(_among_the_rest, function, rows)) for slot in later),
    ]


def _among_the_rest(
    policy: Callable[[Any, Any], Any], rows: Rows, context: Any, offer: Offered
) -> Any:
    """In a later slot, the policy's answer without the actions that are taken already."""
    answer = _own(policy(context, offer), offer, rows)
    chances = {answer: 1.0} if type(answer) in _NAMES else answer
    if not _has_numbers(chances):
        return answer[0] if isinstance(answer, list) else answer
    rest = {a: chance for a, chance in chances.items() if a in offer or a not in rows.index}
    if len(rest) == len(chances):
        return answer
    total = sum(rest.values())
    return {action: chance / total for action, chance in rest.items()} if total else _even(offer)


def _even(offer: Offered) -> dict[Action, float]:
    return dict.fromkeys(offer, 1 / len(offer))


def _is_ranking(answer: Any) -> bool:
    return (
        isinstance(answer, list | tuple) and bool(answer) and _NAMES.issuperset(map(type, answer))
    )


def _fixed_action(rows: Rows, action: Action) -> Choices:
    """Always `action`, or an even draw in the rows that did not offer it."""
    if action not in rows.index:
        _refuse_unknown(action, rows.actions, rows.batch.source)
    even, column = rows.uniform.table, rows.index[action]
    offering = even[:, [column]].toarray() > 0
    places = np.flatnonzero(offering)
    own = csr_array((np.ones(len(places)), (places, np.full(len(places), column))), even.shape)
    if offering.all():
        return Choices(own[:1])
    return Choices((own + even.multiply(~offering)).tocsr(), rows.uniform.which)


def _fixed_distribution(rows: Rows, chances: Mapping[Action, float]) -> Choices:
    which = rows.offer_of_row
    first_rows = np.zeros(1, int) if which is None else np.unique(which, return_index=True)[1]
    # One copy for each distinct offer is checked, and the first then stands for all.
    return Choices(_distributions(rows, [dict(chances)] * len(first_rows), first_rows)[:1])


def _from_function(rows: Rows, policy: Callable[[Any, Any], Any]) -> Choices:
    """Call `policy(context, actions)` on every row."""
    shared = rows.batch.offers or Offer(rows.offers[0])
    of = partial(Offered.of, rows.slot)
    offered = map(of, shared) if isinstance(shared, list) else repeat(of(shared))
    rounds = zip(each_context(rows.batch.contexts), offered, strict=False)
    # The table starts with a row for each lone action, and every mapping adds one.
    tables, height = [eye_array(len(rows.actions), format="csr")], len(rows.actions)
    which = np.empty(len(rows), int)
    for start in range(0, len(rows), _ANSWERS_AT_ONCE):
        answers = [
            answer
            if type(answer := policy(context, offer)) in _NAMES
            else _own(answer, offer, rows)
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


def _own(answer: Any, offer: Offered, rows: Rows) -> Any:
    """A plain copy, since a policy may fill the same mapping again. Anything else is in a list."""
    if type(answer) is dict or isinstance(answer, Mapping):
        return dict(answer)
    if isinstance(answer, str | Integral) and not isinstance(answer, bool):
        return str.__str__(answer) if isinstance(answer, str) else int(answer)
    if _is_ranking(answer):
        # An action that the log does not know is passed on, to be refused by name.
        open_ones = (action for action in answer if action in offer or action not in rows.index)
        return next(open_ones, _even(offer))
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
