"""Play tasks. Comparing explorers starts in `tournament`, which loads only when it is used."""

from feint.simulation.result import Simulation
from feint.simulation.task import Task, simulate

__all__ = ["Simulation", "Task", "simulate"]
