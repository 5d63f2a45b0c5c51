"""A prior's score as an offset in the regression. `transfer` sets its weight."""

import math

from feint.compiled import Part, kernel
from feint.compiled.bounds import at_least

LEAST_SIZE = 0.05  # As a share of the usual one.


class PriorOffset(Part):
    unit: float  # From the prior's scores to the regression's.
    weight: float
    variance: float  # Of the weight.
    centre: float  # The mean offset among the rounds played, about which the weight is in doubt.
    weighed: bool  # Whether the next two are set.
    next_weight: float
    related: float  # The chance that this task is like the past ones.

    def is_related(self) -> bool:
        return not self.weighed or self.related > 0.5

    @kernel
    def predict(self, score: float, extra_size: float) -> tuple[float, float]:
        """The offset and its variance. The prior speaks of the mean reward, so an action whose
        events are larger than usual, by the share `extra_size`, has that many fewer."""
        offset = self.unit * score - math.log(at_least(1.0 + extra_size, LEAST_SIZE))
        return self.weight * offset, self.variance * (offset - self.centre) ** 2
