"""A call happens whole or not at all: under Ctrl-C, a fork, or an error in a user's class."""

import copy
import linecache
import os
import random
import signal
import sys
import threading
import tracemalloc
from itertools import count

import numpy as np
import pytest
from bandit.twins import differences

import feint
from feint.bandit.interrupts import uninterrupted
from feint.explorers import EpsilonGreedy


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A shell's background jobs ignore it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


FEATURES = {"a": {"price": 1.0, "kind": "k"}, "b": {"price": 2.0}, "new": {"size": 3.0}}
BARE = list(FEATURES)


def interrupted(call, at):
    """Send Ctrl-C when Python reaches its `at`th line in the package `bandit`, if it does."""
    lines = count()

    def trace(frame, event, _):
        if not frame.f_globals["__name__"].startswith("feint.bandit."):
            return None
        # Python looks for signals only at calls and loops, so not just before these two.
        source = linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()
        if (
            event == "line"
            and source not in ("lock.acquire()", "lock.release()")
            and next(lines) == at
        ):
            signal.raise_signal(signal.SIGINT)
        return trace

    before = sys.gettrace()
    try:
        sys.settrace(trace)
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


def prepared(actions, **options):
    """Its next round brings a new feature, a new action and a reward out of range."""
    bandit = feint.Bandit(explorer="linucb", seed=0, **options)
    known = dict(list(actions.items())[:2]) if isinstance(actions, dict) else actions[:2]
    for t in range(4):
        bandit.learn(bandit.decide({"x": t}, known, time=0), t % 2)
    return bandit, [bandit.decide({"x": t, "y": 2.0}, actions, time=0) for t in range(2)]


CALLS = {
    "learn": (BARE, {}, lambda b, ds: b.learn(ds[0], 1.0)),
    "learn, out of range": (BARE, {}, lambda b, ds: b.learn(ds[0], 9.0)),
    "learn, with features": (FEATURES, {}, lambda b, ds: b.learn(ds[0], 1.0)),
    "learn_many": (BARE, {}, lambda b, ds: b.learn_many(ds[::-1], [9.0, 0.0])),
    "decide_many": (BARE, {}, lambda b, ds: b.decide_many([{"x": 1}, {"x": 2}])),
    "decide, after a wait": (BARE, {"wait": 1}, lambda b, ds: b.decide({"x": 1}, time=5)),
}


@pytest.mark.parametrize("name", CALLS)
def test_ctrl_c_at_any_line_leaves_the_call_done_or_undone(name):
    actions, options, call = CALLS[name]
    (undone, _), (done, decisions) = prepared(actions, **options), prepared(actions, **options)
    call(done, decisions)
    handler, at = signal.getsignal(signal.SIGINT), 0
    while True:
        bandit, decisions = prepared(actions, **options)
        if not interrupted(lambda: call(bandit, decisions), at):  # noqa: B023
            break
        assert signal.getsignal(signal.SIGINT) is handler
        assert not (differences(bandit, undone) and differences(bandit, done)), at
        at += 1 + at // 40
    assert at > 10


def test_every_signal_that_was_put_off_is_delivered():
    received, before = [], signal.signal(signal.SIGTERM, lambda *_: received.append("term"))
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        with uninterrupted():
            signal.raise_signal(signal.SIGTERM), signal.raise_signal(signal.SIGINT)
        received.append("end")
    signal.signal(signal.SIGTERM, before)
    assert received == ["end", "term"]


class Fussy(EpsilonGreedy):
    fails = staticmethod(lambda turn: False)

    def learn(self, turn):
        if self.fails(turn):
            raise RuntimeError("not now")
        super().learn(turn)


def test_a_reward_that_a_users_explorer_failed_on_can_be_given_again(monkeypatch):
    ends = []
    for failing in (True, False):
        bandit, rng = feint.Bandit(["a", "b"], explorer=Fussy(), seed=0), random.Random(0)
        for t in range(60):
            decision, reward = bandit.decide({"x": rng.random()}), rng.random()
            if failing and t % 10 == 5:
                with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="not now"):
                    patch.setattr(Fussy, "fails", staticmethod(lambda turn: True))
                    bandit.learn(decision, reward)
                assert bandit.rounds == t
            bandit.learn(decision, reward)
        ends.append(bandit.expected_rewards({"x": 0.3}))
    assert ends[0] == ends[1]


def test_a_batch_that_a_users_explorer_failed_on_is_not_learned_in_part(monkeypatch):
    ours, twin = (feint.Bandit(["a", "b"], explorer=Fussy(), holdout=0.3, seed=0) for _ in "12")
    contexts, rewards = [{"x": t} for t in range(40)], [t % 3 for t in range(40)]
    decisions = ours.decide_many(contexts)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="not now"):
        patch.setattr(Fussy, "fails", staticmethod(lambda turn: turn.rounds == 25))
        ours.learn_many(decisions, rewards)
    assert ours.rounds == ours.lift().decisions == 0
    ours.learn_many(decisions, rewards)
    twin.learn_many(twin.decide_many(contexts), rewards)
    assert not differences(ours, twin)


@pytest.mark.parametrize(("learned", "held"), [(0, 0), (300, 0), (300, 30)])
@pytest.mark.parametrize("features", [False, True])
def test_a_failed_batch_is_undone_though_it_evicted_thinned_and_released(
    monkeypatch, learned, held, features
):
    monkeypatch.setattr("feint.models._history._SHORT", 128)
    monkeypatch.setattr("feint.models._turn.ACTION_BUDGET", 32)
    bandit = feint.Bandit(explorer=Fussy(), seed=0)
    offers = [{"a": None, f"b{t}": {"price": t} if features else None} for t in range(900)]
    decisions = [bandit.decide({f"x{t // 100}": t}, offer) for t, offer in enumerate(offers)]
    bandit.learn_many(decisions[:learned], [t % 2 for t in range(learned)])
    bandit.learn_many(early := decisions[500 : 500 + 2 * held : 2], [1] * held)
    assert bool(bandit._driver.engine.buffer.held) == bool(held)
    rest = [one for one in decisions[learned:] if one not in early]
    twin = copy.deepcopy(bandit)
    for last in (bandit.rounds + 3, 800):
        with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="not now"):
            patch.setattr(Fussy, "fails", staticmethod(lambda turn, last=last: turn.rounds >= last))
            bandit.learn_many(rest, range(len(rest)))
        assert not differences(bandit, twin)
    for one in (bandit, twin):
        one.learn_many(rest, range(len(rest)))
    assert not differences(bandit, twin)


def test_a_small_batch_does_not_copy_the_history():
    bandit, contexts = feint.Bandit(["a", "b"], explorer=Fussy()), np.ones((6000, 30))
    bandit.learn_many(bandit.decide_many(contexts), [0, 1] * 3000)
    decisions = bandit.decide_many(contexts[:2])
    tracemalloc.start()
    bandit.learn_many(decisions, [0, 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < contexts.nbytes / 2


def test_a_users_explorer_that_fails_in_a_replay_leaves_the_tallies_whole(monkeypatch):
    bandit = feint.Bandit(["a", "b"], explorer=Fussy(), seed=0)
    decisions, first = bandit.decide_many([{}] * 300), bandit.explorer
    bandit.learn_many(decisions[:100] + decisions[100::2], [1.0] * 200)
    in_replay = staticmethod(lambda turn: bandit.explorer is not first and turn.rounds == 20)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(Fussy, "fails", in_replay)
        bandit.learn(decisions[251], 0.0)
    bandit.learn_many(decisions[253::2] + decisions[101:251:2], [0.0] * 99)
    engine = bandit._driver.engine
    assert engine.turn.plays.sum() == len(engine.turn.history.learned()) == bandit.rounds == 300


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_beside_a_learning_thread_can_go_on_learning():
    """The thread also draws from NumPy's global generator, whose lock a child may inherit."""

    def step():
        decision = bandit.decide({"v": np.random.rand(30), "c": f"c{random.randrange(200)}"})
        bandit.learn(decision, random.random())

    def train():
        while not done.is_set():
            step()

    bandit, done, statuses = feint.Bandit(range(3), explorer="linucb"), threading.Event(), []
    for _ in range(500):
        step()
    (thread := threading.Thread(target=train)).start()
    try:
        for _ in range(10):
            if not (child := os.fork()):
                try:
                    signal.signal(signal.SIGALRM, signal.SIG_DFL), signal.alarm(30)
                    step()
                    os._exit(int(bandit._driver.engine.turn.rounds < bandit.rounds - 8))
                finally:
                    os._exit(1)
            statuses.append(os.waitpid(child, 0)[1])
    finally:
        done.set()
        thread.join()
    assert not any(statuses)
