"""The default: its priors and its rule for exploring were both learned on generated tasks.

It takes MÊLÉE (Sharaf and Daumé, 2021) further. It learns the inference as well as the bonus, needs
no labelled examples, and is trained on whole runs, which pay for information.
"""

import os

from feint.compiled import kernel
from feint.explorers._base import ModelExplorer
from feint.explorers.parts.first_rounds import follow_prior
from feint.explorers.parts.learned_weights import Weights, read_weights
from feint.explorers.parts.rule import Rule
from feint.models import Turn
from feint.models.bayes.settings import SHIPPED
from feint.models.ensemble import Ensemble


class Learned(ModelExplorer):
    """`weights` is a file from `feint meta-train`. `without` leaves members out of the ensemble.

    >>> import feint
    >>> feint.simulate("wine", explorer="learned").mean_reward > 0.85
    True
    """

    model: Ensemble
    rule: Rule

    def __init__(
        self, weights: str | os.PathLike[str] | Weights = SHIPPED, without: str = ""
    ) -> None:
        weights = read_weights(weights)
        self.model, self.rule = Ensemble(without, weights.settings), Rule(weights.rule)

    @kernel
    def distribute(self, turn: Turn) -> None:
        self.estimate(turn)
        self.model.doubt(turn)
        if turn.has_prior and not self.model.base.fitted:
            follow_prior(turn)
        else:
            self.rule.distribute(turn)
