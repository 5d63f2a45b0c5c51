"""Read past decisions as a `Log`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

from feint.formats.counts import with_clicks_apart
from feint.formats.dsjson import dsjson_events
from feint.formats.log import Batch, Log, Offer
from feint.formats.messages import Notes
from feint.formats.offers import read_catalogue
from feint.formats.sheet_log import Roles, SheetLog, described
from feint.formats.sources import as_path, format_of, open_sheets
from feint.formats.table import Action
from feint.formats.vw import vw_log_events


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
    """Read a path, a data frame or a list of mappings. A large file is streamed.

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
        if not 0 < probability <= 1:
            raise ValueError(f"probability is {probability:g}. Give a number above 0, up to 1.")
    renamed = (action, reward, context) != ("action", "reward", None) or slot or time or count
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
    path = as_path(source)
    format = format_of(path, wanted, format)
    offered = actions if isinstance(actions, str) and not _names_a_file(actions) else None
    catalogue = None if actions is None or offered else read_catalogue(actions, action, notes)

    if format == "libsvm":
        raise ValueError(
            f"{path} is a LIBSVM table, with the right answer for every row and no logged "
            "decisions. Use read_table or `feint simulate`."
        )
    if path is not None and format is not None and format.startswith(("vw", "dsjson")):
        if renamed or offered or probability not in (None, "probability"):
            raise ValueError(f"{path} is a {format} log, which has no columns to name. Name none.")
        events = (
            dsjson_events(path, default_reward, notes)
            if format == "dsjson"
            else vw_log_events(path, format, catalogue, notes)
        )
        plain = Log.of(events, str(path), "line")
        return Log(partial(_amended, plain, catalogue, bool(probability)), plain.name).checked()

    name, sheets = open_sheets(source, format, wanted, notes)
    if context is not None:
        context = [context] if isinstance(context, str) else list(dict.fromkeys(context))
    columns = (action, reward, probability, context, slot, time, count)
    roles = Roles(*columns, default_reward, offered, catalogue, known_actions)
    log = Log(SheetLog(sheets, roles, notes).batches, name, counted=bool(count)).checked()
    return with_clicks_apart(log) if count else log


def _amended(log: Log, catalogue: Offer | None, with_probabilities: bool) -> Iterator[Batch]:
    """A Vowpal Wabbit log's batches, with the caller's options applied."""
    batch = None
    for batch in log:
        if not with_probabilities:
            batch = replace(batch, probabilities=None, distributions=None)
        yield replace(batch, offers=described(batch.offers, catalogue)) if catalogue else batch
    if batch is None:
        raise ValueError(f"{log.name} has no labelled events, so there is nothing to read.")


def _names_a_file(name: str) -> bool:
    return Path(name).expanduser().is_file() or bool(Path(name).suffix)
