"""Train MÊLÉE's exploration policy by imitation, on synthetic tasks or on labelled tables."""

from feint.meta.melee.episode import Episode
from feint.meta.melee.roll_outs import ROLL_OUTS, RollOut, immediate, look_ahead
from feint.meta.melee.tasks import synthetic_task, trainable
from feint.meta.melee.training import Training, train

__all__ = [
    "ROLL_OUTS",
    "Episode",
    "RollOut",
    "Training",
    "immediate",
    "look_ahead",
    "synthetic_task",
    "train",
    "trainable",
]
