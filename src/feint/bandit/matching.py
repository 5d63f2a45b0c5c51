"""Drive the matcher, before and after the engine, in rounds whose actions have features."""

from collections.abc import Callable
from itertools import accumulate
from struct import pack

from feint.bandit.engine import Engine
from feint.bandit.offer import Offer
from feint.compiled.kernels import bind
from feint.features import Row
from feint.models.matching import matcher as matching
from feint.models.matching.matcher import Catalogue, Matcher


class Matching:
    """Nothing here is compiled, and no matcher exists, until such a round is learned."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.turn = engine, engine.turn
        self.rows: tuple[Row, ...] = ()
        self.catalogue: Catalogue = (b"", b"", b"")
        self.kernels: tuple[Callable[..., None], Callable[..., int]] | None = None

    def predict(self, row: Row, offer: Offer) -> None:
        """Fill in the turn's match, or mark it as having none."""
        matcher, turn = self.engine.matcher, self.turn
        if matcher is None or offer.features is None:
            turn.matched = False
            return
        if offer.features is not self.rows:
            self.rows, self.catalogue = offer.features, _laid_out(offer.features)
        if self.kernels is None:
            self.kernels = (
                bind(matcher.predict, turn, row[:2], offer.keys, self.catalogue),
                bind(matcher.learn, turn, row[:2], self.catalogue),
            )
        self.kernels[0](turn, row[:2], offer.keys, self.catalogue)

    def before_learning(self, row: Row, offer: Offer, latest: bool) -> bool:
        """Returns whether the work of the last decision can still be used."""
        engine = self.engine
        if engine.matcher is None and offer.features is not None:
            engine.matcher, latest = Matcher(), False
            engine.matcher.resize(0, self.turn.known_actions.capacity)
        if not (latest and engine.untouched):
            self.predict(row, offer)
        return latest

    def learn(self, row: Row) -> None:
        """After the engine has learned the round that `predict` last saw."""
        matcher = self.engine.matcher
        if matcher is None or self.kernels is None or not self.turn.matched:
            return
        while (status := self.kernels[1](self.turn, row[:2], self.catalogue)) == matching.NOT_READY:
            matcher.prepare()
        if status == matching.REFIT:
            matcher.refit(self.catalogue, len(self.rows))


def _laid_out(rows: tuple[Row, ...]) -> Catalogue:
    keys, values, _ = zip(*rows, strict=True)
    if keys.count(keys[0]) == len(keys):
        return keys[0], b"".join(values), b""
    starts = pack(f"{len(keys) + 1}q", 0, *accumulate(map(len, keys)))
    return b"".join(keys), b"".join(values), starts
