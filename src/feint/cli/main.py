"""The `feint` command. Each subcommand has a module here, which imports the library only to run."""

import atexit
import gc
import io
import logging
import sys
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated

import typer

import feint
from feint.cli import commands

app = typer.Typer(
    help="Contextual bandits that have learned how to explore.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"feint {feint.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


for found in iter_modules(commands.__path__):
    module = import_module(f"{commands.__name__}.{found.name}")
    app.command(found.name.replace("_", "-"))(module.run)


def main() -> None:
    """Run a command. A user's mistake ends in one message and status 2."""
    logging.basicConfig(format="%(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the output's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Collecting numba's and Polars' objects on the way out would take a tenth of a second.
    atexit.register(gc.freeze)
    try:
        app()
    except (ValueError, TypeError, OSError, ImportError) as mistake:
        print(f"feint: {mistake}", file=sys.stderr)
        sys.exit(2)
