"""The Banditron's perceptron: a weight vector for each action, moved by an unbiased estimate of
the update that the right label would give.

Kakade, Shalev-Shwartz and Tewari (2008), "Efficient Bandit Algorithms for Online Multiclass
Prediction". Unlike the paper, there is an intercept, tied leaders share the demotion, any reward
counts by its place in the range, and learning waits for two different rewards to give that range.
"""

from feint.compiled import kernel
from feint.models._turn import PRIOR_MEAN, Turn
from feint.models.sgd import SGD


class Perceptron(SGD):
    """It assumes one right action. Its means rank the actions, but are not calibrated rewards."""

    reads_action_features = True  # That is, its margins cannot be stacked with a model that does.

    def __init__(self) -> None:
        super().__init__()

    @property
    def needs_probabilities(self) -> bool:
        return True

    def rescale(self, turn: Turn, factor: float, shift: float) -> None:
        """Margins are not in the rewards' units."""

    @kernel
    def predict(self, turn: Turn) -> None:
        """Squeeze each margin into the unit range, measured against what one update moves it."""
        self.read(turn)
        values, update = turn.features.values, 0.0
        for i in range(turn.features.count):
            update += values[i] * values[i]
        for position in range(turn.offered):
            margin = self.mean_of(turn, turn.rows[position]) - PRIOR_MEAN
            turn.means[position] = PRIOR_MEAN + 0.5 * margin / (abs(margin) + update)

    @kernel
    def doubt(self, turn: Turn) -> None:
        for position in range(turn.offered):
            turn.variances[position] = 1.0 / (1.0 + turn.plays[turn.rows[position]])

    @kernel
    def learn(self, turn: Turn) -> None:
        if turn.low == turn.high:
            return
        self.predict(turn)
        means, features = turn.means, turn.features
        best, leaders = -1.0, 0
        for position in range(turn.offered):
            leaders = 0 if means[position] > best else leaders
            best = means[position] if means[position] > best else best
            leaders += means[position] == best
        for position in range(turn.offered):
            step = turn.reward / turn.probability if position == turn.chosen else 0.0
            step -= 1.0 / leaders if means[position] == best else 0.0
            if step != 0.0 and turn.rows[position] != 0:
                weights = self.weights[turn.rows[position]]
                for i in range(features.count):
                    weights[features.slots[i] & (len(weights) - 1)] += step * features.values[i]
