"""Drive an engine from Python: bind its kernels, and do what they hand back."""

import weakref
from collections.abc import Callable, Collection
from functools import partial
from itertools import repeat
from time import time
from typing import Any, NoReturn

from msgspec.structs import replace

from feint.bandit.decision import Decision, ids
from feint.bandit.engine import CHORES, DONE, DRAW, INFINITE, NOT_READY, UNFAMILIAR, Engine
from feint.bandit.header import Header
from feint.bandit.matching import Matching
from feint.bandit.offer import Offer
from feint.bandit.stream import Stream
from feint.compiled.kernels import bind
from feint.features import Row, context_of, refuse_infinite
from feint.features.backlog import Backlog

Progress = Callable[[int, int | None], None]
_ROUNDS_BETWEEN_REPORTS = 10_000


def _bind(reference: Callable[[], Any], name: str, row: Row, *arguments: Any) -> Any:
    bound = bind(getattr(reference().engine, name), object(), *arguments)
    setattr(reference(), f"{name}_kernel", bound)
    return bound(row, *arguments)


class Driver:
    """Holds no lock and checks no input: `Learner` does both.

    While it is `direct`, a round is one call of a kernel, which a caller may make itself.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.plain = engine.compiled_type is None
        self.matching, self.matches = Matching(engine), engine.matcher is not None
        self.header = Header(engine.columns, engine.turn.features)
        self.direct = not (self.plain or self.matches or engine.columns)
        # Each is compiled on its first call, and then called directly.
        self.decide_kernel: Callable[..., Any] = partial(_bind, weakref.ref(self), "decide")
        self.learn_kernel: Callable[..., int] = partial(_bind, weakref.ref(self), "learn")

    def expect_columns(self, columns: Collection[str]) -> None:
        self.header = self.header.joined(columns)
        self.engine.columns = self.header.names
        self.direct = self.direct and not columns

    def show(self, row: Row, offer: Offer) -> None:
        """Give a plain Python explorer the round in raw form."""
        self.engine.turn.context, self.engine.turn.actions = context_of(row), offer.actions

    def decide(self, row: Row, offer: Offer, mode: int, slot: int | None = None) -> Decision:
        """In the modes that draw nothing, only the decision's probabilities have a meaning."""
        row = self.header.respelled(row, slot)
        if self.plain:
            self.show(row, offer)
        if self.matches:
            self.matching.predict(row, offer)
        position, chances = self.decide_kernel(row, offer.keys, mode)
        if position == UNFAMILIAR:
            return self.decide(self.header.reread(row, slot), offer, mode, slot)
        if position < 0:
            self.refuse(position, row)
        action, serial = offer.actions[position], next(ids.count)
        return Decision(action, time(), slot, row, offer, position, chances, ids.prefix, serial)

    def decide_many(self, rows: list[Row], offer: Offer, mode: int) -> list[Decision]:
        """The same for each row, in loops that run no Python. A failure draws nothing."""
        sampler = self.engine.sampler
        draws = sampler.draws
        if rows and not (self.plain or self.matches):
            rows = rows if self.direct else list(map(self.header.respelled, rows))
            drawn = [self.decide_kernel(rows[0], offer.keys, mode)]  # The first call binds it.
            drawn += map(self.decide_kernel, rows[1:], repeat(offer.keys), repeat(mode))
            positions, chances = zip(*drawn, strict=True)
            if min(positions) >= 0:
                actions = map(offer.actions.__getitem__, positions)
                fields = actions, repeat(time()), repeat(None), rows, repeat(offer), positions
                return list(map(Decision, *fields, chances, repeat(ids.prefix), ids.count))
        decisions, sampler.draws = [], draws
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
        row, offer = self.header.respelled(decision.row, decision.slot), decision.offer
        if row is not decision.row:
            decision, latest = replace(decision, row=row), False
        if self.plain:
            self.show(row, offer)
        if offer.features or self.matches:
            self.matching.before_learning(row, offer, latest)
            self.matches, self.direct = True, False
        status = self.learn_kernel(
            row, offer.keys, decision.position, decision.chances, reward, latest
        )
        if status:
            self.finish(status, decision, reward)
        if self.matches and status != UNFAMILIAR:
            self.matching.learn(row)

    def learn_many(self, decisions: list[Decision], rewards: list[float]) -> None:
        for decision in decisions if self.header.names else ():
            self.header.respelled(decision.row)  # It may refuse one.
        for decision, reward in zip(decisions, rewards, strict=True):
            offer, kernel = decision.offer, self.learn_kernel
            if offer.features or not self.direct:
                self.learn(decision, reward, False)
            elif status := kernel(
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
        if status == UNFAMILIAR:  # It was decided already, so it is not refused now.
            row = self.header.reread(row, decision.slot, refuse=False)
            self.learn(replace(decision, row=row), reward, False)
        elif status == CHORES:
            self.engine.do_chores(lambda: row, offer)

    def run(self, stream: Stream, progress: Progress | None = None) -> None:
        """Play a task, or learn a log, to its end."""
        if self.plain or self.matches or any(offer.features for offer in stream.offers):
            return self._run_round_by_round(stream, progress)
        engine, total, backlog = self.engine, len(stream), Backlog()
        run = partial(bind(engine.run, stream, backlog, total), stream, backlog)
        while (done := stream.learned) < total:
            stop = min(total, done - done % _ROUNDS_BETWEEN_REPORTS + _ROUNDS_BETWEEN_REPORTS)
            status = run(stop)
            if status == NOT_READY:
                engine.prepare()
            elif status == CHORES:
                at = int(stream.order[stream.learned - 1])
                row = partial(stream.contexts.row, at)
                engine.do_chores(row, stream.offers[stream.offer_of[at]])
            elif status != DONE:
                self.refuse(status, (b"", b"", {}))
            if backlog.count and (
                stream.learned == total or 2 * backlog.count > len(backlog.notes)
            ):
                backlog.settle(engine.turn.features, stream.contexts)
            if progress:
                progress(stream.learned, total)

    def _run_round_by_round(self, stream: Stream, progress: Progress | None) -> None:
        """The same rounds through the single calls, for those that need Python at each."""

        def round_at(t: int) -> tuple[Row, Offer]:
            at = int(stream.order[t])
            return stream.contexts.row(at), stream.offers[stream.offer_of[at]]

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
