"""The public bandit: a `Learner` that can also read logs."""

import os
from copy import deepcopy
from typing import Any, Self

from feint.bandit import Learner
from feint.bandit.driver import Driver, Progress


class Bandit(Learner):
    __doc__ = Learner.__doc__

    def fit(self, log: Any, *, progress: Progress | None = None, **options: Any) -> Self:
        """Learn from decisions that any policy made, in their order. It is all or nothing.

        `log` is a log, or any source that `read_log` takes with these `options`.

        >>> rows = [{"action": "tea", "reward": 0}, {"action": "soda", "reward": 1}]
        >>> Bandit(explorer="greedy").fit(rows).decide().action
        'soda'
        """
        from feint.formats import read_log
        from feint.formats.streams import LateAction, Lessons

        log = read_log(log, **{"known_actions": self.actions, **options})
        with self._lock:
            lessons, rounds = Lessons(log, self, self._offer), self.rounds
            while True:
                before = deepcopy(self._driver.engine)
                try:
                    for stream in lessons:
                        self.run(stream)
                        if progress:
                            progress(self.rounds - rounds, None)
                    break
                except BaseException as error:
                    self._driver, self._latest = Driver(before), None
                    if not isinstance(error, LateAction):
                        raise
            # A new bandit keeps the log's catalogue, since it remembers names but not features.
            catalogue = lessons.catalogue
            if catalogue and catalogue.features and not (self._offer or rounds):
                self._offer = catalogue
        return self


def load(path: str | os.PathLike[str], *, seed: int | None = None) -> Bandit:
    """Open a saved bandit. `seed` starts a new random stream in place of the saved one."""
    return Bandit.load(path, seed=seed)
