"""Read past decisions as a `Log`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from feint.formats.log import Batch, Log, Offer
from feint.formats.table_reader import read_frame


def read_log(
    source: Any,
    *,
    action: str = "action",
    reward: str = "reward",
    probability: str | None = "probability",
    context: Sequence[str] | None = None,
    actions: Any = None,
    slot: str | None = None,
    default_reward: float | None = None,
) -> Log:
    """Read a path, a data frame or a list of mappings."""
    if isinstance(source, Log):
        return source
    name, frame = read_frame(source)
    if context is None:
        context = [c for c in frame.columns if c not in (action, reward, probability, slot)]
    names = frame[action].unique().sort()
    rewards = frame[reward].cast(pl.Float64)
    features = list(actions.values()) if isinstance(actions, Mapping) else None
    batch = Batch(
        frame.select(context) if context else pl.DataFrame(height=len(frame)),
        names.to_list(),
        names.search_sorted(frame[action]).to_numpy().astype(np.int64),
        (rewards if default_reward is None else rewards.fill_null(default_reward)).to_numpy(),
        frame[probability].cast(pl.Float64).to_numpy() if probability in frame.columns else None,
        None if actions is None else Offer(list(actions), features),
        slots=None if slot is None else (frame[slot] - frame[slot].min()).to_numpy(),
        source=name,
    )
    return Log([batch], name)
