"""Vowpal Wabbit's JSON, and DSJSON: the log of Azure Personalizer and of VW's decision service."""

import math
from collections.abc import Iterator
from pathlib import Path

from feint.formats.batch import Event, Offer, names_or_positions
from feint.formats.files import numbered_lines
from feint.formats.json_entries import Entry, Outcome, as_sent, read_entry
from feint.formats.messages import Notes, Skipped, place, quoted
from feint.formats.offers import checked_distribution
from feint.formats.pages import Slot, in_slate, slot_events
from feint.formats.sheet_log import MISSING_REWARD
from feint.formats.times import seconds
from feint.formats.vw_text import action_number, capped


def dsjson_events(path: Path, default_reward: float | None, notes: Notes) -> Iterator[Event]:
    """One pass over the events that are to be learned from."""
    spans = _apprentice_spans(path)[::-1]
    if spans:
        notes.say(
            f"{place(str(path), 'line', spans[-1][0])}: apprentice mode. Users saw the "
            "baseline action, so such events are read as that action, and as not randomised."
        )
    skipped = Skipped("events without a label or marked _skipLearn")
    for number, line in _lines(path):
        where = place(str(path), "line", number)
        while spans and spans[-1][1] < number:
            spans.pop()
        baseline = bool(spans) and spans[-1][0] <= number
        try:
            entry = read_entry(line)
            found = _events(entry, baseline, default_reward, where) if entry.is_used else []
        except ValueError as error:
            raise ValueError(f"{where}: {error}") from None
        if not found:
            skipped.add(where)
        yield from (event._replace(line=number) for event in found)
    skipped.report(notes)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """All but empty lines and checkpoints."""
    return (one for one in numbered_lines(path) if not (one[1].isspace() or one[1][0] == "["))


def _apprentice_spans(path: Path) -> list[tuple[int, int]]:
    """The first and last line of each stretch in apprentice mode.

    There the logged cost only says whether the model matched the baseline. One event may agree
    with its real cost by chance, so the unit is a run of such events in which any disagrees.
    """
    if not any('"_original_label_cost"' in line for _, line in _lines(path)):
        return []
    spans, start, proven = [], 0, False
    number = 0
    for number, line in _lines(path):
        try:
            entry = read_entry(line)
        except ValueError:
            continue  # The pass over the events reports it in its turn.
        if not entry.is_used:
            continue
        if costs := _imitation_costs(entry):
            start = start or number
            proven = proven or any(logged != real for logged, real in costs)
            continue
        if proven:
            spans.append((start, number - 1))
        start, proven = 0, False
    return [*spans, (start, number)] if proven else spans


def _imitation_costs(entry: Entry) -> list[tuple[object, object]]:
    """The logged and real costs, if each logged one is -1 for the baseline and 0 otherwise."""
    if entry.outcomes and len(entry.baselines) == len(entry.outcomes):
        pairs = zip(entry.outcomes, entry.baselines, strict=True)
        choices = [(one.cost, one.real_cost, one.actions[:1] == [first]) for one, first in pairs]
    elif entry.ranked and entry.ranked[0] - 1 == entry.index:
        choices = [(entry.cost, entry.real_cost, entry.index == 0)]
    else:
        return []
    alike = all(real is not None and cost == -matched for cost, real, matched in choices)
    return [choice[:2] for choice in choices] if alike else []


def _events(entry: Entry, baseline: bool, default: float | None, where: str) -> list[Event]:
    if not 0 <= entry.pdrop < 1:
        raise ValueError(f"pdrop is {entry.pdrop}. It must be at least 0 and below 1.")
    name = entry.tag if entry.id is None else entry.id
    event = Event(
        as_sent(entry.shared, "FromUrl"),
        action=0,
        reward=0.0,
        weight=1 / (1 - entry.pdrop),
        randomised=not baseline,
        id=None if name is None else str(name),
        time=None if entry.time is None else seconds(entry.time),
    )
    if entry.outcomes:
        return _page(entry, event._replace(page=event.id or where), default)
    reward = _reward(entry.real_cost if baseline else entry.cost, default)
    if entry.continuous:
        return [
            event._replace(
                action=entry.continuous.action, reward=reward, probability=entry.probability
            )
        ]
    logged = entry.chances[0] if entry.probability is None and entry.chances else entry.probability
    probability = 1.0 if baseline else logged and capped(float(logged))
    event = event._replace(reward=reward, probability=probability)
    if not entry.actions and entry.index is None and entry.number is not None:
        return [event._replace(action=action_number(str(entry.number)))]
    if entry.index is None or not 0 <= entry.index < len(entry.actions):
        raise ValueError(
            f"_labelIndex is {quoted(entry.index)}, but _multi has {len(entry.actions)} "
            "actions. Give the chosen one's position, from 0."
        )
    names = names_or_positions([action.get("_tag") for action in entry.actions])
    features = [as_sent(action, "j") for action in entry.actions]
    offer = Offer(names, features if any(features) else None)
    chosen, distribution = (0, None) if baseline else (entry.index, _distribution(entry, offer))
    return [event._replace(action=names[chosen], offer=offer, distribution=distribution)]


def _reward(cost: float | str | None, default: float | None) -> float:
    if isinstance(cost, float) and cost == cost:
        return 0.0 - cost
    if default is None:
        raise ValueError(MISSING_REWARD)
    return default


def _page(entry: Entry, page: Event, default: float | None) -> list[Event]:
    """A slate has one cost for all its slots, and each action belongs to one of them."""
    outcomes, slots = entry.outcomes or [], []
    if len(outcomes) > len(entry.slots):
        raise ValueError(
            f"there are {len(outcomes)} _outcomes for {len(entry.slots)} _slots. Give one each."
        )
    owners = [action.get("_slot_id") for action in entry.actions]
    slate = any(owner is not None for owner in owners)
    for index, (described, outcome) in enumerate(zip(entry.slots, outcomes, strict=False)):
        if not page.randomised:
            outcome = Outcome(outcome.real_cost, chosen=entry.baselines[index], chances=1.0)
        reward = _reward(entry.cost if slate else outcome.cost, default) if outcome.actions else 0.0
        allowed = entry.allowed[index]
        slot = Slot(as_sent(described, "sj"), allowed, outcome.actions, outcome.listed, reward)
        slots.append(in_slate(slot, index, owners) if slate else slot)
    tags = [action.get("_tag") for action in entry.actions]
    features = [as_sent(action, "j") for action in entry.actions]
    return list(slot_events(page._replace(slate=slate), tags, features, slots))


def _distribution(entry: Entry, offer: Offer) -> list[float] | None:
    """`p` in the offer's order, if `a` ranks every action."""
    ranked, chances = entry.ranked or [], [capped(float(one)) for one in entry.chances or []]
    if not len(set(ranked)) == len(ranked) == len(chances) == len(offer.actions):
        return None
    in_order = [chance for _, chance in sorted(zip(ranked, chances, strict=True))]
    return None if math.isnan(sum(chances)) else checked_distribution(in_order, offer, "p")
