"""Read the features of offered actions.

Most of a catalogue is the same as in the last round. Such actions get the same row again, so that
decisions that wait for rewards share one copy.
"""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

from feint.features import Context, Row
from feint.features.rows import read_again

NO_FEATURES: Row = (b"", b"", {})
_latest: dict[Any, Row] = {}


def read_features(actions: tuple[Any, ...], given: Mapping[Any, Context]) -> tuple[Row, ...] | None:
    """Each action's row, or None if all are empty."""
    global _latest
    features, earlier = list(map(given.__getitem__, actions)), list(map(_latest.get, actions))
    rows = read_again(features, earlier, lambda at: f"Action {actions[at]!r}: ")
    _latest = dict(zip(actions, rows, strict=True))
    return tuple(rows) if any(map(itemgetter(1), rows)) else None
