"""All that `feint meta-train` learns for the default explorer, and the file that holds it."""

import os
from functools import cache
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from feint.explorers.parts import weight_files
from feint.explorers.parts.rule import SIGNALS, RuleWeights, upper_confidence
from feint.models.bayes.hyperprior import GROUPS
from feint.models.bayes.settings import CASES, SHIPPED, STARTING_VALUES, Settings, starting_settings

VERSION = 2
_Weight = Annotated[float, msgspec.Meta(gt=-100, lt=100)]
_Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e6)]
_RENAMED_SINCE_1 = {
    "contest_step": "classifier_step",
    "contest_patience": "classifier_patience",
    "contest_weight": "classifier_weight",
}


class Weights(NamedTuple):
    rule: RuleWeights
    settings: Settings


def starting_weights() -> Weights:
    return Weights(upper_confidence(), starting_settings())


class _Rule(msgspec.Struct):
    hidden: list[list[_Weight]]
    output: list[_Weight]
    bonus: list[_Weight]
    temperature: list[_Weight]


class _Hyperprior(msgspec.Struct):
    shares: list[_Positive]
    centres: list[list[_Weight]]
    deviations: list[list[_Positive]]


class _Contents(msgspec.Struct):
    version: int
    settings: dict[str, _Positive]
    hyperpriors: dict[str, _Hyperprior] = {}
    rule: _Rule | None = None


def _rounded(values: Any) -> Any:
    return np.round(values, 5).tolist()


def weights_file(weights: Weights, training: dict[str, Any]) -> bytes:
    values, hyperpriors = weights.settings
    contents = {
        "settings": {name: float(f"{value:.5g}") for name, value in values.items()},
        "groups": GROUPS,
        "hyperpriors": {
            case: {name: _rounded(part) for name, part in parts.items()}
            for case, parts in hyperpriors.items()
        },
        "signals": SIGNALS,
        "rule": {name: _rounded(layer) for name, layer in weights.rule._asdict().items()},
    }
    return weight_files.encode("learned", training, contents, version=VERSION)


def read_weights(source: str | os.PathLike[str] | bytes | Weights) -> Weights:
    if isinstance(source, bytes):
        return _from_file(msgspec.json.decode(source, type=_Contents))
    if isinstance(source, Weights):
        return source
    return _shipped() if source is SHIPPED else _read(source)


def _read(source: str | os.PathLike[str]) -> Weights:
    return weight_files.read(source, "learned", _Contents, _from_file, version=VERSION)


@cache
def _shipped() -> Weights:
    return _read(SHIPPED)


def with_values_of_version_1(values: dict[str, float]) -> Weights:
    """Its constants for the kernel, classifier, forest and stack still apply. Its network read
    models that are gone, so the shipped rule and hyperpriors take its place."""
    rule, (shipped, hyperpriors) = _shipped()
    values = {_RENAMED_SINCE_1.get(name, name): value for name, value in values.items()}
    return Weights(
        rule, Settings({name: values.get(name, shipped[name]) for name in shipped}, hyperpriors)
    )


def _from_file(contents: _Contents) -> Weights:
    if contents.version == 1:
        return with_values_of_version_1(contents.settings)
    if contents.rule is None:
        raise KeyError("rule")
    layers = zip(msgspec.structs.astuple(contents.rule), upper_confidence(), strict=True)
    rule = RuleWeights(*(np.reshape(layer, like.shape) for layer, like in layers))
    hyperpriors = {case: msgspec.structs.asdict(contents.hyperpriors[case]) for case in CASES}
    for parts in hyperpriors.values():
        shape = len(parts["shares"]), len(GROUPS)
        if not (shape[0] and np.shape(parts["centres"]) == np.shape(parts["deviations"]) == shape):
            raise ValueError(shape)
    values = {name: contents.settings[name] for name in STARTING_VALUES}
    return Weights(rule, Settings(values, hyperpriors))
