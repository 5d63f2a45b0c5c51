"""The public bandit: a `Learner` that can also read logs."""

import os

from feint.bandit import Learner


class Bandit(Learner):
    __doc__ = Learner.__doc__


def load(path: str | os.PathLike[str], *, seed: int | None = None) -> Bandit:
    """Open a saved bandit. `seed` starts a new random stream in place of the saved one."""
    return Bandit.load(path, seed=seed)
