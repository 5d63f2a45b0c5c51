"""Drive an engine from Python: bind its kernels, and do what they hand back."""

import weakref
from collections.abc import Callable
from functools import partial
from itertools import repeat
from time import time
from typing import Any, NoReturn

from feint.bandit.decision import Decision, ids
from feint.bandit.engine import CHORES, DONE, DRAW, INFINITE, NOT_READY, Engine
from feint.bandit.matching import Matching
from feint.bandit.offer import Offer
from feint.bandit.stream import Stream
from feint.compiled.kernels import bind
from feint.features import Row, context_of, refuse_infinite

Progress = Callable[[int, int | None], None]
_ROUNDS_BETWEEN_REPORTS = 10_000


def _bind(reference: Callable[[], Any], name: str, row: Row, *arguments: Any) -> Any:
    bound = bind(getattr(reference().engine, name), object(), *arguments)
    setattr(reference(), f"{name}_kernel", bound)
    return bound(row, *arguments)


class Driver:
    """Holds no lock and checks no input: `Learner` does both."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.plain = engine.compiled_type is None
        self.matching, self.matches = Matching(engine), engine.matcher is not None
        # Each is compiled on its first call, and then called directly.
        self.decide_kernel: Callable[..., Any] = partial(_bind, weakref.ref(self), "decide")
        self.learn_kernel: Callable[..., int] = partial(_bind, weakref.ref(self), "learn")

    def show(self, row: Row, offer: Offer) -> None:
        """Give a plain Python explorer the round in raw form."""
        self.engine.turn.context, self.engine.turn.actions = context_of(row), offer.actions

    def decide(self, row: Row, offer: Offer, mode: int, slot: int | None = None) -> Decision:
        """In the modes that draw nothing, only the decision's probabilities have a meaning."""
        if self.plain:
            self.show(row, offer)
        if self.matches:
            self.matching.predict(row, offer)
        position, chances = self.decide_kernel(row, offer.keys, mode)
        if position < 0:
            self.refuse(position, row)
        action, serial = offer.actions[position], next(ids.count)
        return Decision(action, time(), slot, row, offer, position, chances, ids.prefix, serial)

    def decide_many(self, rows: list[Row], offer: Offer, mode: int) -> list[Decision]:
        """The same for each row, in loops that run no Python. A failure draws nothing."""
        sampler = self.engine.sampler
        draws = sampler.draws
        if rows and not (self.plain or self.matches):
            drawn = [self.decide_kernel(rows[0], offer.keys, mode)]  # The first call binds it.
            drawn += map(self.decide_kernel, rows[1:], repeat(offer.keys), repeat(mode))
            positions, chances = zip(*drawn, strict=True)
            if min(positions) >= 0:
                actions = map(offer.actions.__getitem__, positions)
                fields = actions, repeat(time()), repeat(None), rows, repeat(offer), positions
                return list(map(Decision, *fields, chances, repeat(ids.prefix), ids.count))
        decisions = []
        try:
            for row in rows:
                decisions.append(self.decide(row, offer, mode))
        except ValueError as error:
            sampler.draws = draws
            raise ValueError(f"Row {len(decisions)}: {error}") from None
        return decisions

    def refuse(self, status: int, row: Row) -> NoReturn:
        if status == INFINITE:
            refuse_infinite(context_of(row))
        turn = self.engine.turn
        raise ValueError(
            f"{type(self.engine.explorer).__name__} gave the probabilities "
            f"{turn.probabilities[: turn.offered]}, but they must be 0 or more and sum to 1."
        )

    def learn(self, decision: Decision, reward: float, latest: bool) -> None:
        row, offer = decision.row, decision.offer
        if self.plain:
            self.show(row, offer)
        if offer.features or self.matches:
            self.matching.before_learning(row, offer, latest)
            self.matches = True
        status = self.learn_kernel(
            row, offer.keys, decision.position, decision.chances, reward, latest
        )
        if status:
            self.finish(status, decision, reward)
        if self.matches:
            self.matching.learn(row)

    def learn_many(self, decisions: list[Decision], rewards: list[float]) -> None:
        for decision, reward in zip(decisions, rewards, strict=True):
            offer = decision.offer
            if offer.features or self.plain or self.matches:
                self.learn(decision, reward, False)
            elif status := self.learn_kernel(
                decision.row, offer.keys, decision.position, decision.chances, reward, False
            ):
                self.finish(status, decision, reward)

    def finish(self, status: int, decision: Decision, reward: float) -> None:
        """Do what the learning kernel handed back."""
        row, offer = decision.row, decision.offer
        while status == NOT_READY:
            self.engine.prepare()
            if self.matches:
                self.matching.predict(row, offer)
            status = self.learn_kernel(
                row, offer.keys, decision.position, decision.chances, reward, False
            )
        if status == CHORES:
            self.engine.do_chores(lambda: context_of(row), offer)

    def run(self, stream: Stream, progress: Progress | None = None) -> None:
        """Play a task, or learn a log, to its end."""
        engine, total = self.engine, len(stream)
        if self.plain or self.matches or any(offer.features for offer in stream.offers):
            return self._run_round_by_round(stream, progress)
        run = partial(bind(engine.run, stream, total), stream)
        while (done := stream.learned) < total:
            stop = min(total, done - done % _ROUNDS_BETWEEN_REPORTS + _ROUNDS_BETWEEN_REPORTS)
            status = run(stop)
            if status == NOT_READY:
                engine.prepare()
            elif status == CHORES:
                at = int(stream.order[stream.learned - 1])
                context = partial(stream.contexts.context, at)
                engine.do_chores(context, stream.offers[stream.offer_of[at]])
            elif status != DONE:
                self.refuse(status, (b"", b"", {}))
            if progress:
                progress(stream.learned, total)

    def _run_round_by_round(self, stream: Stream, progress: Progress | None) -> None:
        """The same rounds through the single calls, for those that need Python at each."""

        def round_at(t: int) -> tuple[Row, Offer]:
            at, contexts = int(stream.order[t]), stream.contexts
            first, last = contexts.starts[at : at + 2]
            keys = contexts.keys if contexts.shared else contexts.keys[first:last]
            row = keys.tobytes(), contexts.values[first:last].tobytes(), contexts.context(at)
            return row, stream.offers[stream.offer_of[at]]

        payoff = bind(stream.payoff, 0, 0)
        while stream.learned < len(stream):
            first = stream.learned
            rounds = [
                round_at(t) for t in range(first, min(len(stream), first + (stream.batch or 1)))
            ]
            for t, (row, offer) in enumerate(rounds if stream.batch else (), first):
                drawn = self.decide(row, offer, DRAW)
                stream.positions[t], stream.probabilities[t] = drawn.position, drawn.probability
                stream.rewards[t] = payoff(int(stream.order[t]), drawn.position)
                stream.decided += 1
            for t, (row, offer) in enumerate(rounds, first):
                position = int(stream.positions[t])
                chances = stream.probabilities[t].tobytes() * (position + 1)
                decision = Decision(
                    offer.actions[position], 0.0, None, row, offer, position, chances, "", t
                )
                self.learn(decision, float(stream.rewards[t]), stream.batch == 1)
                stream.learned += 1
            if progress:
                progress(stream.learned, len(stream))
