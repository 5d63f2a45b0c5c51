"""The options of `read_log`, for the commands that read a log."""

import re
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from feint.cli.terminal import note
from feint.store.locations import split_loop

if TYPE_CHECKING:
    from feint.bandit import Learner, Range
    from feint.formats import Log

_RANGE = re.compile(r"(-?\d+(?:\.\d+)?)\.\.(-?\d+(?:\.\d+)?)")
_PASSED_ON = ("action", "reward", "slot", "time", "count", "default_reward", "format")
_DEFAULTS = {name: name for name in ("action", "reward", "probability")}  # The others are None.

Source = Annotated[
    str,
    Argument(
        help="Past decisions: a table, JSON Lines, VW text or DSJSON, a folder or quoted glob of "
        "them, or a service's store."
    ),
]
Action = Annotated[str, Option(help="The column with the chosen action.")]
Reward = Annotated[str, Option(help="The column with its reward.")]
Probability = Annotated[
    str, Option(help='The column with its probability, or one number such as 1/3; "" to use none.')
]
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
        "a column that lists them, or a range such as 5..50."
    ),
]
Slot = Annotated[str | None, Option(help="The column with the position in a ranking.")]
Time = Annotated[str | None, Option(help="The column with the time of the decision.")]
Count = Annotated[
    str | None,
    Option(help="The column with the number of decisions in a row, whose reward is their total."),
]
DefaultReward = Annotated[float | None, Option(help="What a missing reward means, such as 0.")]
Format = Annotated[str | None, Option(help="The file's format, where it cannot be told.")]


def names(given: list[str] | None) -> list[str] | None:
    if given is None:
        return None
    return [name.strip() for some in given for name in some.split(",") if name.strip()]


def note_context(found: list[str], given: list[str] | None) -> None:
    """Say which columns were taken as context, since one that holds the outcome does harm."""
    from feint.formats.messages import listed

    note(f"Context: {listed(found, 200) or 'none'}")
    if found and given is None:
        note("If any of it was not known before the decision, name the rest with --context.")


def same_file(one: Path, other: Path | None) -> bool:
    return other is not None and one.exists() and other.exists() and one.samefile(other)


def check_output(out: Path, *inputs: str | Path) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is being read."""
    if out.is_dir() or not out.parent.is_dir():
        raise ValueError(f"Cannot write {out}. Name a file in a folder that exists.")
    for source in inputs if out.exists() else ():
        if any(same_file(out, file) for file in _files(source)):
            raise ValueError(f"Writing {out} would replace {source}. Choose another name.")


def _files(source: str | Path) -> list[Path]:
    from feint.formats.folders import files_of

    try:
        return [file.path for file in files_of(split_loop(str(source))[0])]
    except (OSError, ValueError):  # A store's URL, or a mistake that reading will explain.
        return []


def save_bandit(bandit: "Learner", out: Path, continued: Path | None = None) -> None:
    """A slip in a command must not cost the trained bandit that is already there."""
    from feint.bandit.storage import write_atomically

    if out.is_file() and not same_file(out, continued):
        kept = out.with_name(f"{out.name}.bak")
        write_atomically(kept, out.read_bytes())
        kept.chmod(out.stat().st_mode)
        note(
            f"The earlier {out} is kept as {kept}. To continue a bandit, give it to fit as --model."
        )
    bandit.save(out)


def read(
    command: typer.Context, known_actions: Sequence[str | int], span: "Range | None" = None
) -> "Log":
    """The log that a command's `log` argument and its options from this module describe."""
    from feint.formats.examples import training_log

    return training_log(command.params["log"], known_actions, changed_options(command), span)


def changed_options(command: typer.Context) -> dict[str, Any]:
    """Those of a command's options from this module that were given, as `fit` takes them."""
    given = command.params
    options = {name: given.get(name) for name in _PASSED_ON} | {
        "probability": _column_or_number(given["probability"]),
        "context": names(given["context"] or None),
        "actions": _offered(given["actions"]),
        "label": given.get("label"),
        "rewards": names(given.get("rewards") or None),
    }
    return {name: value for name, value in options.items() if value != _DEFAULTS.get(name)}


def _column_or_number(given: str) -> str | float | None:
    try:
        return float(Fraction(given))
    except (ValueError, ZeroDivisionError, OverflowError):
        return given or None


def _offered(given: str | None) -> Any:
    """`--actions` as `read_log` takes it."""
    from feint.bandit import Range
    from feint.formats.sheet import typed_names

    if ends := _RANGE.fullmatch(given or ""):
        return Range(*map(float, ends.groups()))
    if given is None or "," not in given or Path(given).is_file():
        return given
    return typed_names(names([given]) or [])
