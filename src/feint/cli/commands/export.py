"""`feint export`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from feint.cli.log_options import check_output
from feint.cli.terminal import note
from feint.collector import starting_up


def run(
    store: Annotated[
        str,
        typer.Argument(
            envvar="FEINT_STORE",
            help="A folder, or a postgresql:// URL. Add /loops/NAME for a loop.",
        ),
    ],
    log: Annotated[
        Path | None, typer.Option(help="Write the log here, not to standard output.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="Rebuild the model from the ledger, and save it here.")
    ] = None,
) -> None:
    """Write a service's log as JSON lines, or rebuild its model."""
    for out in filter(None, (log, model)):
        check_output(out, store)

    with starting_up():
        from feint.service.export import log_lines, rebuild

    if log:
        lines = log_lines(store)
        with log.open("w", encoding="utf-8") as file:
            file.writelines(lines)
    elif not model:
        sys.stdout.writelines(log_lines(store))
    if model:
        bandit = rebuild(store)
        bandit.save(model)
        note(f"Saved a model of {bandit.rounds:,} rewards to {model}.")
