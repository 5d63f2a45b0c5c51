"""Drive an engine from Python: bind its kernels, and do what they hand back."""

import weakref
from collections.abc import Callable, Collection
from contextlib import nullcontext
from functools import cached_property, partial
from itertools import repeat
from typing import Any, NoReturn

from msgspec.structs import replace

from feint.bandit import maintenance
from feint.bandit.checkpoint import Checkpoint
from feint.bandit.decision import Decision
from feint.bandit.decisions import Decisions, Drawn
from feint.bandit.engine import DONE, DRAW, INFINITE, MAINTAIN, NOT_READY, UNFAMILIAR, Engine
from feint.bandit.header import Header
from feint.bandit.interrupts import uninterrupted
from feint.bandit.offer import NO_FEATURES, Offer
from feint.bandit.stream import Stream
from feint.compiled.kernels import bind
from feint.features import Row, context_of, refuse_infinite
from feint.features.action_features import CHANGED, NO_ROOM
from feint.features.backlog import Backlog
from feint.models._history import ACTION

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
        self.header = Header(engine.columns, engine.turn.features)
        self.stream = engine.buffer.streams.renew()
        self.checkpoint: Checkpoint | None = None
        self._unbind()

    def _unbind(self) -> None:
        engine = self.engine
        self.plain = engine.compiled_type is None
        self.own_explorer = not type(engine.explorer).__module__.startswith("feint.")
        self.featured = engine.turn.action_features.present
        self.shows = self.plain or self.featured or engine.turn.has_prior  # See `_show`.
        self.direct = not (self.shows or engine.columns)
        # Each is compiled on its first call, and then called directly.
        self.decide_kernel: Callable[..., Any] = partial(_bind, weakref.ref(self), "decide")
        self.learn_kernel: Callable[..., int] = partial(_bind, weakref.ref(self), "learn")

    def expect_columns(self, columns: Collection[str]) -> None:
        self.header = self.header.joined(columns)
        self.engine.columns = self.header.names
        self.direct = self.direct and not columns

    @cached_property
    def _read_actions(self) -> Callable[..., bool]:
        turn = self.engine.turn
        return bind(turn.action_features.read, turn.features, object(), object(), 0)

    @cached_property
    def _observe_actions(self) -> Callable[..., int]:
        return bind(self.engine.turn.action_features.observe, object(), object(), 0, 0)

    @cached_property
    def _score(self) -> Callable[..., None]:
        turn = self.engine.turn
        return bind(turn.prior.score, object(), b"", object(), True, turn.offsets)

    def _show(self, row: Row, offer: Offer) -> None:
        """Put into the turn what the engine's kernels do not read themselves."""
        turn, count = self.engine.turn, len(offer.actions)
        if self.plain:
            turn.raw.context, turn.raw.actions = context_of(row), offer.actions
        if turn.prior is not None:
            self._score(row, offer.keys, offer.features, bool(offer.features), turn.offsets)
        if self.featured:
            catalogue = offer.features or (NO_FEATURES,) * count
            while not self._read_actions(turn.features, row, catalogue, count):
                with uninterrupted():
                    turn.action_features.reserve(4 * len(turn.action_features.slots))

    def decide(
        self, row: Row, offer: Offer, mode: int, time: float = 0.0, slot: int | None = None
    ) -> Decision:
        """In the modes that draw nothing, only the decision's probabilities have a meaning."""
        row = self.header.respelled(row, slot)
        self._show(row, offer)
        at, chances, serial = self.decide_kernel(row, offer.keys, mode)
        if at == UNFAMILIAR:
            return self.decide(self.header.reread(row, slot), offer, mode, time, slot)
        if at < 0:
            self.refuse(at, row)
        return Decision(offer.actions[at], time, slot, row, offer, at, chances, self.stream, serial)

    def decide_many(self, rows: list[Row], offer: Offer, mode: int, time: float) -> Decisions:
        """The same for each row, in loops that run no Python. A failure draws nothing."""
        undo = self.undoing_draws()
        decisions: list[Decision] = []
        try:
            if rows and not self.shows:
                rows = rows if self.direct else list(map(self.header.respelled, rows))
                drawn = [self.decide_kernel(rows[0], offer.keys, mode)]  # The first call binds it.
                drawn += map(self.decide_kernel, rows[1:], repeat(offer.keys), repeat(mode))
                positions, chances, serials = zip(*drawn, strict=True)
                if min(positions) >= 0:
                    columns = Drawn(rows, offer, time, self.stream, positions, chances, serials)
                    return Decisions.lazy(columns)
                undo()
            for row in rows:
                decisions.append(self.decide(row, offer, mode, time))
        except BaseException as error:
            undo()
            if isinstance(error, ValueError):
                raise ValueError(f"Row {len(decisions)}: {error}") from None
            raise
        return Decisions(decisions)

    def undoing_draws(self) -> Callable[[], None]:
        """A function that takes back the decisions made from now on."""
        engine, sampler, streams = self.engine, self.engine.sampler, self.engine.buffer.streams
        before = sampler.draws, streams.drawn, streams.decided, engine.undecided, streams.count

        def undo() -> None:
            streams.table[before[-1] : streams.count] = 0
            sampler.draws, streams.drawn, streams.decided, engine.undecided, streams.count = before

        return undo

    def refuse(self, status: int, row: Row) -> NoReturn:
        if status == INFINITE:
            refuse_infinite(context_of(row))
        turn = self.engine.turn
        raise ValueError(
            f"{type(self.engine.explorer).__name__} gave the probabilities "
            f"{turn.probabilities[: turn.offered]}, but they must be 0 or more and sum to 1."
        )

    def learn(
        self, decision: Decision, reward: float, latest: bool, weight: float = 1, count: float = 1
    ) -> None:
        row = self.header.respelled(decision.row, decision.slot)
        if row is not decision.row:
            decision, latest = replace(decision, row=row), False
        latest = latest and not self.own_explorer  # A user's may not have consulted its model.
        # A compiled round is whole by itself, but an interrupt can come anywhere in a Python one.
        first_features = decision.offer.features and not self.featured
        with uninterrupted() if self.plain or first_features else nullcontext():
            if first_features or self.featured:
                return self._learn_featured(decision, reward, latest, weight, count)
            self._show(row, decision.offer)
            if status := self._learn(decision, reward, latest, weight, count):
                self.finish(status, decision, reward, weight, count)

    def _learn_featured(self, one: Decision, reward: float, latest: bool, *extras: float) -> None:
        """It takes two kernels. If an interrupt comes after the first, the second still runs."""
        engine, actions = self.engine, self.engine.turn.action_features
        rewards, observed = engine.rewards, actions.rounds
        try:
            if status := self._learn(one, reward, self._observe(one, latest), *extras):
                self.finish(status, one, reward, *extras)
        except BaseException:
            if not self.plain and engine.rewards == rewards and actions.rounds > observed:
                with uninterrupted():
                    self._show(one.row, one.offer)
                    self.finish(self._learn(one, reward, False, *extras), one, reward, *extras)
            raise

    def _learn(
        self, one: Decision, reward: float, latest: bool, weight: float, count: float
    ) -> int:
        return self.learn_kernel(
            *(one.row, one.offer.keys, one.position, one.chances, reward, latest),
            *(one.stream, one.serial, one.time, float(weight), float(count)),
        )

    def _observe(self, decision: Decision, latest: bool) -> bool:
        """Take in the round's action features. Returns whether it is still the `latest` drawn."""
        engine, row, offer = self.engine, decision.row, decision.offer
        if not self.featured:
            with uninterrupted():
                maintenance.use_action_features(engine)
                self._unbind()
            latest = False
        if not (latest := latest and engine.untouched):
            self._show(row, offer)
        count, changed = len(offer.actions), False
        arguments = row, offer.features or (NO_FEATURES,) * count, count, decision.position
        while (status := self._observe_actions(*arguments)) == NO_ROOM:
            with uninterrupted():
                self._keep_history()
                evicted, changed = engine.turn.action_features.encoder.make_room(), True
                engine.turn.history.forget_features(ACTION, evicted)
                engine.explorer.forget_action_features(evicted)
        if changed or status == CHANGED:
            self._show(row, offer)
            return False
        return latest

    def learn_many(self, decisions: list[Decision], rewards: list[float]) -> None:
        for decision in decisions if self.header.names else ():
            self.header.respelled(decision.row)  # It may refuse one.
        with uninterrupted():
            for one, reward in zip(decisions, rewards, strict=True):
                offer, kernel = one.offer, self.learn_kernel
                if offer.features or not self.direct:
                    self.learn(one, reward, False)
                elif status := kernel(
                    one.row, offer.keys, one.position, one.chances, reward, False,
                    one.stream, one.serial, one.time, 1.0, 1.0,
                ):  # fmt: skip
                    self.finish(status, one, reward)

    def finish(
        self, status: int, decision: Decision, reward: float, weight: float = 1, count: float = 1
    ) -> None:
        """Do what the learning kernel handed back."""
        with uninterrupted():
            while status == NOT_READY:
                self._keep_history()
                maintenance.make_room(self.engine)
                status = self._learn(decision, reward, False, weight, count)
            if status == UNFAMILIAR:  # It was decided already, so it is not refused now.
                row = self.header.reread(decision.row, decision.slot, refuse=False)
                self.learn(replace(decision, row=row), reward, False, weight, count)
            elif status == MAINTAIN:
                self._maintain(lambda: decision.row, decision.offer)

    def _keep_history(self) -> None:
        """Making room rewrites rounds that are already in the history."""
        if self.checkpoint:
            self.checkpoint.keep_history()

    def settle(self, decision: Decision) -> None:
        """An interrupt may have come between the learning kernel and `finish`."""
        if not self.plain:
            with uninterrupted():
                self._maintain(lambda: decision.row, decision.offer)

    @cached_property
    def _release(self) -> Callable[[], int]:
        return bind(self.engine.release)

    def _maintain(self, row: Callable[[], Row], offer: Offer) -> None:
        engine = self.engine
        if engine.turn.features.unnamed:
            engine.turn.features.name_features(row())
        if engine.unnamed:
            maintenance.name_actions(engine, offer)
        if self.plain:
            maintenance.keep_raw_context(engine)
        maintenance.keep_up(engine)
        while engine.buffer.held and self._release() == MAINTAIN:
            maintenance.keep_up(engine)

    def run(self, stream: Stream, progress: Progress | None = None) -> None:
        """Play a task, or learn a log, to its end."""
        if self.shows or any(offer.features for offer in stream.offers):
            return self._run_round_by_round(stream, progress)
        engine, total, backlog = self.engine, len(stream), Backlog()
        run = partial(bind(engine.run, stream, backlog, total), stream, backlog)
        while (done := stream.learned) < total:
            stop = min(total, done - done % _ROUNDS_BETWEEN_REPORTS + _ROUNDS_BETWEEN_REPORTS)
            status = run(stop)
            if status == NOT_READY:
                maintenance.make_room(engine)
            elif status == MAINTAIN:
                at = int(stream.order[stream.learned - 1])
                self._maintain(partial(stream.contexts.row, at), stream.offers[stream.offer_of[at]])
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
        payoff, extras = bind(stream.payoff, 0, 0), bind(stream.extras, 0)
        while stream.learned < len(stream):
            decisions, first = [], stream.learned
            for t in range(first, min(len(stream), first + (stream.batch or 1))):
                at = int(stream.order[t])
                row, offer = stream.contexts.row(at), stream.offers[stream.offer_of[at]]
                if stream.batch:
                    drawn = self.decide(row, offer, DRAW)
                    stream.positions[t], stream.probabilities[t] = drawn.position, drawn.probability
                    stream.rewards[t] = payoff(at, drawn.position)
                    stream.decided += 1
                else:
                    position = int(stream.positions[t])
                    chances = stream.probabilities[t].tobytes() * (position + 1)
                    action, time = offer.actions[position], extras(t)[2]
                    drawn = Decision(action, time, None, row, offer, position, chances, 0, t)
                decisions.append(drawn)
            for t, decision in enumerate(decisions, first):
                self.learn(decision, float(stream.rewards[t]), stream.batch == 1, *extras(t)[:2])
                stream.learned += 1
            if progress:
                progress(stream.learned, len(stream))
