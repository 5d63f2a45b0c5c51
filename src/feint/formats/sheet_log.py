"""Turn the sheets of a tabular source into a log's batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from feint.formats.log import Batch, Offer, seconds
from feint.formats.offers import row_distributions, row_offers
from feint.formats.sheet import Sheet, merge_equal, spell_integers, whole_number
from feint.formats.table import Action, Contexts, Floats, Integers

MOST_SLOTS = 10_000


@dataclass(frozen=True)
class Roles:
    """What the caller said about a log's columns. `read_log` explains each."""

    action: str
    reward: str
    probability: str | None
    context: Sequence[str] | None
    slot: str | None
    default_reward: float | None
    offered: str | None
    catalogue: Offer | None
    known: Sequence[Action]


class SheetLog:
    """A tabular log. It may be flat, or be lines of `Decision.to_json()` with a reward."""

    def __init__(self, sheets: Callable[[], Iterator[Sheet]], roles: Roles) -> None:
        self._sheets = sheets
        self._roles = roles
        known = roles.catalogue.actions if roles.catalogue else roles.known
        self._spellings: dict[Action | None, Action] = {str(action): action for action in known}
        self._integers: bool | None = None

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
            if with_probabilities != (batch.probabilities is not None):
                raise ValueError(
                    f"{batch.where(0)}: some rows have a probability and others have none. Fill "
                    "them in, or read the log without probabilities (probability=None)."
                )
            yield batch
        for name, role in unseen.items():
            raise ValueError((features if role == "context" else sheet).lacks(name, role))

    def _batch(self, sheet: Sheet) -> tuple[Batch, Sheet]:
        """The sheet as a batch, and the sheet in which context names are looked up."""
        roles = self._roles
        nested = _is_nested(sheet)
        action = sheet.require(roles.action, "action")
        reward = sheet.find(roles.reward)
        if reward is None and (roles.default_reward is None or sheet.is_rectangular):
            raise ValueError(sheet.lacks(roles.reward, "reward"))
        probability = sheet.find(roles.probability or "probability")
        if roles.probability not in (None, "probability") and roles.probability:
            probability = sheet.require(roles.probability, "probability")
        slot = sheet.require(roles.slot, "slot") if roles.slot else None
        offered = sheet.require(roles.offered, "offered actions") if roles.offered else None
        if offered is None and "actions" in sheet.columns:
            offered = "actions" if isinstance(sheet.sample("actions"), list | tuple) else None

        def optional(column: str, applies: object) -> str | None:
            return column if applies and column in sheet.columns else None

        names, chosen = self._chosen(sheet, action)
        features = optional("action_features", offered)
        distribution = optional("probabilities", offered)
        offers = row_offers(sheet, offered, features, self._spell) if offered else None
        taken = (action, reward, probability, slot, offered, features, distribution)
        inside = self._inside(sheet) if nested and roles.context is not None else sheet
        if nested and roles.context is None:
            contexts: Contexts = [{} if one is None else one for one in sheet.values("context")]
        else:
            contexts = inside.contexts(roles.context, () if nested else taken)
        chances = (
            sheet.numbers(probability, "probability") if probability and roles.probability else None
        )
        slot = slot or optional("slot", nested)
        batch = Batch(
            contexts=contexts,
            actions=names,
            chosen=chosen,
            rewards=self._rewards(sheet, reward),
            probabilities=None if chances is None or np.isnan(chances).all() else chances,
            offers=described(offers, roles.catalogue),
            distributions=(
                row_distributions(sheet, distribution, offers) if distribution and offers else None
            ),
            slots=self._slots(sheet, slot, nested) if slot else None,
            ids=_ids(sheet) if optional("id", nested) else None,
            times=np.array(list(map(seconds, sheet.values("time"))))
            if optional("time", nested)
            else None,
            source=sheet.source,
            unit=sheet.unit,
            lines=sheet.lines,
        )
        return batch, inside

    def _inside(self, sheet: Sheet) -> Sheet:
        contexts = [one or {} for one in sheet.values("context")]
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
        default = missing_reward(self._roles.default_reward, sheet.where(int(missing.argmax())))
        return np.where(missing, default, rewards)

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


def missing_reward(default: float | None, where: str) -> float:
    if default is None:
        raise ValueError(
            f"{where}: the reward is missing. Fill it in, or say what a missing one means with "
            "default_reward (0, if it means no click)."
        )
    return default


def described(offers: Offer | list[Offer] | None, catalogue: Offer | None) -> Any:
    """The rows' own offers with the catalogue's features; the catalogue if they have none."""
    if offers is None or catalogue is None or catalogue.features is None:
        return catalogue if offers is None else offers
    features = dict(zip(catalogue.actions, catalogue.features, strict=True))

    def fill(offer: Offer) -> Offer:
        return Offer(offer.actions, offer.features or [features.get(a, {}) for a in offer.actions])

    return fill(offers) if isinstance(offers, Offer) else list(map(fill, offers))


def _is_nested(sheet: Sheet) -> bool:
    """Whether each row holds its whole context under the key `context`, as a decision does."""
    if "context" not in sheet.columns:
        return False
    sample = sheet.sample("context")
    return isinstance(sample, Mapping | list | np.ndarray) or (sample is None and not sheet.spelled)


def _ids(sheet: Sheet) -> list[str | None]:
    return [None if one is None else str(one) for one in sheet.values("id")]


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
