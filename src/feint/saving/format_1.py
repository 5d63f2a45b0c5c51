"""Read format 1, which was the tree of parts by class and attribute name.

Models that still exist take over their weights. The ensemble and the model of action features were
replaced, so the rounds that they held become the history, from which today's are rebuilt.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from feint.compiled import Floats2, Ints, Part, grown
from feint.explorers.parts.learned_weights import with_values_of_version_1
from feint.features import Encoder, read_context
from feint.features.identifiers import without_ids
from feint.features.scaler import GAIN
from feint.models import Turn
from feint.models._history import (
    ACTION,
    COMPARISONS,
    CONTEXT,
    OFFER_END,
    REAL_COLUMNS,
    RECENT,
    WHOLE_COLUMNS,
)
from feint.saving import recipes
from feint.saving.file import Arrays, decode_each
from feint.saving.fitted import class_named, is_built_in, restore, set_state
from feint.saving.older_rounds import Rounds, rewards_for, synthetic
from feint.saving.rounds import Entries, all_blurred, scaled, unscaled

_RING = 8192  # The ensemble's rounds.
_FIRST_COMPARISON, _FIRST_CROSS = 3, 24  # Among the terms of the model of action features.
_RECORD_PRIOR = 20  # Rounds, with which that model doubted an action's own effect.
_REPLACED = ("Ensemble", "Learned", "Platt", "Sight")
_INTS, _FLOATS = np.zeros(0, int), np.zeros(0)
_NONE = Rounds(Entries(_INTS, _INTS, _INTS, _FLOATS), _INTS, _FLOATS, _FLOATS, _FLOATS)


class Old(SimpleNamespace):
    """A part's attributes as data."""

    def state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "class_name"}


def _old(node: dict[str, Any], arrays: Arrays) -> Any:
    if node["part"] in ("SavedRegressor", "RegressorLayout"):
        class_named("Regressor")
        return restore(node, arrays)
    return Old(**decode_each(node["state"], arrays, _old), class_name=node["part"])


def read(tree: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    return decode_each(tree["state"], arrays, _old)


def _converted(value: Any) -> Any:
    """With each part in it untrained."""
    if isinstance(value, Old):
        return untrained(value)
    if isinstance(value, dict):
        return {key: _converted(item) for key, item in value.items()}
    return type(value)(map(_converted, value)) if isinstance(value, list | tuple) else value


def untrained(old: Old) -> Any:
    """Today's part with the same settings."""
    kind = class_named(old.class_name)
    if not is_built_in(kind) and isinstance(origin := vars(old).get("origin", [0])[0], Old):
        old = origin
    ensemble = old.model if hasattr(old, "network") else old
    if ensemble.class_name == "Ensemble":
        members = ensemble.members
        rule, settings = with_values_of_version_1(members.settings)
        left_out = zip(("classifier", "forest"), members.allowed[1:3] == 0, strict=True)
        ensemble.without, ensemble.base = (
            [name for name, out in left_out if out],
            Old(settings=settings),
        )
        given = recipes.parameters(kind, Old(**vars(old), rule=rule))
        return recipes.construct(kind, given, {})
    if hasattr(old, "examples") and isinstance(old.examples, Old):
        old.examples.values = without_ids(old.examples.keys, old.examples.values)
    attributes = _converted(recipes.own_attributes(kind, old.state()))
    return recipes.construct(kind, _converted(recipes.parameters(kind, old)), attributes)


def _encoder(old: Old, new: Encoder) -> None:
    for name in ("keys", "last_used", "end"):
        setattr(new.vocabulary, name, getattr(old.vocabulary, name))
    new.scaler.__setstate__(old.scaler.state())
    new.__setstate__(old.state() | {"vocabulary": new.vocabulary, "scaler": new.scaler})


def observe(old: Old, engine: Any) -> None:
    """Give a fresh engine the old one's encoders, tallies and random streams."""
    turn = engine.turn
    for name in ("rounds", "low", "high", "plays", "reward_means", "reward_squares"):
        setattr(turn, name, getattr(old.turn, name))
    for name in ("keys", "last_used", "end"):
        setattr(turn.known_actions, name, getattr(old.turn.known_actions, name))
    _encoder(old.turn.features, turn.features)
    set_state(turn.random, old.turn.random.state())
    set_state(engine.sampler, old.sampler.state())
    set_state(engine.provenance, old.provenance.state())
    turn.action_names, engine.rewards = old.action_names, old.turn.rounds
    engine.columns = vars(old).get("columns", ())
    if matcher := old.matcher:
        actions, pairs = turn.action_features, turn.action_features.comparisons
        _encoder(matcher.encoder, actions.encoder)
        actions.present, actions.rounds = True, matcher.rounds
        pairs.vector_pairs = matcher.comparisons.vector_pairs
        pairs.category_pairs = grown(matcher.comparisons.category_pairs, len(pairs.category_pairs))


def _ensemble_in(old: Old) -> Old | None:
    if old.class_name == "Ensemble":
        return old
    inside = (_ensemble_in(value) for value in vars(old).values() if isinstance(value, Old))
    return next(filter(None, inside), None)


def must_relearn(old: Old) -> bool:
    return bool(old.matcher or _ensemble_in(old.explorer))


def take_over(old: Old, new: Any, turn: Turn) -> None:
    """Give `new` what `old` had learned, wherever the two are alike."""
    if new.class_name == "WithActionFeatures":
        new = new.own
    # Beside action features, a model learned only what their own model had left over.
    is_residual = turn.action_features.present and hasattr(old, "weights") and hasattr(new, "doubt")
    if new.class_name in _REPLACED or (is_residual and not new.plain):
        return
    state = {}
    for name, value in old.state().items():
        if isinstance(value, Old) and isinstance(child := vars(new).get(name), Part):
            take_over(value, child, turn)
        elif name != "origin" and not (name == "steps" and name in new.fields):
            state[name] = _converted(value)
    if new.class_name == "PolicyHistory":
        vocabulary, scales = turn.features.vocabulary, turn.features.scaler.scales
        gains = dict(zip(vocabulary.keys.tolist(), scales[:, GAIN].tolist(), strict=True))
        keys, which = np.unique(old.keys, return_inverse=True)
        blurred = all_blurred(
            old.values, np.array([gains.get(key, 0.0) for key in keys.tolist()])[which]
        )
        state["values"] = np.where(np.abs(old.values) <= 1, old.values, blurred)
    if new.class_name == "LabelledExamples":
        state["values"] = new.values
    set_state(new, Part.__getstate__(new) | state)


def _held(ensemble: Old) -> Rounds:
    """The ensemble's rounds since the last change of regime."""
    old = ensemble.history
    first = max(old.first, min(ensemble.schedule.since, old.end), old.end - _RING)
    places = np.arange(first, old.end) % _RING
    starts = np.r_[old.starts[places], old.entries]
    if starts[-1] - starts[0] > len(old.slots):
        raise ValueError("the history is longer than its ring")
    rounds = np.repeat(np.arange(len(places)), np.diff(starts))
    at = np.arange(starts[0], starts[-1]) % len(old.slots)
    entries = Entries(rounds, 0 * at + CONTEXT, old.slots[at], old.values[at])
    weights = np.ones(len(places))
    return Rounds(
        entries.take(entries.slots != 0),
        old.rows[places],
        old.rewards[places],
        weights,
        0 * weights,
    )


def _regression_means(members: Old, turn: Turn, entries: Entries, size: int, rows: Ints) -> Floats2:
    """What the weights on the ensemble's kernel features say."""
    basis, regression = members.basis, members.regression
    inputs = np.zeros((size, len(basis.scales) + 1), np.float32)  # The last is for no column.
    scores = scaled(turn.features, entries.slots, entries.values)
    inputs[entries.rounds, basis.column_of[entries.slots]] = scores
    inputs = (inputs[:, :-1] - basis.centres) * basis.scales
    squares = (
        (inputs**2).sum(axis=1)[:, None] + basis.landmark_norms - 2 * inputs @ basis.landmarks.T
    )
    similarities = (1 + basis.sharpness * np.sqrt(squares.clip(0) + basis.softness)) ** -4
    joined = np.c_[inputs, similarities, np.ones(size), np.zeros((size, 7))]
    weights = regression.weights[rows, : regression.size] @ basis.projection[: regression.size]
    return members.gauge.centre + members.gauge.scale * joined @ weights.T  # type: ignore[no-any-return]


def _model_means(explorer: Any, turn: Turn, entries: Entries, size: int, rows: Ints) -> Floats2:
    """What a built-in model says, and else the tallies."""
    means, model = np.tile(turn.reward_means[rows], (size, 1)), getattr(explorer, "model", explorer)
    if getattr(model, "plain", True):
        return means
    predict, features = model.estimate if model is explorer else model.predict, turn.features
    entries = entries.take(np.argsort(entries.rounds, kind="stable"))
    scores = scaled(features, entries.slots, entries.values)
    starts = np.searchsorted(entries.rounds, np.arange(size + 1)).tolist()
    turn.offered, turn.rows[: len(rows)], features.values[0] = len(rows), rows, 1.0
    for at in range(size):
        own = slice(starts[at], starts[at + 1])
        features.count = count = 1 + own.stop - own.start
        features.slots[1:count], features.values[1:count] = entries.slots[own], scores[own]
        predict(turn)
        means[at] = turn.means[: len(rows)]
    return means


def _entries(side: Old, dense: Floats2, encoder: Encoder, part: int) -> Entries:
    """One side of the rounds that had action features. Slots that shared a column are lost."""
    slots = np.flatnonzero((np.bincount(side.columns)[side.columns] == 1) & (side.gains != 0))
    scores = grown(dense, len(dense), side.width)[:, side.columns[slots]] / side.gains[slots]
    rounds, which = np.nonzero(scores)
    values = unscaled(encoder, slots[which], scores[rounds, which])
    return Entries(rounds, 0 * rounds + part, slots[which], values)


def _rows_played(turn: Turn, old: Old, actions: Any, count: int) -> Ints:
    """Only the ensemble kept them. Otherwise they are told by their features, or dealt evenly."""
    if (ensemble := _ensemble_in(old.explorer)) and ensemble.history.end >= count:
        ring = ensemble.history
        return ring.rows[np.arange(ring.end - count, ring.end) % _RING]  # type: ignore[no-any-return]
    rows, side = np.flatnonzero(turn.known_actions.last_used), old.matcher.action
    names, encoder = [turn.action_names[row] for row in rows], turn.action_features.encoder
    if not isinstance(actions, dict) or not actions.keys() >= set(names):
        return np.resize(rows[np.argsort(-turn.plays[rows], kind="stable")], count)
    played = old.matcher.history.actions[:count]
    listed = np.zeros((len(rows), played.shape[1]))
    for dense, name in zip(listed, names, strict=True):
        keys, values, _ = read_context(actions[name])
        encoder.encode(np.frombuffer(keys, np.int64), np.frombuffer(values))
        slots, scores = encoder.slots[1 : encoder.count], encoder.values[1 : encoder.count]
        np.add.at(dense, side.columns[slots], side.gains[slots] * scores)
    distances = (listed**2).sum(axis=1) - 2 * played @ listed.T
    distances += 1e-6 * np.random.default_rng(0).random(distances.shape)  # Equals take turns.
    return rows[distances.argmin(axis=1)]  # type: ignore[no-any-return]


def _featured_entries(turn: Turn, matcher: Old, contexts: Any, played: Any, terms: Any) -> Entries:
    rounds, columns = np.nonzero(compared := terms[:, _FIRST_COMPARISON:])
    return Entries.joined(
        _entries(matcher.context, contexts, turn.features, CONTEXT),
        _entries(matcher.action, played, turn.action_features.encoder, ACTION),
        Entries(rounds, 0 * rounds + COMPARISONS, columns + 1, compared[rounds, columns]),
    )


def _with_action_features(turn: Turn, old: Old, actions: Any) -> list[Rounds]:
    """Synthetic rounds for those that were only summed, and then those that were kept in full."""
    matcher, history, count = old.matcher, old.matcher.history, old.matcher.history.count
    contexts, played = history.contexts[:count], history.actions[:count]
    terms, rows = history.extras[:count], _rows_played(turn, old, actions, count)
    rewards, weights = history.rewards[:count].round(6), history.weights[:count].clip(1e-6)
    entries = _featured_entries(turn, matcher, contexts, played, terms)
    kept = Rounds(entries, rows, turn.from_unit(rewards), weights, 0 * weights)
    if not len(history.gram):
        return [kept]

    # Late rounds are nearly all good matches, so every other context gets a stranger's action.
    own = np.arange(count) % 2 == 0
    other = np.where(own, np.arange(count), np.random.default_rng(0).permutation(count))
    played, rows, terms = played[other], rows[other], terms * own[:, None]
    ours, theirs = (
        grown(dense, count, basis.vectors.shape[1]) @ basis.vectors.T
        for dense, basis in ((contexts, matcher.context_basis), (played, matcher.action_basis))
    )
    inputs = np.c_[terms, (ours[:, :, None] * theirs[:, None, :]).reshape(count, -1)]
    errors, plays = matcher.records.errors[rows], matcher.records.counts[rows]
    means = inputs @ matcher.regression.weights[: inputs.shape[1]]
    means += errors * plays / (plays + _RECORD_PRIOR)
    weights = np.full(count, max(history.gram[_FIRST_CROSS, _FIRST_CROSS] / count, 1e-6))
    entries = _featured_entries(turn, matcher, contexts, played, terms)
    rewards = rewards_for(turn, 0 * rows, means.clip(0, 1))
    return [Rounds(entries, rows, rewards, weights, 0 * weights), kept]


def fill_history(old: Old, explorer: Any, turn: Turn, actions: Any) -> None:
    """With the rounds that the file holds, after synthetic ones for all before them."""
    if old.matcher:
        pieces = _with_action_features(turn, old, actions)
    elif ensemble := _ensemble_in(old.explorer):
        held = _held(ensemble)
        counts = ensemble.plays - np.bincount(held.rows, minlength=len(ensemble.plays))
        counts *= ensemble.history.first > ensemble.schedule.since
        means = lambda *asked: _regression_means(ensemble.members, turn, *asked)  # noqa: E731
        pieces = [synthetic(turn, held, counts, means, 2 * RECENT), held]
    else:
        means = lambda *asked: _model_means(explorer, turn, *asked)  # noqa: E731
        pieces = [synthetic(turn, _NONE, turn.plays, means, RECENT // 2)]

    used = turn.known_actions.last_used
    offer = np.flatnonzero((used == used.max()) & (used > 0))  # The latest.
    entries, *columns = zip(*pieces, strict=True)
    rows, rewards, weights, probabilities = map(np.concatenate, columns)
    size, firsts = len(rows), np.cumsum([0, *map(len, columns[0])])
    spans, zeros = np.zeros((size, OFFER_END + 1), int), np.zeros(size)
    spans[:, OFFER_END] = len(offer)
    state: dict[str, Any] = dict.fromkeys(WHOLE_COLUMNS + REAL_COLUMNS, zeros) | {
        "size": size,
        "spans": spans,
        "rows": rows,
        "orders": np.arange(size) - size,
        "streams": zeros - 1,
        "rewards": rewards,
        "probabilities": np.where(probabilities > 0, probabilities, 1 / max(len(offer), 1)),
        "counts": weights,
        "weights": weights,
        "inflations": zeros + 1,
        "offers": offer,
        "offered": len(offer),
        "room": [size, 0, len(offer)],
    }
    turn.history.__setstate__({name: np.copy(value) for name, value in state.items()})
    shifted = (
        one._replace(rounds=one.rounds + first) for one, first in zip(entries, firsts, strict=False)
    )
    Entries.joined(*shifted).store(turn)
