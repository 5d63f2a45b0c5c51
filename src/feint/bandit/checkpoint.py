"""What it takes to undo learning, at a cost that barely grows with the history."""

from copy import copy, deepcopy
from typing import Any

import numpy as np

from feint.bandit.engine import Engine
from feint.compiled import Part
from feint.saving.fitted import parts_of


def _contents(part: Part) -> dict[str, Any]:
    """Copies of what can change in place: its numbers, arrays and lists, but not working space."""
    scratch = {name for name, field in part.fields.items() if field.scratch}
    return {
        name: copy(value)
        for name, value in vars(part).items()
        if name == "_words" or (name not in scratch and isinstance(value, np.ndarray | list))
    }


class Checkpoint:
    """Learning only adds rounds to the history and changes their states, until room is made. So
    the rest of the history is copied then, by `keep_history`, and in most batches never."""

    def __init__(self, engine: Engine) -> None:
        turn, explorer, history = engine.turn, engine.explorer, engine.turn.history
        others = (child for child in engine.children().values() if child is not explorer)
        parts = [engine, *(part for child in others for part in parts_of(child))]
        self._engine, self._raw = engine, copy(turn.raw)
        self._raw.held = dict(turn.raw.held)
        self._attributes = {part: dict(vars(part)) for part in parts}
        self._contents = {part: _contents(part) for part in parts if part is not history}
        self._marks = {"_words": copy(history._words), "states": history.states.copy()}
        # A user's explorer may hold anything. What it was made from never changes.
        self._explorer = deepcopy(explorer, {id(one): one for one in (*parts, explorer.origin)})

    def keep_history(self) -> None:
        if (history := self._engine.turn.history) not in self._contents:
            self._contents[history] = _contents(history)

    def restored(self) -> Engine:
        """The engine as it was, with fresh working space."""
        engine = self._engine
        self._contents.setdefault(engine.turn.history, {}).update(self._marks)
        for part, attributes in self._attributes.items():
            vars(part).clear()
            vars(part).update(attributes)
            for name, contents in self._contents[part].items():
                attributes[name][:] = contents
        engine.turn.raw = self._raw
        engine.replace("explorer", self._explorer)
        return deepcopy(engine)
