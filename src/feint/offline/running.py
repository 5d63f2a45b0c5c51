"""The lift of a live policy over a baseline action, kept up to date in fixed memory."""

import json
import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from feint.offline.intervals import Estimate, Intervals, reward_range
from feint.offline.tally import Sample, Tally

_VERSION = 1


class RunningLift:
    """What the served actions earned per decision, less what always the baseline would have.

    >>> running = RunningLift()
    >>> running.add([1, 0] * 500, probabilities=[0.5] * 1000, baseline=[False, True] * 500)
    >>> [round(end, 2) for end in running.estimate()]
    [0.5, 0.47, 0.53]
    """

    def __init__(self) -> None:
        self._tally = Tally()
        self._origin = 0.0

    @property
    def rows(self) -> int:
        return self._tally.rows

    def add(self, rewards: ArrayLike, probabilities: ArrayLike, baseline: ArrayLike) -> None:
        """Count randomised decisions, each once. A call costs little more for 1,000 than for one.

        `probabilities` are those of the served actions, and `baseline` says which of them were
        the baseline. A decision that got no reward must be added too, with the default reward.
        """
        earned, chances = np.asarray(rewards, float), np.asarray(probabilities, float)
        matched = np.asarray(baseline, bool)
        if not self.rows and len(earned):
            self._origin = float(earned[0])
        blind = ((chances >= 1) & ~matched).astype(float)
        with np.errstate(over="ignore", invalid="ignore"):
            self._tally.add(Sample(matched / chances, earned - self._origin, blind=blind))

    def estimate(self) -> Estimate | None:
        """The lift with its 95% interval; None below two rows, or if the sums have overflowed."""
        if self.rows < 2 or not np.abs(self._tally.cubes).max() < 1e200:
            return None
        limits = reward_range(self._tally, lambda reward: reward - self._origin)
        value, low, high = Intervals(self._tally, limits).lift()
        return Estimate(-value, -high, -low).scaled(1.0) if math.isfinite(high - low) else None

    def to_json(self) -> str:
        sums = {name: np.asarray(part).tolist() for name, part in vars(self._tally).items()}
        return json.dumps({"version": _VERSION, "origin": self._origin, "tally": sums})

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        stored = json.loads(text)
        if stored["version"] != _VERSION:
            raise ValueError(
                f"The running sums have version {stored['version']!r}, but this feint reads "
                f"version {_VERSION}. Upgrade feint."
            )
        running, sums = cls(), stored["tally"]
        running._origin = stored["origin"]
        running._tally = Tally(sums.pop("rows"), **{k: np.array(v) for k, v in sums.items()})
        return running
