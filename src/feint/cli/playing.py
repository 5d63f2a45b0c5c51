"""The options that every command which plays tables spells alike."""

from typing import Annotated

from typer import Option

Label = Annotated[str | None, Option(help="The column with the one action that pays.")]
Rewards = Annotated[
    list[str] | None, Option(help="Or a column with one action's rewards. Repeat it for each.")
]
Batch = Annotated[int, Option(help="Rewards arrive together after this many rounds.")]
Rounds = Annotated[int | None, Option(help="Stop after this many rounds.")]
MinExploration = Annotated[float, Option(help="A share of probability spread evenly.")]
