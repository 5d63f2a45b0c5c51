"""The bandit: validation, sampling and saving around an explorer."""

from feint.bandit.decision import Decision
from feint.bandit.learner import Learner
from feint.bandit.offer import Action, Actions, Offer, read_offer
from feint.bandit.ranges import Range
from feint.bandit.stream import Stream

__all__ = ["Action", "Actions", "Decision", "Learner", "Offer", "Range", "Stream", "read_offer"]
