"""The policy classes that `exp4`, `randomized-ucb` and their kin compete with."""

from feint.models.policies import *  # noqa: F403
from feint.models.policies import __all__ as __all__
