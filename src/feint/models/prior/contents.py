"""A prior's contents, and the JSON text that holds them."""

import hashlib
from typing import Annotated, Literal

import msgspec
import numpy as np

FORMAT, VERSION = "feint-prior", 1
_Key = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_Weight = Annotated[float, msgspec.Meta(gt=-1e6, lt=1e6)]
_Positive = Annotated[float, msgspec.Meta(gt=0)]
_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Features(msgspec.Struct):
    """The columns are an intercept, one for each key, and a bend for each of the first `bent`."""

    keys: list[_Key] = []
    centres: list[float] = []  # These two standardise a number. A category is 1 where present.
    gains: list[float] = []
    bent: Annotated[int, msgspec.Meta(ge=0)] = 0

    @property
    def width(self) -> int:
        return 1 + len(self.keys) + self.bent

    def __post_init__(self) -> None:
        if not self.bent <= len(set(self.keys)) == len(self.centres) == len(self.gains):
            raise ValueError("its features do not agree")
        if len(set(self.keys)) < len(self.keys):
            raise ValueError("it repeats a feature")


class Variances(msgspec.Struct):
    """A hyperprior for what the score leaves unexplained. See `bayes.settings.Settings`."""

    shares: list[_Positive]
    centres: dict[str, list[_Weight]]  # By group and kind of task, as is the next.
    deviations: dict[str, list[_Positive]]

    def __post_init__(self) -> None:
        lengths = set(map(len, [self.shares, *self.centres.values(), *self.deviations.values()]))
        if len(lengths) > 1 or not self.shares or self.centres.keys() != self.deviations.keys():
            raise ValueError("its variances do not agree")


class Contents(msgspec.Struct, kw_only=True):
    """A score is bilinear in the context's columns and the action's. One unit of it is a
    `deviation` of the actions' effects: in log-odds, standard deviations or the rewards' units."""

    tasks: int
    units: Literal["log-odds", "standard", "reward"]
    deviation: _Positive
    slope: _Positive = 1.0  # Standard deviations of the rewards to one of the `units`.
    explained: _Share = 1.0  # Of the effects' variance, by the score.
    context: Features = msgspec.field(default_factory=Features)
    action: Features = msgspec.field(default_factory=Features)
    action_keys: list[_Key]
    by_action: list[list[_Weight]]  # By action, and by the context's first columns.
    by_feature: list[list[_Weight]] = []  # By the action's column and the context's.
    comparisons: tuple[_Weight, _Weight] = (0.0, 0.0)  # Of cosines, and of equal categories.
    variances: dict[str, Variances] = {}  # By case.

    def __post_init__(self) -> None:
        actions = len(self.action_keys)
        if len(set(self.action_keys)) < actions:
            raise ValueError("it repeats an action")
        features = self.action.width if self.by_feature else 0
        for weights, rows in ((self.by_action, actions), (self.by_feature, features)):
            if len(weights) != rows or np.array(weights, ndmin=2).shape[1] > self.context.width:
                raise ValueError("its weights do not agree with its features")


class _File(msgspec.Struct):
    format: str
    version: int
    sha256: str
    contents: msgspec.Raw


def encode(contents: Contents) -> str:
    body = msgspec.json.encode(contents)
    file = _File(FORMAT, VERSION, hashlib.sha256(body).hexdigest(), msgspec.Raw(body))
    return msgspec.json.encode(file).decode()


def decode(text: str | bytes, source: str = "The prior") -> Contents:
    try:
        file = msgspec.json.decode(text, type=_File)
        if file.format != FORMAT:
            raise ValueError(f"its format is {file.format!r}")
        if file.version <= VERSION:
            if hashlib.sha256(file.contents).hexdigest() != file.sha256:
                raise ValueError("its checksum does not match")
            return msgspec.json.decode(file.contents, type=Contents)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise ValueError(
            f"{source} is damaged, or is not a prior ({error}). Restore it from a copy, or make "
            "one with feint.learn_prior or `feint meta-train --logs`."
        ) from None
    raise ValueError(
        f"{source} has format version {file.version}, but this feint reads up to {VERSION}. "
        "Upgrade feint."
    )
