"""Inverse gap weighting, from Abe and Long (1999)."""

from feint.compiled import kernel
from feint.explorers._base import highest
from feint.models import Turn


@kernel
def weight_by_gap(turn: Turn, gamma: float) -> None:
    """Each of K actions gets 1 / (K + gamma * its gap to the best). The leaders share the rest."""
    means, probabilities, count = turn.means, turn.probabilities, turn.offered
    best, leaders, left = highest(means, count), 0, 1.0
    for position in range(count):
        probabilities[position] = 1.0 / (count + gamma * (best - means[position]))
        leaders += means[position] == best
        left -= probabilities[position]
    for position in range(count if leaders < count else 0):
        if means[position] == best:
            probabilities[position] += left / leaders
