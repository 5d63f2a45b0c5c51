"""MÊLÉE: a policy, trained by imitation on simulated tasks, says when to overrule the reward model.

Sharaf and Daumé (2021), "Meta-Learning Effective Exploration Strategies for Contextual Bandits".
Unlike the paper, all actions share one scorer, so any number of them works. Without labelled
examples, the model is calibrated on the rewards observed. `feint.meta.melee` trains the policy.
"""

import os
from collections.abc import Iterable

import numpy as np

from feint.compiled import Floats2, kernel
from feint.explorers._base import ModelExplorer, add_uniform, favour_best
from feint.explorers.parts.labelled import Example, LabelledExamples
from feint.explorers.parts.melee_policy import SHIPPED, MeleePolicy, read_weights
from feint.explorers.parts.meta_features import MetaFeatures
from feint.explorers.parts.platt import WINDOW, Platt
from feint.models import Model, Turn
from feint.models._checks import share


class Melee(ModelExplorer):
    """Play the policy's action, or with chance `mu` any action.

    `weights` come from `feint meta-train --explorer melee`. `labelled` holds examples for
    calibration, each a context with its right action or with a mapping from action to reward. The
    paper uses 30. The reward model does not learn from them.

    >>> import feint
    >>> labelled = [({"sky": "snow"}, "coat"), ({"sky": "sun"}, "cap")]
    >>> bandit = feint.Bandit(["coat", "cap"], explorer=Melee(labelled=labelled), seed=0)
    >>> for context, right in labelled * 30:
    ...     decision = bandit.decide(context)
    ...     bandit.learn(decision, decision.action == right)
    >>> bandit.probabilities({"sky": "snow"})
    {'coat': 1.0, 'cap': 0.0}
    """

    mu: float
    policy: MeleePolicy
    features: MetaFeatures
    platt: Platt
    examples: LabelledExamples
    next_calibration: int

    def __init__(
        self,
        mu: float = 0.0,
        model: Model | str = "sgd",
        weights: str | os.PathLike[str] | Floats2 = SHIPPED,
        labelled: Iterable[Example] = (),
    ) -> None:
        super().__init__(model)
        self.mu, self.policy = share("mu", mu), MeleePolicy(read_weights(weights))
        self.features, self.platt = MetaFeatures(), Platt()
        self.examples = LabelledExamples(labelled)

    @kernel
    def distribute(self, turn: Turn) -> None:
        self.estimate(turn)
        self.features.read(turn, self.platt)
        self.policy.score(self.features, turn.offered, turn.probabilities)
        favour_best(turn, turn.probabilities)
        add_uniform(turn, self.mu)

    @kernel
    def learn(self, turn: Turn) -> None:
        if not self.platt.labelled:
            if not turn.unchanged:
                self.estimate(turn)
            self.platt.observe(turn.means[turn.chosen], turn.reward)
        self.model.learn(turn)
        if turn.rounds >= self.next_calibration:
            # The model changes ever more slowly, so the curve can be fitted ever less often.
            pause = turn.rounds // 16
            self.next_calibration = turn.rounds + 1 + (pause if pause < WINDOW else WINDOW)
            if not self.platt.labelled:
                self.platt.fit_observed()
            if len(self.examples.starts) > 1:
                turn.upkeep_due = True

    def upkeep(self, turn: Turn) -> None:
        super().upkeep(turn)
        if len(self.examples.starts) > 1:
            scores, rewards = self.examples.pairs(self.model, turn)
            if not np.isnan(rewards).all():
                self.platt.fit_labelled(scores, rewards, turn.rows[: turn.offered])
