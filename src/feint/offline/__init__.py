"""Estimate from a log what another policy would have earned."""

from feint.offline.entry import evaluate
from feint.offline.evaluation import Evaluation

__all__ = ["Evaluation", "evaluate"]
