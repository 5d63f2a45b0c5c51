"""The `feint` command. Each subcommand has a module here, which imports the library only to run."""

import atexit
import gc
import logging
import sys
from importlib import import_module
from pkgutil import iter_modules

import typer

from feint.cli import commands

app = typer.Typer(
    help="Contextual bandits that have learned how to explore.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(lambda: None)
for found in iter_modules(commands.__path__):
    module = import_module(f"{commands.__name__}.{found.name}")
    app.command(found.name.replace("_", "-"))(module.run)


def main() -> None:
    """Run a command. A user's mistake ends in one message and status 2."""
    logging.basicConfig(format="%(message)s")
    # Collecting numba's and Polars' objects on the way out would take a tenth of a second.
    atexit.register(gc.freeze)
    gc.set_threshold(100_000)  # Nor is there any garbage among the modules while they load.
    try:
        app()
    except (ValueError, TypeError, OSError, ImportError) as mistake:
        print(f"feint: {mistake}", file=sys.stderr)
        sys.exit(2)
