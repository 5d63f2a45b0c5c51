"""Explorers, one to a module: estimates in, a distribution over the offered actions out.

`names()` lists them. Each is also here by its class's name, as in `feint.explorers.LinUCB`.
"""

from typing import Any

from feint.explorers._base import Explorer, ModelExplorer, add_uniform, favour_best, highest
from feint.models import Catalogue, Turn

DEFAULT = "learned"
_CATALOGUE = Catalogue(__name__, Explorer, "explorer")
names, make = _CATALOGUE.names, _CATALOGUE.make

__all__ = [
    "DEFAULT",
    "Explorer",
    "ModelExplorer",
    "Turn",
    "add_uniform",
    "favour_best",
    "highest",
    "make",
    "names",
]


def __getattr__(name: str) -> Any:
    return _CATALOGUE.class_called(name)
