"""Read the features of offered actions.

Most of a catalogue is the same as in the last round. Such actions get the same row again, so that
their arrays are not read twice, and decisions that wait for rewards share one copy.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from feint.features import Context, Row, refuse_infinite
from feint.features.reader import read_unusual, walk

NO_FEATURES: Row = (b"", b"", {})
_IMMUTABLE = {str, int, float, bool, type(None)}
_UNSEEN = (None, NO_FEATURES)
_latest: dict[Any, tuple[Any, Row]] = {}  # By action: a snapshot of its features, and their row.


def read_features(actions: tuple[Any, ...], given: Mapping[Any, Context]) -> tuple[Row, ...] | None:
    """Each action's row, or None if all are empty."""
    global _latest
    recall, read = _latest.get, walk()
    known: dict[Any, tuple[Any, Row]] = {}
    changed = []
    try:
        for action in actions:
            features, last = given[action], recall(action, _UNSEEN)
            row = read(features, False)
            snapshot = _snapshot(features) if row[2] is None else row[:2]
            if snapshot is None or snapshot != last[0]:
                last = snapshot, read_unusual(features) if row[2] is None else row
                changed.append(last[1][1])
            known[action] = last
    except (TypeError, ValueError) as error:
        raise type(error)(f"Action {action!r}: {error}") from None
    if changed and np.isinf(np.frombuffer(b"".join(changed))).any():
        for action in actions:
            refuse_infinite(given[action], f"Action {action!r}: ")
    _latest = known
    rows = tuple([row for _, row in known.values()])
    return rows if any(row[1] for row in rows) else None


def _snapshot(value: Any) -> Any:
    """Equal for equal features, and quicker than reading them. None if there is no such thing."""
    if type(value) is np.ndarray:
        return (value.shape, value.tobytes(), value.dtype) if value.dtype.kind == "f" else None
    if type(value) is not dict:
        return None
    snapshot = value.copy()
    for name, item in snapshot.items():
        if type(item) is list and _IMMUTABLE.issuperset(map(type, item)):
            snapshot[name] = item.copy()
        elif type(item) not in _IMMUTABLE:
            snapshot[name] = None if type(item) is dict else _snapshot(item)
            if snapshot[name] is None:
                return None
    return snapshot
