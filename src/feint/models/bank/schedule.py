"""When the bank is refitted: whenever its history has grown by a fifth, or later by a third."""

import math

from feint.compiled import Part

REGRESSION_STAGE, CONTEST_STAGE, FOREST_STAGE = range(3)
_SHORTEST_WAIT, _LONGEST_WAIT = 2, 32_768
_MOST_WORK = 500_000  # Past this, a refit is spread over one round for each stage.


class Schedule(Part):
    since: int  # The round of the last change in the rewards.
    next_refit: int  # 0 while the members are stale, as is the next.
    next_basis: int
    stage: int

    def hurry(self, basis: bool) -> None:
        """Refit after this round, with a new `basis` if asked."""
        self.next_refit, self.stage = 0, REGRESSION_STAGE
        self.next_basis = 0 if basis else self.next_basis

    def note_basis(self, now: int) -> None:
        self.next_basis = now + ((now - self.since) // 2 if now - self.since > 100 else 0)

    def advance(self, now: int, work: int) -> range:
        """The stages to run in this round."""
        stages = range(self.stage, self.stage + 1 if work > _MOST_WORK else FOREST_STAGE + 1)
        age = now - self.since
        wait = min(
            max(math.ceil(age * (0.22 if age < 1000 else 0.35)), _SHORTEST_WAIT), _LONGEST_WAIT
        )
        self.stage = stages.stop % 3
        self.next_refit = now + (1 if self.stage else wait)
        return stages
