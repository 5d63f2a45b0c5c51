"""The learned policy's network, which all actions share, and the file of its weights."""

import os
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from feint.compiled import Floats2, Part, Scratch, Singles, Singles2, grown, kernel
from feint.compiled.lanes import LANES, dot, larger, load, multiply_add, padded, spread, store
from feint.explorers.parts import weight_files
from feint.explorers.parts.signals import FIRST_OWN, NAMES
from feint.models.bank.settings import STARTING_VALUES, Settings

SHIPPED = weight_files.FOLDER / "learned.json"
HIDDEN, INPUTS = 32, len(NAMES)
CORRECTION, BONUS, TEMPERATURE = range(3)


class Weights(NamedTuple):
    """One hidden layer of rectifiers. The three outputs also read the signals directly.

    The bonus and the temperature come out as logarithms.
    """

    hidden: Floats2  # By signal and unit.
    outputs: Floats2  # By output and unit.
    direct: Floats2  # By output and signal.
    settings: Settings  # Of the bank.


def upper_confidence_weights(width: float = 0.9) -> Weights:
    """The policy that training starts from: a fixed bonus, and almost no chance."""
    direct = np.zeros((3, INPUTS))
    direct[:, 0] = 0.0, np.log(width), -3.5
    return Weights(np.zeros((INPUTS, HIDDEN)), np.zeros((3, HIDDEN)), direct, STARTING_VALUES)


class Network(Part):
    hidden: Singles2
    outputs: Singles2
    direct: Singles2
    shared_sums: Scratch[Singles]
    activations: Scratch[Singles]

    def __init__(self, weights: Weights) -> None:
        self.hidden, self.outputs = weights.hidden, weights.outputs
        self.direct = grown(weights.direct, 3, padded(INPUTS))
        self.shared_sums, self.activations = np.zeros((2, HIDDEN))

    @kernel
    def read_shared(self, signals: Singles) -> None:
        hidden = self.hidden
        for i in range(0, HIDDEN, LANES):
            sums = spread(0.0, signals)
            for j in range(FIRST_OWN):
                sums = multiply_add(spread(signals[j], signals), load(hidden[j], i), sums)
            store(self.shared_sums, i, sums)

    @kernel
    def read_own(self, signals: Singles) -> None:
        hidden = self.hidden
        for i in range(0, HIDDEN, LANES):
            sums = load(self.shared_sums, i)
            for j in range(FIRST_OWN, INPUTS):
                sums = multiply_add(spread(signals[j], signals), load(hidden[j], i), sums)
            store(self.activations, i, larger(sums, spread(0.0, signals)))

    @kernel
    def output(self, which: int, signals: Singles) -> float:
        through = dot(self.outputs[which], self.activations, HIDDEN)
        return float(through) + float(dot(self.direct[which], signals, INPUTS))


_Layer = list[list[Annotated[float, msgspec.Meta(gt=-100, lt=100)]]]


class _Contents(msgspec.Struct):
    hidden: _Layer
    outputs: _Layer
    direct: _Layer
    settings: dict[str, Annotated[float, msgspec.Meta(gt=0, lt=1e6)]]


def weights_file(weights: Weights, training: dict[str, Any]) -> bytes:
    layers = {name: np.round(getattr(weights, name), 5).tolist() for name in Weights._fields[:3]}
    settings = {name: float(f"{value:.5g}") for name, value in weights.settings.items()}
    return weight_files.encode(
        "learned", training, {"settings": settings, "signals": NAMES, **layers}
    )


def read_weights(source: str | os.PathLike[str] | Weights) -> Weights:
    if isinstance(source, Weights):
        return source
    return weight_files.read(source, "learned", _Contents, _from_file)


def _from_file(contents: _Contents) -> Weights:
    return Weights(
        np.reshape(contents.hidden, (INPUTS, HIDDEN)),
        np.reshape(contents.outputs, (3, HIDDEN)),
        np.reshape(contents.direct, (3, INPUTS)),
        {name: contents.settings[name] for name in STARTING_VALUES},
    )
