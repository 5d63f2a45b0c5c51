"""The public bandit: a `Learner` that can also read logs."""

import os
from copy import deepcopy
from typing import Any, Self

from feint.bandit import Learner
from feint.bandit.driver import Driver, Progress


class Bandit(Learner):
    __doc__ = Learner.__doc__

    def fit(self, log: Any, *, progress: Progress | None = None, **options: Any) -> Self:
        """Learn from decisions that any policy made. It is all or nothing.

        `log` is a log, or any source that `read_log` takes with these `options`. Rows are learned
        in the order of their decisions if the log tells it, and otherwise in a fixed shuffle.
        With `label` or `rewards`, it is a table of examples, as for `read_table`.

        >>> rows = [{"action": "tea", "reward": 0}, {"action": "soda", "reward": 1}]
        >>> Bandit(explorer="greedy").fit(rows).decide().action
        'soda'
        """
        from feint.formats.examples import training_log
        from feint.formats.streams import LogStreams

        log = training_log(log, self.actions, options)
        with self._lock:
            streams, rounds = LogStreams(log, self, self._offer), self.rounds
            before = deepcopy(self._driver.engine)
            try:
                streams.learn(progress)
            except BaseException:
                self._driver, self._latest = Driver(before), None
                raise
            # A new bandit keeps the log's catalogue, since it remembers names but not features.
            catalogue = streams.catalogue
            if catalogue and catalogue.features and not (self._offer or rounds):
                self._offer = catalogue
        return self


def load(path: str | os.PathLike[str], *, seed: int | None = None) -> Bandit:
    """Open a saved bandit. `seed` starts a new random stream in place of the saved one."""
    return Bandit.load(path, seed=seed)
