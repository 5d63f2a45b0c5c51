"""Train the learned explorer."""

from feint.meta.learned.tasks import trainable
from feint.meta.learned.training import Trained, train

__all__ = ["Trained", "train", "trainable"]
