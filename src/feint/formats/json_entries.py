"""One line of Vowpal Wabbit's JSON or of DSJSON, with its label found wherever VW allows it."""

import json
from typing import Any, Literal

import jiter
import msgspec
from msgspec import field

from feint.formats.vw_text import observed, split_words
from feint.namespaces import merge_features

_Number = float | Literal["NaN"]
_Object = dict[str, Any]
_LABEL_FIELDS = ("action", "cost", "probability")
_ENVELOPE = {"EventId", "Timestamp", "Version", "VWState", "a"}


class Outcome(msgspec.Struct):
    """What happened in one slot."""

    cost: _Number | None = field(default=None, name="_label_cost")
    real_cost: _Number | None = field(default=None, name="_original_label_cost")
    chosen: int | list[int] = field(default_factory=list, name="_a")
    chances: float | list[float] = field(default_factory=list, name="_p")

    @property
    def actions(self) -> list[int]:
        return self.chosen if isinstance(self.chosen, list) else [self.chosen]

    @property
    def listed(self) -> list[float]:
        return self.chances if isinstance(self.chances, list) else [self.chances]


class _Continuous(msgspec.Struct):
    action: float
    pdf_value: float
    cost: _Number | None = None


class Entry(msgspec.Struct):
    """The fields that matter here. `read_entry` gathers the last four from the context."""

    cost: _Number | None = field(default=None, name="_label_cost")
    real_cost: _Number | None = field(default=None, name="_original_label_cost")
    probability: float | None = field(default=None, name="_label_probability")
    number: int | None = field(default=None, name="_label_action")
    index: int | None = field(default=None, name="_labelIndex")
    skip: bool = field(default=False, name="_skipLearn")
    outcomes: list[Outcome] | None = field(default=None, name="_outcomes")
    baselines: list[int] = field(default_factory=list, name="_ba")
    continuous: _Continuous | None = field(default=None, name="_label_ca")
    ranked: list[int] | None = field(default=None, name="a")
    chances: list[_Number] | None = field(default=None, name="p")
    id: str | int | None = field(default=None, name="EventId")
    tag: Any = field(default=None, name="_tag")
    time: Any = field(default=None, name="Timestamp")
    pdrop: float = 0.0
    shared: _Object = field(default_factory=dict, name="c")
    actions: list[_Object] = field(default_factory=list, name="_multi")
    slots: list[_Object] = field(default_factory=list, name="_slots")
    allowed: list[list[int]] = field(default_factory=list, name="_inc")

    @property
    def is_used(self) -> bool:
        """Whether it has a label, and is to be learned from."""
        labelled = self.outcomes or (self.cost, self.probability) != (None, None)
        return bool(labelled) and not self.skip


def read_entry(line: str) -> Entry:
    try:
        fields = msgspec.convert(_decoded(line), _Object)
        wrapped = _is_wrapped(fields)
        context = msgspec.convert(fields.get("c", {}), _Object) if wrapped else fields
        # Without DSJSON's wrapping, `a` and `p` are features like any other.
        known = fields if wrapped else {k: v for k, v in fields.items() if k.startswith("_")}
        inner = {name: context.get(name, []) for name in ("_multi", "_slots")}
        entry = msgspec.convert(known | _label(known) | inner | {"c": context, "_inc": []}, Entry)
        entry.allowed = msgspec.convert([s.get("_inc", []) for s in entry.slots], list[list[int]])
        if not wrapped:
            _gather_inner_labels(entry)
    except (msgspec.ValidationError, json.JSONDecodeError, RecursionError) as error:
        raise ValueError(
            f"this is not a DSJSON event ({error}). Correct or remove the line."
        ) from None
    if entry.continuous:
        entry.cost, entry.probability = entry.continuous.cost, entry.continuous.pdf_value
    elif wrapped and not (entry.ranked or entry.outcomes):
        entry.skip = True  # A reward that was never joined to its decision.
    return entry


def _decoded(line: str) -> Any:
    try:
        return jiter.from_json(line.encode(), allow_inf_nan=True, catch_duplicate_keys=True)
    except ValueError:  # VW takes every value of a key that an object repeats.
        return json.loads(line, object_pairs_hook=lambda pairs: _merged([{k: v} for k, v in pairs]))


def _is_wrapped(fields: _Object) -> bool:
    """Whether the features are under `c`, as in DSJSON, and not beside the label."""
    if "_multi" in fields or "_label" in fields:
        return False
    if not isinstance(context := fields.get("c"), dict):
        return "_labelIndex" in fields or "RewardValue" in fields
    only_feature = all(name == "c" or name.startswith("_") for name in fields)
    continuous = "_label_ca" in fields and (only_feature or not _ENVELOPE.isdisjoint(fields))
    return continuous or "_multi" in context or "_labelIndex" in fields


def _label(fields: _Object) -> _Object:
    """The label as `_label_cost` and so on. It may be a text or an object, in any letter case."""
    label = fields.get("_label")
    if isinstance(label, str) and ":" in label:
        action, reward, probability = observed(*split_words(label))
        number = int(action) if action.isdecimal() and len(action) < 9 else action
        label = dict(zip(_LABEL_FIELDS, (number, -reward, probability), strict=True))
    elif not isinstance(label, dict):
        label = {name[7:]: value for name, value in fields.items() if name.startswith("_label_")}
    return {f"_label_{k.lower()}": v for k, v in label.items() if k.lower() in _LABEL_FIELDS}


def _gather_inner_labels(entry: Entry) -> None:
    """Plain JSON may label the chosen action itself, or each slot."""
    entry.outcomes = entry.outcomes or msgspec.convert(entry.slots, list[Outcome])
    labels = [(at, label) for at, action in enumerate(entry.actions) if (label := _label(action))]
    if len(labels) > 1:
        raise ValueError("several actions have a label, but only one can have been chosen.")
    for at, label in labels:
        own = msgspec.convert(label, Entry)
        entry.index, entry.cost, entry.probability = at, own.cost, own.probability


def as_sent(fields: _Object, wrapper: str) -> _Object:
    """Undo Personalizer's wrapping, so that a fitted model knows the features of live requests."""
    sent = fields.get(wrapper)
    if not _are_objects(sent):
        return _features(fields)
    added = (wrapper, "i") if wrapper == "j" else (wrapper,)  # `i` only repeats the action's id
    others = {key: value for key, value in fields.items() if key not in added}
    return _merged([merge_features(sent or []), _features(others)])


def _features(fields: _Object) -> _Object:
    """Without the keys that start with `_`, and with each list of objects merged into one."""
    features: _Object = {}
    for key, value in fields.items():
        if key.startswith("_"):
            if key == "_text" and isinstance(value, str):
                features[key] = split_words(value)
        elif type(value) is dict:
            features[key] = _features(value)
        else:
            listed = value and _are_objects(value)
            features[key] = _merged(list(map(_features, value))) if listed else value
    return features


def _are_objects(value: Any) -> bool:
    return type(value) is list and all(type(one) is dict for one in value)


def _merged(objects: list[_Object]) -> _Object:
    return merge_features(objects, hides=False)
