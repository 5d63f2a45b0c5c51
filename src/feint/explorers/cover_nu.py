"""Cover-NU: Online Cover with no uniform play, so an action without a vote is never drawn.

Bietti, Agarwal and Langford (2021), "A Contextual Bandit Bake-off", arXiv:1802.04064.
"""

from feint.explorers.cover import Cover
from feint.models import Model


class CoverNU(Cover):
    """The parameters are those of `cover`.

    >>> import feint
    >>> bandit = feint.Bandit(["a", "b"], explorer="cover-nu", seed=0)
    >>> for _ in range(199):
    ...     decision = bandit.decide({})
    ...     bandit.learn(decision, int(decision.action == "b"))
    >>> bandit.probabilities({})
    {'a': 0.0, 'b': 1.0}
    """

    def __init__(
        self, policies: int = 4, psi: float = 0.1, rate: float = 0.1, model: Model | str = "sgd"
    ) -> None:
        super().__init__(policies, psi, rate, model)
        self.lifts_unvoted = False
