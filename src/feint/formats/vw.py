"""Vowpal Wabbit's text logs: cb, adf, CCB, slates and continuous actions."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from feint.formats.batch import Event, Offer, names_or_positions
from feint.formats.messages import Notes, place, quoted
from feint.formats.pages import Slot, in_slate, slot_events
from feint.formats.sheet import whole_number
from feint.formats.vw_lines import SHARED, groups, labelled, on_line, shared_and_actions, singles
from feint.formats.vw_text import Line, action_number, number, observed, parse_features


def vw_events(path: Path, kind: str, notes: Notes) -> Iterator[Event]:
    """One pass over the labelled events, of any kind but cb."""
    if kind in ("ccb", "slates"):
        pages = labelled(path, groups(path, " \t\n"), partial(_page, path, kind), notes)
        return chain.from_iterable(pages)
    if kind == "adf":
        return labelled(path, groups(path), _adf_event, notes)
    return labelled(path, singles(path), _continuous_event, notes)


def cb_event(lines: list[Line]) -> Event | None:
    """It has an offer only if its label lists one."""
    (line,) = lines
    if ":" not in "".join(line.label):
        if line.label == SHARED or (line.label and line.features is None):
            observed(*line.label)
        return None
    action, reward, probability = observed(*line.label)
    # One bare number in front is the action of an evaluated policy; others list what was offered.
    evaluated, offer = len(line.label) == 2 and ":" not in line.label[0], None
    if len(line.label) > 1 and not evaluated and not all(":" in entry for entry in line.label):
        offer = Offer(sorted({action_number(entry.partition(":")[0]) for entry in line.label}))
    context = parse_features(line.features)
    chosen = action_number(action)
    return Event(context, chosen, reward, probability, offer, id=line.tag, line=line.number)


def _adf_event(lines: list[Line]) -> Event | None:
    context, actions, features = shared_and_actions(lines)
    chosen = [at for at, line in enumerate(actions) if any(":" in e for e in line.label)]
    if not chosen:
        return None
    line = actions[chosen[:2][-1]]
    with on_line(line):
        if len(chosen) > 1:
            raise ValueError(
                f"the event already has a label on line {actions[chosen[0]].number}, and only "
                "one action can have been chosen. Remove one, or end each event with an empty "
                "line. If each line is a whole event, give the format vw-cb."
            )
        _, reward, probability = observed(*line.label)
    names = names_or_positions([action.tag for action in actions])
    offer = Offer(names, features if any(features) else None)
    return Event(context, names[chosen[0]], reward, probability, offer, line=line.number)


def _continuous_event(lines: list[Line]) -> Event | None:
    (line,) = lines
    if line.label in ([], ["ca"]):
        return None
    if line.label[0] != "ca" or len(line.label) > 2 or len(parts := line.label[1].split(":")) != 3:
        raise ValueError(
            f"the label is {quoted(' '.join(line.label))}. Write ca action:cost:density."
        )
    action, cost, density = map(number, parts, ("action", "cost", "density"))
    context = parse_features(line.features)
    return Event(context, action, 0.0 - cost, density, id=line.tag, line=line.number)


def _page(path: Path, kind: str, lines: list[Line]) -> list[Event] | None:
    """The rows of a CCB or slates event, whose every line says its kind and its role."""
    slate = kind == "slates"
    context, cost = {}, None
    tags, features, owners, slots = [], [], list[int](), list[Slot]()
    for line in lines:
        with on_line(line):
            start, rest = line.label[:2], line.label[2:]
            own = parse_features(line.features)
            if start == [kind, "shared"] and line is lines[0]:
                context, cost = own, number(rest[0], "cost") if rest else None
            elif start == [kind, "action"] and not slots:
                tags.append(line.tag)
                features.append(own)
                owners += _positions("".join(rest[:1])) if slate else []
            elif start == [kind, "slot"]:
                slots.append(_slot(Slot(own, [], [], [], 0.0 - (cost or 0)), rest, slate))
            else:
                raise ValueError(
                    f"the label is {quoted(' '.join(line.label))}. An event is a line `{kind} "
                    f"shared`, then lines `{kind} action`, lines `{kind} slot` and an empty one."
                )
    if slate:
        slots = [in_slate(slot, at, owners) for at, slot in enumerate(slots) if cost is not None]
    first = lines[0].number
    page = Event(context, 0, 0.0, line=first, page=place(str(path), "line", first), slate=slate)
    return list(slot_events(page, tags, features, slots)) or None


def _slot(slot: Slot, label: list[str], slate: bool) -> Slot:
    """A word with colons is the outcome, and one without lists the actions allowed."""
    for word in label:
        if ":" not in word:
            slot = slot._replace(allowed=_positions(word))
            continue
        first, *others = entries = [entry.split(":") for entry in word.split(",")]
        if len(first) != (2 if slate else 3) or any(len(entry) != 2 for entry in others):
            form = "action:probability" if slate else "action:cost:probability"
            raise ValueError(f"the label is {quoted(word)}. Write {form},action:probability,...")
        slot = slot._replace(
            ranked=_positions(",".join(entry[0] for entry in entries)),
            chances=[number(entry[-1], "probability") for entry in entries],
            reward=slot.reward if slate else 0.0 - number(first[1], "cost"),
        )
    return slot


def _positions(text: str) -> list[int]:
    found = [at for at in map(whole_number, text.split(",")) if isinstance(at, int)]
    if len(found) <= text.count(","):
        raise ValueError(f"{quoted(text)} stands where a position should. Give a whole number.")
    return found
