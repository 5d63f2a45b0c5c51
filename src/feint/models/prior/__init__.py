"""What past tasks say about a new one: a score for each action, and the scales of effects."""

from feint.models.prior.model import PriorModel

__all__ = ["PriorModel"]
