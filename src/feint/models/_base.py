"""What every reward model, and every explorer, can be told."""

from feint.compiled import Ints, Part, kernel
from feint.models._turn import Turn


class Trainable(Part):
    """A part that learns. These hooks are rare, so they are plain NumPy.

    Each passes the news to the part's children: call `super()` when overriding one.
    """

    @property
    def needs_probabilities(self) -> bool:
        """Whether learning reads `turn.probability`."""
        return any(child.needs_probabilities for child in self._trainable())

    @property
    def refits(self) -> bool:
        """Whether it is refitted from `turn.history`, which must then be long."""
        return any(child.refits for child in self._trainable())

    def regime_changes(self) -> list[tuple[int, int, float]]:
        """The changes acted on: each one's round, action's row (0 for all) and discount."""
        return max((child.regime_changes() for child in self._trainable()), key=len, default=[])

    def _trainable(self) -> list["Trainable"]:
        return [child for child in self.children().values() if isinstance(child, Trainable)]

    def resize(self, features: int, actions: int) -> None:
        """Make room for this many slots and rows. It is called first, and sizes only grow."""
        for child in self._trainable():
            child.resize(features, actions)

    def forget(self, slots: Ints, rows: Ints) -> None:
        """These features and actions were evicted, and others will take their places."""
        for child in self._trainable():
            child.forget(slots, rows)

    def use_action_features(self) -> None:
        """Actions have features from now on. `resize` follows."""
        for child in self._trainable():
            child.use_action_features()

    def forget_action_features(self, slots: Ints) -> None:
        for child in self._trainable():
            child.forget_action_features(slots)

    def rescale(self, turn: Turn, factor: float, shift: float) -> None:
        """The rewards' range grew: what was `r` on the unit scale is now `factor * r + shift`."""
        for child in self._trainable():
            child.rescale(turn, factor, shift)

    def upkeep(self, turn: Turn) -> None:
        """Do slow work, such as a refit, after a round in which some part set `upkeep_due`."""
        for child in self._trainable():
            child.upkeep(turn)


class Model(Trainable):
    """Estimates each offered action's reward. Only `learn` and the hooks may change it."""

    reads_action_features = False  # If not, an explorer stacks it with a model that does.

    @kernel
    def predict(self, turn: Turn) -> None:
        """Fill `turn.means`."""
        raise NotImplementedError

    @kernel
    def doubt(self, turn: Turn) -> None:
        """After `predict`, fill `turn.variances`: each mean's variance on the unit scale.

        A model that does not estimate the noise takes its variance to be 1.
        """
        raise NotImplementedError

    @kernel
    def learn(self, turn: Turn) -> None:
        raise NotImplementedError
