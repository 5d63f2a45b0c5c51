"""The options of `read_log`, for the commands that read a log."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

Action = Annotated[str, Option(help="The column with the chosen action.")]
Reward = Annotated[str, Option(help="The column with its reward.")]
Probability = Annotated[str, Option(help='The column with its probability; "" to use none.')]
Context = Annotated[
    list[str] | None,
    Option(
        help='Columns known before the decision, with commas or repeated; "" for none. '
        "By default, all others."
    ),
]
Actions = Annotated[
    str | None,
    Option(
        help="What was offered: names with commas, a file with a row of features for each action, "
        "or a column that lists them."
    ),
]
Slot = Annotated[str | None, Option(help="The column with the position in a ranking.")]
DefaultReward = Annotated[float | None, Option(help="What a missing reward means, such as 0.")]
Format = Annotated[str | None, Option(help="The file's format, where it cannot be told.")]


def names(given: list[str] | None) -> list[str] | None:
    if given is None:
        return None
    return [name.strip() for some in given for name in some.split(",") if name.strip()]


def offered(given: str | None) -> Any:
    """`--actions` as `read_log` takes it."""
    from feint.formats.sheet import typed_names

    if given is None or "," not in given or Path(given).is_file():
        return given
    return typed_names(names([given]) or [])
