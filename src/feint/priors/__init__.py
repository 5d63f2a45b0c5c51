"""Learn a prior from past tasks."""

from feint.priors.learning import learn_prior

__all__ = ["learn_prior"]
