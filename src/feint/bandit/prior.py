"""`Prior`: what a bandit believes before its first reward."""

import os
import reprlib
from collections.abc import Mapping
from math import isfinite
from numbers import Real
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from feint.bandit import storage
from feint.bandit.engine import Engine
from feint.bandit.offer import Action, read_offer
from feint.bandit.ranges import Range
from feint.compiled import Part
from feint.models.hierarchical import Hierarchical
from feint.models.prior import PriorModel
from feint.models.prior.contents import Contents, decode, encode

_LARGEST_FILE = 1 << 26


class Prior:
    """From `feint.learn_prior`. Give it to any number of bandits: none of them changes it."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    @property
    def tasks(self) -> int:
        """How many it was learned from."""
        return self._contents.tasks

    def __repr__(self) -> str:
        contents = self._contents
        return (
            f"Prior(tasks={self.tasks}, actions={len(contents.action_keys)}, "
            f"features={len(contents.context.keys) + len(contents.action.keys)})"
        )

    def to_bytes(self) -> bytes:
        """The contents of the file that `save` writes."""
        return encode(self._contents).encode()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the prior to one file, which is replaced atomically."""
        storage.write_atomically(path, self.to_bytes())

    @classmethod
    def from_bytes(cls, data: bytes, *, source: str = "The prior") -> Self:
        return cls(decode(data, source))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open a saved prior."""
        if not (file := Path(path).expanduser()).is_file():
            raise FileNotFoundError(f"There is no prior's file at {path}. Check the path.")
        with file.open("rb") as opened:
            return cls.from_bytes(opened.read(_LARGEST_FILE), source=str(path))


load_prior = Prior.load
PriorSource: TypeAlias = Prior | str | os.PathLike[str] | Mapping[Any, float]


def _check(guesses: Mapping[Any, float]) -> None:
    if not guesses:
        raise ValueError("prior is empty. Give guesses of the actions' mean rewards, or no prior.")
    for action, guess in guesses.items():
        if not isinstance(guess, Real):
            raise TypeError(
                f"The guess for {action!r} is {reprlib.repr(guess)}. Give its mean, as a number."
            )
        if not (isfinite(guess) and abs(guess) < 1e100):
            raise ValueError(f"The guess for {action!r} is {guess}. Give a number within 1e100.")


def interpolated(guesses: Mapping[float, float], span: Range) -> dict[Action, float]:
    """Guesses at some numbers of a range, as guesses at all of its points."""
    _check(guesses)
    pairs = sorted((span.checked("A guess's action", at), mean) for at, mean in guesses.items())
    means = np.interp(span.points(), *np.array(pairs, float).T)
    return dict(zip(span.names, means.tolist(), strict=True))


def _from_guesses(guesses: Mapping[Any, float], listed: list[Action]) -> Prior:
    _check(guesses)
    offer, known = read_offer(list(guesses)), set(listed)
    for action in guesses:
        if known and action not in known:
            raise ValueError(
                f"prior has a guess for {action!r}, which is not among the actions "
                f"{reprlib.repr(listed)}. Correct it, or leave it out."
            )
    means = np.array([guesses[action] for action in offer.actions], float)
    deviation = float(means.std()) if np.ptp(means) else 0.0
    scores = (means - means.mean()) / deviation if deviation else 0 * means
    keys, weights = np.frombuffer(offer.keys, np.int64).tolist(), scores[:, None].tolist()
    return Prior(
        Contents(
            tasks=0, units="reward", deviation=deviation or 1.0, action_keys=keys, by_action=weights
        )
    )


def _uses_prior(part: Part) -> bool:
    return isinstance(part, Hierarchical) or any(map(_uses_prior, part.children().values()))


def with_prior(engine: Engine, prior: PriorSource, actions: list[Action]) -> Engine:
    """Give a new engine its prior. `actions` are those that the bandit lists, if any."""
    if not _uses_prior(engine.explorer):
        raise ValueError(
            f"The explorer {type(engine.explorer).__name__} cannot use a prior. Use the default "
            "explorer, or one with the hierarchical model, such as thompson:model=hierarchical."
        )
    if isinstance(prior, Mapping):
        prior = _from_guesses(prior, actions)
    elif isinstance(prior, str | os.PathLike):
        prior = Prior.load(prior)
    elif not isinstance(prior, Prior):
        raise TypeError(
            f"prior is {reprlib.repr(prior)}. Give the result of feint.learn_prior, the path that "
            "it was saved to, or a mapping from each action to a guess of its mean reward."
        )
    engine.turn.prior, engine.turn.has_prior = PriorModel(prior.to_bytes().decode()), True
    return engine
