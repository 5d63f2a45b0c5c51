"""How a trained policy compares with others on fresh tasks."""

from typing import Any

from feint.compiled import Floats
from feint.simulation.scores import Score


def check(rewards: dict[str, Floats]) -> list[dict[str, Any]]:
    """Each policy's mean reward, and the gain on it of the one named `trained`, with intervals."""
    return [
        {
            "policy": policy,
            "reward": Score.of(own)._asdict(),
            "gain": Score.of(rewards["trained"] - own)._asdict(),
        }
        for policy, own in rewards.items()
    ]
