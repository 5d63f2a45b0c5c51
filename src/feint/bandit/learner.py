"""`Learner`: the engine behind a lock, with the calls that learn and save."""

import os
import reprlib
import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from datetime import datetime, timedelta
from math import inf, isfinite
from pathlib import Path
from time import sleep
from typing import Any, Self, TypeVar

import numpy as np

from feint import explorers
from feint.bandit import maintenance, storage
from feint.bandit.checkpoint import Checkpoint
from feint.bandit.decision import Decision
from feint.bandit.driver import Driver, Progress
from feint.bandit.engine import Engine
from feint.bandit.interrupts import uninterrupted
from feint.bandit.offer import Action, Actions, Offer, read_offer
from feint.bandit.prior import PriorSource, with_prior
from feint.bandit.provenance import Provenance
from feint.bandit.rewards import checked_number, checked_reward, checked_rewards, column
from feint.bandit.stream import Stream
from feint.bandit.summary import Summary, summarise
from feint.bandit.waiting import Waiting, seconds_of
from feint.compiled.bits import RandomStream
from feint.features import Row, context_of, refuse_infinite
from feint.features.reader import walk
from feint.models._checks import share, whole
from feint.spellings import Spellings

_Made = TypeVar("_Made", bound=Sequence[Decision])
_LIVE: "weakref.WeakSet[Learner]" = weakref.WeakSet()
_FORK = threading.RLock()
_LOCKED: list[Any] = []
_FORK_PAUSE = 0.02  # Seconds.


class Learner:
    """A bandit that learns, runs streams and saves itself. `feint.Bandit` adds the rest."""

    def __init__(
        self,
        actions: Actions | None = None,
        *,
        explorer: str | explorers.Explorer = explorers.DEFAULT,
        min_exploration: float = 0.0,
        seed: int | None = None,
        wait: float | timedelta | None = None,
        default_reward: float = 0.0,
        prior: PriorSource | None = None,
    ) -> None:
        if wait is None and default_reward != 0:
            raise ValueError("default_reward applies when a wait ends. Give a wait too.")
        seed = None if seed is None else whole("seed", seed, least=0)
        if isinstance(explorer, explorers.Explorer) and explorer.has_learned:
            (explorer,) = explorer.origin
        own = explorers.make(explorer)
        # In a tuple, so that it does not count as a child. A file of weights may not stay.
        own.origin = (deepcopy(own if "weights" in str(explorer) else explorer),)
        waiting = None if wait is None else Waiting(wait, default_reward)
        engine = Engine(own, seed)
        self._start(engine, actions, seed is not None, waiting)
        if prior is not None:
            self._driver = Driver(with_prior(engine, prior, self.actions))
        self.min_exploration = min_exploration

    def _start(
        self, engine: Engine, actions: Actions | None, seeded: bool, waiting: Waiting | None
    ) -> None:
        self._waiting, self._notes_rewards = waiting, waiting is not None
        self._offer = None if actions is None else read_offer(actions)
        self._seeded, self._driver = seeded, Driver(engine)
        self._walk = walk()
        self._after_copy()
        with _FORK:
            _LIVE.add(self)

    def _after_copy(self) -> None:
        self._lock = threading.RLock()
        self._latest: Decision | None = None
        self._driver.stream = self._driver.engine.buffer.streams.renew()
        if not self._seeded:
            self._driver.engine.sampler = RandomStream(None)

    @property
    def actions(self) -> list[Action]:
        """What is offered by default: the actions first given, or else those remembered."""
        if self._offer:
            return list(self._offer.positions)
        return [name for name in self._driver.engine.turn.action_names if name is not None]

    @property
    def explorer(self) -> explorers.Explorer:
        return self._driver.engine.explorer

    @property
    def rounds(self) -> int:
        """How many rewards have been given to it, any that still wait for earlier ones included."""
        return self._driver.engine.rewards

    @property
    def wait(self) -> float | None:
        """In seconds."""
        return None if self._waiting is None else self._waiting.wait

    @property
    def provenance(self) -> Provenance:
        """What `evaluate` recognises the learned rows by."""
        return self._driver.engine.provenance

    @property
    def min_exploration(self) -> float:
        return self._driver.engine.min_exploration

    @min_exploration.setter
    def min_exploration(self, value: float) -> None:
        with self._lock:
            self._driver.engine.min_exploration = share("min_exploration", value)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({reprlib.repr(self.actions)}, "
            f"explorer={type(self.explorer).__name__}, rounds={self.rounds})"
        )

    def _offered(self, actions: Actions | Offer | None) -> Offer:
        if isinstance(actions, Offer):
            return actions
        if actions is not None:
            return read_offer(actions, self._offer)
        if not self._offer and not self.actions:
            raise ValueError("There are no actions. Give them to Bandit(actions), or to this call.")
        return self._offer or read_offer(self.actions)

    def _made(self, rows: list[Row], when: float, draw: Callable[[Driver], _Made]) -> _Made:
        """The decisions that `draw` makes, after those whose wait has ended are learned."""
        with self._lock:
            driver, waiting, self._latest = self._driver, self._waiting, None
            if waiting is None:
                return draw(driver)
            with uninterrupted():
                if waiting.is_due(when):
                    for row in rows:  # A call that is refused must not have moved the clock.
                        if np.isinf(np.frombuffer(driver.header.respelled(row)[1])).any():
                            refuse_infinite(context_of(row))
                    for decision, reward in waiting.due(when):
                        driver.learn(decision, reward, False)
                        self._note(decision, reward)
                for decision in (decisions := draw(driver)):
                    waiting.open(decision)
                return decisions

    def reward(self, id: str, value: float) -> None:
        """Add to the reward of an open decision, which is learned when its wait ends."""
        if self._waiting is None:
            raise ValueError(
                "This bandit keeps no open decisions. Make it with a wait, as in "
                "Bandit(actions, wait=600), or call learn(decision, reward)."
            )
        value = checked_number(value)
        with self._lock:
            self._waiting.add(id.id if isinstance(id, Decision) else id, value)

    def learn(self, decision: Decision, reward: float) -> None:
        """Learn a decision's reward, at any later time and in any order. Higher is better."""
        if type(decision) is not Decision or type(reward) is not float or not isfinite(reward):
            reward = checked_reward(decision, reward)
        if self._notes_rewards:
            return self._learn_and_note(decision, reward)
        lock, offer = self._lock, decision.offer
        try:
            lock.acquire()
            driver, latest = self._driver, decision is self._latest
            kernel = driver.learn_kernel
            if offer.features or not driver.direct:
                driver.learn(decision, reward, latest)
            elif status := kernel(
                decision.row, offer.keys, decision.position, decision.chances, reward, latest,
                decision.stream, decision.serial, decision.time, 1.0, 1.0,
            ):  # fmt: skip
                driver.finish(status, decision, reward)
        except BaseException:
            with lock:
                self._driver.settle(decision)
            raise
        finally:
            lock.release()

    def _learn_and_note(self, decision: Decision, reward: float) -> None:
        with self._lock:
            before = self.rounds
            try:
                self._driver.learn(decision, reward, decision is self._latest)
            finally:  # An interrupt that was put off comes after the round is learned.
                if self.rounds != before:
                    self._note(decision, reward)

    def _note(self, decision: Decision, reward: float) -> None:
        """Called for each decision learned, if `_notes_rewards`."""
        if self._waiting is not None:
            self._waiting.close(decision)

    def learn_many(self, decisions: Iterable[Decision], rewards: Iterable[float]) -> None:
        """`learn` on each pair. If one is refused, none is learned."""
        decisions = column("decisions", decisions)
        rewards = checked_rewards(decisions, column("rewards", rewards))
        with self._lock, uninterrupted():
            # Only Python can fail once the input is checked, as a user's explorer may.
            with self._undone_on_error() if self._driver.plain else nullcontext():
                self._driver.learn_many(decisions, rewards)
            if self._notes_rewards:
                for decision, reward in zip(decisions, rewards, strict=True):
                    self._note(decision, reward)

    @contextmanager
    def _undone_on_error(self) -> Iterator[Checkpoint]:
        driver = self._driver
        driver.checkpoint = before = Checkpoint(driver.engine)
        try:
            yield before
        except BaseException:
            with uninterrupted():
                self._driver, self._latest = Driver(before.restored()), None
            raise
        finally:
            driver.checkpoint = None

    def run(self, stream: Stream, progress: Progress | None = None) -> None:
        """Play a task or learn a log in one compiled loop, exactly as single calls would."""
        with self._lock:
            self._latest = None
            self._driver.run(stream, progress)

    def expect_columns(self, columns: Collection[str]) -> Spellings:
        """From now on, read other spellings of a table's columns as those columns."""
        with self._lock:
            if columns:
                self._driver.expect_columns(columns)
            return self._driver.header.spellings

    def summary(self) -> Summary:
        """What was learned: each action's record, and the features that sway the choice."""
        with self._lock:
            return summarise(deepcopy(self._driver.engine), self._offer)

    def forget_history(self, before: float | datetime | None = None) -> None:
        """Keep what was learned, but no context of a decision made `before` a time, or of any."""
        until = inf if before is None else seconds_of(before)
        with self._lock, uninterrupted():
            self._latest = None
            maintenance.forget_history(self._driver.engine, until)

    def _state(self) -> dict[str, Any]:
        actions = self._offer.as_given() if self._offer else None
        engine, waiting = self._driver.engine, self._waiting
        return {"engine": engine, "actions": actions, "seeded": self._seeded, "waiting": waiting}

    def to_bytes(self) -> bytes:
        """The contents of the file that `save` writes."""
        with self._lock:
            return storage.dump(self._state())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the bandit to one file, which is replaced atomically."""
        storage.write_atomically(path, self.to_bytes())

    @classmethod
    def from_bytes(cls, data: bytes, *, seed: int | None = None, source: str = "The model") -> Self:
        state = storage.parse(data, source)
        if seed is not None:
            state["engine"].sampler = RandomStream(whole("seed", seed, least=0))
            state["seeded"] = True
        learner = cls.__new__(cls)
        learner._start(**state)
        return learner

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, seed: int | None = None) -> Self:
        """Open a saved bandit. `seed` starts a new random stream in place of the saved one."""
        if not (file := Path(path).expanduser()).is_file():
            raise FileNotFoundError(f"There is no model file at {path}. Check the path.")
        return cls.from_bytes(file.read_bytes(), seed=seed, source=str(path))

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return deepcopy(self._state())

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._start(**state)


def _before_fork() -> None:
    """Wait for calls in other threads to end, or the child would get half of one."""
    _FORK.acquire()
    for learner in list(_LIVE):
        learner._lock.acquire()
        _LOCKED.append(learner._lock)
    if _LOCKED and threading.active_count() > 1:
        # Let a learning thread run on to its next call and stop there. Between calls it may hold
        # locks that the child would inherit shut, such as that of NumPy's global generator.
        sleep(_FORK_PAUSE)


def _after_fork() -> None:
    while _LOCKED:
        _LOCKED.pop().release()
    _FORK.release()


def _after_fork_in_child() -> None:
    _after_fork()
    for learner in _LIVE:
        learner._after_copy()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
    )
