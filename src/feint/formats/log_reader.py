"""Read past decisions as a `Log`."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

from feint.formats.batch import Batch, Interval
from feint.formats.counts import with_clicks_apart
from feint.formats.event_log import EventLog
from feint.formats.folders import File
from feint.formats.log import Log
from feint.formats.messages import Notes
from feint.formats.offers import read_catalogue
from feint.formats.sheet_log import Roles, SheetLog
from feint.formats.sources import Source
from feint.formats.table import Action
from feint.store.locations import is_store


def read_log(
    source: Any,
    *,
    action: str = "action",
    reward: str = "reward",
    probability: str | float | None = "probability",
    context: Sequence[str] | None = None,
    actions: Any = None,
    slot: str | None = None,
    time: str | None = None,
    count: str | None = None,
    default_reward: float | None = None,
    format: str | None = None,
    known_actions: Sequence[Action] = (),
) -> Log:
    """Read a file, a folder, a glob, a data frame or a list of mappings. Files are streamed.

    `action`, `reward`, `probability`, `slot` and `time` name columns. `probability` may also be
    one number for all rows. `count` names the number of decisions that a row stands for, and
    `reward` is then their total. `context` names the columns that were known before the decision
    (default: all others).

    `actions` gives the offered actions: a list, a mapping from each to its features, a table with
    a row for each, or the name of a column that lists them. A missing reward is an error unless
    `default_reward` is given. In a file without types, `14` is the text "14" if that is among
    `actions` or `known_actions`.

    >>> log = read_log([{"sky": "sun", "action": "cap", "reward": 1, "probability": 0.5}])
    >>> [(batch.contexts, batch.action(0)) for batch in log]
    [([{'sky': 'sun'}], 'cap')]
    """
    if default_reward is not None and not (
        isinstance(default_reward, Real) and math.isfinite(default_reward)
    ):
        raise ValueError(f"default_reward is {default_reward!r}. Give a finite number.")
    if not isinstance(probability, str | None):
        if isinstance(probability, bool) or not isinstance(probability, Real | None):
            raise TypeError(f"probability is {probability!r}. Give a column's name or a number.")
        probability = float(probability)
    renamed = (action, reward, context) != ("action", "reward", None) or slot or time or count
    if is_store(source):
        from feint.formats.store import read_store  # Files need none of what it imports.

        source = read_store(source, () if _interval_of(known_actions) else known_actions)
    if isinstance(source, Log):
        if renamed or probability != "probability" or (actions, default_reward) != (None, None):
            raise ValueError(
                f"{source.name} is read already, and has no columns to name. Name none."
            )
        return source
    named = (action, reward, probability, slot, time, count)
    wanted = [name for name in named if name and isinstance(name, str)]
    if len(set(wanted)) < len(wanted):
        raise ValueError(f"One column has two roles among {wanted}. Name a column for each.")
    notes = Notes()
    opened = Source(source, wanted, format, notes)
    if getattr(actions, "step", None) and _interval_of(actions):
        actions = list(actions.names)  # A grid's points have probabilities, not densities.
    interval = _interval_of(actions) or _interval_of(known_actions)
    if isinstance(probability, float) and not 0 < probability <= (math.inf if interval else 1):
        raise ValueError(f"probability is {probability:g}. Give a number above 0, up to 1.")
    offered = actions if isinstance(actions, str) and not _names_a_file(actions) else None
    listed = not (actions is None or offered or _interval_of(actions))
    catalogue = read_catalogue(actions, action, notes) if listed else None

    if opened.format == "libsvm":
        raise ValueError(
            f"{opened.name} is a LIBSVM table, with the right answer for every row and no logged "
            "decisions. Use read_table or `feint simulate`."
        )
    if opened.format.startswith(("vw", "dsjson")):
        if renamed or offered or probability not in (None, "probability"):
            raise ValueError(
                f"{opened.name} is a {opened.format} log, which has no columns to name. Name none."
            )
        events = EventLog(opened, catalogue, interval, default_reward, bool(probability), notes)
        return _from_files(opened, events.batches, events.part).checked()

    if context is not None:
        context = [context] if isinstance(context, str) else list(dict.fromkeys(context))
    columns = (action, reward, probability, context, slot, time, count)
    known = () if interval else known_actions
    roles = Roles(*columns, default_reward, offered, catalogue, known, interval)
    sheets = SheetLog(opened.sheets, roles, notes)
    log = _from_files(opened, sheets.batches, lambda file: sheets.part(opened.sheets_of(file)))
    log.counted = bool(count)
    return with_clicks_apart(log.checked()) if count else log.checked()


def _from_files(
    source: Source, whole: Callable[[], Iterable[Batch]], part: Callable[[File], Iterable[Batch]]
) -> Log:
    several = source.files if len(source.files) > 1 else []
    parts = [Log(partial(part, file), str(file.path)) for file in several]
    return Log(whole, source.name, parts=parts)


def _interval_of(actions: Any) -> Interval | None:
    """The ends of a range of continuous actions."""
    ends = getattr(actions, "low", None), getattr(actions, "high", None)
    return (
        (float(actions.low), float(actions.high))
        if all(isinstance(end, Real) for end in ends)
        else None
    )


def _names_a_file(name: str) -> bool:
    return Path(name).expanduser().is_file() or bool(Path(name).suffix)
