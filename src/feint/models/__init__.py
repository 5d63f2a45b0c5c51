"""Reward models (the paper's POLOPT), one to a module, and what they share."""

from typing import Any

from feint.models._base import Model, Trainable
from feint.models._catalogue import Catalogue
from feint.models._turn import MAX_ACTIONS, Turn

_CATALOGUE = Catalogue(__name__, Model, "reward model")
names, make = _CATALOGUE.names, _CATALOGUE.make

__all__ = ["MAX_ACTIONS", "Catalogue", "Model", "Trainable", "Turn", "make", "names"]


def __getattr__(name: str) -> Any:
    return _CATALOGUE.class_called(name)
