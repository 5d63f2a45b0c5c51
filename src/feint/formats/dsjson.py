"""DSJSON: the log of Azure Personalizer and of Vowpal Wabbit's decision service."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from feint.formats.files import numbered_lines
from feint.formats.log import Event, Offer, names_or_positions
from feint.formats.messages import Notes, Skipped, place, quoted
from feint.formats.offers import checked_distribution
from feint.formats.sheet_log import missing_reward
from feint.formats.times import seconds
from feint.namespaces import merge_features


class _Entry(msgspec.Struct):
    """The fields of one line that matter here."""

    cost: float | None = msgspec.field(default=None, name="_label_cost")
    real_cost: float | None = msgspec.field(default=None, name="_original_label_cost")
    probability: float | None = msgspec.field(default=None, name="_label_probability")
    index: int | None = msgspec.field(default=None, name="_labelIndex")
    skip: bool = msgspec.field(default=False, name="_skipLearn")
    slots: Any = msgspec.field(default=None, name="_outcomes")
    continuous: Any = msgspec.field(default=None, name="_label_ca")
    ranked: list[int] | None = msgspec.field(default=None, name="a")
    chances: list[float] | None = msgspec.field(default=None, name="p")
    features: msgspec.Raw = msgspec.field(default=msgspec.Raw(b"{}"), name="c")
    id: str | int | None = msgspec.field(default=None, name="EventId")
    time: Any = msgspec.field(default=None, name="Timestamp")
    pdrop: float = 0.0


_ENTRY = msgspec.json.Decoder(_Entry)
_FEATURES = msgspec.json.Decoder(dict[str, Any])
_UNSUPPORTED = (
    "this event has several slots (CCB, slates) or a continuous action, which feint does not "
    "read. Export one event for each decision."
)


def dsjson_events(
    path: Path, default_reward: float | None, notes: Notes
) -> Callable[[], Iterator[Event]]:
    """A function that starts a pass over the events that are to be learned from."""
    apprentice = _apprentice_spans(path)
    if apprentice:
        notes.say(
            f"{place(str(path), 'line', apprentice[0][0])}: apprentice mode. Users saw the "
            "baseline action, so such events are read as that action, and as not randomised."
        )

    def events() -> Iterator[Event]:
        skipped = Skipped("events marked _skipLearn and lines that hold no decision")
        spans = apprentice[::-1]
        for number, entry in _entries(path):
            where = place(str(path), "line", number)
            if entry.skip or not entry.ranked:
                skipped.add(where)
                continue
            while spans and spans[-1][1] < number:
                spans.pop()
            baseline = bool(spans) and spans[-1][0] <= number
            yield _event(entry, baseline, default_reward, where)._replace(line=number)
        skipped.report(notes)

    return events


def _entries(path: Path) -> Iterator[tuple[int, _Entry]]:
    for number, line in numbered_lines(path):
        if line.isspace() or line.startswith("["):  # a checkpoint
            continue
        try:
            entry = _ENTRY.decode(line)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(
                f"{place(str(path), 'line', number)}: this is not a DSJSON event ({error}). "
                "Correct or remove the line."
            ) from None
        if entry.slots is not None or entry.continuous is not None:
            raise ValueError(f"{place(str(path), 'line', number)}: {_UNSUPPORTED}")
        yield number, entry


def _apprentice_spans(path: Path) -> list[tuple[int, int]]:
    """The first and last line of each stretch in apprentice mode.

    There the logged cost only says whether the model matched the baseline. One event may agree
    with its real cost by chance, so the unit is a run of such events in which any disagrees.
    """
    spans, start, proven = [], 0, False
    number = 0
    for number, entry in _entries(path):
        if entry.skip or not entry.ranked:
            continue
        if entry.real_cost is not None and entry.cost == -(entry.ranked[0] == 1):
            start = start or number
            proven = proven or entry.cost != entry.real_cost
            continue
        if proven:
            spans.append((start, number - 1))
        start, proven = 0, False
    return [*spans, (start, number)] if proven else spans


def _event(entry: _Entry, baseline: bool, default_reward: float | None, where: str) -> Event:
    try:
        shared = _FEATURES.decode(entry.features)
        actions = msgspec.convert(shared.get("_multi", []), list[dict[str, Any]])
        context, features = _as_sent(shared, "FromUrl"), [_as_sent(one, "j") for one in actions]
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"{where}: `c` is not a context ({error}). Correct the line.") from None
    if "_slots" in shared:
        raise ValueError(f"{where}: {_UNSUPPORTED}")
    if entry.index is None or not 0 <= entry.index < len(actions):
        raise ValueError(
            f"{where}: _labelIndex is {quoted(entry.index)}, but _multi has {len(actions)} "
            "actions. Give the chosen one's position, from 0."
        )
    if not 0 <= entry.pdrop < 1:
        raise ValueError(f"{where}: pdrop is {entry.pdrop}. It must be at least 0 and below 1.")
    names = names_or_positions([action.get("_tag") for action in actions])
    offer = Offer(names, features if any(features) else None)
    cost = entry.real_cost if baseline else entry.cost
    chosen = 0 if baseline else entry.index
    first_chance = entry.chances[0] if entry.chances else None
    probability = first_chance if entry.probability is None else entry.probability
    return Event(
        context,
        names[chosen],
        missing_reward(default_reward, where) if cost is None else 0.0 - cost,
        1.0 if baseline else probability,
        offer,
        None if baseline else _distribution(entry, offer, where),
        weight=1 / (1 - entry.pdrop),
        randomised=not baseline,
        id=None if entry.id is None else str(entry.id),
        time=None if entry.time is None else seconds(entry.time),
    )


def _distribution(entry: _Entry, offer: Offer, where: str) -> list[float] | None:
    """`p` in the offer's order, if `a` ranks every action."""
    ranked, chances = entry.ranked or [], entry.chances or []
    if not len(set(ranked)) == len(ranked) == len(chances) == len(offer.actions):
        return None
    in_order = [chance for _, chance in sorted(zip(ranked, chances, strict=True))]
    return checked_distribution(in_order, offer, where)


def _as_sent(fields: dict[str, Any], wrapper: str) -> dict[str, Any]:
    """Undo Personalizer's wrapping, so that a fitted model knows the features of live requests."""
    sent = fields.get(wrapper)
    if not (isinstance(sent, list) and all(isinstance(one, dict) for one in sent)):
        return _features(fields)
    added = (wrapper, "i") if wrapper == "j" else (wrapper,)  # `i` only repeats the action's id
    others = {key: value for key, value in fields.items() if key not in added}
    return merge_features(sent) | _features(others)


def _features(fields: dict[str, Any]) -> dict[str, Any]:
    """Without the keys that start with `_`, and with each list of objects merged into one."""
    features: dict[str, Any] = {}
    for key, value in fields.items():
        if key.startswith("_"):
            if key == "_text" and isinstance(value, str):
                features[key] = value.split()
            continue
        if isinstance(value, list) and value and all(isinstance(one, dict) for one in value):
            value = {name: inner for one in value for name, inner in one.items()}
        features[key] = _features(value) if isinstance(value, dict) else value
    return features
