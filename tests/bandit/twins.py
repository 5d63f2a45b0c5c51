"""Compare two bandits in every field, but for those that no two runs share."""

import numpy as np

from feint.bandit.sequence import ID
from feint.compiled import Part


def _flat(value, path):
    if isinstance(value, Part):
        value = value.__getstate__()
    if isinstance(value, dict):
        return {k: v for key in value for k, v in _flat(value[key], f"{path}.{key}").items()}
    if isinstance(value, list | tuple):
        return _flat(dict(enumerate(value)), path)
    if isinstance(value, np.ndarray):
        if path == ".buffer.streams.table":
            value = np.delete(value, ID, axis=1)
        return {path: (value.shape, value.tobytes())}
    return {path: repr(value)}


def differences(one, *others):
    """The fields in which any of the others is unlike it, stream ids and times apart."""
    ours, *theirs = (_flat(bandit._driver.engine, "") for bandit in (one, *others))
    unlike = {path for its in theirs for path in ours | its if ours.get(path) != its.get(path)}
    return {path for path in unlike if not path.endswith(".times")}
