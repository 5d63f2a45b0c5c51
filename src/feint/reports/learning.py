"""The picture of one simulation: reward by round."""

import os
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from feint.reports.figures import COLOURS, figure_bytes
from feint.simulation import Simulation


def save_learning_curve(result: Simulation, title: str, path: str | os.PathLike[str]) -> None:
    """Write a picture in the format that the path's suffix names."""

    def draw(axes: Axes) -> None:
        ends, rewards = result.curve(min(50, 1 + result.rounds // 20))
        so_far = np.cumsum(result.rewards)[ends - 1] / ends
        axes.stairs(rewards, np.r_[0, ends], baseline=None, color=COLOURS[0], label="recent rounds")
        axes.plot(ends, so_far, color=COLOURS[1], label="all rounds so far")
        axes.axhline(result.uniform_reward, color=COLOURS[-1], linestyle=":", label="uniform play")
        axes.set(title=title, xlabel="round", ylabel="mean reward")
        axes.legend()

    Path(path).write_bytes(figure_bytes(draw, Path(path).suffix[1:].lower(), 8, 4))
