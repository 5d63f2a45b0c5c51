"""A table's column stays the same feature when a context spells its name another way."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any


@lru_cache(1 << 14)
def folded(name: object) -> str:
    """A name without the differences that people do not mean: case, padding, `_` for a space."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


class Spellings:
    """Known names. Two that fold alike are features of their own, and are never guessed at.

    >>> Spellings(["AGE", "Home town"]).respelled({"age": 3, "home_town": "Oslo", "new": 1})
    {'AGE': 3, 'Home town': 'Oslo', 'new': 1}
    """

    def __init__(self, known: Iterable[str]) -> None:
        self._known = set(known)
        uses = Counter(map(folded, self._known))
        self._by_folded = {folded(name): name for name in self._known if uses[folded(name)] == 1}

    def __len__(self) -> int:
        return len(self._known)

    def changes(self, names: Collection[Any]) -> dict[Any, str]:
        """Those of `names` that stand for a known name which is not among them, and which."""
        meant: dict[str, Any] = {}
        for name in sorted(set(names) - self._known, key=str):
            if (known := self._by_folded.get(folded(name))) is not None and known not in names:
                meant.setdefault(known, name)
        return {name: known for known, name in meant.items()}

    def may_change(self, names: Iterable[Any]) -> bool:
        """Whether a context with some of these names could be respelled."""
        return any(folded(name) in self._by_folded for name in set(names) - self._known)

    def respelled(self, context: Any) -> Any:
        """The context under the known names: itself, if none changes."""
        if not isinstance(context, Mapping) or not (changes := self.changes(context)):
            return context
        return {changes.get(name, name): value for name, value in context.items()}
