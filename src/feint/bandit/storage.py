"""The schema of a saved bandit: its settings, its observations, and fitted state.

Fitted state of this revision resumes exactly. Any other, or one that fails its checks, is rebuilt
from the observations. Loading never imports or runs what a file names, apart from feint's own
modules and, for a policy class that holds one, scikit-learn's.
"""

import logging
import os
import secrets
from collections.abc import Callable
from copy import deepcopy
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from feint import explorers
from feint.bandit import maintenance
from feint.bandit.engine import Engine
from feint.bandit.offer import read_offer
from feint.bandit.sequence import CONTINUES, MOST_STREAMS
from feint.bandit.waiting import Waiting
from feint.compiled import grown
from feint.explorers.uniform import Uniform
from feint.features.names import anonymous
from feint.models._checks import share
from feint.models._history import HELD
from feint.models.prior import PriorModel
from feint.saving import file, fitted, recipes
from feint.saving.checks import ANY, COUNT, Limits, check, within
from feint.saving.limits import LIMITS, each, is_list

FORMAT_VERSION = 2


def _as_it_is(value: Any) -> Any:
    return value


# By key of `Learner._state`: to plain data, and back with checks.
SETTINGS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "actions": (_as_it_is, lambda given: given if given is None or read_offer(given) else None),
    "seeded": (_as_it_is, bool),
    "controls": (_as_it_is, _as_it_is),  # Checked by whoever takes them.
    "waiting": (
        lambda w: None if w is None else [w.wait, w.default_reward],
        lambda w: w and Waiting(*w),
    ),
}


def _section(name: str, path: str, alike: str = "", **renamed: str) -> dict[str, str]:
    """When an attribute is renamed, its name in the file stays, and moves to `renamed`."""
    names = {one: one for one in alike.split()} | renamed
    return {f"{name}.{one}": f"{path}.{attribute}".lstrip(".") for one, attribute in names.items()}


def _encoder(name: str, path: str) -> dict[str, str]:
    return {
        **_section(name, path, "uses naming rounds alert has_counter", names="_names"),
        **_section(name, path, fields="field_keys", seen_once="sighted"),
        **_section(name, f"{path}.vocabulary", "keys last_used end"),
        **_section(name, f"{path}.scaler", "scales windows trends counters"),
        **_section(name, f"{path}.scaler.units", unit_factors="factors", unit_logs="logs"),
    }


# By name in the file, the attribute of the engine. One that a file lacks keeps its fresh value.
OBSERVATIONS = {
    **_section("rewards", "", "outliers", count="rewards", since_decision="undecided"),
    **_section("rewards", "turn", "delay", lowest="low", highest="high", learned="rounds"),
    **_section("tallies", "turn", "plays", means="reward_means", squares="reward_squares"),
    **_section("actions", "turn.known_actions", "keys last_used end"),
    "actions.names": "turn.action_names",
    "context.columns": "columns",
    "context.held": "turn.raw",
    **_encoder("context", "turn.features"),
    **_section("history", "turn.history", "size entries offered room budget stride spans slots"),
    **_section("history", "turn.history", "values offers rows orders streams serials states"),
    **_section("history", "turn.history", "rewards probabilities times counts weights inflations"),
    "history.prior_scores": "turn.history.offsets",
    **_section("streams", "buffer.streams", "table count others clock decided"),
    **_section("streams", "buffer.streams", "missing times newest_at"),
    **_section("reorder", "buffer", "heap held held_entries undo_from undone_lag"),
    **_section("lateness", "buffer.lateness", "moments differs trend trend_lasts lag earlier_lag"),
    **_section("lateness", "buffer.lateness", "window window_age long_windows successes"),
    **_section("lateness", "buffer.lateness", "since_late unbroken skips held_total held_positive"),
    **_section("provenance", "provenance", "rows checksum recent marks"),
    **_section("random.decisions", "sampler", "key draws"),
    **_section("random.learning", "turn.random", "key draws"),
}
# Left out until actions have features.
ACTION_FEATURES = {
    **_encoder("action_features", "turn.action_features.encoder"),
    **_section("action_features", "turn.action_features", "present", learned="rounds"),
    **_section(
        "action_features", "turn.action_features.comparisons", "vector_pairs category_pairs"
    ),
}


def _engine_limits(engine: Engine, twin: Engine) -> dict[str, Any]:
    history, buffer = engine.turn.history, engine.buffer
    held = np.flatnonzero(history.states[: history.size] == HELD)
    return each(COUNT, "outliers undecided") | {
        "columns": is_list(list(engine.columns), len(engine.columns), str),
        "rewards": engine.rewards in COUNT
        and buffer.held == len(held)
        and np.array_equal(np.sort(buffer.heap[: buffer.held]), held)
        and within(history.streams, range(-1, MOST_STREAMS)),
    }


_LIMITS: Limits = {
    **LIMITS,
    "Engine": _engine_limits,
    "Provenance": lambda part, twin: each(ANY, "checksum recent marks") | {"rows": COUNT},
    "Streams": lambda part, twin: (
        each(ANY, "others clock decided missing newest_at")
        | {
            "table": part.table.shape == twin.table.shape
            and within(part.table[:, CONTINUES], range(MOST_STREAMS)),
            "count": range(1, MOST_STREAMS + 1),
        }
    ),
    "Lateness": lambda part, twin: (
        each(ANY, "lag earlier_lag window since_late unbroken")
        | each(ANY, "skips held_positive trend_lasts window_age successes")
    ),
    "ReorderBuffer": lambda part, twin: (
        each(ANY, "held held_entries undo_from undone_lag") | {"heap": True}
    ),
}


def _fresh() -> Engine:
    return Engine(Uniform(), 0)


_twin = cache(_fresh)  # It is only read.


@cache
def _by_owner(featured: bool) -> list[tuple[Callable[[Engine], Any], dict[str, str]]]:
    """How to find each part that has observations, and their attributes by name in the file."""
    owners: dict[str, dict[str, str]] = {}
    for name, path in (OBSERVATIONS | ACTION_FEATURES if featured else OBSERVATIONS).items():
        owner, _, attribute = path.rpartition(".")
        owners.setdefault(owner, {})[name] = attribute
    return [(attrgetter(path) if path else _as_it_is, names) for path, names in owners.items()]


def dump(state: dict[str, Any]) -> bytes:
    """From `Learner._state`."""
    engine, arrays = state["engine"], file.Arrays()
    observed: dict[str, Any] = {}
    explorer, (origin,) = engine.explorer, engine.explorer.origin
    settings = {name: SETTINGS[name][0](state[name]) for name in state if name != "engine"}
    settings["min_exploration"] = engine.min_exploration
    settings["prior"] = engine.turn.prior and engine.turn.prior.text
    settings["explorer"] = explorer if isinstance(origin, str) else origin
    for owner, names in _by_owner(engine.turn.action_features.present):
        values = {"columns": ()} | owner(engine).__getstate__()
        observed |= {name: values[attribute] for name, attribute in names.items()}
    observed["reorder.heap"] = engine.buffer.heap[: engine.buffer.held]
    if held := observed["context.held"]:
        observed["context.held"] = {key: anonymous(context) for key, context in held.items()}
    if state["waiting"] is not None:
        observed["open_decisions"] = np.frombuffer(state["waiting"].to_bytes(), np.uint8)
        if engine.turn.raw.was_read:
            observed["open_contexts"] = list(map(anonymous, state["waiting"].contexts()))
    tree = {
        "version": FORMAT_VERSION,
        "settings": file.encode_each(settings, "settings", arrays, recipes.describe),
        "observations": file.encode_each(observed, "observations", arrays),
        "revision": fitted.revision(explorer),
        "fitted": fitted.describe(explorer, "fitted", arrays),
    }
    return file.pack(tree, arrays)


def parse(data: bytes, source: str) -> dict[str, Any]:
    """What `Learner._start` takes."""
    tree, arrays = file.unpack(data, source)
    if tree["version"] > FORMAT_VERSION:
        raise ValueError(
            f"{source} has format version {tree['version']}, but this feint reads up to "
            f"{FORMAT_VERSION}. Upgrade feint."
        )
    try:
        return _migrate(tree, arrays) if tree["version"] == 1 else _read(tree, arrays, source)
    except ImportError:
        raise
    except fitted.MissingClass as error:
        raise ValueError(f"{source} cannot be loaded: {error}.") from None
    except Exception as error:  # Whatever a file with a valid checksum and wrong contents raises.
        raise ValueError(
            f"{source} is not a bandit as feint saves one ({error}). Restore it from a copy."
        ) from error


def _state(settings: dict[str, Any]) -> dict[str, Any]:
    given = ["actions", "seeded", "waiting", *(name for name in SETTINGS if name in settings)]
    return {name: SETTINGS[name][1](settings[name]) for name in given}


def _read(tree: dict[str, Any], arrays: file.Arrays, source: str) -> dict[str, Any]:
    settings = file.decode_each(tree["settings"], arrays, recipes.restore)
    observed = file.decode_each(tree["observations"], arrays)
    state = _state(settings)
    engine, featured = _fresh(), bool(observed.get("action_features.present"))
    for owner, names in _by_owner(featured):
        values = {to: observed[name] for name, to in names.items() if name in observed}
        owner(engine).__setstate__(values)
    _check_observations(engine, featured)
    if (prior := settings.get("prior")) is not None:
        engine.turn.prior, engine.turn.has_prior = PriorModel(prior), True
    _install(engine, settings["explorer"], settings["min_exploration"])
    if state["waiting"] is not None:
        state["waiting"].restore(
            observed["open_decisions"].tobytes(), observed.get("open_contexts")
        )
    twin = engine.explorer
    if tree["revision"] == fitted.revision(twin):
        try:
            explorer = fitted.restore(tree["fitted"], arrays)
            check(explorer, twin, _LIMITS, "explorer")
        except (fitted.MissingClass, ImportError):
            raise
        except Exception as error:
            warning = "%s has a model that cannot resume (%s), so it is rebuilt from its history."
            logging.getLogger("feint").warning(warning, source, error)
        else:
            explorer.origin = twin.origin
            engine.replace("explorer", explorer)
            return state | {"engine": engine}
    maintenance.relearn(engine, engine.turn.raw.was_read)
    return state | {"engine": engine}


def _migrate(tree: dict[str, Any], arrays: file.Arrays) -> dict[str, Any]:
    from feint.saving import format_1

    saved = format_1.read(tree, arrays)
    old, engine = saved["engine"], _fresh()
    state = _state(saved | {"waiting": None})
    format_1.observe(old, engine)
    _check_observations(engine, True)
    _install(engine, format_1.untrained(old.explorer), old.min_exploration)
    twin, turn, relearns = deepcopy(engine.explorer), engine.turn, format_1.must_relearn(old)
    if not relearns:
        format_1.take_over(old.explorer, engine.explorer, turn)
        check(engine.explorer, twin, _LIMITS, "explorer")
    format_1.fill_history(old, engine.explorer, turn, state["actions"])
    check(turn, _twin().turn, _LIMITS, "observations")
    engine.buffer.index(turn.history)
    if relearns:
        maintenance.relearn(engine, engine.pauses)
        format_1.take_over(old.explorer, engine.explorer, turn)
        check(engine.explorer, twin, _LIMITS, "explorer")
    return state | {"engine": engine}


def _check_observations(engine: Engine, featured: bool) -> None:
    """Then what is derived from them is made. Parts that nothing was read into need no check."""
    turn, buffer = engine.turn, engine.buffer
    fresh = [engine.explorer, engine.outcome, turn.diagnostics]
    fresh += [] if featured else [turn.action_features]
    check(engine, _twin(), _LIMITS, "observations", fresh)
    buffer.heap = grown(buffer.heap, len(turn.history.rows))
    for owner in (turn.features, turn.action_features.encoder)[: 1 + featured]:
        owner.vocabulary._index()
    turn.known_actions._index()


def _install(engine: Engine, origin: explorers.Explorer, min_exploration: float) -> None:
    """Give the engine an untrained explorer of the right size."""
    if not isinstance(origin, explorers.Explorer):
        raise TypeError("it has no explorer")
    engine.min_exploration = share("min_exploration", min_exploration)
    maintenance.renew_explorer(engine, (origin,))
    engine.pauses = engine.explorer.compiled_type is None
    if engine.explorer.refits:
        engine.turn.history.lengthen()


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Readers, and a crash, see the whole old file or the whole new one."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Name a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    draft = target.with_name(f".{secrets.token_hex(8)}.feint-draft")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
