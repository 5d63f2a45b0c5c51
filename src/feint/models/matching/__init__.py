"""The reward model that all actions share, over their features and the context's."""

from feint.models.matching.matcher import Matcher

__all__ = ["Matcher"]
