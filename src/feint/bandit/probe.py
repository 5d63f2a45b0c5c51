"""Find what features do to a bandit's estimates by changing one at a time."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from feint.bandit.driver import Driver
from feint.bandit.engine import ESTIMATE, Engine
from feint.bandit.offer import Offer
from feint.compiled import Floats
from feint.features import Row, context_of, entries
from feint.features.names import named_entry
from feint.features.scaler import CENTRE, GAIN, VARIANCE

_MOST_PROBED = 2000  # Each probe costs a pass over all of them.
_MOST_ACTIONS_PROBED = 200_000  # Summed over the probes of action features.


class Feature(NamedTuple):
    name: str | None
    key: int
    value: float  # A number's centre, or a category's code.
    share: float  # Of the rounds in which it is present.
    step: float | None  # A number's standard deviation, if it varies.


class Probe:
    """Estimates, on the unit scale, around a context of the usual features at their centres."""

    def __init__(self, engine: Engine, offer: Offer) -> None:
        self._driver, self._offer = Driver(engine), offer
        # In the order of their keys, which keeps each vector's entries together.
        self.features = sorted(_frequent_features(engine), key=lambda one: one.key)
        self._keys = np.array([one.key for one in self.features], np.int64).tobytes()
        self._usual = np.array([one.value if one.share > 0.5 else np.nan for one in self.features])

    def estimates(self, values: Floats | None = None, offer: Offer | None = None) -> Floats:
        row: Row = self._keys, (self._usual if values is None else values).tobytes(), {}
        self._driver.decide(row, offer or self._offer, ESTIMATE)
        return self._driver.engine.turn.means[: len(self._offer.actions)].copy()

    def change(self, index: int) -> Floats:
        """What a feature's presence, or one step up in it, adds to each action's estimate."""
        one, ends = self.features[index], np.tile(self._usual, (2, 1))
        ends[:, index] = _ends(one.value, one.step)
        return self.estimates(ends[1]) - self.estimates(ends[0])

    def action_changes(self) -> Iterator[tuple[Feature, Any]]:
        """Each feature of the offered actions, and its mean effect on those that have it."""
        rows = self._offer.features or ()
        places: dict[tuple[str, int], list[tuple[int, int, float]]] = defaultdict(list)
        for position, row in enumerate(rows):
            for index, (name, key, value) in enumerate(entries(context_of(row))):
                if not np.isnan(value):
                    places[name, key].append((position, index, value))
        by_use = sorted(places.items(), key=lambda pair: -len(pair[1]))
        for (name, key), found in by_use[: _MOST_ACTIONS_PROBED // max(len(rows), 100)]:
            positions, _, values = zip(*found, strict=True)
            step = float(np.std(values)) if min(values) < max(values) else None
            low, high = (self._with(rows, found, step, end) for end in (0, 1))
            feature = Feature(name, key, values[0], len(found) / len(rows), step)
            yield feature, (high - low)[list(positions)].mean()

    def _with(
        self, rows: tuple[Row, ...], found: list[Any], step: float | None, end: int
    ) -> Floats:
        changed = list(rows)
        for position, index, value in found:
            values = np.frombuffer(rows[position][1]).copy()
            values[index] = _ends(value, step)[end]
            changed[position] = rows[position][0], values.tobytes(), rows[position][2]
        return self.estimates(offer=self._offer.with_features(tuple(changed)))


def _ends(value: float, step: float | None) -> tuple[float, float]:
    return (np.nan, value) if step is None else (value - step / 2, value + step / 2)


def _frequent_features(engine: Engine) -> Iterator[Feature]:
    encoder = engine.turn.features
    names = encoder.names
    by_use = np.argsort(-encoder.uses, kind="stable")[:_MOST_PROBED]
    for slot in by_use[encoder.uses[by_use] > 0].tolist():
        name, key = names[slot], int(encoder.vocabulary.keys[slot])
        share, scale = float(encoder.uses[slot] / encoder.rounds), encoder.scaler.scales[slot]
        if key & 1 == 0:
            step = float(np.sqrt(scale[VARIANCE])) if scale[GAIN] > 0 else None
            yield Feature(name, key, scale[CENTRE], share, step)
        elif name and (entry := named_entry(name, key)):
            yield Feature(name, *entry, share, None)
