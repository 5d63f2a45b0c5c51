"""Play tasks, and compare explorers on them."""

from feint.simulation.result import Simulation
from feint.simulation.task import Task, simulate

__all__ = ["Simulation", "Task", "simulate"]
