"""What the engine's kernels hand back to Python: growing, evicting, rescaling and rebuilding."""

from typing import Any

import numpy as np

from feint import explorers
from feint.bandit.engine import FEW_ACTIONS, Engine
from feint.bandit.offer import Offer
from feint.bandit.reorder import NEVER
from feint.compiled import Ints
from feint.models import Model
from feint.models._history import CONTEXT, HELD, LEARNED, OFFER, OFFER_END, UNSEEN
from feint.saving.fitted import parts_of
from feint.saving.forgetting import swap_rounds

# A first reward this many ranges away would leave the unit scale no digits for the others.
_ABSURD, _SETTLED = 1e9, 20
_ENOUGH_RECORDED = 0.5  # Of the rounds learned, for a model to be rebuilt from the history.


def make_room(engine: Engine) -> None:
    """Grow, evict and rescale as the round that was NOT_READY needs."""
    turn, explorer = engine.turn, engine.explorer
    features, actions, history = turn.features, turn.known_actions, turn.history
    entries, before = engine.entries_needed(), (features.vocabulary.capacity, actions.capacity)
    slots = features.make_room()
    rows = actions.make_room(engine.new_actions(), turn.rows[: turn.offered])
    history.forget_features(CONTEXT, slots)
    if len(rows) or actions.capacity > before[1]:
        turn.resize_actions(rows)
    if (features.vocabulary.capacity, actions.capacity) != before:
        explorer.resize(features.vocabulary.capacity, actions.capacity)
    if len(slots) or len(rows):
        explorer.forget(slots, rows)
    if not history.has_room(entries, turn.offered):
        history.make_room(entries, turn.offered, turn.all_to_unit(history.rewards[: history.size]))
        engine.buffer.index(history)
    reward, reach = engine.outcome.reward, _ABSURD * (turn.high - turn.low)
    if not (turn.low <= reward <= turn.high or engine.outcome.beyond_range):
        within = min(max(reward, turn.low - reach), turn.high + reach)
        if within != reward and reach and engine.rewards >= _SETTLED and not engine.outliers:
            reward, engine.outliers, engine.outcome.beyond_range = within, 1, True
        explorer.rescale(turn, *turn.widen(reward))


def name_actions(engine: Engine, offer: Offer) -> None:
    """Keep the names of the actions that the round just learned brought."""
    turn, engine.unnamed, engine.explorer.has_learned = engine.turn, False, True
    for position in (turn.chosen,) if turn.offered > FEW_ACTIONS else range(turn.offered):
        if row := turn.rows[position]:
            turn.action_names[row] = offer.actions[position]


def keep_raw_context(engine: Engine) -> None:
    """A plain Python explorer may read a held round's context when its turn comes."""
    turn, history, buffer = engine.turn, engine.turn.history, engine.buffer
    if turn.place < 0 and history.size and history.states[history.size - 1] == HELD:
        turn.raw.held.setdefault(turn.key(history.size - 1), turn.raw.context)
    if len(turn.raw.held) > 2 * buffer.held:
        turn.raw.held = turn.held_contexts()


def keep_up(engine: Engine) -> None:
    """Let the explorer do its slow work, and take back what it learned too soon."""
    turn, buffer = engine.turn, engine.buffer
    if turn.upkeep_due:
        turn.upkeep_due = False
        engine.explorer.upkeep(turn)
    if buffer.undo_from != NEVER and not _can_rebuild(engine):
        buffer.undo_from = NEVER
    if buffer.undo_from != NEVER and len(places := buffer.take_back(turn.history, turn.rounds)):
        tally(engine, places, -1)
        rebuild(engine)


def _can_rebuild(engine: Engine) -> bool:
    """The history has no raw contexts, nor the rounds that were forgotten or never kept."""
    turn, history = engine.turn, engine.turn.history
    recorded = history.counts[history.learned()].sum()
    return not turn.raw.was_read and recorded >= _ENOUGH_RECORDED * turn.plays.sum()


def tally(engine: Engine, places: Ints, sign: int) -> None:
    """Add these rounds of the history to the tallies, or take them out."""
    turn, history = engine.turn, engine.turn.history
    rewards = turn.all_to_unit(history.rewards[places]).tolist()
    for place, reward in zip(places.tolist(), rewards, strict=True):
        turn.tally(int(history.rows[place]), reward, sign * float(history.counts[place]))
    turn.rounds = max(turn.rounds, 0)


def use_action_features(engine: Engine) -> None:
    """From the first round that has them, the explorer's model reads action features too."""
    turn, explorer = engine.turn, engine.explorer
    turn.action_features.present = True
    explorer.use_action_features()
    explorer.resize(turn.features.vocabulary.capacity, turn.known_actions.capacity)
    if explorer.refits:
        turn.history.lengthen()
    engine.recompile()


def renew_explorer(engine: Engine, origin: tuple[Any, ...]) -> None:
    """Replace the explorer by an untrained one, with room for all that the engine knows."""
    turn, explorer = engine.turn, explorers.make(origin[0])
    explorer.origin, explorer.has_learned = origin, engine.rewards > 0
    engine.replace("explorer", explorer)
    explorer.resize(turn.features.vocabulary.capacity, turn.known_actions.capacity)
    if turn.action_features.present:
        use_action_features(engine)
    engine.recompile()


def rebuild(engine: Engine) -> None:
    """Replace the explorer by a fresh one that has learned the history, in the decisions' order."""
    renew_explorer(engine, engine.explorer.origin)
    turn, history, explorer = engine.turn, engine.turn.history, engine.explorer
    # The explorer sees the tallies grow as they once did. The exact ones then come back.
    exact = turn.rounds, turn.plays, turn.reward_means, turn.reward_squares
    waits = turn.delay, engine.undecided
    turn.plays, turn.reward_means, turn.reward_squares = np.zeros((3, len(turn.plays)))
    turn.rounds, turn.upkeep_due = 0, False
    places = history.learned()
    history.states[places] = UNSEEN
    try:
        while len(places) or turn.upkeep_due:
            places = places[engine.replay(places) :]
            if turn.upkeep_due:
                turn.upkeep_due = False
                explorer.upkeep(turn)
    finally:  # A user's explorer may raise.
        history.states[places] = LEARNED
        turn.rounds, turn.plays, turn.reward_means, turn.reward_squares = exact
        turn.delay, engine.undecided = waits


def relearn(engine: Engine, reads_contexts: bool) -> None:
    """`rebuild`. The history has no raw contexts: if they may be read, only a model learns it."""
    explorer = engine.explorer
    model = getattr(explorer.origin[0], "model", None)
    if not reads_contexts:
        rebuild(engine)
    elif isinstance(model, Model) and not model.plain:
        renew_explorer(engine, (explorers.ModelExplorer(model),))
        rebuild(engine)
        explorer.replace("model", engine.explorer.children()["model"])
        engine.replace("explorer", explorer)
        engine.recompile()


def forget_history(engine: Engine, before: float) -> None:
    """Make the rounds before a time synthetic, and renew the explorer's own copies of contexts."""
    turn, history, parts = engine.turn, engine.turn.history, list(parts_of(engine.explorer))
    if not swap_rounds(turn, before):
        return
    engine.untouched = False
    engine.buffer.index(history)
    if any(getattr(part, "keeps_contexts", False) for part in parts) and not turn.raw.was_read:
        return rebuild(engine)
    first, last = history.spans[history.size - 1, [OFFER, OFFER_END]]
    turn.offered = max(last - first, 1)
    turn.rows[: last - first] = history.offers[first:last]
    for part in parts:
        if hurry := getattr(type(part), "hurry", None):  # Its kernel's landmarks are contexts.
            hurry(part, basis=True)
    for part in parts:
        if isinstance(part, Model) and part.refits:
            part.upkeep(turn)
