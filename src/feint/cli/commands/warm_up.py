"""`feint warm-up`"""

from typing import Annotated

import typer

from feint.cli.terminal import note
from feint.collector import starting_up


def run(
    explorer: Annotated[
        list[str] | None,
        typer.Option(help="An explorer to compile, if not the default. Repeatable."),
    ] = None,
) -> None:
    """Compile what deciding and learning need, so that no later start waits for it."""
    with starting_up():
        from feint import explorers
        from feint.api import Bandit
        from feint.compiled.cache import folder
        from feint.service.warm_up import warm_up

    for bandit in [Bandit(explorer=name, seed=0) for name in explorer or [explorers.DEFAULT]]:
        warm_up(bandit)
    note(f"The compiled code is in {folder()}.")
