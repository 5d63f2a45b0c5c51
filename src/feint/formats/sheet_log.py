"""Turn the sheets of a tabular source into a log's batches."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from feint.formats.batch import Batch, Interval, Offer
from feint.formats.messages import Lookalikes, Notes, quoted
from feint.formats.offers import row_costs, row_distributions, row_offers, row_ranges
from feint.formats.sheet import Sheet, merge_equal, spell_integers, whole_number
from feint.formats.slips import note_quoted_numbers
from feint.formats.table import Action, Contexts, Floats, Integers
from feint.formats.times import DECISION_ID, column_seconds, required_seconds

MOST_SLOTS = 10_000
MOST_COUNT = 1e12
MISSING_REWARD = (
    "the reward is missing. Fill it in, or say what a missing one means with default_reward "
    "(0, if it means no click)."
)
_RECORDED = ("page", "unit", "held_out", "randomised", "range")
_NESTED = (Mapping, list, tuple, np.ndarray)


@dataclass(frozen=True)
class Roles:
    """What the caller said about a log's columns. `read_log` explains each."""

    action: str
    reward: str
    probability: str | float | None
    context: Sequence[str] | None
    slot: str | None
    time: str | None
    count: str | None
    default_reward: float | None
    offered: str | None
    catalogue: Offer | None
    known: Sequence[Action]
    interval: Interval | None


class _Columns(NamedTuple):
    """The columns of one sheet that are not context."""

    action: str
    reward: str | None
    probability: str | None
    slot: str | None
    offered: str | None
    features: str | None
    distribution: str | None
    id: str | None
    time: str | None
    counts: str | None
    costs: str | None
    page: str | None
    unit: str | None
    held_out: str | None
    randomised: str | None
    range: str | None


class SheetLog:
    """A tabular log. It may be flat, or be lines of `Decision.to_json()` with a reward."""

    def __init__(self, sheets: Callable[[], Iterator[Sheet]], roles: Roles, notes: Notes) -> None:
        self._sheets = sheets
        self._roles, self._notes = roles, notes
        self._lookalikes = Lookalikes(notes)
        known = roles.catalogue.actions if roles.catalogue else roles.known
        self._spellings: dict[Action | None, Action] = {str(action): action for action in known}
        self._integers: bool | None = None

    def part(self, sheets: Iterator[Sheet]) -> Iterator[Batch]:
        """The batches of some of the sheets, read as the whole log's are."""
        return (self._batch(sheet)[0] for sheet in sheets)

    def batches(self) -> Iterator[Batch]:
        roles = self._roles
        # Records need not all have the same keys, so a name is wrong only if none has it.
        unseen = {roles.reward: "reward"} | dict.fromkeys(roles.context or [], "context")
        with_probabilities = None
        for sheet in self._sheets():
            batch, features = self._batch(sheet)
            unseen = {
                name: role
                for name, role in unseen.items()
                if (features if role == "context" else sheet).find(name) is None
            }
            if with_probabilities is None:
                with_probabilities = batch.probabilities is not None
                note_quoted_numbers(batch.contexts, sheet.source, self._notes)
            if with_probabilities != (batch.probabilities is not None):
                raise ValueError(
                    f"{batch.where(0)}: some rows have a probability and others have none. Fill "
                    "them in, or read the log without probabilities (probability=None)."
                )
            yield batch
        for name, role in unseen.items():
            raise ValueError((features if role == "context" else sheet).lacks(name, role))

    def _columns(self, sheet: Sheet, nested: bool) -> _Columns:
        roles = self._roles

        def column(named: str | None, role: str, usual: str, applies: object) -> str | None:
            if named:
                return sheet.require(named, role)
            return usual if applies and usual in sheet.columns else None

        action, reward = sheet.require(roles.action, "action"), sheet.find(roles.reward)
        if reward is None and (roles.default_reward is None or sheet.is_rectangular):
            raise ValueError(sheet.lacks(roles.reward, "reward"))
        probability = sheet.find("probability")
        if isinstance(roles.probability, str) and roles.probability not in ("", "probability"):
            probability = sheet.require(roles.probability, "probability")
        listed = "actions" in sheet.columns and isinstance(sheet.sample("actions"), _NESTED)
        offered = column(roles.offered, "offered actions", "actions", listed)
        recorded = nested or _has_decision_ids(sheet)
        return _Columns(
            action,
            reward,
            probability,
            column(roles.slot, "slot", "slot", recorded),
            offered,
            column(None, "", "action_features", offered),
            column(None, "", "probabilities", offered),
            column(None, "", "id", recorded),
            column(roles.time, "time", "time", recorded),
            column(roles.count, "count", "", False),
            column(None, "", "costs", recorded and offered),
            *(column(None, "", name, recorded) for name in _RECORDED),
        )

    def _batch(self, sheet: Sheet) -> tuple[Batch, Sheet]:
        """The sheet as a batch, and the sheet in which context names are looked up."""
        roles, nested = self._roles, _is_nested(sheet, self._roles.context)
        at = self._columns(sheet, nested)
        interval = roles.interval or (row_ranges(sheet, at.range) if at.range else None)
        names, chosen = (_floats if interval else self._chosen)(sheet, at.action)
        inside = self._inside(sheet) if nested and roles.context is not None else sheet
        if nested and roles.context is None:
            contexts: Contexts = _nested_contexts(sheet)
        else:
            # These were known before the decision, so they may be named as context.
            hidden = at if roles.context is None else at._replace(time=None, unit=None)
            contexts = inside.contexts(roles.context, () if nested else hidden)
        offers = distributions = costs = chances = times = None
        if at.offered and not interval:
            offers = row_offers(sheet, at.offered, at.features, self._spell)
            distributions = at.distribution and row_distributions(sheet, at.distribution, offers)
            costs = at.costs and row_costs(sheet, at.costs, offers)
        if isinstance(roles.probability, float):
            chances = np.full(len(sheet), roles.probability)
        elif at.probability and roles.probability:
            chances = sheet.numbers(at.probability, "probability")
        if at.time:
            times = (required_seconds if roles.time else column_seconds)(sheet, at.time)
        rewards, counts = self._rewards(sheet, at.reward), None
        if at.counts:
            counts = _counts(sheet, at.counts, rewards)
            rewards = rewards / np.maximum(counts, 1)
        ids = _texts(sheet, at.id)
        slots = self._slots(sheet, at.slot, nested or not roles.slot) if at.slot else None
        batch = Batch(
            contexts=contexts,
            actions=names,
            chosen=chosen,
            rewards=rewards,
            probabilities=None if chances is None or np.isnan(chances).all() else chances,
            offers=described(offers, roles.catalogue),
            distributions=distributions or None,
            weights=counts,
            slots=slots,
            randomised=sheet.numbers(at.randomised, "flag") != 0 if at.randomised else None,
            ids=ids,
            times=times,
            source=sheet.source,
            unit=sheet.unit,
            lines=sheet.lines,
            counts=counts,
            pages=_texts(sheet, at.page) or _pages(ids, slots),
            units=_texts(sheet, at.unit),
            held_out=sheet.numbers(at.held_out, "flag") > 0 if at.held_out else None,
            costs=costs or None,
            interval=interval,
            whole_context=bool(ids and (distributions or at.range)) and roles.context is None,
        )
        return batch if counts is None else batch.take(np.flatnonzero(counts)), inside

    def _inside(self, sheet: Sheet) -> Sheet:
        contexts = _nested_contexts(sheet)
        for row, one in enumerate(contexts):
            if not isinstance(one, Mapping):
                raise ValueError(
                    f"{sheet.where(row)}: the context has no names to choose from. "
                    "Leave the context option out."
                )
        return replace(sheet, rows=contexts)

    def _chosen(self, sheet: Sheet, column: str) -> tuple[list[Any], Integers]:
        names, chosen = sheet.actions(column, "action")
        if sheet.spelled:
            if self._integers is None:
                self._integers = spell_integers(names)
            names, chosen = merge_equal(list(map(self._spell, names)), chosen)
        if None in names:
            row = int(np.argmax(chosen == names.index(None)))
            raise ValueError(
                f"{sheet.where(row)}: the action is missing. Fill in or remove the row."
            )
        self._lookalikes.check(names, sheet.source)
        return names, chosen

    def _spell(self, name: Action | None) -> Action | None:
        """Text has no types, so a known action is recognised by its spelling."""
        if name in self._spellings:
            return self._spellings[name]
        number = whole_number(name)
        if isinstance(number, int) and str(number) in self._spellings:
            return self._spellings[str(number)]
        return number if self._integers else name

    def _rewards(self, sheet: Sheet, column: str | None) -> Floats:
        rewards = sheet.numbers(column, "reward") if column else np.full(len(sheet), np.nan)
        missing = np.isnan(rewards)
        if not missing.any():
            return rewards
        if self._roles.default_reward is None:
            raise ValueError(f"{sheet.where(int(missing.argmax()))}: {MISSING_REWARD}")
        return np.where(missing, self._roles.default_reward, rewards)

    def _slots(self, sheet: Sheet, column: str, from_zero: bool) -> Integers | None:
        slots = _positions(sheet, column)
        if np.isnan(slots).all():
            return None
        return np.nan_to_num(slots - (0 if from_zero else self._first_slot)).astype(np.int64)

    @cached_property
    def _first_slot(self) -> int:
        """Positions count from 1 unless there is a 0 anywhere in the log."""
        slot = self._roles.slot or ""
        sheets = self._sheets()
        return int(
            not any((_positions(one, one.require(slot, "slot")) == 0).any() for one in sheets)
        )


def described(offers: Offer | list[Offer] | None, catalogue: Offer | None) -> Any:
    """The rows' own offers with the catalogue's features; the catalogue if they have none."""
    if offers is None or catalogue is None or catalogue.features is None:
        return catalogue if offers is None else offers
    features = dict(zip(catalogue.actions, catalogue.features, strict=True))

    def fill(offer: Offer) -> Offer:
        return Offer(offer.actions, offer.features or [features.get(a, {}) for a in offer.actions])

    return fill(offers) if isinstance(offers, Offer) else list(map(fill, offers))


def _is_nested(sheet: Sheet, named: Sequence[str] | None) -> bool:
    """Whether each row holds its whole context under the key `context`, as a decision does."""
    if "context" not in sheet.columns:
        return False
    sample = sheet.sample("context")
    if named is None and isinstance(sample, str) and sample.startswith(("{", "[")):
        raise ValueError(
            f"{sheet.source} has its contexts as text, such as {quoted(sample)}, which would be "
            "read as one category. Save the log as JSON Lines, or give each feature a column."
        )
    return isinstance(sample, _NESTED) or (sample is None and not sheet.spelled)


def _floats(sheet: Sheet, column: str) -> tuple[list[Any], Integers]:
    distinct, chosen = np.unique(sheet.numbers(column, "action"), return_inverse=True)
    return distinct.tolist(), chosen


def _has_decision_ids(sheet: Sheet) -> bool:
    sample = sheet.sample("id") if "id" in sheet.columns else None
    return isinstance(sample, str) and re.match(DECISION_ID, sample) is not None


def _texts(sheet: Sheet, column: str | None) -> list[str | None] | None:
    texts = [None if one is None else str(one) for one in sheet.values(column)] if column else []
    return texts if any(texts) else None


def _pages(ids: list[str | None] | None, slots: Integers | None) -> list[str | None] | None:
    """A ranking's decisions have consecutive serial numbers, so its first one's id names it."""
    if ids is None or slots is None:
        return None
    matches = (re.match(DECISION_ID, one or "") for one in ids)
    pairs = zip(matches, slots.tolist(), strict=True)
    pages = [match and f"{match[1]}-{int(match[2]) - slot}" for match, slot in pairs]
    return pages if any(pages) else None


def _counts(sheet: Sheet, column: str, totals: Floats) -> Floats:
    counts = sheet.numbers(column, "count")
    whole = (counts >= 0) & (counts <= MOST_COUNT) & (counts == np.floor(counts))
    for row in np.flatnonzero(~whole | ((counts == 0) & (totals != 0)))[:1].tolist():
        raise ValueError(
            f"{sheet.where(row)}: the count is {counts[row]:g}, with a total reward of "
            f"{totals[row]:g}. Give the number of decisions that earned it, as a whole number "
            f"up to {MOST_COUNT:.0e}."
        )
    return counts


def _nested_contexts(sheet: Sheet) -> list[Any]:
    return [{} if one is None else one for one in sheet.values("context")]


def _positions(sheet: Sheet, column: str) -> Floats:
    slots = sheet.numbers(column, "slot")
    wrong = (slots < 0) | (slots > MOST_SLOTS) | (slots > np.floor(slots))
    if wrong.any():
        row = int(wrong.argmax())
        raise ValueError(
            f"{sheet.where(row)}: the slot is {slots[row]:g}. Give its position as a whole "
            f"number from 0 or 1 up to {MOST_SLOTS:,}."
        )
    return slots
