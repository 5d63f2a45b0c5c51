"""An untrained explorer as data: its public name, and its parameters, weights included.

A parameter is read from the attribute of the same name, unless `_READERS` says otherwise. A user's
class is its name, the parameters of the built-in class that it extends, and its own attributes.
"""

import inspect
import json
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from feint.compiled import Part
from feint.compiled.simd import LANES
from feint.explorers import Explorer, ModelExplorer
from feint.explorers.parts import learned_weights, melee_policy
from feint.explorers.parts.labelled import LabelledExamples
from feint.explorers.parts.rule import RuleWeights
from feint.features import MAX_FEATURES
from feint.models import Catalogue, Model, Trainable
from feint.models.bayes.settings import SHIPPED
from feint.models.policies import PolicyClass
from feint.models.sgd import TARGETS
from feint.saving.checks import is_partition
from feint.saving.file import Arrays, decode_each, encode, encode_each
from feint.saving.fitted import class_named, is_built_in, set_state

_CATALOGUES: dict[str, Catalogue[Any]] = {
    "explorer": Catalogue("feint.explorers", Explorer, "explorer"),
    "model": Catalogue("feint.models", Model, "reward model"),
    "policies": Catalogue("feint.models.policies", PolicyClass, "policy class"),
}
_MELEE_TERMS = melee_policy.FIRST * LANES + melee_policy.SECOND


def weights_text(settings: Any, rule: Any = None) -> str:
    """As in a file of weights, but not rounded."""
    rule = rule or learned_weights.read_weights(SHIPPED).rule
    contents = {
        "version": learned_weights.VERSION,
        "settings": settings.values,
        "hyperpriors": settings.hyperpriors,
        "rule": {layer: getattr(rule, layer) for layer in RuleWeights._fields},
    }
    return json.dumps(contents, sort_keys=True, default=lambda array: array.tolist())


def _examples_table(examples: Any) -> dict[str, Any]:
    table = {name: getattr(examples, name) for name in ("keys", "values", "starts", "rewards")}
    return table | {"actions": list(examples.column_of)}


def _examples(table: dict[str, Any]) -> LabelledExamples:
    examples = LabelledExamples()
    examples.keys, examples.values = table["keys"], table["values"]
    examples.starts, examples.rewards = table["starts"], table["rewards"].astype(float)
    examples.column_of = {key: column for column, key in enumerate(table["actions"])}
    if not (
        len(examples.keys) == len(examples.values)
        and is_partition(examples.starts, len(examples.keys), 0, MAX_FEATURES)
        and examples.rewards.shape == (len(examples.starts) - 1, len(table["actions"]) + 1)
    ):
        raise ValueError("the labelled examples do not fit together")
    return examples


def _melee(part: Any, labelled: dict[str, Any], **others: Any) -> None:
    class_named("Melee").__init__(part, **others)
    part.examples = _examples(labelled)


def _lookup(part: Any, features: Any, values: Any, choices: Any) -> None:
    part.keys, part.values, part.choices = features, values, choices
    if not (len(part.keys) == len(part.values) == len(part.choices) - 1 and part.choices.size):
        raise ValueError("the lookup tables do not fit together")
    part.listed = part.choices.shape[1]
    PolicyClass.__init__(part)


def _regressor(part: Any, estimator: Any) -> None:
    part.template = Part.__new__(class_named("SavedRegressor"))
    part.template.__setstate__({"archive": estimator})
    PolicyClass.__init__(part)


# By class and parameter, or by parameter alone.
_READERS: dict[str, Callable[[Any], Any]] = {
    "delta": lambda part: math.exp(-part.confidence),
    "model": lambda part: part.model.own if part.model.class_name == _WRAPPER else part.model,
    "target": lambda part: TARGETS[part.target],
    "Bagging.models": lambda part: part.committee.members,
    "Bagging.rate": lambda part: part.committee.rate,
    "Banditron.gamma": lambda part: part.epsilon,
    "Cover.policies": lambda part: part.committee.members,
    "Cover.rate": lambda part: part.committee.rate,
    "Ensemble.settings": lambda part: weights_text(part.base.settings),
    "Ensemble.without": lambda part: "+".join(part.without),
    "Functions.functions": lambda part: vars(part).get("functions"),
    "Hierarchical.settings": lambda part: weights_text(part.settings),
    "Learned.weights": lambda part: weights_text(part.model.base.settings, part.rule),
    "Learned.without": lambda part: "+".join(part.model.without),
    "Lookup.features": lambda part: part.keys,
    "Melee.labelled": lambda part: _examples_table(part.examples),
    "Melee.weights": lambda part: part.policy.forms[:, _MELEE_TERMS].T,
    "Regressor.estimator": lambda part: part.template.__getstate__()["archive"],
}
_WRITERS: dict[str, Callable[[Any], Any]] = {
    "settings": lambda text: learned_weights.read_weights(text.encode()).settings,
    "Learned.weights": lambda text: learned_weights.read_weights(text.encode()),
    "Melee.weights": lambda weights: np.asarray(weights, float),  # Never a path.
}
# For those whose arguments are not kept as they were given.
_CONSTRUCTORS: dict[str, Any] = {"Melee": _melee, "Lookup": _lookup, "Regressor": _regressor}
_ABSTRACT = (Part, Trainable, Explorer, ModelExplorer, Model, PolicyClass)
_WRAPPER = "WithActionFeatures"


@cache
def _base(kind: type) -> Any:
    return next(filter(is_built_in, kind.__mro__))


@cache
def _parameter_names(base: Any) -> list[str]:
    if base.__init__ is object.__init__:
        return []
    constructor = _lookup if base.__name__ == "Lookup" else base.__init__
    return list(inspect.signature(constructor).parameters)[1:]


def _entry(table: dict[str, Any], kind: type, name: str) -> Any:
    keys = [*(f"{one.__name__}.{name}" for one in _base(kind).__mro__), name]
    return next((table[key] for key in keys if key in table), None)


def parameters(kind: type, source: Any) -> dict[str, Any]:
    """Those of a part of this class, read from one or from anything with its attributes."""
    readers = {name: _entry(_READERS, kind, name) for name in _parameter_names(_base(kind))}
    return {name: read(source) if read else getattr(source, name) for name, read in readers.items()}


def own_attributes(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """What a user's class adds to its base. Whatever a kernel may take for a size is the base's."""
    base = _base(kind)
    inherited = {"origin", *base.fields, *_parameter_names(base)}
    inherited |= {"template"} if base.__name__ == "Regressor" else set()
    inherited -= {"listed"} if base is PolicyClass else set()
    return {} if kind is base else {name: state[name] for name in state if name not in inherited}


def _has_recipe(kind: type) -> bool:
    return _base(kind) in _ABSTRACT or bool(_public_name(_base(kind)))


def construct(kind: Any, given: dict[str, Any], attributes: dict[str, Any]) -> Any:
    if not _has_recipe(kind):
        raise ValueError(f"a {kind.__name__} has no recipe")
    part, base = Part.__new__(kind), _base(kind)
    writers = {name: _entry(_WRITERS, kind, name) for name in given}
    given = {name: write(given[name]) if write else given[name] for name, write in writers.items()}
    _CONSTRUCTORS.get(base.__name__, base.__init__)(part, **given)
    if attributes := own_attributes(kind, attributes):
        set_state(part, Part.__getstate__(part) | attributes)
    return part


def _public_name(kind: type) -> dict[str, str]:
    package, _, module = kind.__module__.rpartition(".")
    name = module.replace("_", "-")
    return {
        key: name
        for key, catalogue in _CATALOGUES.items()
        if catalogue.package == package and name in catalogue.names()
    }


def describe(part: Part, path: str, arrays: Arrays) -> dict[str, Any]:
    kind = type(part)
    if not _has_recipe(kind):
        return encode(part, path, arrays)  # type: ignore[no-any-return]  # It refuses.
    node: dict[str, Any] = _public_name(kind) or {"class": part.class_name}
    node["parameters"] = encode_each(parameters(kind, part), path, arrays, describe)
    if "class" in node:
        attributes = own_attributes(kind, part.__getstate__())
        node["attributes"] = encode_each(attributes, f"{path}.own", arrays, describe)
    return node


def restore(node: dict[str, Any], arrays: Arrays) -> Any:
    if "class" in node:
        kind = class_named(node["class"])
    else:
        (key,) = _CATALOGUES.keys() & node.keys()
        kind = _CATALOGUES[key].member(node[key])
    given = decode_each(node["parameters"], arrays, restore)
    return construct(kind, given, decode_each(node.get("attributes", {}), arrays, restore))
