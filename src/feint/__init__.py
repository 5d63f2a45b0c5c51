"""Contextual bandits that have learned how to explore."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feint import conformance as conformance
    from feint import explorers as explorers
    from feint import models as models
    from feint import policies as policies
    from feint.api import Bandit as Bandit
    from feint.api import load as load
    from feint.bandit import Decision as Decision
    from feint.bandit import Range as Range
    from feint.bandit.prior import Prior as Prior
    from feint.bandit.prior import load_prior as load_prior
    from feint.client import AsyncClient as AsyncClient
    from feint.client import Client as Client
    from feint.formats import read_log as read_log
    from feint.formats import read_table as read_table
    from feint.offline import evaluate as evaluate
    from feint.priors import learn_prior as learn_prior
    from feint.simulation import simulate as simulate
    from feint.simulation.tournament import compare as compare

# Kernels read Python's dicts and lists in place, which is safe only under the interpreter's lock.
if "free-threading" in sys.version:
    raise ImportError(
        f"feint does not run on a free-threaded build of Python, and {sys.executable} is one. "
        "Use the standard build."
    )

__version__ = "0.1.0"

# Each name loads on first use, so `feint --help` never waits for numba, nor a bandit for Polars.
_HOMES = {
    "Bandit": "api",
    "load": "api",
    "Decision": "bandit",
    "Range": "bandit",
    "Prior": "bandit.prior",
    "load_prior": "bandit.prior",
    "learn_prior": "priors",
    "Client": "client",
    "AsyncClient": "client",
    "simulate": "simulation",
    "compare": "simulation.tournament",
    "read_log": "formats",
    "read_table": "formats",
    "evaluate": "offline",
}
_PACKAGES = ("conformance", "explorers", "models", "policies")

__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"feint.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'feint' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"feint.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
