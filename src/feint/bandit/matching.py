"""Drive the matcher, before and after the engine, once actions have had features."""

from collections.abc import Callable
from functools import cached_property

from feint.bandit.engine import Engine
from feint.bandit.offer import Offer
from feint.bandit.offer_features import NO_FEATURES
from feint.compiled.kernels import bind
from feint.features import Row
from feint.models.matching.matcher import NOT_READY, REFIT, Catalogue, Matcher


class Matching:
    """No matcher exists, and nothing here is compiled, until such a round is learned. From then
    on every round is matched, since per-action models hold only what the match leaves over."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.turn = engine, engine.turn
        self.catalogue: Catalogue = ()

    @cached_property
    def matcher(self) -> Matcher:
        if self.engine.matcher is None:
            self.engine.matcher, self.engine.untouched = Matcher(), False
            sizes = self.turn.features.vocabulary.capacity, self.turn.known_actions.capacity
            self.engine.matcher.resize(*sizes)
        return self.engine.matcher

    @cached_property
    def _predict(self) -> Callable[..., None]:
        return bind(self.matcher.predict, self.turn, object(), b"", object())

    @cached_property
    def _learn(self) -> Callable[..., int]:
        return bind(self.matcher.learn, self.turn, object(), object())

    def predict(self, row: Row, offer: Offer) -> None:
        self.catalogue = offer.features or (NO_FEATURES,) * len(offer.actions)
        self._predict(self.turn, row, offer.keys, self.catalogue)

    def before_learning(self, row: Row, offer: Offer, latest: bool) -> None:
        if not (latest and self.engine.matcher and self.engine.untouched):
            self.predict(row, offer)

    def learn(self, row: Row) -> None:
        """After the engine has learned the round that `predict` last saw."""
        while (status := self._learn(self.turn, row, self.catalogue)) == NOT_READY:
            self.matcher.prepare()
        if status == REFIT:
            self.matcher.refit(self.catalogue)
