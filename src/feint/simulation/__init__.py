"""Play tasks, and compare explorers on them."""

from feint.simulation.comparison import Comparison
from feint.simulation.result import Simulation
from feint.simulation.scores import TableScores
from feint.simulation.task import Task, simulate
from feint.simulation.tournament import compare

__all__ = ["Comparison", "Simulation", "TableScores", "Task", "compare", "simulate"]
