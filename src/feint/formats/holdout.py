"""The lift over a log's hold-out group, as `bandit.lift()` gives it."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from feint.bandit.decision import unit_hash
from feint.bandit.lift import NO_UNIT, LiftAccumulator
from feint.formats.batch import Batch


def holdout_sums(batches: Iterable[Batch]) -> LiftAccumulator:
    sums = LiftAccumulator()
    for batch in batches:
        held_out = np.zeros(len(batch), bool) if batch.held_out is None else batch.held_out
        # The slots of one page are correlated even where its unit is not known.
        unknown, hashed, units = [None] * len(batch), cache(unit_hash), None
        if batch.units or batch.pages:
            names = zip(batch.units or unknown, batch.pages or unknown, strict=True)
            owners = (page if unit is None else unit for unit, page in names)
            keys = (NO_UNIT if name is None else hashed(name) for name in owners)
            units = np.fromiter(keys, np.uint64, len(batch))
        sums.add_many(units, held_out, batch.rewards, batch.weights)
    return sums
