"""`feint serve`"""

from pathlib import Path
from typing import Annotated

import typer

from feint.cli.terminal import note
from feint.collector import starting_up
from feint.extras import require


def run(
    store: Annotated[
        str, typer.Option(envvar="FEINT_STORE", help="A folder, or a postgresql:// URL.")
    ] = "feint-store",
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes that answer requests.")] = 1,
    model: Annotated[
        Path | None, typer.Option(help="A saved bandit for a new store to start from.")
    ] = None,
    explorer: Annotated[
        str | None, typer.Option(help="The explorer of a new store, if not the default.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Let --model or --explorer replace a store's model.")
    ] = False,
) -> None:
    """Decide, wait for rewards and learn, behind Azure Personalizer's HTTP API.

    The key is read from FEINT_API_KEY. Without it, the first start makes one.
    """
    for module in ("granian", "prometheus_client"):
        require(module, extra="serve", purpose="The service")
    with starting_up():
        from feint.service.server import serve

    serve(
        store,
        host=host,
        port=port,
        workers=workers,
        model=model,
        explorer=explorer,
        replace=replace,
        note=note,
    )
